// Selects the `DataFit` of a problem.
#pragma once

#include <memory>

#include "convex/split/split_data_fit.hpp"

namespace schatten::convex {

/// `split_problem` is null unless `SplitProblem::is_required(problem)`.
inline std::unique_ptr<DataFit> create_data_fit(Executor& executor, const Problem& problem,
                                                const Observations& observations,
                                                split::SplitProblem* split_problem, double lam) {
  if (split_problem) {
    return std::make_unique<split::SplitDataFit>(executor, *split_problem, problem.loss, lam);
  }
  return std::make_unique<EntrywiseDataFit>(executor, observations, problem.loss, lam,
                                            !problem.norm.tubal);
}

}  // namespace schatten::convex
