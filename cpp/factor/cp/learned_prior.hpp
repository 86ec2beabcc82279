// ALS sweeps under a Gaussian prior that is estimated from the factors.
//
// A component's entries in one mode have a prior with their own mean and variance. So no penalty
// needs tuning, a slice with few entries stays near the mean, and a component that the data do not
// support decays to zero.
#pragma once

#include "base/matrix/dense_matrix.hpp"
#include "factor/data.hpp"

namespace schatten::factor::cp {

struct LearnedPriorOptions {
  /// The multiple of the step to the minimum. Below 2 it still descends, and converges sooner.
  double relaxation = 1.3;
  /// The norm of a component over the noise level. A weaker component has no effect and is removed.
  double min_component_ratio = 1e-3;
  /// The minimum ridge, in units of the roundoff of the data's scalar type. It keeps the equations
  /// of a slice with few entries solvable if the noise level is 0.
  double min_ridge = 200;
};

struct PriorSweepSpec {
  double sigma = 0;  // the standard deviation of the noise, in the caller's units
  Index sweep_count = 1;
};

/// Returns `factor_rows` after `spec.sweep_count` updates of each mode, without the components that
/// became negligible. Each matrix has shape (rank, length), in the caller's units and mode order.
/// `data` must not be split.
std::vector<Eigen::MatrixXd> run_prior_sweeps(Executor& executor, FactorData& data,
                                              std::vector<Eigen::MatrixXd> factor_rows,
                                              const PriorSweepSpec& spec,
                                              const LearnedPriorOptions& options = {});

}  // namespace schatten::factor::cp
