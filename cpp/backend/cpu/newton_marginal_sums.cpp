// `NewtonKernels::compute_marginal_sums` on the CPU.
//
// The slices of all modes are numbered consecutively: slice i of mode k has the number
// mode_offsets[k] + i, and mode_offsets.back() is the slice count. The sums are accumulated in one
// buffer, so that they need one reduction over the tasks and one over the processes:
//
//     [linear total | quadratic sum of each slice | lower triangle of the cubic sums]
#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/newton_kernels.hpp"

namespace schatten::backend::cpu {
namespace {

double get_padded_weight(const Eigen::VectorXd& weights, Index index) {
  return index < weights.size() ? weights[index] : 0;
}

/// Returns the indices, in the leading modes, of the local fibre number `fibre` of the last mode.
Index* unravel_fibre(const PartitionedShape& shape, Index fibre, Scratch& scratch) {
  const Index leading_mode_count = std::ssize(shape) - 1;
  Index* index = scratch.allocate_array<Index>(leading_mode_count);
  Index quotient = shape.get_local_entries().first / shape.back() + fibre;
  for (Index k = leading_mode_count - 1; k >= 0; --k) {
    index[k] = quotient % shape[k];
    quotient /= shape[k];
  }
  return index;
}

/// Adds the local fibres [begin, end) of the last mode to `sums`. It leaves out the diagonal block
/// of the last mode in the cubic sums, which follows from the other blocks.
template <class T>
void accumulate_fibres(const Tensor& x, const ModeWeights& weights, const Shape& mode_offsets,
                       Index begin, Index end, double* sums, Scratch& scratch) {
  const int last_mode = x.order() - 1;
  const Index length = x.shape()[last_mode], slice_count = mode_offsets.back();
  double* last_weights = scratch.allocate_array<double>(length);
  double* cubic_terms = scratch.allocate_array<double>(length);
  double *quadratic = sums + 1, *cubic = quadratic + slice_count;
  for (Index i = 0; i < length; ++i) last_weights[i] = get_padded_weight(weights[last_mode], i);
  Index* index = unravel_fibre(x.shape(), begin, scratch);
  run_vectorized([&] {
    for (Index fibre = begin; fibre < end; ++fibre) {
      const T* entries = x.data<T>() + fibre * length;
      double* last_quadratic = quadratic + mode_offsets[last_mode];
      double shift = 1, linear_sum = 0, quadratic_sum = 0, cubic_sum = 0;
      for (int k = 0; k < last_mode; ++k) shift += get_padded_weight(weights[k], index[k]);
#pragma omp simd reduction(+ : linear_sum, quadratic_sum, cubic_sum)
      for (Index i = 0; i < length; ++i) {
        const double gain = 1 / (shift + last_weights[i]), term = entries[i] * gain * gain;
        linear_sum += entries[i] * gain;
        quadratic_sum += term;
        last_quadratic[i] += term;
        cubic_sum += cubic_terms[i] = term * gain;
      }
      sums[0] += linear_sum;
      for (int k = 0; k < last_mode; ++k) {
        double* column = cubic + (mode_offsets[k] + index[k]) * slice_count;
        quadratic[mode_offsets[k] + index[k]] += quadratic_sum;
        for (int m = k; m < last_mode; ++m) column[mode_offsets[m] + index[m]] += cubic_sum;
        column += mode_offsets[last_mode];
#pragma omp simd
        for (Index i = 0; i < length; ++i) column[i] += cubic_terms[i];
      }
      for (int k = last_mode - 1; k >= 0 && ++index[k] == x.shape()[k]; --k) index[k] = 0;
    }
  });
}

}  // namespace

MarginalSums CpuNewtonKernels::compute_marginal_sums(const Tensor& x, const ModeWeights& weights) {
  Shape mode_offsets{0};
  std::vector<Index> weighted_slices;
  for (int k = 0; k < x.order(); ++k) {
    const Index offset = mode_offsets.back();
    for (Index i = 0; i < weights[k].size(); ++i) weighted_slices.push_back(offset + i);
    mode_offsets.push_back(offset + x.shape()[k]);
  }
  const Index slice_count = mode_offsets.back(), length = x.shape().back();
  const Index fibre_count = x.size() / length;
  Scratch scratch = context_.create_scratch();
  const std::size_t sum_count = 1 + slice_count + slice_count * slice_count;
  const std::span sums(scratch.allocate_array<double>(sum_count), sum_count);
  // Each task clears and copies its own buffer, so it needs more entries than that to amortize it.
  const Index task_count =
      clip<Index>(x.size() / (kTaskEntryCount + 2 * sum_count), 1, context_.thread_count());
  const auto run_task = [&](Index task, Scratch task_scratch, double* task_sums) {
    dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
      accumulate_fibres<T>(x, weights, mode_offsets, fibre_count * task / task_count,
                           fibre_count * (task + 1) / task_count, task_sums, task_scratch);
    });
  };
  context_.reduce_tasks(task_count, kEntryCost * x.size(), sums, run_task);
  x.shape().all_reduce_sum(sums.data(), std::ssize(sums));

  const VectorMap quadratic(&sums[1], slice_count);
  MatrixMap cubic(&sums[1 + slice_count], slice_count, slice_count);
  cubic.diagonal().tail(length) = cubic.bottomLeftCorner(length, mode_offsets[1]).rowwise().sum();
  const Eigen::MatrixXd lower_triangle = cubic(weighted_slices, weighted_slices);
  return {.linear_total = sums[0],
          .quadratic_total = quadratic.tail(length).sum(),
          .quadratic = quadratic(weighted_slices),
          .cubic = lower_triangle.selfadjointView<Eigen::Lower>()};
}

}  // namespace schatten::backend::cpu
