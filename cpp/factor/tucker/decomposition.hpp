// The entry points of the Tucker fit. Arguments are in the caller's units and mode order.
// The factors of complex data are real embeddings.
#pragma once

#include <optional>

#include "factor/data.hpp"
#include "factor/stopping.hpp"

namespace schatten::factor::tucker {

struct Decomposition {
  Tensor core;                           // in the caller's units, stored in `FactorData::order`
  std::vector<Eigen::MatrixXd> factors;  // in the caller's mode order; each (length, rank)
  double relative_error = 0;             // on the observed entries
  Index n_iter = 0;
  bool converged = false;
};

/// Runs `fit_tucker` from the HOSVD with `ranks`. If `stopping.max_iter` is 0, the result is the
/// exact HOSVD. A mode of rank 0 is not compressed, and has an empty factor; another must remain.
Decomposition decompose_at_ranks(Executor& executor, const FactorData& data, const Shape& ranks,
                                 const StoppingCriteria& stopping);

/// Runs `fit_tucker` from an HOSVD whose relative error is at most `max_relative_error`.
Decomposition decompose_to_error(Executor& executor, const FactorData& data,
                                 double max_relative_error, const StoppingCriteria& stopping);

/// Runs `fit_tucker` from `factors`, after imputing the missing entries of `data` from the model
/// (`core`, `factors`). For split data, `core` is either split likewise or global. If `core` is
/// empty, the missing entries start at the mean.
Decomposition decompose_from_model(Executor& executor, FactorData& data, const StridedView& core,
                                   const std::vector<Eigen::MatrixXd>& factors,
                                   const StoppingCriteria& stopping);

/// A round is `regress_factors` followed by HOOI sweeps with imputation, which update the core.
struct RidgeRoundSpec {
  Index max_rounds = 1;
  Index sweeps_per_round = 1;
  /// The noise level that sets the ridges. If it is empty, a round uses the RMS of the residual on
  /// the observed entries, and one sweep precedes the first round.
  std::optional<double> sigma;
  /// The fit ends after a round that decreases the squared error by at most this fraction.
  double tol = 0;
  /// It also ends once the RMS of the residual is at most this.
  double min_sigma = 0;
};

/// Runs the rounds of `spec` from the model (`core`, `factors`). `n_iter` of the result counts
/// rounds. `data` must be real and not split, and its missing entries are overwritten.
Decomposition decompose_with_ridge(Executor& executor, FactorData& data, const StridedView& core,
                                   const std::vector<Eigen::MatrixXd>& factors,
                                   const RidgeRoundSpec& spec);

/// Returns the RMS error at the missing entries that the uncertainty of `factors` causes, for noise
/// of level `sigma`. `data` must not be split, and its missing entries are overwritten.
double estimate_imputation_error(Executor& executor, FactorData& data, const StridedView& core,
                                 const std::vector<Eigen::MatrixXd>& factors, double sigma);

}  // namespace schatten::factor::tucker
