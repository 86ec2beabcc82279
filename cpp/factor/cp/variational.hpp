// CP with an offset for each slice, fitted to sparse observed entries by variational Bayes.
//
//     data(i, j, ...) = sum_r A(i, r) B(j, r) ... + a(i) + b(j) + ... + Gaussian noise
//
// Each factor column, and each mode's offsets, have a Gaussian prior whose mean and variance are
// estimated. A sweep is an ALS sweep in which the posterior variance of the other factors acts as a
// ridge. So no penalty needs tuning, a slice with few entries stays near the prior mean, and a
// component that the data do not support shrinks to zero.
#pragma once

#include <Eigen/Core>

#include "factor/data.hpp"

namespace schatten::factor::cp {

struct VariationalOptions {
  /// Multiplies the step to a row's minimum in sweeps whose variance weight is 1. Any value below 2
  /// still decreases the objective, and over-relaxation shortens phases of slow convergence.
  double over_relaxation = 1.4;
  /// The lower bound on the noise and prior variances: the squared rounding error of the scaled
  /// data, with a margin.
  double min_variance = 1e-26;
  /// The Marquardt damping, relative to the Hessian's diagonal. It exceeds the rounding errors of
  /// the equations.
  double damping = 1e-13;
};

/// A fully factorized Gaussian posterior.
struct Posterior {
  /// For each mode, shape (rank + 1, length). Column i is factor row i, then the offset of slice i.
  std::vector<Eigen::MatrixXd> means, variances;
  double noise = 1;  // the variance of the noise
};

/// Runs one sweep for each of `variance_weights`, on sparse `data`. The weight multiplies the
/// posterior variances: 1 is variational Bayes, and a smaller weight lets weak components grow. A
/// sweep costs about 2 (rank + 2)^2 flops per entry and mode.
void refine_posterior(Executor& executor, const FactorData& data, Posterior& posterior,
                      std::span<const double> variance_weights,
                      const VariationalOptions& options = {});

}  // namespace schatten::factor::cp
