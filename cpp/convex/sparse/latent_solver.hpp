// The latent norm on sparse (COO) observed entries, without the dense tensor.
//
// Since |W|_* = min (|L|^2 + |V|^2) / 2 over W = L V', the problem
//
//     minimise |data - sum_k W_k|^2 / 2 on the observed entries + sum_k threshold_k |W_k (k)|_*
//
// equals that of `Iterate`, in one thin factor for each mode. Rounds of L-BFGS alternate with
// optimality checks, which either certify the point or add and remove columns.
#pragma once

#include "convex/problem/problem.hpp"
#include "convex/sparse/regression.hpp"

namespace schatten::convex::sparse {

struct LatentProblem {
  std::vector<FibreIndex> modes;
  std::span<const double> data;    // scaled so that its squares neither overflow nor underflow
  std::vector<double> thresholds;  // positive, one for each mode
  double scale_factor = 1;         // converts the objective to the caller's
};

/// Component k is L_k L_k' S_k in the unfolding of its mode, with factor L_k and source S_k.
struct LatentComponents {
  Factors factors;                       // with orthogonal columns of descending norm
  std::vector<Eigen::VectorXd> sources;  // one value for each observed entry; empty if L_k is
};

struct LatentSolution {
  LatentComponents components;
  Solution summary;            // only the objective, bounds, status and history are set
  bool is_estimate = false;    // whether the duality gap relies on an iterative spectral norm
  Eigen::VectorXd dual_point;  // empty unless `SolverOptions::certificate`
};

/// Receives the proposed `ranks` and their peak memory before each rank update. Returning false
/// ends the solve at the current ranks.
using RankGrowthCallback = std::function<bool(const std::vector<Index>& ranks, double byte_count)>;

/// `may_grow` may be empty.
LatentSolution solve_latent(Executor& executor, const LatentProblem& problem,
                            Factors initial_factors, const SolverOptions& options,
                            const RankGrowthCallback& may_grow);

/// Returns a local minimum at the ranks of `initial_factors`. Stops after `max_iter` iterations, or
/// two consecutive ones that decrease the objective by at most `tol` times the loss.
LatentComponents refit_latent(Executor& executor, const LatentProblem& problem,
                              Factors initial_factors, double tol, Index max_iter);

/// Returns the largest singular value of the unfolding of `x`. For a long mode it is an upper
/// estimate, whose square has the relative `tolerance`.
double compute_spectral_norm(Executor& executor, const FibreIndex& fibres, const double* x,
                             double tolerance);

/// Returns approximate leading left singular vectors of the unfolding of `x`: `count` of them, or
/// fewer if the mode is shorter.
Eigen::MatrixXd compute_leading_vectors(Executor& executor, const FibreIndex& fibres,
                                        const double* x, Index count);

}  // namespace schatten::convex::sparse
