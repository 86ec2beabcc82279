#include "convex/sparse/fibre_index.hpp"

#include "backend/cpu/cpu_executor.hpp"
#include "backend/cpu/vector_lanes.hpp"

namespace schatten::convex::sparse {
namespace {

/// Sets `total` to the sum, over all batches, of what `body(batch, scratch, sums)` adds to `sums`.
template <class Body>
void reduce_batches(Executor& executor, const FibreIndex& fibres, double cost, MatrixMap total,
                    Body body) {
  const Index batch_count = FibreBatch::count_batches(fibres);
  // One task per thread, because each task has its own copy of `total`.
  const Index task_count = select_min<Index>(executor.thread_count(), batch_count);
  const auto run_task = [&](Index task, const Scratch& scratch, double* sums) {
    const Index end = batch_count * (task + 1) / task_count;
    for (Index batch_index = batch_count * task / task_count; batch_index < end; ++batch_index) {
      executor.check_cancellation();
      body(FibreBatch(fibres, batch_index), Scratch(scratch), sums);
    }
  };
  cpu::get_parallel_context(executor).reduce_tasks(
      task_count, cost, {total.data(), std::size_t(total.size())}, run_task);
}

/// With v a fibre's row of Y' basis, each entry of the fibre adds v^2 to its row of the result if
/// `Squared`, and otherwise v times its value in `x`.
template <bool Squared>
Eigen::MatrixXd accumulate_rows(Executor& executor, const FibreIndex& fibres, const double* x,
                                const double* y, const TallMatrix& basis) {
  if (basis.cols() == 0) return basis;
  Scratch shared_scratch = executor.create_scratch();
  const cpu::PaddedRows padded_basis(basis, shared_scratch);
  const auto add_batch = [&](const FibreBatch& batch, Scratch scratch, double* sums) {
    const double* y_values = batch.gather_values(y, scratch);
    const double* x_values = x == y ? y_values : batch.gather_values(x, scratch);
    cpu::Lanes* v = cpu::allocate_lanes(scratch, padded_basis.blocks);
    cpu::Lanes* out = reinterpret_cast<cpu::Lanes*>(sums);
    padded_basis.run_unrolled([&](const cpu::PaddedRows& table) {
      batch.for_each_fibre([=](const std::uint32_t* rows, Index offset, Index count) {
        table.combine_rows(rows, y_values + offset, count, v);
        for (Index block = 0; block < table.blocks; ++block) {
          const cpu::Lanes term = v[block];
          for (Index i = 0; i < count; ++i) {
            if constexpr (Squared) {
              out[rows[i] * table.blocks + block] += term * term;
            } else {
              out[rows[i] * table.blocks + block] += x_values[offset + i] * term;
            }
          }
        }
      });
    });
  };
  const MatrixMap total =
      allocate_matrix(shared_scratch, padded_basis.blocks * cpu::kLaneCount, fibres.length);
  reduce_batches(executor, fibres, fibres.estimate_cost(basis.cols()), total, add_batch);
  return total.topRows(basis.cols()).transpose();
}

}  // namespace

FibreBatch::FibreBatch(const FibreIndex& fibres, Index batch_index) : fibres_(fibres) {
  const auto find_next_start = [&](Index entry) {
    return &*std::ranges::lower_bound(fibres.starts, select_min(entry, fibres.get_entry_count()));
  };
  begin_ = find_next_start(batch_index * cpu::kTaskEntryCount);
  end_ = find_next_start((batch_index + 1) * cpu::kTaskEntryCount);
}

double* FibreBatch::gather_values(const double* x, Scratch& scratch) const {
  const Index count = *end_ - *begin_;
  const std::uint32_t* entry_indices = fibres_.entry_indices + *begin_;
  double* gathered = scratch.allocate_array<double>(count);
  for (Index i = 0; i < count; ++i) gathered[i] = x[entry_indices[i]];
  return gathered;
}

void FibreBatch::scatter_values(const double* gathered, double* x) const {
  const Index count = *end_ - *begin_;
  const std::uint32_t* entry_indices = fibres_.entry_indices + *begin_;
  for (Index i = 0; i < count; ++i) x[entry_indices[i]] = gathered[i];
}

Eigen::MatrixXd compute_gram_product(Executor& executor, const FibreIndex& fibres, const double* x,
                                     const double* y, const TallMatrix& basis) {
  return accumulate_rows<false>(executor, fibres, x, y, basis);
}

Eigen::MatrixXd compute_row_energies(Executor& executor, const FibreIndex& fibres, const double* x,
                                     const TallMatrix& basis) {
  return accumulate_rows<true>(executor, fibres, x, x, basis);
}

void subtract_product(Executor& executor, const FibreIndex& fibres, const double* x,
                      const TallMatrix& left, const TallMatrix& right, double* values) {
  if (right.cols() == 0) return;
  Scratch shared_scratch = executor.create_scratch();
  const cpu::PaddedRows padded_right(right, shared_scratch), padded_left(left, shared_scratch);
  const auto run_task = [&](Index task, Scratch scratch) {
    const FibreBatch batch(fibres, task);
    double* weights = batch.gather_values(x, scratch);
    double* out = batch.gather_values(values, scratch);
    cpu::Lanes* v = cpu::allocate_lanes(scratch, padded_right.blocks);
    padded_right.run_unrolled([&](const cpu::PaddedRows& table) {
      batch.for_each_fibre([=](const std::uint32_t* rows, Index offset, Index count) {
        table.combine_rows(rows, weights + offset, count, v);
        for (Index i = 0; i < count; ++i) {
          out[offset + i] -= cpu::dot_lanes(padded_left[rows[i]], v, table.blocks);
        }
      });
    });
    batch.scatter_values(out, values);
  };
  cpu::get_parallel_context(executor).run_tasks(FibreBatch::count_batches(fibres),
                                                fibres.estimate_cost(right.cols()), run_task);
}

Eigen::MatrixXd compute_gram_matrix(Executor& executor, const FibreIndex& fibres, const double* x) {
  const Index length = fibres.length;
  const auto add_batch = [&](const FibreBatch& batch, Scratch scratch, double* sums) {
    const double* values = batch.gather_values(x, scratch);
    batch.for_each_fibre([=](const std::uint32_t* rows, Index offset, Index count) {
      for (Index i = 0; i < count; ++i) {
        double* column = sums + rows[i] * length;
        const double value = values[offset + i];
        for (Index j = i; j < count; ++j) column[rows[j]] += value * values[offset + j];
      }
    });
  };
  const Index mean_fibre_size = fibres.get_entry_count() / std::ssize(fibres.starts);
  Eigen::MatrixXd lower_triangle(length, length);
  reduce_batches(executor, fibres, fibres.estimate_cost(mean_fibre_size), make_map(lower_triangle),
                 add_batch);
  return lower_triangle.selfadjointView<Eigen::Lower>();
}

}  // namespace schatten::convex::sparse
