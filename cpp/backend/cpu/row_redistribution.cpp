#include "backend/cpu/row_redistribution.hpp"

#include <deque>

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/gram.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

// Entries per thread in a block: enough to amortize a message's latency, and few enough for the
// cache.
constexpr Index kBlockEntryCount = 1 << 20;
constexpr Index kMinBlockColumnCount = 512;  // for efficient matrix products
// Before version 4, MPI counts entries and offsets in 32 bits.
constexpr Index kMaxMessageSize = std::numeric_limits<int>::max();

/// One block of `for_each_redistributed_block`, for one tensor.
template <class T>
class AllToAllExchange {
 public:
  AllToAllExchange(ParallelContext& context, const Tensor& x, Unfolding u, Range columns)
      : context_(context),
        x_(x),
        u_(u),
        communicator_(*x.shape().communicator()),
        columns_(columns) {
    const Index row_count = x.size() / u.cols(),
                width = get_process_columns(communicator_.process_index()).count;
    for (int p = 0; p < communicator_.process_count(); ++p) {
      const Range process_columns = get_process_columns(p),
                  rows = x.shape().get_process_part(p, x.shape().global_size() / u.cols());
      buffer_ranges_.push_back(
          {(process_columns.first - columns.first) * row_count, process_columns.count * row_count});
      matrix_ranges_.push_back({rows.first * width, rows.count * width});
    }
    local_offset_ = std::exchange(matrix_ranges_[communicator_.process_index()], {}).first;
    buffer_ranges_[communicator_.process_index()] = {};
  }

  Tensor allocate_block(Scratch& scratch) const {
    const Shape shape{x_.shape().global_size() / u_.cols(),
                      get_process_columns(communicator_.process_index()).count};
    return {shape, kScalarTypeOf<T>, scratch.allocate_array<T>(count_entries(shape))};
  }

  void gather_columns(const Tensor& matrix) const {
    Scratch scratch = context_.create_scratch();
    T* buffer = scratch.allocate_array<T>(x_.size() / u_.cols() * columns_.count);
    for_each_entry(buffer, matrix, [](T& local, T& exchanged) { exchanged = local; });
    communicator_.exchange_all_to_all(buffer, buffer_ranges_, matrix.address(), matrix_ranges_,
                                      kScalarTypeOf<T>);
  }

  void scatter_columns(const Tensor& matrix) const {
    Scratch scratch = context_.create_scratch();
    T* buffer = scratch.allocate_array<T>(x_.size() / u_.cols() * columns_.count);
    communicator_.exchange_all_to_all(matrix.address(), matrix_ranges_, buffer, buffer_ranges_,
                                      kScalarTypeOf<T>);
    for_each_entry(buffer, matrix, [](T& local, T& exchanged) { local = exchanged; });
  }

 private:
  Range get_process_columns(int process) const {
    const auto get_start = [&](int p) {
      return columns_.count * p / communicator_.process_count();
    };
    return {columns_.first + get_start(process), get_start(process + 1) - get_start(process)};
  }

  /// Calls `body(local entry, exchanged entry)`. The exchanged entry is in `buffer`, or in `matrix`
  /// if its column belongs to this process.
  template <class Body>
  void for_each_entry(T* buffer, const Tensor& matrix, Body body) const {
    const Index row_count = x_.size() / u_.cols(), task_count = context_.thread_count();
    context_.run_tasks(
        task_count, kEntryCost * row_count * columns_.count, [&](Index task, const Scratch&) {
          for (Index row = row_count * task / task_count; row < row_count * (task + 1) / task_count;
               ++row) {
            for (int p = 0; p < communicator_.process_count(); ++p) {
              const auto [first, count] = get_process_columns(p);
              T* exchanged =
                  (p == communicator_.process_index() ? matrix.data<T>() + local_offset_
                                                      : buffer + buffer_ranges_[p].first) +
                  row * count;
              if (!u_.transposed) {
                T* local_entries = x_.data<T>() + row * u_.after + first;
                for_each_index(count, [=](Index i) { body(local_entries[i], exchanged[i]); });
              } else {
                T* local_entries =
                    x_.data<T>() + (row / u_.after * u_.n + first) * u_.after + row % u_.after;
                for_each_index(count, [=, stride = u_.after](Index i) {
                  body(local_entries[i * stride], exchanged[i]);
                });
              }
            }
          }
        });
  }

  ParallelContext& context_;
  const Tensor& x_;
  Unfolding u_;
  const Communicator& communicator_;
  Range columns_;
  std::vector<Range> buffer_ranges_, matrix_ranges_;  // of each other process
  Index local_offset_ = 0;                            // of this process's rows in the matrix
};

/// Calls `body(columns)` on about equal ranges of at most `width` that cover `column_count`.
template <class Body>
void for_each_column_block(Index column_count, Index width, Body body) {
  const Index block_count = ceil_div(column_count, width),
              step = ceil_div(column_count, block_count);
  for (Index first = 0; first < column_count; first += step)
    body({first, select_min(step, column_count - first)});
}

}  // namespace

bool is_projection_cheaper(const PartitionedShape& shape, Unfolding u, Index width,
                           double exchange_count) {
  const bool fits_blas = !u.transposed && u.after <= std::numeric_limits<int>::max();
  return fits_blas && 2 * width * shape.communicator()->process_count() <= exchange_count * u.n;
}

void for_each_redistributed_block(ParallelContext& context,
                                  std::initializer_list<const Tensor*> inputs, Unfolding u,
                                  const Tensor* out, const ColumnBlockCallback& callback) {
  const Tensor& first = **inputs.begin();
  const Index rows =
      select_max(first.shape().global_size(), out ? out->shape().global_size() : 0) / u.cols();
  const Index width =
      context.thread_count() * select_max(kBlockEntryCount / 2 / rows, kMinBlockColumnCount);
  const Index max_width = select_max<Index>(kMaxMessageSize / rows, 1);
  dispatch_scalar_type(first.scalar_type(), [&]<class T>(T) {
    for_each_column_block(
        u.cols(), select_min(width * first.shape().communicator()->process_count(), max_width),
        [&](Range columns) {
          Scratch scratch = context.create_scratch();
          std::vector<Tensor> matrices;
          for (const Tensor* x : inputs) {
            const AllToAllExchange<T> exchange(context, *x, u, columns);
            exchange.gather_columns(matrices.emplace_back(exchange.allocate_block(scratch)));
          }
          const Tensor result =
              out ? AllToAllExchange<T>(context, *out, u, columns).allocate_block(scratch)
                  : Tensor();
          if (matrices[0].size() > 0) callback(matrices, result);
          if (out) AllToAllExchange<T>(context, *out, u, columns).scatter_columns(result);
        });
  });
}

template <class T>
void for_each_projected_tile(ParallelContext& context, const Tensor& x, Unfolding u,
                             MatrixView<T> projector, const ProjectionCallback<T>& callback) {
  const Index rank = projector.rows,
              rows = ceil_div(u.n, x.shape().communicator()->process_count());
  const MatrixView<T> local_entries = get_local_rows<T>(x, u.cols());
  const MatrixView<T> local_projector =
      projector.middle_cols(x.shape().get_local_part(u.n).first, local_entries.rows);
  const Index width =
      context.thread_count() * select_max(kBlockEntryCount / rows, kMinBlockColumnCount);
  for_each_column_block(u.cols(), width, [&](Range columns) {
    Scratch outer = context.create_scratch();
    T* projected = outer.allocate_array<T>(rank * columns.count);
    const Tiling tiling({1, rows, columns.count});
    const auto for_each_tile = [&](auto body) {
      const double cost = (kEntryCost + 2.0 * rank) * rows * columns.count;
      context.run_tasks(context.thread_count(), cost, [&](Index partition, const Scratch& scratch) {
        for_each_partition_tile(context, tiling, {partition, context.thread_count()}, scratch,
                                [&](Index index, Scratch local) {
                                  const auto [first, count] = tiling.locate_tile(index);
                                  const MatrixView<T> tile(projected + rank * first, rank, count,
                                                           count, true);
                                  body(partition, Range{columns.first + first, count}, tile, local);
                                });
      });
    };
    for_each_tile([&](Index, Range tile, MatrixView<T> out, const Scratch&) {
      if (local_entries.rows == 0) return void(std::fill_n(out.data, rank * tile.count, T{0}));
      multiply_matrices(local_projector, local_entries.middle_cols(tile.first, tile.count), out);
    });
    x.shape().all_reduce_sum(projected, rank * columns.count);
    for_each_tile(callback);
  });
}

template void for_each_projected_tile(ParallelContext&, const Tensor&, Unfolding, MatrixView<float>,
                                      const ProjectionCallback<float>&);
template void for_each_projected_tile(ParallelContext&, const Tensor&, Unfolding,
                                      MatrixView<double>, const ProjectionCallback<double>&);

void add_projected_product(ParallelContext& context, const Tensor& a, const Tensor& b, Unfolding u,
                           MatrixMap basis, MatrixMap image) {
  const Range rows = a.shape().get_local_part(u.n);
  const Index rank = basis.cols();
  Scratch outer = context.create_scratch();
  MatrixMap sums = allocate_matrix(outer, rows.count, rank * context.thread_count());
  sums.setZero();
  dispatch_scalar_type(a.scalar_type(), [&]<class T>(T) {
    const auto projector = MatrixView<T>::allocate(outer, rank, u.n, true);
    convert_values(basis.data(), basis.size(), projector.data);
    std::deque<MixedPrecisionAccumulator<T>> partitions;
    for (Index partition = 0; partition < context.thread_count(); ++partition) {
      partitions.emplace_back(
          MatrixMap(sums.data() + partition * rows.count * rank, rows.count, rank), outer);
    }
    for_each_projected_tile<T>(
        context, b, u, projector,
        [&](Index partition, Range tile, MatrixView<T> projected, const Scratch&) {
          multiply_matrices(get_local_rows<T>(a, u.cols()).middle_cols(tile.first, tile.count),
                            projected.transpose(), partitions[partition].add(tile.count), 1, 1);
        });
  });
  for (Index partition = 0; partition < context.thread_count(); ++partition) {
    image.middleRows(rows.first, rows.count) += sums.middleCols(partition * rank, rank);
  }
}

}  // namespace schatten::backend::cpu
