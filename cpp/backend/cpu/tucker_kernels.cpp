#include "backend/cpu/tucker_kernels.hpp"

#include <cmath>

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/mask_traversal.hpp"

namespace schatten::backend::cpu {

ObservedEntrySummary CpuTuckerKernels::copy_observed_entries(const StridedView& x,
                                                             const StridedView& input_mask,
                                                             const Tensor& out) {
  const std::shared_ptr<std::uint8_t[]> all_flags(new std::uint8_t[out.size()]);
  std::atomic<double> max_abs = 0;
  double observed_count = 0;
  dispatch_scalar_type(out.scalar_type(), [&]<class T>(T) {
    const auto copy_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
      T* values = out.data<T>() + offset;
      std::uint8_t* flags = all_flags.get() + offset;
      x.gather(offset, count, values);
      if (input_mask) {
        T* input_flags = scratch.allocate_array<T>(count);
        input_mask.gather(offset, count, input_flags);
        for_each_index(count,
                       [=](Index i) { values[i] = input_flags[i] != 0 ? values[i] : T(kNaN); });
      }
      // Only NaN compares unequal to itself.
      for_each_index(out.shape().is_complex() ? count / 2 : 0, [=](Index i) {
        const T real = values[2 * i], imaginary = values[2 * i + 1];
        values[2 * i] = imaginary == imaginary ? real : imaginary;
        values[2 * i + 1] = real == real ? imaginary : real;
      });
      for_each_index(count, [=](Index i) { flags[i] = values[i] == values[i]; });
      for_each_index(count, [=](Index i) { values[i] = values[i] == values[i] ? values[i] : 0; });
      *sum += sum_terms(count, [=](Index i) { return int{flags[i]}; });
      update_atomic_max(max_abs,
                        find_max_term(count, [=](Index i) { return std::abs(values[i]); }));
    };
    reduce_chunks(context_, out.shape(), {&observed_count, 1}, copy_chunk);
  });
  return {.mask = {all_flags, static_cast<Index>(observed_count)},
          .max_abs = out.shape().all_reduce_max(max_abs)};
}

std::complex<double> CpuTuckerKernels::impute_mean(const Tensor& x, const ObservedMask& mask) {
  const bool is_complex = x.shape().is_complex();
  return dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    double totals[2] = {};  // of all scalars, and of the imaginary parts
    reduce_chunks(context_, x.shape(), totals,
                  [&](Index offset, Index count, const Scratch&, double* sums) {
                    const T* values = x.data<T>() + offset;
                    sums[0] += sum_terms(count, [=](Index i) { return double{values[i]}; });
                    sums[1] += sum_terms(is_complex ? count / 2 : 0,
                                         [=](Index i) { return double{values[2 * i + 1]}; });
                  });
    const double entry_count = mask.observed_count / get_part_count(x.shape().field());
    const std::complex<double> mean((totals[0] - totals[1]) / entry_count, totals[1] / entry_count);
    const T even_mean = T(mean.real()), odd_mean = is_complex ? T(mean.imag()) : even_mean;
    for_each_chunk(context_, x.size(), [&](Index offset, Index count, const Scratch&) {
      T* values = x.data<T>() + offset;
      const std::uint8_t* flags = get_mask_flags(mask) + offset;
      for_each_index(count, [=](Index i) {
        const T value = values[i], imputed = (int(i) & 1) == 0 ? even_mean : odd_mean;
        values[i] = flags[i] ? value : imputed;
      });
    });
    return mean;
  });
}

void CpuTuckerKernels::impute_missing(const Tensor& x, const ObservedMask& mask,
                                      const ExtrapolatedTensor& model, const Tensor& out) {
  dispatch_scalar_type(out.scalar_type(), [&]<class T>(T) {
    for_each_chunk(context_, out.size(), [&](Index offset, Index count, const Scratch&) {
      const T* values = x.data<T>() + offset;
      const T* current = model.current.data<T>() + offset;
      const T* previous = model.previous.data<T>() + offset;
      const std::uint8_t* flags = get_mask_flags(mask) + offset;
      T* result = out.data<T>() + offset;
      for_each_index(count, [=, momentum = static_cast<T>(model.momentum)](Index i) {
        const T value = values[i], imputed = current[i] + momentum * (current[i] - previous[i]);
        result[i] = flags[i] ? value : imputed;
      });
    });
  });
}

double CpuTuckerKernels::compute_masked_error(const Tensor& x, const ObservedMask& mask,
                                              const Tensor& model) {
  double squared_error = 0;
  dispatch_scalar_type(model.scalar_type(), [&]<class T>(T) {
    const auto add_chunk = [&](Index offset, Index count, const Scratch&, double* sum) {
      const auto square_residual = [values = x.data<T>() + offset,
                                    predicted = model.data<T>() + offset](Index i) {
        const double residual = values[i] - predicted[i];
        return residual * residual;
      };
      if (mask) {
        const std::uint8_t* flags = get_mask_flags(mask) + offset;
        *sum += sum_terms(count, [=](Index i) { return flags[i] * square_residual(i); });
      } else {
        *sum += sum_terms(count, square_residual);
      }
    };
    reduce_chunks(context_, model.shape(), {&squared_error, 1}, add_chunk);
  });
  return squared_error;
}

std::vector<std::vector<Index>> CpuTuckerKernels::find_empty_slices(const PartitionedShape& shape,
                                                                    const ObservedMask& mask) {
  // Positive for a slice with an observed entry. The type is one that `all_reduce_sum` accepts.
  std::vector<std::vector<float>> indicators;
  for (Index length : shape) indicators.emplace_back(length);
  for_each_last_mode_fibre(shape, [&](Index offset, const std::vector<Index>& index) {
    const std::uint8_t* flags = get_mask_flags(mask) + offset;
    if (std::find(flags, flags + shape.back(), 1) == flags + shape.back()) return;
    for_each_index(shape.back(), [flags, last_mode = indicators.back().data()](Index i) {
      last_mode[i] += flags[i];
    });
    for (std::size_t k = 0; k + 1 < shape.size(); ++k) indicators[k][index[k]] = 1;
  });
  std::vector<std::vector<Index>> empty_slices(shape.size());
  for (std::size_t k = 0; k < shape.size(); ++k) {
    shape.all_reduce_sum(indicators[k].data(), shape[k]);
    for (Index i = 0; i < shape[k]; ++i) {
      if (indicators[k][i] == 0) empty_slices[k].push_back(i);
    }
  }
  return empty_slices;
}

}  // namespace schatten::backend::cpu
