#include "convex/newton/eigenvalue_fit.hpp"

#include "backend/tensor_operations.hpp"
#include "convex/newton/options.hpp"
#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::convex::newton {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr EigenvalueFitOptions kOptions;

/// Returns `x`, squared if `square`, with the slices of `mode` from `kept_count` on summed.
Tensor pool_mode(Executor& executor, const Tensor& x, int mode, Index kept_count, bool square) {
  PartitionedShape shape = x.shape();
  shape[mode] = select_min(shape[mode], kept_count + 1);
  const Tensor pooled = executor.allocate_tensor(shape, x.scalar_type());
  executor.newton().pool_trailing_slices(x, mode, square, pooled);
  return pooled;
}

/// As `pool_mode` for the split mode, where a mode product provides the communication.
Tensor pool_split_mode(Executor& executor, const Tensor& x, Index kept_count) {
  MatrixXd pooling = MatrixXd::Identity(kept_count + 1, x.shape()[0]);
  pooling.row(kept_count).tail(pooling.cols() - kept_count).setOnes();
  return backend::compute_mode_product(executor, x, 0, pooling);
}

/// Returns the minimiser, over nonnegative vectors, of the quadratic model `fit` at `point`.
VectorXd minimize_quadratic_model(const VectorXd& point, const EigenvalueFit& fit,
                                  const Scratch& scratch) {
  std::vector<Index> free_indices;
  for (Index i = 0; i < point.size(); ++i) {
    if ((point[i] > 0 || fit.gradient[i] < 0) && fit.hessian(i, i) > 0) free_indices.push_back(i);
  }
  const VectorXd scale = fit.hessian.diagonal()(free_indices).cwiseSqrt().cwiseInverse();
  MatrixXd scaled_hessian =
      scale.asDiagonal() * fit.hessian(free_indices, free_indices) * scale.asDiagonal();
  scaled_hessian.diagonal().array() += kOptions.damping;
  VectorXd scaled_point = point(free_indices).cwiseQuotient(scale);
  VectorXd right_hand_side =
      scaled_hessian * scaled_point - fit.gradient(free_indices).cwiseProduct(scale);
  scaled_point.setOnes();  // the active-set method starts with every variable free
  if (!linalg::solve_nonnegative_least_squares(make_map(scaled_hessian), make_map(right_hand_side),
                                               make_map(scaled_point), scratch)) {
    return point;
  }
  VectorXd minimizer = VectorXd::Zero(point.size());
  minimizer(free_indices) = scaled_point.cwiseProduct(scale);
  return minimizer;
}

/// Projected Newton's method on the concatenated eigenvalues of all modes.
class EigenvalueMinimizer {
 public:
  EigenvalueMinimizer(Executor& executor, const Tensor& pooled_energy,
                      std::span<const double> thresholds, ModeEigenvalues& eigenvalues)
      : executor_(executor), pooled_energy_(pooled_energy), eigenvalues_(eigenvalues) {
    for (std::size_t k = 0; k < eigenvalues.size(); ++k) {
      const Index count = eigenvalues[k].size();
      point_.conservativeResize(point_.size() + count);
      squared_thresholds_.conservativeResize(point_.size());
      point_.tail(count) = eigenvalues[k];
      squared_thresholds_.tail(count).setConstant(thresholds[k] * thresholds[k]);
    }
  }

  EigenvalueFit minimize(double tolerance) {
    fit_ = evaluate_objective(point_);
    for (int iteration = 0; iteration < kOptions.max_iterations; ++iteration) {
      if (is_gradient_tolerance_reached(tolerance)) break;
      const VectorXd target = minimize_quadratic_model(point_, fit_, executor_.create_scratch());
      if (!search_line(target)) break;
    }
    set_eigenvalues(point_);
    return std::move(fit_);
  }

 private:
  void set_eigenvalues(const VectorXd& point) {
    Index offset = 0;
    for (VectorXd& mode_eigenvalues : eigenvalues_) {
      mode_eigenvalues = point.segment(offset, mode_eigenvalues.size());
      offset += mode_eigenvalues.size();
    }
  }

  EigenvalueFit evaluate_objective(const VectorXd& point) {
    set_eigenvalues(point);
    backend::MarginalSums sums =
        executor_.newton().compute_marginal_sums(pooled_energy_, eigenvalues_);
    return {.objective = (sums.linear_total + squared_thresholds_.dot(point)) / 2,
            .residual_data_product = sums.linear_total,
            .residual_squared_norm = sums.quadratic_total,
            .gradient = (squared_thresholds_ - sums.quadratic) / 2,
            .hessian = std::move(sums.cubic)};
  }

  bool is_gradient_tolerance_reached(double tolerance) const {
    if (point_.size() == 0) return true;
    const Eigen::ArrayXd relative = fit_.gradient.array() / squared_thresholds_.array();
    return (point_.array() > 0).select(relative.abs(), -relative).maxCoeff() <= tolerance;
  }

  /// Moves towards `target`, halving the step until the objective does not increase. Returns false,
  /// without moving, if it increases at every length.
  bool search_line(const VectorXd& target) {
    double step_length = 1;
    for (int trial = 0; trial < kOptions.max_line_search_trials; ++trial, step_length /= 2) {
      VectorXd trial_point = (1 - step_length) * point_ + step_length * target;
      EigenvalueFit trial_fit = evaluate_objective(trial_point);
      if (trial_fit.objective <= fit_.objective * (1 + kOptions.objective_error)) {
        point_ = std::move(trial_point);
        fit_ = std::move(trial_fit);
        return true;
      }
    }
    return false;
  }

  Executor& executor_;
  const Tensor& pooled_energy_;
  ModeEigenvalues& eigenvalues_;
  VectorXd point_, squared_thresholds_;
  EigenvalueFit fit_;  // at `point_`
};

}  // namespace

Tensor compute_pooled_energy(Executor& executor, const Tensor& rotated_data,
                             const ModeEigenvalues& eigenvalues) {
  const PartitionedShape& shape = rotated_data.shape();
  const auto is_split = [&](int k) { return k == 0 && shape.is_split(); };
  // The mode that shrinks most comes first, and the one that needs communication last.
  ModeOrder modes = make_identity_order(shape.mode_count());
  std::ranges::stable_sort(modes, {}, [&](int k) {
    return is_split(k) ? kInfinity : (eigenvalues[k].size() + 1.0) / shape[k];
  });
  Tensor energy =
      pool_mode(executor, rotated_data, modes[0], eigenvalues[modes[0]].size(), /*square=*/true);
  for (int k : std::span(modes).subspan(1)) {
    const Index kept_count = eigenvalues[k].size();
    if (kept_count + 1 >= shape[k]) continue;
    energy = is_split(k) ? pool_split_mode(executor, energy, kept_count)
                         : pool_mode(executor, energy, k, kept_count, /*square=*/false);
  }
  if (!shape.is_complex()) return energy;
  const Shape lengths(energy.shape().begin(), energy.shape().end() - 1);
  const Tensor squared_moduli = executor.allocate_tensor(lengths, energy.scalar_type());
  executor.newton().pool_trailing_slices(energy, shape.mode_count(), /*square=*/false,
                                         squared_moduli);
  return squared_moduli;
}

EigenvalueFit fit_eigenvalues(Executor& executor, const Tensor& pooled_energy,
                              std::span<const double> thresholds, double tolerance,
                              ModeEigenvalues& eigenvalues) {
  return EigenvalueMinimizer(executor, pooled_energy, thresholds, eigenvalues).minimize(tolerance);
}

}  // namespace schatten::convex::newton
