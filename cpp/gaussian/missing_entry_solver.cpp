#include "gaussian/missing_entry_solver.hpp"

namespace schatten::gaussian {

MissingEntrySolver::MissingEntrySolver(Executor& executor, KroneckerModel& model,
                                       Tensor entry_types, bool has_fibres, Tensor x)
    : executor_(executor),
      model_(model),
      has_fibres_(has_fibres),
      entry_types_(std::move(entry_types)),
      x_(std::move(x)),
      residual_(executor.allocate_tensor(x_.shape(), x_.scalar_type())),
      direction_(executor.allocate_tensor(x_.shape(), x_.scalar_type())),
      product_(executor.allocate_tensor(x_.shape(), x_.scalar_type())) {}

void MissingEntrySolver::solve(const linalg::ConjugateGradientOptions& options) {
  if (has_fibres_) update_preconditioner();
  linalg::solve_conjugate_gradient(*this, options);
}

void MissingEntrySolver::extract_signal(const Tensor& signal) {
  executor_.gaussian().correct_observed_entries(entry_types_, x_, residual_, signal);
}

// The diagonal block of Q for a fibre has the condition number of that mode's covariance, which
// may exceed 1e5. The preconditioner inverts the mean of those blocks.
void MissingEntrySolver::update_preconditioner() {
  const Eigen::VectorXd precisions =
      model_.covariance().noise_variance * model_.compute_mean_precisions(x_);
  const Eigen::MatrixXd& basis = model_.covariance().bases[model_.noise_mode()];
  fibre_operator_.set_dense(basis * precisions.cwiseInverse().asDiagonal() * basis.transpose(),
                            x_.scalar_type());
  entry_scale_ = 1 / precisions.mean();
}

double MissingEntrySolver::precondition_residual(const Tensor& out) {
  if (has_fibres_) {
    const auto unfolding = Unfolding::from_mode(x_.shape(), model_.noise_mode());
    executor_.mode().apply_mode_operator(residual_, unfolding, fibre_operator_, out);
  }
  return executor_.gaussian().precondition_missing_entries(entry_types_, residual_, entry_scale_,
                                                           out);
}

double MissingEntrySolver::initialize_direction() {
  model_.extract_noise(x_, -1, residual_);
  return precondition_residual(direction_);
}

double MissingEntrySolver::compute_curvature() {
  return model_.extract_noise(direction_, 1, product_);
}

double MissingEntrySolver::update_solution(double step_length) {
  executor_.vector().combine_tensors(x_, 1, x_, step_length, direction_);
  executor_.vector().combine_tensors(residual_, 1, residual_, -step_length, product_);
  return precondition_residual(product_);
}

void MissingEntrySolver::update_direction(double beta) {
  executor_.vector().combine_tensors(direction_, 1, product_, beta, direction_);
}

}  // namespace schatten::gaussian
