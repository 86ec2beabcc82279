// The kernels of `SplitKernels` that act along the fibres of one mode.
#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/split_kernels.hpp"

namespace schatten::backend::cpu {
namespace {

/// Fibres that a recurrence processes side by side, to fill the vector registers.
constexpr Index kFibreGroupSize = 16;

/// Returns the unfolding in which the parts of a complex entry belong to separate fibres.
Unfolding get_real_unfolding(const Shape& shape, int mode) {
  return Unfolding::from_mode(shape, mode);
}

/// Consecutive fibres of an unfolding. The last one is repeated to fill the group.
struct FibreGroup {
  FibreGroup(Unfolding fibre_unfolding, Index first) : unfolding(fibre_unfolding) {
    for (Index lane = 0; lane < kFibreGroupSize; ++lane) {
      const Index fibre = select_min(first + lane, unfolding.cols() - 1), after = unfolding.after;
      offsets[lane] = fibre / after * unfolding.n * after + fibre % after;
    }
  }

  /// Calls `visit(entry, index)` for each entry and its index in a C-ordered (n, group size) array.
  template <class T, class Visit>
  void for_each_entry(T* data, Visit visit) const {
    for (Index i = 0; i < unfolding.n; ++i) {
      for (Index lane = 0; lane < kFibreGroupSize; ++lane) {
        visit(data[offsets[lane] + i * unfolding.after], i * kFibreGroupSize + lane);
      }
    }
  }

  Unfolding unfolding;
  Index offsets[kFibreGroupSize];
};

/// Calls `body(group, values, scratch)` on float64 copies of all fibres, and writes them back.
template <class Body>
void transform_fibres(ParallelContext& context, const Tensor& x, int mode, Body body) {
  const Unfolding unfolding = get_real_unfolding(x.shape(), mode);
  const Index task_size =
      kFibreGroupSize * ceil_div(kTaskEntryCount, kFibreGroupSize * unfolding.n);
  const auto run_task = [&](Index task, Scratch scratch) {
    double* values = scratch.allocate_array<double>(unfolding.n * kFibreGroupSize);
    const Index end = select_min((task + 1) * task_size, unfolding.cols());
    for (Index first = task * task_size; first < end; first += kFibreGroupSize) {
      const FibreGroup group(unfolding, first);
      dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
        group.for_each_entry(x.data<T>(), [=](T entry, Index i) { values[i] = entry; });
        body(group, values, Scratch(scratch));
        group.for_each_entry(x.data<T>(), [=](T& entry, Index i) { entry = T(values[i]); });
      });
    }
  };
  context.run_tasks(ceil_div(unfolding.cols(), task_size), 2 * kEntryCost * x.size(), run_task);
}

// Gaussian elimination on weight * D'D + shift * I. Each pivot but the last is weight + excess, and
// the last is the excess itself, whose recurrence has no cancellation however small the shift is.
void solve_fibre_group(Index length, double weight, const double* shifts, double* values,
                       Scratch scratch) {
  constexpr Index kLanes = kFibreGroupSize;
  double* inverse_pivots = scratch.allocate_array<double>(length * kLanes);
  double excess[kLanes];
  std::copy_n(shifts, kLanes, excess);
  run_vectorized([=, &excess] {
    for (Index i = 0; i + kLanes < length * kLanes; i += kLanes) {
#pragma omp simd
      for (Index lane = 0; lane < kLanes; ++lane) {
        const double inverse = inverse_pivots[i + lane] = 1 / (weight + excess[lane]);
        values[i + kLanes + lane] += weight * inverse * values[i + lane];
        excess[lane] = shifts[lane] + weight * inverse * excess[lane];
      }
    }
    double* last = values + (length - 1) * kLanes;
    for (Index lane = 0; lane < kLanes; ++lane) {
      last[lane] = excess[lane] > 0 ? last[lane] / excess[lane] : 0;
    }
    for (Index i = (length - 2) * kLanes; i >= 0; i -= kLanes) {
#pragma omp simd
      for (Index j = i; j < i + kLanes; ++j) {
        values[j] = (values[j] + weight * values[j + kLanes]) * inverse_pivots[j];
      }
    }
  });
}

/// Applies `product` to the entries [first, end) of one slab of the output. `x` is that slab of the
/// input, and has `size` entries.
template <class T>
void apply_difference_to_slab(const DifferenceProduct& product, const T* x, Index size, Index after,
                              Index first, Index end, T* out) {
  const auto assign = [&](Index from, Index to, auto get_difference) {
    from = select_max(from, first), to = select_min(to, end);
    const T weight = T(product.weight), out_weight = T(product.out_weight);
    for_each_index(to - from, [=](Index k) {
      const T previous = out[from + k];
      out[from + k] =
          (out_weight != 0 ? out_weight * previous : 0) + weight * get_difference(from + k);
    });
  };
  if (!product.is_adjoint) return assign(0, end, [=](Index i) { return x[i + after] - x[i]; });
  assign(0, after, [=](Index i) { return -x[i]; });
  assign(after, size, [=](Index i) { return x[i - after] - x[i]; });
  assign(size, end, [=](Index i) { return x[i - after]; });
}

}  // namespace

void CpuSplitKernels::apply_difference(const DifferenceProduct& product) {
  const Unfolding unfolding = get_real_unfolding(product.x.shape(), product.mode);
  const Index input_size = unfolding.n * unfolding.after;
  const Index output_size = product.out.size() / unfolding.before;
  const auto apply_to_chunk = [&](Index offset, Index count, const Scratch&) {
    dispatch_scalar_type(product.x.scalar_type(), [&]<class T>(T) {
      for (Index slab = offset / output_size; slab * output_size < offset + count; ++slab) {
        const Index first = offset - slab * output_size;
        apply_difference_to_slab(product, product.x.data<T>() + slab * input_size, input_size,
                                 unfolding.after, first, select_min(first + count, output_size),
                                 product.out.data<T>() + slab * output_size);
      }
    });
  };
  for_each_chunk(context_, product.out.size(), apply_to_chunk);
}

void CpuSplitKernels::solve_tridiagonal(const TridiagonalSystem& system, const Tensor& x) {
  const auto solve = [&](const FibreGroup& group, double* values, Scratch scratch) {
    double shifts[kFibreGroupSize];
    std::ranges::fill(shifts, system.shift);
    for (const ModeDiagonal& diagonal : system.diagonals) {
      const Unfolding other = get_real_unfolding(x.shape(), diagonal.mode);
      for (Index lane = 0; lane < kFibreGroupSize; ++lane) {
        shifts[lane] +=
            diagonal.weight * diagonal.values[group.offsets[lane] / other.after % other.n];
      }
    }
    solve_fibre_group(group.unfolding.n, system.weight, shifts, values, scratch);
  };
  transform_fibres(context_, x, system.mode, solve);
}

void CpuSplitKernels::average_fibres(const Tensor& x, int mode) {
  transform_fibres(context_, x, mode, [](const FibreGroup& group, double* values, const Scratch&) {
    MatrixMap fibres(values, kFibreGroupSize, group.unfolding.n);
    const Eigen::Vector<double, kFibreGroupSize> means = fibres.rowwise().mean();
    fibres.colwise() = means;
  });
}

}  // namespace schatten::backend::cpu
