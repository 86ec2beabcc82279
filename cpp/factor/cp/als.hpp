// Alternating least squares (ALS) with safeguarded extrapolation, for CP and coupled models.
#pragma once

#include "factor/cp/term.hpp"
#include "factor/stopping.hpp"

namespace schatten::factor::cp {

/// Sets the ridge of all free factors from the squared error of the first term, between sweeps.
struct RidgeRule {
  /// The ridge approaches this multiple of the squared error. With 0 the ridges are fixed.
  double error_ratio = 0;
  double max_ridge = kInfinity;
};

struct AlsOptions {
  RidgeRule ridge_rule = {};
  /// A learned ridge grows by at most this factor per sweep. A large ridge in the first sweeps
  /// would shrink the components that have not found their direction yet to zero, where they would
  /// stay.
  double max_ridge_growth = 2;
  /// From 0 it rises to this fraction of its target, for the same reason.
  double initial_ridge_fraction = 0.01;
  /// Neither limit applies after a sweep that decreases the objective by at most this fraction.
  double settled_tol = 1e-4;
  /// It changes only by more than this fraction, so that the objective is eventually constant.
  double min_ridge_change = 0.1;
  /// It becomes 0 below this relative error, at which the residual is mostly rounding error.
  double min_ridge_error = 1e-12;
  /// Before each sweep the factors are extrapolated by the momentum times their last step. The
  /// momentum starts at `min_momentum` and stays within these bounds.
  double min_momentum = 0.3, max_momentum = 1;
  /// The momentum is multiplied by these after an accepted and a rejected extrapolation.
  double momentum_increase_factor = 1.25, momentum_decrease_factor = 0.6;
  /// The damping of each warm-up sweep after a cold start. With missing entries, exact solves
  /// against inaccurate factors overfit the rows that have few entries, and ALS seldom recovers.
  std::vector<ProximalDamping> warm_up_schedule = {{.weight = 1, .centre_on_mean = true},
                                                   {.weight = 1, .centre_on_mean = true},
                                                   {.weight = 0.5},
                                                   {.weight = 0.2},
                                                   {.weight = 0.1},
                                                   {.weight = 0.03}};
};

struct AlsResult {
  std::vector<Eigen::MatrixXd> factors;  // each of shape (rank, length)
  std::vector<double> squared_errors;    // one per term
  double objective = 0;
  double relative_error = 0;  // of the first term
  double ridge = 0;           // of the first row of the first free factor
  Index n_iter = 0;
  bool converged = false;
};

/// Minimizes the sum of `terms` and the ridge penalties, starting from `factors`. The objective
/// never increases unless a ridge does. `stopping.on_sweep` receives the relative error of
/// `terms[0]`. Set `is_cold_start` if `factors` do not approximate the data, to run the warm-up
/// sweeps first.
AlsResult run_als(Executor& executor, std::span<Term* const> terms, Factors factors,
                  const StoppingCriteria& stopping, ScalarType scalar_type, bool is_cold_start,
                  const AlsOptions& options = {});

}  // namespace schatten::factor::cp
