// The equality constraints on the dual point that unpenalized directions impose.
//
// The norm does not penalize an intercept, nor the null space of the differences. A dual point must
// be orthogonal to those directions, and remain in the domain of the conjugate loss. An orthogonal
// projection would violate the second condition at missing entries and at one-sided domains, as of
// the logistic loss. The repair therefore changes each dual r to r - |r| (K c), for a c in the null
// space, which keeps its zeros and its signs.
#pragma once

#include "convex/split/split_problem.hpp"

namespace schatten::convex::split {

/// Sets `out` to the sum of K' r over the float64 `duals` of the terms of a `SplitDataFit`.
void sum_adjoint_images(Executor& executor, const SplitProblem& problem,
                        std::span<const Tensor> duals, const Tensor& out);

/// Repairs `duals`, and sets `dual_point` as `sum_adjoint_images` does. Returns false if a
/// constraint is still violated by more than rounding error.
bool repair_null_space(Executor& executor, const SplitProblem& problem,
                       std::span<const Tensor> duals, const Tensor& dual_point);

}  // namespace schatten::convex::split
