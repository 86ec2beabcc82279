#include "convex/admm/continuation.hpp"

#include "convex/admm/admm.hpp"
#include "convex/problem/entrywise_data_fit.hpp"
#include "convex/problem/penalty_factory.hpp"

namespace schatten::convex::admm {

Tensor run_continuation(Executor& executor, const Problem& problem, const StridedView& start,
                        const ContinuationSchedule& schedule) {
  const Observations observations(executor, problem);
  const EntrywiseDataFit data_fit(executor, observations, problem.loss, 0);
  const Penalty penalty =
      create_concave_penalty(problem.norm, observations.shape(), observations.order());
  return AdmmSolver().run_continuation(executor, penalty, data_fit, start, schedule);
}

}  // namespace schatten::convex::admm
