// Completion under a concave penalty on the singular values, which shrinks large values far less
// than a nuclear norm does. The problem is not convex, so there is no certificate.
#pragma once

#include "convex/problem/problem.hpp"

namespace schatten::convex::admm {

/// The threshold decreases geometrically, so that singular vectors enter in order of their values.
struct ContinuationSchedule {
  double first_threshold, last_threshold;  // in the data's units
  Index n_iter;
};

/// Imputes the missing entries of `problem.data`, starting from `start`. The norm must be
/// overlapped, and its weights select the modes. The result is in the data's storage order.
Tensor run_continuation(Executor& executor, const Problem& problem, const StridedView& start,
                        const ContinuationSchedule& schedule);

}  // namespace schatten::convex::admm
