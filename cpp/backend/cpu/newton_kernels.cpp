// The Newton kernels that write tensors. `compute_marginal_sums` is in newton_marginal_sums.cpp.
#include "backend/cpu/newton_kernels.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/mode_product.hpp"
#include "backend/cpu/tiling.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

/// Pools `column_count` adjacent columns of one slab, which has the shape (n, after) in `input` and
/// (pooled_length, after) in `output`.
template <class T, class Transform>
void pool_slab(const T* input, Unfolding unfolding, Index pooled_length, Index column_count,
               Transform transform, T* output) {
  const Index last_row = pooled_length - 1;
  if (unfolding.after == 1) {
    T total = 0;
    for (Index i = 0; i < last_row; ++i) output[i] = transform(input[i]);
#pragma omp simd reduction(+ : total)
    for (Index i = last_row; i < unfolding.n; ++i) total += transform(input[i]);
    output[last_row] = total;
    return;
  }
  for (Index i = 0; i < unfolding.n; ++i) {
    T* row = output + select_min(i, last_row) * unfolding.after;
    if (i < pooled_length) std::fill_n(row, column_count, T{0});
#pragma omp simd
    for (Index j = 0; j < column_count; ++j) row[j] += transform(input[i * unfolding.after + j]);
  }
}

/// A task pools one block of columns in each of several consecutive slabs.
template <class T, class Transform>
void pool_slabs(ParallelContext& context, const Tensor& x, int mode, Transform transform,
                const Tensor& out) {
  constexpr Index kMaxBlockWidth = 4 * kChunkSize;  // keeps the summed row in the L1 cache
  const auto unfolding = Unfolding::from_mode(x.shape().get_local_shape(), mode);
  const Index after = unfolding.after, pooled_length = mode < out.order() ? out.shape()[mode] : 1;
  const Index block_count = ceil_div(after, kMaxBlockWidth);
  const Index slabs_per_task = ceil_div(kTaskEntryCount, unfolding.n * after);
  const auto run_task = [&](Index task, const Scratch&) {
    const Index block = task % block_count, first_slab = task / block_count * slabs_per_task;
    const Index first_column = after * block / block_count;
    const Index column_count = after * (block + 1) / block_count - first_column;
    const Index end_slab = select_min(unfolding.before, first_slab + slabs_per_task);
    run_vectorized([=, input = x.data<T>() + first_column, output = out.data<T>() + first_column] {
      for (Index slab = first_slab; slab < end_slab; ++slab) {
        pool_slab(input + slab * unfolding.n * after, unfolding, pooled_length, column_count,
                  transform, output + slab * pooled_length * after);
      }
    });
  };
  context.run_tasks(ceil_div(unfolding.before, slabs_per_task) * block_count, kEntryCost * x.size(),
                    run_task);
}

template <class T>
void multiply_symmetric_tiles(ParallelContext& context, const Tensor& x, int mode,
                              const Eigen::MatrixXd& half_columns, bool accumulate,
                              const Tensor& out) {
  const Index n = half_columns.rows(), width = half_columns.cols();
  const bool is_dense = 2 * width > n;  // one square product is cheaper than two thin ones
  DynamicMatrix<T> matrix = DynamicMatrix<T>::Zero(n, is_dense ? n : width);
  matrix.leftCols(width) = half_columns.cast<T>();
  if (is_dense) matrix.topRows(width) += half_columns.transpose().cast<T>();
  // BLAS is fastest when this factor has the layout of the tile, so both layouts are stored.
  DynamicMatrix<T> transposed = matrix.transpose();
  const MatrixView<T> column_major(matrix.data(), n, matrix.cols(), n, false);
  const MatrixView<T> row_major(transposed.data(), n, matrix.cols(), matrix.cols(), true);

  Unfolding unfolding = Unfolding::from_mode(x.shape().get_local_shape(), mode);
  unfolding.field = x.shape().field();
  const Tiling tiling(unfolding);
  const double cost = (kEntryCost + 2.0 * select_min(n, 2 * width)) * x.size();
  for_each_tile_range(context, tiling, cost, [&](Index begin, Index end, const Scratch& scratch) {
    for (Index tile = begin; tile < end; ++tile) {
      Scratch tile_scratch = scratch;
      const MatrixView<T> input = tiling.read_tile<T>(x.data<T>(), tile, tile_scratch);
      const MatrixView<T> output = accumulate
                                       ? tiling.read_tile<T>(out.data<T>(), tile, tile_scratch)
                                       : tiling.get_output_tile(out.data<T>(), tile, tile_scratch);
      multiply_matrices(input.row_major ? row_major : column_major,
                        input.middle_rows(0, matrix.cols()), output, 1, accumulate);
      if (!is_dense) {
        multiply_matrices((input.row_major ? column_major : row_major).transpose(), input,
                          output.middle_rows(0, width), 1, 1);
      }
      tiling.write_tile(out.data<T>(), tile, output);
    }
  });
}

bool are_weights_equal(const ModeWeights& left, const ModeWeights& right) {
  return std::ranges::equal(left, right, [](const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
    return a.size() == b.size() && a == b;
  });
}

}  // namespace

const OuterWeights& CpuNewtonKernels::get_outer_sum(const PartitionedShape& shape,
                                                    const ModeWeights& weights) {
  const bool is_cached = cached_outer_sum_ && std::ranges::equal(cached_outer_sum_->shape, shape) &&
                         cached_outer_sum_->shape.communicator() == shape.communicator() &&
                         are_weights_equal(cached_outer_sum_->weights, weights);
  if (!is_cached) {
    ModeWeights padded = weights;
    padded.resize(shape.size());  // for the mode of the complex parts
    cached_outer_sum_ = CachedOuterSum{shape, weights, {OuterWeights::sum, shape, padded}};
  }
  return cached_outer_sum_->tables;
}

void CpuNewtonKernels::apply_outer_weights(const Tensor& x, const ModeWeights& weights,
                                           OuterSumOperation operation, const Tensor& out) {
  const OuterWeights& outer_sum = get_outer_sum(x.shape(), weights);
  const auto apply = [&](auto function) { outer_sum.apply(context_, x, out, function); };
  switch (operation) {
    case OuterSumOperation::multiply:
      return apply([](auto value, auto sum) { return value * sum; });
    case OuterSumOperation::divide:
      return apply([](auto value, auto sum) { return value / (1 + sum); });
    case OuterSumOperation::divide_squared:
      return apply([](auto value, auto sum) { return value / ((1 + sum) * (1 + sum)); });
    case OuterSumOperation::reciprocal:
      return apply([](auto, auto sum) { return 1 / (1 + sum); });
  }
}

void CpuNewtonKernels::pool_trailing_slices(const Tensor& x, int mode, bool square,
                                            const Tensor& out) {
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    if (square) {
      pool_slabs<T>(context_, x, mode, [](T value) { return value * value; }, out);
    } else {
      pool_slabs<T>(context_, x, mode, [](T value) { return value; }, out);
    }
  });
}

void CpuNewtonKernels::apply_symmetric_columns(const Tensor& x, int mode,
                                               const Eigen::MatrixXd& half_columns, bool accumulate,
                                               const Tensor& out) {
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    multiply_symmetric_tiles<T>(context_, x, mode, half_columns, accumulate, out);
  });
}

std::array<Tensor, 2> CpuNewtonKernels::create_float32_views(const Tensor& storage) {
  float* entries = static_cast<float*>(storage.address());
  return {Tensor(storage.shape(), ScalarType::float32, entries),
          Tensor(storage.shape(), ScalarType::float32, entries + storage.size())};
}

}  // namespace schatten::backend::cpu
