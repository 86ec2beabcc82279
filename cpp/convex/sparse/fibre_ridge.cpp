#include "convex/sparse/fibre_ridge.hpp"

#include <bit>

#include "backend/cpu/cpu_executor.hpp"
#include "convex/sparse/options.hpp"

namespace schatten::convex::sparse {
namespace {

using cpu::get_lane_scalars, cpu::kLaneCount, cpu::Lanes;

constexpr FibreRidgeOptions kOptions;

/// Mask j is 1 in the lanes after lane j.
const Lanes kBelowDiagonalMasks[kLaneCount] = {{0, 1, 1, 1, 1, 1, 1, 1}, {0, 0, 1, 1, 1, 1, 1, 1},
                                               {0, 0, 0, 1, 1, 1, 1, 1}, {0, 0, 0, 0, 1, 1, 1, 1},
                                               {0, 0, 0, 0, 0, 1, 1, 1}, {0, 0, 0, 0, 0, 0, 1, 1},
                                               {0, 0, 0, 0, 0, 0, 0, 1}, {0, 0, 0, 0, 0, 0, 0, 0}};

/// A Gram matrix G, which `factorize` replaces by the factorization I + G = L D L': the padded
/// columns of L, followed by the inverse of D. At these sizes the overhead of a LAPACK call would
/// exceed the arithmetic.
struct RidgeSystem {
  Lanes* data;
  Index order, block_count;

  Lanes* get_column(Index j) const { return data + j * block_count; }

  void factorize() const {
    double* inverse_pivots = get_lane_scalars(get_column(order));
    for (Index j = 0; j < order; ++j) {
      Lanes* pivot_column = get_column(j);
      const double inverse_pivot = inverse_pivots[j] =
          1 / (1 + select_max(get_lane_scalars(pivot_column)[j], 0.0));
      pivot_column[j / kLaneCount] *= kBelowDiagonalMasks[j % kLaneCount];
      for (Index k = j + 1; k < order; ++k) {
        const double multiplier = inverse_pivot * get_lane_scalars(pivot_column)[k];
        for (Index block = k / kLaneCount; block < block_count; ++block) {
          get_column(k)[block] -= multiplier * pivot_column[block];
        }
      }
      for (Index block = j / kLaneCount; block < block_count; ++block) {
        pivot_column[block] *= inverse_pivot;
      }
    }
  }

  /// Replaces `x`, whose padding must be zero, by (I + G)^-1 x.
  void solve(Lanes* x) const {
    for (Index j = 0; j < order - 1; ++j) {
      const double value = get_lane_scalars(x)[j];
      for (Index block = j / kLaneCount; block < block_count; ++block) {
        x[block] -= value * get_column(j)[block];
      }
    }
    for (Index j = order - 1; j >= 0; --j) {
      const Index block = j / kLaneCount;
      get_lane_scalars(x)[j] =
          get_lane_scalars(x)[j] * get_lane_scalars(get_column(order))[j] -
          cpu::dot_lanes(get_column(j) + block, x + block, block_count - block);
    }
  }
};

/// Sets the lower triangle of `system` to that of B' B, one register tile at a time.
void compute_column_gram(const cpu::PaddedRows& factor, const std::uint32_t* rows, Index count,
                         const RidgeSystem& system) {
  for (Index column_block = 0; column_block < factor.blocks; ++column_block) {
    for (Index row_block = column_block; row_block < factor.blocks; ++row_block) {
      Lanes tile[kLaneCount];
      cpu::compute_gram_tile([&](Index i) { return factor[rows[i]]; }, count, column_block,
                             row_block, tile);
      for (Index j = 0; j < kLaneCount; ++j) {
        const Index column = column_block * kLaneCount + j;
        if (column < system.order) system.get_column(column)[row_block] = tile[j];
      }
    }
  }
}

/// Sets the lower triangle of `system` to that of B B'.
void compute_row_gram(const cpu::PaddedRows& factor, const std::uint32_t* rows,
                      const RidgeSystem& system) {
  for (Index j = 0; j < system.order; ++j) {
    Lanes* column = system.get_column(j);
    column[j / kLaneCount] = column[system.block_count - 1] = cpu::kZeroLanes;
    for (Index i = j; i < system.order; ++i) {
      get_lane_scalars(column)[i] = cpu::dot_lanes(factor[rows[j]], factor[rows[i]], factor.blocks);
    }
  }
}

/// Replaces the `count` values `x` of one fibre by their fit, and returns the inner product of the
/// two. `storage` holds the fibre's system, and is computed unless `is_factorized`.
double fit_fibre(const cpu::PaddedRows& factor, Index rank, const std::uint32_t* rows, Index count,
                 double* x, Lanes* storage, bool is_factorized, Lanes* workspace) {
  double inner_product = 0;
  const auto store_fit = [&](Index i, double fitted) {
    inner_product += std::exchange(x[i], fitted) * fitted;
  };
  if (count == 1) {
    const double squared_norm = cpu::dot_lanes(factor[*rows], factor[*rows], factor.blocks);
    store_fit(0, *x * squared_norm / (1 + squared_norm));
  } else if (count < rank) {
    // The conditional lets the compiler unroll the loops when the factor has one block.
    const RidgeSystem system{storage, count,
                             factor.blocks == 1 ? 1 : cpu::count_lane_blocks(count)};
    if (!is_factorized) {
      compute_row_gram(factor, rows, system);
      system.factorize();
    }
    workspace[system.block_count - 1] = cpu::kZeroLanes;
    for (Index i = 0; i < count; ++i) get_lane_scalars(workspace)[i] = x[i];
    system.solve(workspace);
    for (Index i = 0; i < count; ++i) store_fit(i, x[i] - get_lane_scalars(workspace)[i]);
  } else {
    const RidgeSystem system{storage, rank, factor.blocks};
    if (!is_factorized) {
      compute_column_gram(factor, rows, count, system);
      system.factorize();
    }
    factor.combine_rows(rows, x, count, workspace);
    system.solve(workspace);
    for (Index i = 0; i < count; ++i) {
      store_fit(i, cpu::dot_lanes(factor[rows[i]], workspace, factor.blocks));
    }
  }
  return inner_product;
}

/// Returns the size, in `Lanes`, of the system of a fibre with `entry_count` entries.
Index compute_storage_size(Index rank, Index entry_count) {
  const Index order = select_min(rank, entry_count);
  return entry_count > 1 ? (order + 1) * cpu::count_lane_blocks(order) : 0;
}

}  // namespace

FibreRidge::FibreRidge(const FibreIndex& fibres, const TallMatrix& factor,
                       bool cache_factorizations, Scratch& scratch)
    : fibres_(fibres), rank_(factor.cols()), factor_(factor, scratch) {
  const Index capacity = select_max(fibres.get_entry_count(), kOptions.min_cache_capacity);
  const Index batch_count = cache_factorizations ? FibreBatch::count_batches(fibres) : 0;
  Index cache_size = 0;
  for (Index batch_index = 0; batch_index < batch_count; ++batch_index) {
    Index end = cache_size;
    FibreBatch(fibres, batch_index).for_each_fibre([&](auto, Index, Index count) {
      end += compute_storage_size(rank_, count);
    });
    if (end > capacity) break;
    cache_offsets_.push_back(std::exchange(cache_size, end));
  }
  // Rounded up to a power of two, because an arena retains every block that became too small.
  cache_ = cpu::allocate_lanes(scratch, Index(std::bit_ceil(std::size_t(cache_size))));
}

double FibreRidge::fit_values(Executor& executor, const double* x, double* fitted) {
  const auto fit_batch = [&](Index task, Scratch scratch, double* sum) {
    const FibreBatch batch(fibres_, task);
    const bool is_cached = task < std::ssize(cache_offsets_);
    const bool is_factorized = is_cached && is_cache_filled_;
    double* values = batch.gather_values(x, scratch);
    Lanes* workspace = cpu::allocate_lanes(scratch, factor_.blocks);
    const Index max_storage_size = compute_storage_size(rank_, fibres_.get_entry_count());
    Lanes* storage =
        is_cached ? cache_ + cache_offsets_[task] : cpu::allocate_lanes(scratch, max_storage_size);
    factor_.run_unrolled([&](const cpu::PaddedRows& factor) {
      batch.for_each_fibre([&](const std::uint32_t* rows, Index offset, Index count) {
        *sum += fit_fibre(factor, rank_, rows, count, values + offset, storage, is_factorized,
                          workspace);
        if (is_cached) storage += compute_storage_size(rank_, count);
      });
    });
    batch.scatter_values(values, fitted);
  };
  double inner_product = 0;
  cpu::get_parallel_context(executor).reduce_tasks(FibreBatch::count_batches(fibres_),
                                                   fibres_.estimate_cost(2 * rank_),
                                                   {&inner_product, 1}, fit_batch);
  is_cache_filled_ = true;
  return inner_product;
}

}  // namespace schatten::convex::sparse
