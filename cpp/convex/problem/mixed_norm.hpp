// The l_p/l_q norm of groups of nonnegative numbers, and its proximal operator. A structured
// Schatten norm is this norm with the singular values of each mode as one group.
#pragma once

#include <span>

#include "base/matrix/dense_matrix.hpp"

namespace schatten::convex {

/// Returns the exponent p* with 1/p + 1/p* = 1.
double compute_dual_exponent(double p);

/// Returns the l_p norm of nonnegative `values`, for 1 <= p <= infinity.
double compute_lp_norm(VectorMap values, double p);

struct NormGroup {
  VectorMap values;  // descending
  VectorMap result;  // output, of the same length
  double p, weight, step;
};

/// Sets the results z_k to the minimizer of
///   (sum_k (weight_k |z_k|_{p_k})^q)^(1/q) + sum_k |z_k - values_k|^2 / (2 step_k).
void apply_mixed_norm_prox(std::span<const NormGroup> groups, double q, Scratch scratch);

}  // namespace schatten::convex
