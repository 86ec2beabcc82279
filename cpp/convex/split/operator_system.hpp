// The least-squares problem of a coupling step with a linear operator A:
//
//   minimize over W   weight * |A W - target|^2 / 2 + <W, P W> / 2 - <b, W>,
//
// where P is a `DifferenceSystem`. Conjugate gradients start from the previous W, and stop at an
// error that is proportional to the residual of ADMM. If they are slow and P is a multiple of the
// identity, the eigendecomposition of the smaller Gram matrix becomes their preconditioner. It is
// exact for every weight and shift, so that a solve then takes one iteration.
#pragma once

#include <optional>

#include "convex/split/difference_system.hpp"
#include "convex/split/scaled_operator.hpp"

namespace schatten::convex::split {

struct LeastSquaresStep {
  const DifferenceSystem& penalty;      // P
  std::span<const Tensor> differences;  // workspaces of `DifferenceSystem::apply`
  const Tensor& residual;               // b - P W for the current W; it is overwritten
  double weight;
  /// The solve stops once the error of W, in the norm of the Hessian, is below both `tolerance` and
  /// `relative_tolerance` times the initial error.
  double tolerance, relative_tolerance;
};

struct SolutionChange {
  double length;
  double curvature;  // |A d|^2 / |d|^2 for the change d
};

/// All tensors are float64.
class OperatorSystem {
 public:
  /// Unless `has_differences`, every P must be a multiple of the identity.
  OperatorSystem(Executor& executor, const LinearOperator& linear_operator,
                 const PartitionedShape& image_shape, bool has_differences);

  const ScaledOperator& linear_operator() const { return operator_; }
  const Tensor& solution() const { return solution_; }
  /// A W, with an error that is small relative to the last tolerance.
  const Tensor& image() const { return image_; }
  const Tensor& target() const { return target_; }
  /// A^H (target - A W), after `update_gradient`.
  const Tensor& gradient() const { return gradient_; }

  /// Sets W to `x`, or to 0 if `x` is null.
  void reset_solution(Executor& executor, const Tensor* x);
  /// Sets the target, which is kept until the next call.
  void set_target(Executor& executor, const Tensor& target);
  void solve(Executor& executor, const LeastSquaresStep& step);
  /// Sets W to `x` with one approximate product, which also updates the gradient.
  SolutionChange move_solution(Executor& executor, const Tensor& x);
  /// Recomputes A W and the gradient, as far as their errors may exceed `max_error`.
  void update_gradient(Executor& executor, double max_error);

 private:
  class Iteration;

  /// Adds step_length * `direction_` to W, given its products.
  void take_step(Executor& executor, double step_length, bool is_approximate);
  void apply_inverse(Executor& executor, const LeastSquaresStep& step, const Tensor& out);

  ScaledOperator operator_;
  std::optional<GramDecomposition> gram_;
  double remaining_budget_;  // flops until the Gram matrix is decomposed
  Tensor solution_, image_, target_;
  Tensor gradient_;
  bool has_gradient_ = false;
  /// The errors from approximate products: of all changes of `image_`, and of the last `gradient_`.
  double accumulated_error_ = 0, gradient_error_ = 0;
  Tensor direction_, direction_image_, normal_product_, hessian_product_, preconditioned_;
  Tensor coefficients_;  // in the eigenvectors
};

}  // namespace schatten::convex::split
