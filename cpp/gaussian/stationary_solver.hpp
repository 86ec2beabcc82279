// The conditional mean of the missing entries of a stationary process, by preconditioned conjugate
// gradients.
#pragma once

#include "backend/executor.hpp"

namespace schatten::gaussian {

/// Adds W U' G U W to the preconditioner, for the diagonal matrices W and G.
struct PreconditionerLevel {
  StridedView window;  // W, which is 0 at the observed entries
  StridedView gains;   // G
};

/// The minimization of x' U' diag(precisions) U x over the missing entries of the tiles x, where U
/// is the transform of a `StationaryBasis`. All views have the shape of x, and may be broadcast.
struct StationaryProblem {
  std::vector<Eigen::MatrixXd> components;  // as for `StationaryBasis`
  StridedView missing_mask;
  StridedView precisions;
  std::vector<PreconditionerLevel> levels;  // empty for the identity preconditioner
  int max_iterations;
  /// The iteration stops when the estimated squared norm of the remaining change of x is below it.
  double squared_change_threshold;
};

/// Improves the missing entries of the float32 tensor `tiles` in place, and returns the number of
/// iterations. Allocates three tensors of that size, or four with several preconditioner levels.
int solve_stationary_problem(Executor& executor, const StationaryProblem& problem,
                             const Tensor& tiles);

}  // namespace schatten::gaussian
