// The sum of the nuclear norms of the matrices over two modes, after a unitary transform of all
// other modes.
#pragma once

#include <array>

#include "backend/kernels/slice_kernels.hpp"
#include "convex/problem/mode_transform.hpp"
#include "convex/problem/schatten_block.hpp"

namespace schatten::convex {

/// The block's singular values are those of all the matrices together.
class TubalBlock final : public SchattenBlock {
 public:
  /// The block acts on tensors of `shape`, whose matrices are over the stored modes `positions`.
  /// The unfolding of `descriptor` is replaced by one with a row for each singular value.
  TubalBlock(const BlockDescriptor& descriptor, TransformKind kind, const PartitionedShape& shape,
             std::array<int, 2> positions);

  void request_spectrum(Executor& executor, const linalg::ModeSvdTask& task,
                        std::vector<linalg::ModeSvdTask>& batch) const override;
  /// Returns the largest rank of a matrix of `out`, which is its tubal rank.
  std::optional<Index> store_prox(Executor& executor, const linalg::ModeSvdTask& task,
                                  const Tensor& out) const override;

 private:
  void list_slices(bool has_conjugate_pairs);
  /// Returns the transform of `x`, which is in `out` if that has the transform's field.
  const Tensor& apply_transform(Executor& executor, const Tensor& x, const Tensor* out) const;
  /// Sets the values of `spectrum` to those of all slices, in descending order.
  void collect_values(MatrixMap slice_values, linalg::ModeSvd& spectrum) const;

  PartitionedShape transformed_shape_;
  std::vector<int> transformed_positions_;
  ModeTransform transform_;
  std::vector<backend::SliceOffsets> slices_;
  backend::SliceBatch batch_;
  mutable std::array<Tensor, 2> workspaces_;  // by scalar type
  mutable Tensor float64_copy_;
};

}  // namespace schatten::convex
