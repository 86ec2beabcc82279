// Exact rescaling by powers of two.
#pragma once

#include <cmath>

#include "base/simd.hpp"

namespace schatten {

/// Returns the power of two that divides `magnitude` into [1/2, 1), or 1 for 0. Scaling by it is
/// exact.
inline double compute_scale_factor(double magnitude) {
  constexpr int kMaxExponent = 1000;  // keeps the factor and its reciprocal finite
  int exponent = 0;
  std::frexp(magnitude, &exponent);
  return std::ldexp(1.0, clip(exponent, -kMaxExponent, kMaxExponent));
}

}  // namespace schatten
