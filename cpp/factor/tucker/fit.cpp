#include "factor/tucker/fit.hpp"

#include "backend/kernels/tucker_kernels.hpp"
#include "factor/tucker/hooi.hpp"

namespace schatten::factor::tucker {
namespace {

class TuckerMinimizer {
 public:
  TuckerMinimizer(Executor& executor, const FactorData& data, TuckerModel initial_model,
                  const StoppingCriteria& stopping, const TuckerOptions& options)
      : executor_(executor),
        data_(data),
        stopping_(stopping),
        options_(options),
        result_{std::move(initial_model)} {}

  TuckerResult minimize_fully_observed() {
    result_.squared_error = compute_projection_error();
    while (should_continue()) {
      run_hooi_sweep(executor_, data_.values, data_.order, result_.model);
      finalize_sweep(compute_projection_error(), /*test_convergence=*/true);
    }
    return std::move(result_);
  }

  /// Imputation alone slows down in proportion to the fraction of missing entries, so the imputed
  /// values are extrapolated. A sweep that does not decrease the error restarts the momentum.
  TuckerResult minimize_with_imputation() {
    reconstruction_ = allocate_like_data();
    workspace_ = allocate_like_data();
    result_.squared_error = compute_reconstruction_error(result_.model, reconstruction_);
    while (should_continue()) {
      impute_with_momentum();
      TuckerModel candidate = result_.model;
      run_hooi_sweep(executor_, workspace_, data_.order, candidate);
      const double squared_error = compute_reconstruction_error(candidate, workspace_);
      if (squared_error < result_.squared_error) {
        handle_successful_sweep(std::move(candidate), squared_error);
      } else {
        handle_unsuccessful_sweep();
      }
    }
    return std::move(result_);
  }

 private:
  bool should_continue() const { return !result_.converged && result_.n_iter < stopping_.max_iter; }

  Tensor allocate_like_data() const {
    return executor_.allocate_tensor(data_.shape, data_.scalar_type());
  }

  /// Writes the tensor of `model` to `out`, and returns its squared error on the observed entries.
  double compute_reconstruction_error(const TuckerModel& model, const Tensor& out) const {
    reconstruct_tensor(executor_, model, out);
    return executor_.tucker().compute_masked_error(data_.values, data_.observed_mask, out);
  }

  /// Returns the squared error of a model that is an orthogonal projection of the data.
  double compute_projection_error() {
    const double squared_error =
        data_.squared_norm - executor_.vector().compute_squared_norm(result_.model.core);
    if (!has_catastrophic_cancellation(squared_error, data_.squared_norm, data_.scalar_type())) {
      return squared_error;
    }
    if (!reconstruction_) reconstruction_ = allocate_like_data();
    return compute_reconstruction_error(result_.model, reconstruction_);
  }

  /// Sets `workspace_` to the data, with the missing entries extrapolated from the last two models.
  void impute_with_momentum() {
    const backend::ExtrapolatedTensor model{
        .current = reconstruction_,
        .previous = consecutive_success_count_ > 0 ? workspace_ : reconstruction_,
        .momentum =
            consecutive_success_count_ / (consecutive_success_count_ + options_.momentum_offset)};
    executor_.tucker().impute_missing(data_.values, data_.observed_mask, model, workspace_);
  }

  void handle_successful_sweep(TuckerModel candidate, double squared_error) {
    result_.model = std::move(candidate);
    std::swap(reconstruction_, workspace_);
    ++consecutive_success_count_;
    finalize_sweep(squared_error, /*test_convergence=*/true);
  }

  /// A failure indicates convergence only if the sweep had no momentum.
  void handle_unsuccessful_sweep() {
    const bool had_momentum = std::exchange(consecutive_success_count_, 0) > 0;
    finalize_sweep(result_.squared_error, /*test_convergence=*/!had_momentum);
  }

  void finalize_sweep(double squared_error, bool test_convergence) {
    const double previous = std::exchange(result_.squared_error, squared_error);
    result_.converged =
        test_convergence && stopping_.is_tolerance_reached(previous, squared_error,
                                                           data_.squared_norm, data_.scalar_type());
    ++result_.n_iter;
    if (stopping_.on_sweep) {
      stopping_.on_sweep(result_.n_iter, compute_relative_error(squared_error, data_.squared_norm));
    }
  }

  Executor& executor_;
  const FactorData& data_;
  const StoppingCriteria& stopping_;
  const TuckerOptions& options_;
  TuckerResult result_;
  Tensor reconstruction_;  // the tensor of `result_.model`
  /// In turn: the imputed data, the candidate's tensor, and after a success the previous model's.
  Tensor workspace_;
  Index consecutive_success_count_ = 0;
};

}  // namespace

TuckerResult fit_tucker(Executor& executor, const FactorData& data, TuckerModel initial_model,
                        const StoppingCriteria& stopping, const TuckerOptions& options) {
  TuckerMinimizer minimizer(executor, data, std::move(initial_model), stopping, options);
  return data.has_missing() ? minimizer.minimize_with_imputation()
                            : minimizer.minimize_fully_observed();
}

void impute_from_model(Executor& executor, FactorData& data, const TuckerModel& model) {
  if (!data.has_missing()) return;
  const Tensor reconstruction = executor.allocate_tensor(data.shape, data.scalar_type());
  reconstruct_tensor(executor, model, reconstruction);
  executor.tucker().impute_missing(data.values, data.observed_mask,
                                   {.current = reconstruction, .previous = reconstruction},
                                   data.values);
}

}  // namespace schatten::factor::tucker
