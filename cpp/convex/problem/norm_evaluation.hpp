// The value of a norm that needs no optimization.
#pragma once

#include "convex/problem/problem.hpp"

namespace schatten::convex {

/// Returns the value at the finite `x` of `norm`, which is not latent. With `is_dual` it returns
/// the dual norm, and `norm` must have a single block.
double evaluate_norm(Executor& executor, const StridedView& x, const Norm& norm, bool is_dual);

}  // namespace schatten::convex
