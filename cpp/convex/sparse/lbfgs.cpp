#include "convex/sparse/lbfgs.hpp"

#include <cmath>
#include <deque>

#include "convex/sparse/preconditioner.hpp"

namespace schatten::convex::sparse {
namespace {

using Eigen::MatrixXd, Eigen::VectorXd;

constexpr LbfgsOptions kOptions;

VectorXd flatten_factors(const Factors& factors) {
  Index total_size = 0;
  for (const MatrixXd& factor : factors) total_size += factor.size();
  VectorXd flat(total_size);
  Index offset = 0;
  for (const MatrixXd& factor : factors) {
    flat.segment(offset, factor.size()) = factor.reshaped();
    offset += factor.size();
  }
  return flat;
}

/// The inverse of `flatten_factors`, for `factors` that already have their shapes.
void unflatten_factors(const VectorXd& flat, Factors& factors) {
  const double* entries = flat.data();
  for (MatrixXd& factor : factors) {
    std::copy_n(entries, factor.size(), factor.data());
    entries += factor.size();
  }
}

/// Returns threshold_k^2 L_k - R_(k) V_k for every mode k, flattened.
VectorXd compute_gradient(Executor& executor, const Iterate& iterate) {
  Factors gradients = iterate.factors;
  for (int k = 0; k < std::ssize(gradients); ++k) {
    if (gradients[k].cols() == 0) continue;
    gradients[k] *= iterate.thresholds[k] * iterate.thresholds[k];
    gradients[k] -=
        compute_gram_product(executor, iterate.modes[k], iterate.regression.get_residual(),
                             iterate.regression.get_source(k), iterate.factors[k]);
  }
  return flatten_factors(gradients);
}

/// The L-BFGS approximation, whose initial matrix is a multiple of the preconditioner.
class InverseHessian {
 public:
  explicit InverseHessian(const Preconditioner& preconditioner) : preconditioner_(preconditioner) {}

  /// Returns the product with `x`, by the two-loop recursion.
  VectorXd multiply_vector(VectorXd x) const {
    double coefficients[kOptions.history_size];
    for (Index i = std::ssize(pairs_) - 1; i >= 0; --i) {
      coefficients[i] = pairs_[i].step.dot(x) / pairs_[i].curvature;
      x -= coefficients[i] * pairs_[i].gradient_change;
    }
    x = initial_scale_ * preconditioner_.multiply_vector(std::move(x));
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      const CorrectionPair& pair = pairs_[i];
      x += (coefficients[i] - pair.gradient_change.dot(x) / pair.curvature) * pair.step;
    }
    return x;
  }

  /// Ignores a pair whose curvature is not positive, to stay positive definite.
  void add_correction(VectorXd step, VectorXd gradient_change) {
    const double curvature = step.dot(gradient_change);
    if (!(curvature > 0)) return;
    initial_scale_ =
        curvature / gradient_change.dot(preconditioner_.multiply_vector(gradient_change));
    if (pairs_.size() == kOptions.history_size) pairs_.pop_front();
    pairs_.push_back({std::move(step), std::move(gradient_change), curvature});
  }

 private:
  struct CorrectionPair {
    VectorXd step, gradient_change;
    double curvature;
  };

  const Preconditioner& preconditioner_;
  std::deque<CorrectionPair> pairs_;
  double initial_scale_ = 1;
};

/// Shortens `step` until it is acceptable, moves the iterate by it, and updates `gradient`. Returns
/// false, with the iterate restored, if no length is acceptable. Near the minimum the change in F
/// is below its error, so a step is also acceptable if the directional derivative shows a decrease.
bool search_line(Executor& executor, Iterate& iterate, VectorXd& step, VectorXd& gradient,
                 double regression_tolerance) {
  const VectorXd origin = flatten_factors(iterate.factors);
  const double initial_objective = iterate.compute_objective();
  const double objective_error = iterate.estimate_objective_error(regression_tolerance);
  for (int trial = 0; trial < kOptions.max_line_search_trials; ++trial) {
    const double slope = gradient.dot(step);
    unflatten_factors(origin + step, iterate.factors);
    iterate.solve_regression(executor, regression_tolerance);
    const double increase = iterate.compute_objective() - initial_objective;
    if (increase <= objective_error) {
      VectorXd new_gradient = compute_gradient(executor, iterate);
      if (increase <= kOptions.sufficient_decrease * slope - objective_error ||
          new_gradient.dot(step) < -slope) {
        gradient = std::move(new_gradient);
        return true;
      }
    }
    // The minimiser of the interpolating quadratic.
    step *= clip(slope / (2 * (slope - increase)), kOptions.min_step_contraction,
                 kOptions.max_step_contraction);
  }
  unflatten_factors(origin, iterate.factors);
  iterate.solve_regression(executor, regression_tolerance);
  return false;
}

}  // namespace

double run_lbfgs(Executor& executor, Iterate& iterate,
                 const std::function<bool(double)>& should_continue) {
  const Preconditioner preconditioner(executor, iterate);
  InverseHessian inverse_hessian(preconditioner);
  VectorXd gradient = compute_gradient(executor, iterate);
  const double initial_squared_norm = gradient.dot(preconditioner.multiply_vector(gradient));
  double squared_norm = initial_squared_norm;
  while (squared_norm > 0 && should_continue(std::sqrt(squared_norm / initial_squared_norm))) {
    VectorXd step = -inverse_hessian.multiply_vector(gradient);
    const VectorXd previous_gradient = gradient;
    const double predicted_decrease = select_min(squared_norm, -gradient.dot(step));
    const double regression_tolerance = kOptions.regression_tolerance_fraction * predicted_decrease;
    if (!search_line(executor, iterate, step, gradient, regression_tolerance)) break;
    inverse_hessian.add_correction(std::move(step), gradient - previous_gradient);
    squared_norm = gradient.dot(preconditioner.multiply_vector(gradient));
  }
  return squared_norm;
}

}  // namespace schatten::convex::sparse
