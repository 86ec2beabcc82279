// The kernels that validate and summarize observations.
#include <cmath>

#include "backend/cpu/admm_chunk.hpp"
#include "backend/cpu/admm_kernels.hpp"
#include "backend/cpu/elementwise.hpp"

namespace schatten::backend::cpu {
namespace {

/// Entries read at a time in the search for empty slices. Most slices start with an observed entry.
constexpr Index kScanChunkSize = 32;

bool is_out_of_range(const ObservationChunk<double>& chunk, Index i, ValueRange range) {
  return (chunk.y[i] < range.min_value) | (chunk.y[i] > range.max_value);
}

bool violates_bounds(const ObservationChunk<double>& chunk, Index i) {
  return (chunk.weight[i] > 0) & ((chunk.y[i] < chunk.lower[i]) | (chunk.y[i] > chunk.upper[i]));
}

/// Converts the offset of an entry in storage order to its offset in the caller's C order.
Index compute_caller_offset(Index offset, const Shape& shape, const ModeOrder& order) {
  Index result = 0;
  for (int position : invert_order(order)) {
    const Index index = offset / Unfolding::from_mode(shape, position).after % shape[position];
    result = result * shape[position] + index;
  }
  return result;
}

bool has_observed_entry(const ObservationArrays& arrays, Unfolding unfolding, Index index,
                        const Scratch& outer_scratch) {
  for (Index slab = 0; slab < unfolding.before; ++slab) {
    for (Index first = 0; first < unfolding.after; first += kScanChunkSize) {
      Scratch scratch = outer_scratch;
      const Index offset = (slab * unfolding.n + index) * unfolding.after + first;
      const Index count = select_min(kScanChunkSize, unfolding.after - first);
      const double* weights = read_chunk<double>(arrays, offset, count, scratch).weight;
      if (std::any_of(weights, weights + count, [](double w) { return w > 0; })) return true;
    }
  }
  return false;
}

}  // namespace

ObservationSummary CpuAdmmKernels::summarize_observations(const ObservationArrays& arrays,
                                                          ValueRange valid_range) {
  const PartitionedShape& shape = arrays.values.shape();
  std::atomic<double> max_abs_value = 0, max_weight = 0, max_bound_distance = 0;
  const auto summarize_chunk = [&](Index offset, Index count, Scratch scratch, double* sums) {
    const auto chunk = read_chunk<double>(arrays, offset, count, scratch);
    sums[0] += sum_terms(count, [=](Index i) { return chunk.weight[i] > 0 ? 1.0 : 0.0; });
    sums[1] += sum_terms(
        count, [=](Index i) { return is_out_of_range(chunk, i, valid_range) ? 1.0 : 0.0; });
    const auto update_max = [count](std::atomic<double>& maximum, const auto& term) {
      update_atomic_max(maximum, find_max_term(count, term));
    };
    update_max(max_abs_value, [=](Index i) { return std::abs(chunk.y[i]); });
    if (arrays.weights) update_max(max_weight, [=](Index i) { return chunk.weight[i]; });
    if (!arrays.lower) return;
    update_max(max_bound_distance,
               [=](Index i) { return select_max(chunk.lower[i], -chunk.upper[i]); });
  };
  std::array<double, 2> counts;
  reduce_chunks(context_, shape, counts, summarize_chunk);
  return {.observed_count = static_cast<Index>(counts[0]),
          .out_of_range_count = static_cast<Index>(counts[1]),
          .max_abs_value = shape.all_reduce_max(max_abs_value),
          .max_weight = arrays.weights ? shape.all_reduce_max(max_weight) : 1,
          .max_bound_distance = arrays.lower ? shape.all_reduce_max(max_bound_distance) : 0};
}

Index CpuAdmmKernels::count_bound_violations(const ObservationArrays& arrays) {
  const auto count_in_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
    const auto chunk = read_chunk<double>(arrays, offset, count, scratch);
    *sum += sum_terms(count, [=](Index i) { return violates_bounds(chunk, i) ? 1.0 : 0.0; });
  };
  double violation_count = 0;
  reduce_chunks(context_, arrays.values.shape(), {&violation_count, 1}, count_in_chunk);
  return static_cast<Index>(violation_count);
}

std::optional<InvalidEntry> CpuAdmmKernels::find_invalid_entry(const ObservationArrays& arrays,
                                                               const ValidityCriterion& criterion,
                                                               const ModeOrder& order) {
  const Shape local_shape = arrays.values.shape().get_local_shape();
  const Index size = arrays.values.size(), row_length = local_shape.back();
  std::optional<InvalidEntry> first_entry;
  Index first_caller_offset = size;
  for (Index offset = 0; offset < size; offset += kChunkSize) {
    Scratch scratch = context_.create_scratch();
    const auto chunk =
        read_chunk<double>(arrays, offset, select_min(kChunkSize, size - offset), scratch);
    for (Index i = 0; i < chunk.count; ++i) {
      const bool is_invalid = is_out_of_range(chunk, i, criterion.range) ||
                              (criterion.check_bounds && violates_bounds(chunk, i));
      if (!is_invalid) continue;
      const Index caller_offset = compute_caller_offset(offset + i, local_shape, order);
      if (caller_offset < first_caller_offset) {
        first_caller_offset = caller_offset;
        first_entry = {offset + i, chunk.y[i], chunk.lower ? chunk.lower[i] : -kInfinity,
                       chunk.upper ? chunk.upper[i] : kInfinity};
      }
      // The remaining entries of this stored row also come later in the caller's order.
      i += row_length - 1 - (offset + i) % row_length;
    }
  }
  return first_entry;
}

std::vector<Slice> CpuAdmmKernels::find_empty_slices(const ObservationArrays& arrays) {
  const PartitionedShape& shape = arrays.values.shape();
  const Shape local_shape = shape.get_local_shape();
  const Scratch scratch = context_.create_scratch();
  std::vector<Slice> slices;
  for (int position = 0; position < shape.mode_count(); ++position) {
    const auto unfolding = Unfolding::from_mode(local_shape, position);
    std::vector<float> is_observed(shape[position]);
    const Index first_index = shape.get_local_range(position).first;
    for (Index index = 0; index < unfolding.n; ++index) {
      is_observed[first_index + index] = has_observed_entry(arrays, unfolding, index, scratch);
    }
    shape.all_reduce_sum(is_observed.data(), std::ssize(is_observed));
    for (Index index = 0; index < std::ssize(is_observed); ++index) {
      if (is_observed[index] == 0) slices.push_back({position, index});
    }
  }
  return slices;
}

void CpuAdmmKernels::clear_slices(const Tensor& x, std::span<const Slice> slices) {
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    for (const Slice& slice : slices) {
      const auto unfolding = Unfolding::from_mode(x.shape().get_local_shape(), slice.position);
      const Index index = slice.index - x.shape().get_local_range(slice.position).first;
      if (index < 0 || index >= unfolding.n) continue;
      for (Index slab = 0; slab < unfolding.before; ++slab) {
        std::fill_n(x.data<T>() + (slab * unfolding.n + index) * unfolding.after, unfolding.after,
                    T{0});
      }
    }
  });
}

LossAtZero CpuAdmmKernels::evaluate_loss_gradient(const EntrywiseTerm& term,
                                                  const Tensor& negative_gradient) {
  const auto evaluate_chunk = [&](Index offset, Index count, Scratch scratch, double* sums) {
    const auto chunk = read_chunk<double>(term, offset, count, scratch);
    const double* zero = allocate_zero_chunk(scratch, count);
    double* dual = negative_gradient ? negative_gradient.data<double>() + offset
                                     : scratch.allocate_array<double>(count);
    compute_negative_gradient(term.loss, chunk, zero, dual);
    if (negative_gradient) sums[0] += evaluate_loss(term.loss, chunk, zero);
    sums[1] += sum_terms(count, [=](Index i) { return dual[i] * dual[i]; });
  };
  std::array<double, 2> totals;
  reduce_chunks(context_, term.arrays->values.shape(), totals, evaluate_chunk);
  return {.value = totals[0], .squared_gradient_norm = totals[1]};
}

void CpuAdmmKernels::copy_to_host(const StridedView& x, std::span<double> out) {
  for_each_chunk(context_, x.size(), [&](Index offset, Index count, const Scratch&) {
    x.gather(offset, count, out.data() + offset);
  });
}

}  // namespace schatten::backend::cpu
