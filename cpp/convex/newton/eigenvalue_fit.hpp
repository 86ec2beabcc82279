// The eigenvalues of the matrices D_k for fixed eigenvectors.
//
// In the eigenbases, I + D_1 (+) ... (+) D_K multiplies entry (i, j, ...) by 1 + a_i + b_j + ...,
// where a, b, ... are the eigenvalues of D_1, D_2, ...
#pragma once

#include "backend/executor.hpp"
#include "backend/kernels/newton_kernels.hpp"

namespace schatten::convex::newton {

/// For each stored mode, the eigenvalues of its leading indices. The other eigenvalues are 0.
using ModeEigenvalues = backend::ModeWeights;

/// Returns the squared moduli of `rotated_data`, with the slices beyond each mode's `eigenvalues`
/// summed into one. For fixed eigenbases, the objective depends on the data only through it.
Tensor compute_pooled_energy(Executor& executor, const Tensor& rotated_data,
                             const ModeEigenvalues& eigenvalues);

struct EigenvalueFit {
  double objective = 0;
  double residual_data_product = 0;  // <R, Y>
  double residual_squared_norm = 0;  // <R, R>
  /// Derivatives of `objective` in the concatenated eigenvalues.
  Eigen::VectorXd gradient;
  Eigen::MatrixXd hessian;
};

/// Minimises <R, Y> / 2 + sum_k thresholds_k^2 tr(D_k) / 2 over nonnegative `eigenvalues`, starting
/// from their values, by projected Newton steps. Stops when no component of the projected gradient
/// exceeds `tolerance` times its squared threshold.
EigenvalueFit fit_eigenvalues(Executor& executor, const Tensor& pooled_energy,
                              std::span<const double> thresholds, double tolerance,
                              ModeEigenvalues& eigenvalues);

}  // namespace schatten::convex::newton
