// The Newton direction for the eigenbases of all D_k, by preconditioned conjugate gradients.
#pragma once

#include "convex/newton/eigenvalue_fit.hpp"
#include "convex/newton/tangent.hpp"

namespace schatten::convex::newton {

/// The point at which the Newton equations are formed.
struct LinearizationPoint {
  const Tensor& residual;  // R, in the eigenbases
  const ModeEigenvalues& eigenvalues;
  const Eigen::MatrixXd& eigenvalue_hessian;  // `EigenvalueFit::hessian`
  std::span<const double> thresholds;
};

/// Sets the `step` of each tangent, at least one of which has a positive rank. Overwrites
/// `pooled_energy`, and releases it before it allocates `workspace`, if that is empty, with the
/// shape and scalar type of the residual.
void compute_newton_direction(Executor& executor, const LinearizationPoint& point,
                              Tensor pooled_energy, std::vector<Tangent>& tangents,
                              Tensor& workspace);

}  // namespace schatten::convex::newton
