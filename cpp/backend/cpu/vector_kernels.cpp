#include "backend/cpu/vector_kernels.hpp"

#include <cmath>
#include <numeric>

#include "backend/cpu/outer_weights.hpp"

namespace schatten::backend::cpu {

void CpuVectorKernels::copy_strided(const Tensor& to, const StridedView& from, double scale) {
  dispatch_scalar_type(to.scalar_type(), [&]<class T>(T) {
    for_each_chunk(context_, to.size(), [&](Index offset, Index count, const Scratch&) {
      from.gather(offset, count, to.data<T>() + offset, scale);
    });
  });
}

double CpuVectorKernels::compute_max_abs(const StridedView& x) {
  std::atomic<double> max_abs = 0;
  for_each_chunk(context_, x.size(), [&](Index offset, Index count, Scratch scratch) {
    double* chunk = scratch.allocate_array<double>(count);
    x.gather(offset, count, chunk);
    update_atomic_max(max_abs, find_max_term(count, [=](Index i) {
                        return select_min(std::abs(chunk[i]), kInfinity);
                      }));
  });
  return x.shape().all_reduce_max(max_abs);
}

double CpuVectorKernels::compute_squared_norm(const Tensor& x) {
  constexpr Index kLaneCount = 32;  // independent sums hide the latency of an addition
  const Index size = x.size();
  double total = 0;
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const auto add_chunk = [&](Index task, const Scratch&, double* sum) {
      const T* chunk = x.data<T>() + task * kTaskEntryCount;
      const Index count = select_min(kTaskEntryCount, size - task * kTaskEntryCount),
                  vectorized_count = count / kLaneCount * kLaneCount;
      *sum = run_vectorized([=] {
        double lanes[kLaneCount] = {};
        for (Index first = 0; first < vectorized_count; first += kLaneCount) {
#pragma omp simd
          for (Index i = 0; i < kLaneCount; ++i)
            lanes[i] += double{chunk[first + i]} * chunk[first + i];
        }
        for (Index i = vectorized_count; i < count; ++i) lanes[0] += double{chunk[i]} * chunk[i];
        return std::reduce(lanes, lanes + kLaneCount);
      });
    };
    context_.reduce_tasks(ceil_div(size, kTaskEntryCount), kEntryCost / 4 * size, {&total, 1},
                          add_chunk);
  });
  x.shape().all_reduce_sum(&total, 1);
  return total;
}

double CpuVectorKernels::compute_inner_product(const StridedView& a, const StridedView& b) {
  const ModeOrder order = a.get_storage_order();
  const StridedView first = a.transpose_modes(order), second = b.transpose_modes(order);
  double total = 0;
  reduce_chunks(context_, a.shape(), {&total, 1},
                [&](Index offset, Index count, Scratch scratch, double* sum) {
                  double *x = scratch.allocate_array<double>(count),
                         *y = scratch.allocate_array<double>(count);
                  first.gather(offset, count, x);
                  second.gather(offset, count, y);
                  *sum += sum_terms(count, [=](Index i) { return x[i] * y[i]; });
                });
  return total;
}

void CpuVectorKernels::fill_random_signs(const Tensor& out, const ModeOrder& order,
                                         std::uint64_t seed) {
  const Shape caller_shape = permute_modes(out.shape(), invert_order(order));
  std::vector<Eigen::VectorXd> offsets;
  for (int mode : order) {
    const Unfolding u = Unfolding::from_mode(caller_shape, mode);
    offsets.push_back(Eigen::VectorXd::LinSpaced(u.n, 0, double(u.n - 1)) * double(u.after));
  }
  const OuterWeights grid(OuterWeights::sum, out.shape(), offsets);
  for_each_chunk(context_, out.size(), [&](Index offset, Index count, Scratch scratch) {
    double* chunk = scratch.allocate_array<double>(count);
    grid.load(offset, count, chunk);
    for_each_index(count, [=, first = hash_counter(seed)](Index i) {
      chunk[i] = hash_counter(first + std::uint64_t(chunk[i])) & 1 ? 1 : -1;
    });
    out.store(offset, count, chunk);
  });
}

void CpuVectorKernels::combine_tensors(const Tensor& out, double x_weight, const Tensor& x,
                                       double y_weight, const Tensor& y) {
  dispatch_scalar_type(out.scalar_type(), [&]<class T>(T) {
    T* result = out.data<T>();
    const T *first = x.data<T>(), *second = y.data<T>();
    for_each_element(context_, out.size(), [=, a = T(x_weight), b = T(y_weight)](Index i) {
      result[i] = a * first[i] + b * second[i];
    });
  });
}

}  // namespace schatten::backend::cpu
