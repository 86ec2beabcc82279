#include "backend/cpu/patches/small_matrix.hpp"

namespace schatten::backend::cpu::patches {
namespace {

/// Computes kRows x kVectors vectors of a product in registers.
template <int kRows, int kVectors>
void multiply_block(const float* a, const float* b, float* c, Index inner_count, Index stride) {
  Floats sums[kRows][kVectors] = {};
  for (Index p = 0; p < inner_count; ++p) {
    const Floats* row = as_floats(b + p * stride);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) sums[i][j] += a[i * inner_count + p] * row[j];
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) as_floats(c + i * stride)[j] = sums[i][j];
  }
}

template <int kRows>
void multiply_rows(const float* a, const float* b, float* c, Index inner_count, Index stride) {
  Index j = 0;
  // Four vectors remain for two blocks of two, since a block of one would wait on its sums.
  for (; stride - j >= 3 * kWidth && stride - j != 4 * kWidth; j += 3 * kWidth)
    multiply_block<kRows, 3>(a, b + j, c + j, inner_count, stride);
  for (; stride - j >= 2 * kWidth; j += 2 * kWidth)
    multiply_block<kRows, 2>(a, b + j, c + j, inner_count, stride);
  if (j < stride) multiply_block<kRows, 1>(a, b + j, c + j, inner_count, stride);
}

void transpose_block(const float* from, Index from_stride, float* to, Index to_stride) {
  Floats a[kWidth], b[kWidth];
#pragma GCC unroll 4
  for (int i = 0; i < kWidth; i += 2) {
    const Floats x = *as_floats(from + i * from_stride),
                 y = *as_floats(from + (i + 1) * from_stride);
    a[i] = __builtin_shufflevector(x, y, 0, 8, 1, 9, 4, 12, 5, 13);
    a[i + 1] = __builtin_shufflevector(x, y, 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const int first = i / 2 * 4 + i % 2;
    b[2 * i] = __builtin_shufflevector(a[first], a[first + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    b[2 * i + 1] = __builtin_shufflevector(a[first], a[first + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    *as_floats(to + i * to_stride) =
        __builtin_shufflevector(b[i], b[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    *as_floats(to + (i + 4) * to_stride) =
        __builtin_shufflevector(b[i], b[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
template <int kVectors>
void eliminate_in_place(float* matrix) {
  constexpr Index kOrder = kVectors * kWidth;
  const Integers lanes = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int p = 0; p < kOrder; ++p) {
    // Column p of the identity replaces that of the matrix, so the elimination is in place.
    const float reciprocal = 1 / matrix[p * kOrder + p];
    Floats pivot_row[kVectors];
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      const Floats entries = as_floats(matrix + p * kOrder)[j];
      pivot_row[j] = (lanes + j * int{kWidth} == p ? 1 : entries) * reciprocal;
    }
    float column[kOrder];
    for (Index i = 0; i < kOrder; ++i) column[i] = std::exchange(matrix[i * kOrder + p], 0);
    for (Index i = 0; i < kOrder; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j)
        as_floats(matrix + i * kOrder)[j] -= column[i] * pivot_row[j];
    }
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) as_floats(matrix + p * kOrder)[j] = pivot_row[j];
  }
}

}  // namespace

void multiply_matrices(const float* a, const float* b, float* c, Index row_count, Index inner_count,
                       Index column_count) {
  run_vectorized([=] {
    for (Index i = 0; i < row_count; i += 4) {
      const float* rows = a + i * inner_count;
      float* out = c + i * column_count;
      switch (row_count - i) {
        case 1:
          return multiply_rows<1>(rows, b, out, inner_count, column_count);
        case 2:
          return multiply_rows<2>(rows, b, out, inner_count, column_count);
        case 3:
          return multiply_rows<3>(rows, b, out, inner_count, column_count);
        default:
          multiply_rows<4>(rows, b, out, inner_count, column_count);
      }
    }
  });
}

void transpose_matrix(const float* from, Index row_count, Index column_count, float* to) {
  run_vectorized([=] {
    for (Index i = 0; i < row_count; i += kWidth) {
      for (Index j = 0; j < column_count; j += kWidth)
        transpose_block(from + i * column_count + j, column_count, to + j * row_count + i,
                        row_count);
    }
  });
}

void invert_matrix(float* matrix, Index order) {
  run_vectorized([=] {
    if (order == kWidth) return eliminate_in_place<1>(matrix);
    if (order == 2 * kWidth) return eliminate_in_place<2>(matrix);
    if (order == 4 * kWidth) return eliminate_in_place<4>(matrix);
    eliminate_in_place<8>(matrix);
  });
}

}  // namespace schatten::backend::cpu::patches
