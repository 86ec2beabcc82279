// Sums over the tiles of an unfolding X: X X', X X' Q, and a triangular factor of X X'.
//
// Each `accumulate_` function processes one partition of the local tiles, on one thread, and adds
// to a float64 matrix. For a complex unfolding their X is the real matrix of its tiles.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/cpu/tiling.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend::cpu {

/// Partition `index` of `count` equal partitions of an unfolding's columns.
struct TilePartition {
  Index index = 0, count = 1;
};

/// Adds X X' to the lower triangle of `gram`. Products use `scalar_type`, which is at least as wide
/// as that of `x`.
void accumulate_gram(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                     TilePartition partition, ScalarType scalar_type, MatrixMap gram,
                     Scratch scratch);

/// Adds X (X' basis) to `image`.
void accumulate_gram_product(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                             TilePartition partition, MatrixMap basis, MatrixMap image,
                             Scratch scratch);

/// Updates the upper triangular `r_factor` R so that R' R increases by X X', by Householder QR.
/// Unlike a Gram matrix, R resolves singular values down to roundoff times the largest.
void accumulate_qr_factor(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                          TilePartition partition, MatrixMap r_factor, Scratch scratch);

/// Sets `image` to X (X' basis), using all threads and processes.
void apply_gram(ParallelContext& context, const Tensor& x, Unfolding unfolding, MatrixMap basis,
                MatrixMap image);

/// Replaces each process's `r_factor` by the triangular factor for the columns of all processes.
void merge_qr_factors(const PartitionedShape& shape, MatrixMap r_factor, Scratch scratch);

/// Calls `body(tile, scratch)` for the tiles of `partition`.
template <class Body>
void for_each_partition_tile(ParallelContext& context, const Tiling& tiling,
                             TilePartition partition, const Scratch& scratch, Body body) {
  constexpr Index kCancellationCheckInterval = 8;  // tiles; amortizes reading the clock
  const Index last = tiling.count() * (partition.index + 1) / partition.count;
  for (Index tile = tiling.count() * partition.index / partition.count; tile < last; ++tile) {
    if (tile % kCancellationCheckInterval == 0) context.check_cancellation();
    body(tile, Scratch(scratch));
  }
}

/// Accumulates products of type T into a float64 total. float32 partial sums are flushed every
/// `kMaxTermCount` terms, so that their error does not grow with the size of the tensor.
template <class T>
class MixedPrecisionAccumulator {
 public:
  MixedPrecisionAccumulator(MatrixMap total, Scratch& scratch) : total_(total) {
    if constexpr (std::is_same_v<T, double>) {
      partial_ = total.data();
    } else {
      partial_ = scratch.allocate_array<T>(total.size());
      std::fill_n(partial_, total.size(), T{0});
    }
  }
  MixedPrecisionAccumulator(const MixedPrecisionAccumulator&) = delete;
  ~MixedPrecisionAccumulator() { flush(); }

  /// Returns the matrix to which the caller adds the next `term_count` products.
  MatrixView<T> add(Index term_count) {
    if (term_count_ >= kMaxTermCount) flush();
    term_count_ += term_count;
    return {partial_, total_.rows(), total_.cols(), total_.rows(), false};
  }

 private:
  static constexpr Index kMaxTermCount = 2048;

  void flush() {
    term_count_ = 0;
    if constexpr (!std::is_same_v<T, double>) {
      for_each_index(total_.size(), [to = total_.data(), from = partial_](Index i) {
        to[i] += from[i];
        from[i] = 0;
      });
    }
  }

  MatrixMap total_;
  T* partial_;
  Index term_count_ = 0;
};

}  // namespace schatten::backend::cpu
