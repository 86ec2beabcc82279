// Rows of a factor matrix as arrays of vector registers, for use inside `run_vectorized`.
#pragma once

#include "base/matrix/dense_matrix.hpp"
#include "base/simd.hpp"

namespace schatten::backend::cpu {

inline constexpr Index kLaneCount = 8;  // float64 values in the widest register

// Loops over so few values vectorize poorly, so this is an explicit vector type where the compiler
// has one. It is never passed by value, because the calling convention would depend on the
// instruction set.
#ifdef __GNUC__
using Lanes = double __attribute__((vector_size(8 * kLaneCount), may_alias));
#else
using Lanes = Eigen::Array<double, kLaneCount, 1>;
#endif

inline const Lanes kZeroLanes = {0, 0, 0, 0, 0, 0, 0, 0};

constexpr Index count_lane_blocks(Index count) { return ceil_div(count, kLaneCount); }

inline double* get_lane_scalars(Lanes* x) { return reinterpret_cast<double*>(x); }
inline const double* get_lane_scalars(const Lanes* x) { return reinterpret_cast<const double*>(x); }

inline Lanes* allocate_lanes(Scratch& scratch, Index count) {
  return reinterpret_cast<Lanes*>(scratch.allocate_array<double>(count * kLaneCount));
}

inline double dot_lanes(const Lanes* a, const Lanes* b, Index blocks) {
  Lanes x = a[0] * b[0];
  for (Index i = 1; i < blocks; ++i) x += a[i] * b[i];
#ifdef __GNUC__
  x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
  x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
  return x[0] + x[1];
#else
  return x.sum();
#endif
}

/// Sets the `kLaneCount` columns of `tile` to block (b, a) of the Gram matrix of `count` rows.
template <class GetRow>
void compute_gram_tile(GetRow get_row, Index count, Index a, Index b, Lanes* tile) {
#if defined(__x86_64__) && defined(__GNUC__)
  // GCC keeps a vector that is wider than the registers on the stack, which is 8 times slower.
  if (isa::kInstructionSet != isa::InstructionSet::avx512) {
    using HalfLanes = double __attribute__((vector_size(4 * kLaneCount), may_alias));
    for (int half = 0; half < 2; ++half) {
      HalfLanes sums[kLaneCount] = {};
      for (Index e = 0; e < count; ++e) {
        const Lanes* row = get_row(e);
        const HalfLanes x = reinterpret_cast<const HalfLanes*>(row + b)[half];
        for (Index j = 0; j < kLaneCount; ++j) sums[j] += get_lane_scalars(row + a)[j] * x;
      }
      for (Index j = 0; j < kLaneCount; ++j) reinterpret_cast<HalfLanes*>(tile + j)[half] = sums[j];
    }
    return;
  }
#endif
  for (Index j = 0; j < kLaneCount; ++j) tile[j] = kZeroLanes;
  for (Index e = 0; e < count; ++e) {
    const Lanes* row = get_row(e);
    for (Index j = 0; j < kLaneCount; ++j) tile[j] += get_lane_scalars(row + a)[j] * row[b];
  }
}

/// A copy of the transpose of a tall matrix, whose rows are padded with zeros.
struct PaddedRows {
  const Lanes* data;
  Index blocks;

  PaddedRows(const Eigen::Ref<const Eigen::MatrixXd>& matrix, Scratch& scratch)
      : blocks(count_lane_blocks(matrix.cols())) {
    MatrixMap rows = allocate_matrix(scratch, blocks * kLaneCount, matrix.rows());
    rows.topRows(matrix.cols()) = matrix.transpose();
    rows.bottomRows(rows.rows() - matrix.cols()).setZero();
    data = reinterpret_cast<const Lanes*>(rows.data());
  }

  const Lanes* operator[](Index row) const { return data + row * blocks; }

  /// Calls `body(*this)` vectorized, with the width known to the compiler if it is one register.
  template <class Body>
  void run_unrolled(const Body& body) const {
    const auto run_with_block_count = [&](auto count) {
      run_vectorized([&] {
        PaddedRows local = *this;
        local.blocks = count;
        body(local);
      });
    };
    blocks == 1 ? run_with_block_count(std::integral_constant<Index, 1>())
                : run_with_block_count(blocks);
  }

  /// Sets `sum` to the sum of weights[e] times row rows[e], for e in [0, count).
  void combine_rows(const std::uint32_t* rows, const double* weights, Index count,
                    Lanes* sum) const {
    for (Index b = 0; b < blocks; ++b) {
      Lanes even = kZeroLanes, odd = kZeroLanes;
      Index e = 0;
      for (; e + 1 < count; e += 2) {
        even += weights[e] * (*this)[rows[e]][b];
        odd += weights[e + 1] * (*this)[rows[e + 1]][b];
      }
      if (e < count) even += weights[e] * (*this)[rows[e]][b];
      sum[b] = even + odd;
    }
  }
};

}  // namespace schatten::backend::cpu
