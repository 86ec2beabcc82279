// Validation of a norm's mode weights, for both the C++ and the Python interface.
#pragma once

#include "convex/problem/problem.hpp"

namespace schatten::convex {

/// Throws std::invalid_argument unless each of `weights` is positive and finite or excludes its
/// mode from a norm of `family`, and at least one mode is included.
void validate_mode_weights(std::span<const double> weights, NormFamily family);

}  // namespace schatten::convex
