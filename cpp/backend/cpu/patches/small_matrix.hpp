// Single-precision arithmetic on row-major matrices that fit the L1 cache. A BLAS call would cost
// as much as one of these products.
#pragma once

#include "base/simd.hpp"

namespace schatten::backend::cpu::patches {

inline constexpr Index kWidth = 8;

// Eight adjacent values at any address. They are never passed by value, because the calling
// convention would depend on the instruction set.
using Floats = float __attribute__((vector_size(4 * kWidth), aligned(4), may_alias));
using Integers = std::int32_t __attribute__((vector_size(4 * kWidth), aligned(4), may_alias));

inline Floats* as_floats(float* first) { return reinterpret_cast<Floats*>(first); }
inline const Floats* as_floats(const float* first) {
  return reinterpret_cast<const Floats*>(first);
}

constexpr Index pad_to_width(Index count) { return ceil_div(count, kWidth) * kWidth; }

/// Sets c = a * b, where `a` is row_count x inner_count and `b` is inner_count x column_count.
/// `column_count` is a multiple of `kWidth`. `c` aliases neither factor.
void multiply_matrices(const float* a, const float* b, float* c, Index row_count, Index inner_count,
                       Index column_count);

/// Sets `to` to the transpose of `from`, whose lengths are multiples of `kWidth`.
void transpose_matrix(const float* from, Index row_count, Index column_count, float* to);

/// Inverts a symmetric positive definite matrix in place. `order` is 8, 16, 32 or 64.
void invert_matrix(float* matrix, Index order);

}  // namespace schatten::backend::cpu::patches
