// Preconditioned L-BFGS on the factors, at fixed ranks.
#pragma once

#include <functional>

#include "convex/sparse/iterate.hpp"

namespace schatten::convex::sparse {

/// The peak memory of `run_lbfgs`, in copies of the factors: the correction pairs and 8 others.
inline constexpr Index kLbfgsFactorCopies = 2 * LbfgsOptions().history_size + 8;

/// Takes steps while `should_continue(gradient_ratio)` and the line search succeeds, where
/// `gradient_ratio` is the preconditioned gradient norm relative to its initial value. Returns the
/// final squared norm, which estimates how much further F can decrease.
double run_lbfgs(Executor& executor, Iterate& iterate,
                 const std::function<bool(double gradient_ratio)>& should_continue);

}  // namespace schatten::convex::sparse
