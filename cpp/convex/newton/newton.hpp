// Latent denoising of a fully observed tensor by Newton's method on one small matrix per mode.
//
// Since |W|_* = min (tr(W' D^-1 W) + tr D) / 2 over positive semidefinite D, the problem equals
//
//     minimise <Y, R> / 2 + sum_k (lam w_k)^2 tr(D_k) / 2,    R = (I + D_1 (+) ... (+) D_K)^-1 Y,
//
// which is smooth and convex. R is the residual, and the components are R x_k D_k. An iteration
// fits the eigenvalues of the D_k exactly, then takes a Newton-CG step on their eigenvectors.
#pragma once

#include "convex/newton/tangent.hpp"
#include "convex/problem/data_fit.hpp"
#include "convex/problem/history.hpp"
#include "convex/problem/penalty.hpp"

namespace schatten::convex::newton {

/// The final point of a solve, as a warm start for the next one.
struct WarmStart {
  std::vector<Tangent> tangents;  // empty if there is no such point
  double lam = 0, scale_factor = 1;
};

class NewtonSolver {
 public:
  /// Requires the latent nuclear norm, unweighted least squares on every entry, and no tall mode.
  /// Returns an empty solution if lam is too small for this method. With
  /// `SolverOptions::keep_state`, the next solve starts from the matrices of this one.
  Solution solve(Executor& executor, const Penalty& penalty, const DataFit& data,
                 const InitialPoint& start, const SolverOptions& options,
                 IterationHistory& history);

 private:
  WarmStart warm_start_;
};

}  // namespace schatten::convex::newton
