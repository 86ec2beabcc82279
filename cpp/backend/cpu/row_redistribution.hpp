// Two methods for an unfolding whose columns are each split over several processes.
//
// With n rows, N entries and P processes, an all-to-all exchange of rows for complete columns sends
// N / P entries from each process. Projecting on b vectors and summing sends 2 b N / n, which is
// less if b is small. Both process the columns in blocks, so their buffers are small relative to
// the tensor.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "base/matrix/matrix_view.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend::cpu {

/// Returns whether a projection on `width` vectors sends fewer entries than an all-to-all exchange
/// of `exchange_count` tensors.
bool is_projection_cheaper(const PartitionedShape& shape, Unfolding u, Index width,
                           double exchange_count);

using ColumnBlockCallback =
    std::function<void(std::span<const Tensor> columns, const Tensor& result)>;

/// Calls `callback` on matrices of complete columns of each of `inputs`, so that exactly one
/// process visits each column. If `out` is not null, `result` is written to the same columns of
/// `out`, whose row count may differ.
void for_each_redistributed_block(ParallelContext& context,
                                  std::initializer_list<const Tensor*> inputs, Unfolding u,
                                  const Tensor* out, const ColumnBlockCallback& callback);

/// `tile` is a range of columns of the projection, and `partition` is less than the thread count.
template <class T>
using ProjectionCallback =
    std::function<void(Index partition, Range tile, MatrixView<T> projected, Scratch)>;

/// Calls `callback` on every tile of `projector` times the unfolding, on every process. `projector`
/// is row-major. No two threads process the same partition at once.
template <class T>
void for_each_projected_tile(ParallelContext& context, const Tensor& x, Unfolding u,
                             MatrixView<T> projector, const ProjectionCallback<T>& callback);

/// Returns the local rows of `x`, as a matrix with `cols` columns.
template <class T>
MatrixView<T> get_local_rows(const Tensor& x, Index cols) {
  return {x.data<T>(), x.size() / cols, cols, cols, true};
}

/// Adds the local rows of A (B' basis) to the same rows of `image`, by a projection.
void add_projected_product(ParallelContext& context, const Tensor& a, const Tensor& b, Unfolding u,
                           MatrixMap basis, MatrixMap image);

}  // namespace schatten::backend::cpu
