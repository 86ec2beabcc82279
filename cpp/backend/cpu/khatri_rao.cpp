#include "backend/cpu/khatri_rao.hpp"

#include <complex>
#include <optional>

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/gram.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

struct KhatriRaoTilingOptions {
  /// The number of rows of a Khatri-Rao product, or columns of a result, that fit the L2 cache.
  Index block_size = 2048;
  /// The number of contiguous tensor rows that are read concurrently. Hardware prefetchers track
  /// only a few streams.
  Index tile_row_count = 16;
  /// The minimum number of contiguous entries per tile row, whatever the rank.
  Index min_tile_column_count = 256;
  /// With fewer result blocks per thread than this, the threads also partition the summed index.
  Index min_blocks_per_thread = 4;
  /// The shape of a model tile in `sum_squared_residuals`, which fits the L2 cache.
  Index model_tile_row_count = 64, model_tile_column_count = 512;
};

constexpr KhatriRaoTilingOptions kTiling;

Index count_product_rows(FactorList factors) {
  Index row_count = 1;
  for (const auto* factor : factors) row_count *= factor->cols();
  return row_count;
}

/// Returns the product of the complex numbers at `a` and `b`, without the library's NaN recovery,
/// which would prevent vectorization.
std::complex<double> multiply_complex(const double* a, const double* b) {
  return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
}

/// Returns rows [first, first + count) of the Khatri-Rao product, transposed: shape (rank, count).
template <class T>
MatrixView<T> compute_product_rows(FactorList factors, Field field, Index rank, Index first,
                                   Index count, Scratch& scratch) {
  const auto tile = MatrixView<T>::allocate(scratch, rank, count, false);
  if (factors.empty()) {
    for (Index i = 0; i < rank * count; ++i) tile.data[i] = i % get_part_count(field) == 0;
    return tile;
  }
  Scratch inner_scratch = scratch;
  const Index length = factors.back()->cols(), outer_first = first / length;
  const auto outer =
      compute_product_rows<double>(factors.first(factors.size() - 1), field, rank, outer_first,
                                   (first + count - 1) / length - outer_first + 1, inner_scratch);
  run_vectorized([=, inner = factors.back()->data()] {
    const double* outer_row = outer.data;
    for (Index j = 0, i = first % length; j < count; ++j) {
      if (field == Field::real) {
#pragma omp simd
        for (Index r = 0; r < rank; ++r) {
          tile.data[j * rank + r] = T(outer_row[r] * inner[i * rank + r]);
        }
      } else {
        for (Index r = 0; r < rank; r += 2) {
          const std::complex<double> product =
              multiply_complex(outer_row + r, inner + i * rank + r);
          tile.data[j * rank + r] = T(product.real());
          tile.data[j * rank + r + 1] = T(product.imag());
        }
      }
      if (++i == length) i = 0, outer_row += rank;
    }
  });
  return tile;
}

struct TileShape {
  Index rows, cols;
};

/// Returns the shape of the tiles of a row-major matrix with `column_count` columns, chosen so that
/// BLAS multiplies a tile by `rank` vectors without packing it.
TileShape choose_tile_shape(Index rank, Index column_count) {
  const Index column_cost = rank * kTiling.tile_row_count;
  const Index cols =
      select_min(column_count, clip(kMaxUnpackedProductSize / column_cost,
                                    kTiling.min_tile_column_count, kTiling.block_size));
  const Index row_group_count =
      clip<Index>(kMaxUnpackedProductSize / (column_cost * cols), 1, kTiling.block_size / cols);
  return {kTiling.tile_row_count * row_group_count, cols};
}

/// Sets `total` to K' x, where K is rows [first, first + x.rows) of the Khatri-Rao product.
template <class T>
void contract_block(ParallelContext& context, MatrixView<T> x, FactorList factors, Field field,
                    Index first, MatrixMap total, Scratch scratch) {
  const Index rank = total.rows();
  const TileShape tile_shape = choose_tile_shape(rank, x.row_major ? x.cols : x.rows);
  const Index row_step = x.row_major ? tile_shape.rows : tile_shape.cols;
  const Index column_step = x.row_major ? tile_shape.cols : tile_shape.rows;
  // BLAS vectorizes along the contiguous side of the result, so that side matches the one of `x`.
  MatrixMap sums = x.row_major ? allocate_matrix(scratch, x.cols, rank) : total;
  sums.setZero();
  std::optional<MixedPrecisionAccumulator<T>> accumulator(std::in_place, sums, scratch);
  for (Index i = 0; i < x.rows; i += row_step) {
    context.check_cancellation();
    Scratch tile_scratch = scratch;
    const Index count = select_min(row_step, x.rows - i);
    const auto tile = compute_product_rows<T>(factors, field, rank, first + i, count, tile_scratch);
    const MatrixView<T> partial_sums = accumulator->add(count);
    const MatrixView<T> out = x.row_major ? partial_sums.transpose() : partial_sums;
    for (Index j = 0; j < x.cols; j += column_step) {
      const Index cols = select_min(column_step, x.cols - j);
      multiply_matrices(tile, x.middle_rows(i, count).middle_cols(j, cols),
                        out.middle_cols(j, cols), 1, 1);
    }
  }
  accumulator.reset();  // flushes the remaining terms to `sums`
  if (x.row_major) total = sums.transpose();
}

/// Sets `out` to K' x, where K is the Khatri-Rao product of `factors`.
template <class T>
void contract_rows(ParallelContext& context, MatrixView<T> x, FactorList factors, Field field,
                   MatrixMap out) {
  const Index rank = out.rows(), block_count = ceil_div(x.cols, kTiling.block_size);
  const Index partition_count =
      block_count >= kTiling.min_blocks_per_thread * context.thread_count()
          ? 1
          : select_min<Index>(context.thread_count(), x.rows);
  Scratch outer_scratch = context.create_scratch();
  double* extra_sums = outer_scratch.allocate_array<double>((partition_count - 1) * out.size());
  const auto get_partition_sums = [&](Index partition) {
    return partition == 0 ? out.data() : extra_sums + (partition - 1) * out.size();
  };
  const double cost = (2.0 * rank + kEntryCost / 4) * x.rows * x.cols;
  context.run_tasks(partition_count * block_count, cost, [&](Index task, const Scratch& scratch) {
    const Index partition = task / block_count, block = task % block_count;
    const Index row = x.rows * partition / partition_count;
    const Index rows = x.rows * (partition + 1) / partition_count - row;
    const Index col = x.cols * block / block_count;
    const Index cols = x.cols * (block + 1) / block_count - col;
    contract_block(context, x.middle_rows(row, rows).middle_cols(col, cols), factors, field, row,
                   MatrixMap(get_partition_sums(partition) + col * rank, rank, cols), scratch);
  });
  for (Index partition = 1; partition < partition_count; ++partition) {
    out += MatrixMap(get_partition_sums(partition), rank, out.cols());
  }
}

/// Adds a * b * c, entrywise over `field`, to the `rank` scalars of `sums`.
inline void accumulate_triple_product(Field field, Index rank, const double* a, const double* b,
                                      const double* c, double* sums) {
  if (field == Field::real) {
#pragma omp simd
    for (Index r = 0; r < rank; ++r) sums[r] += a[r] * b[r] * c[r];
    return;
  }
  for (Index r = 0; r < rank; r += 2) {
    const std::complex<double> pair = multiply_complex(a + r, b + r);
    sums[r] += pair.real() * c[r] - pair.imag() * c[r + 1];
    sums[r + 1] += pair.real() * c[r + 1] + pair.imag() * c[r];
  }
}

}  // namespace

void contract_outer_modes(ParallelContext& context, const Tensor& x, ContractionSide side,
                          FactorList factors, MatrixMap out) {
  if (x.size() == 0) return void(out.setZero());  // the split mode has fewer slices than processes
  const Index length = count_product_rows(factors);
  const bool is_leading = side == ContractionSide::leading;
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const MatrixView<T> matrix(x.data<T>(), length, out.cols(), is_leading ? out.cols() : length,
                               is_leading);
    contract_rows(context, matrix, factors, x.shape().field(), out);
  });
}

void accumulate_mode_contraction(ParallelContext& context, MatrixMap partial, FactorList factors,
                                 Field field, Index kept_mode, MatrixMap out) {
  if (partial.size() == 0) return;
  const Index rank = out.rows(), length = out.cols();
  const FactorList leading = factors.first(kept_mode), trailing = factors.subspan(kept_mode + 1);
  const Index before = count_product_rows(leading), after = count_product_rows(trailing);
  Scratch scratch = context.create_scratch();
  const double* left = compute_product_rows<double>(leading, field, rank, 0, before, scratch).data;
  const double* right = compute_product_rows<double>(trailing, field, rank, 0, after, scratch).data;
  const Index task_count = select_min<Index>(length, context.thread_count());
  context.run_tasks(task_count, kEntryCost / 2 * partial.size(), [&](Index task, const Scratch&) {
    const Index first = length * task / task_count, last = length * (task + 1) / task_count;
    run_vectorized([=, source = partial.data(), sums = out.data()] {
      for (Index b = 0; b < before; ++b) {
        for (Index i = first; i < last; ++i) {
          const double* slab = source + (b * length + i) * after * rank;
          for (Index a = 0; a < after; ++a) {
            accumulate_triple_product(field, rank, slab + a * rank, right + a * rank,
                                      left + b * rank, sums + i * rank);
          }
        }
      }
    });
  });
}

double sum_squared_residuals(ParallelContext& context, const Tensor& x, double scale,
                             FactorList leading, FactorList trailing) {
  constexpr Index kRows = kTiling.model_tile_row_count, kCols = kTiling.model_tile_column_count;
  const Index rank = leading[0]->rows();
  const Field field = x.shape().field();
  const Index rows = count_product_rows(leading), cols = count_product_rows(trailing);
  const Index tiles_per_row = ceil_div(cols, kCols);
  double total = 0;
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const auto add_tile = [&](Index task, Scratch scratch, double* sum) {
      const Index row = task / tiles_per_row * kRows, height = select_min(kRows, rows - row);
      const Index col = task % tiles_per_row * kCols, width = select_min(kCols, cols - col);
      const auto left = compute_product_rows<double>(leading, field, rank, row, height, scratch);
      const auto right = compute_product_rows<double>(trailing, field, rank, col, width, scratch);
      const auto model = MatrixView<double>::allocate(scratch, height, width, true);
      multiply_matrices(left.transpose(), right, model);
      for (Index i = 0; i < height; ++i) {
        const T* values = x.data<T>() + (row + i) * cols + col;
        *sum += sum_terms(width, [=, predicted = model.data + i * width](Index j) {
          const double residual = scale * values[j] - predicted[j];
          return residual * residual;
        });
      }
    };
    context.reduce_tasks(ceil_div(rows, kRows) * tiles_per_row,
                         (2.0 * rank + kEntryCost) * x.size(), {&total, 1}, add_tile);
  });
  return total;
}

}  // namespace schatten::backend::cpu
