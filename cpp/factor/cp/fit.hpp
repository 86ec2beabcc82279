// The entry points of CP and coupled CP. Modes are in the caller's numbering.
#pragma once

#include "factor/cp/als.hpp"
#include "factor/cp/sparse_likelihood_term.hpp"

namespace schatten::factor::cp {

/// The arguments of a `TensorFitTerm`.
struct TensorFitSpec {
  FactorData* data;
  std::vector<int> factor_indices;
  double weight = 1, scale_factor = 1;
  CpLoss loss = CpLoss::squared;  // any other requires that this is the only term, of weight 1
};

/// The arguments of a `GroupMeanTerm`.
struct GroupMeanSpec {
  int mean_factor_index, grouped_factor_index;
  std::vector<Index> groups;
  double weight = 1;
};

/// Builds the terms, those of `fit_terms` first, and minimizes their sum with `run_als`. All
/// data must have the same field, which becomes that of the factors.
AlsResult fit_cp(Executor& executor, std::span<const TensorFitSpec> fit_terms,
                 std::span<const GroupMeanSpec> group_mean_terms, Factors factors,
                 const StoppingCriteria& stopping, bool is_cold_start,
                 const RidgeRule& ridge_rule = {});

/// Returns `TensorFitTerm::compute_mttkrp` in the caller's units. Each of `factor_rows`, and the
/// result, has shape (rank, length).
Eigen::MatrixXd compute_mttkrp(Executor& executor, FactorData& data,
                               std::vector<Eigen::MatrixXd> factor_rows, int mode);

}  // namespace schatten::factor::cp
