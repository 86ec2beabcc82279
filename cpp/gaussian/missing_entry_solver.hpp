// The conditional mean of the missing entries under a Kronecker model.
#pragma once

#include "gaussian/kronecker_model.hpp"
#include "linalg/conjugate_gradient.hpp"

namespace schatten::gaussian {

/// Minimizes x' Q x over the missing entries of x, where Q is `noise_variance` times the inverse
/// covariance. It is a `linalg::ConjugateGradientSystem`.
///
/// The search direction is 0 at the observed entries, but the residual -Q x is kept there too,
/// because adding it to the data removes their noise.
class MissingEntrySolver {
 public:
  /// `entry_types` holds `backend::EntryType` values. Missing fibres, which require `has_fibres`,
  /// lie along the model's noise mode. Allocates three tensors like `x`, which is updated in place.
  MissingEntrySolver(Executor& executor, KroneckerModel& model, Tensor entry_types, bool has_fibres,
                     Tensor x);

  /// Improves `x` for the model's present parameters.
  void solve(const linalg::ConjugateGradientOptions& options);

  /// Sets `signal` to the expected signal at every entry, from the last solve.
  void extract_signal(const Tensor& signal);

  /// Two tensors like `x`, which are free between solves.
  std::pair<Tensor, Tensor> get_workspace() const { return {direction_, product_}; }

  double initialize_direction();
  double compute_curvature();
  double update_solution(double step_length);
  void update_direction(double beta);

 private:
  void update_preconditioner();
  /// Sets `out` to the preconditioned residual, and returns its inner product with the residual.
  double precondition_residual(const Tensor& out);

  Executor& executor_;
  KroneckerModel& model_;
  bool has_fibres_;
  Tensor entry_types_, x_, residual_, direction_, product_;
  double entry_scale_ = 1;
  backend::ModeOperator fibre_operator_;
};

}  // namespace schatten::gaussian
