#include "backend/cpu/gaussian_kernels.hpp"

#include <cmath>

#include "backend/cpu/outer_weights.hpp"

namespace schatten::backend::cpu {
namespace {

/// Returns the weights that equal `values` along `mode` and are constant along the other modes.
OuterWeights broadcast_along_mode(const PartitionedShape& shape, int mode,
                                  const Eigen::VectorXd& values) {
  ModeVectors vectors(shape.size());
  vectors[mode] = values;
  return {OuterWeights::product, shape, vectors};
}

template <class T>
T* load_weights(const OuterWeights& weights, Index offset, Index count, Scratch& scratch) {
  T* chunk = scratch.allocate_array<T>(count);
  weights.load(offset, count, chunk);
  return chunk;
}

}  // namespace

double CpuGaussianKernels::apply_spectral_gain(const Tensor& x, const KroneckerSpectrum& spectrum,
                                               const SpectralGain& gain) {
  const OuterWeights signal(OuterWeights::product, x.shape(), spectrum.signal);
  const OuterWeights noise = broadcast_along_mode(x.shape(), spectrum.noise_mode, spectrum.noise);
  const OuterWeights offsets = broadcast_along_mode(x.shape(), spectrum.noise_mode, gain.offsets);
  double total = 0;
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const auto scale_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
      const T* s = load_weights<T>(signal, offset, count, scratch);
      const T* t = load_weights<T>(noise, offset, count, scratch);
      const T* shift = load_weights<T>(offsets, offset, count, scratch);
      T* values = x.data<T>() + offset;
      *sum += sum_terms(count, [=, weight = T(gain.signal_weight)](Index i) {
        const T input = values[i];
        values[i] = input * ((weight * s[i] + shift[i]) / (s[i] + t[i]));
        return input * values[i];
      });
    };
    reduce_chunks(context_, x.shape(), {&total, 1}, scale_chunk);
  });
  return total;
}

SliceSums CpuGaussianKernels::compute_slice_sums(const Tensor& x, const KroneckerSpectrum& spectrum,
                                                 const ModeVectors& weights, int mode,
                                                 const Tensor& whitened) {
  const OuterWeights signal(OuterWeights::product, x.shape(), spectrum.signal);
  const OuterWeights noise = broadcast_along_mode(x.shape(), spectrum.noise_mode, spectrum.noise);
  const OuterWeights entry_weights(OuterWeights::product, x.shape(), weights);
  const auto unfolding = Unfolding::from_mode(x.shape(), mode);
  const Index n = unfolding.n, first_entry = x.shape().get_local_entries().first;
  Eigen::VectorXd totals(3 * n);
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const auto add_chunk = [&](Index offset, Index count, Scratch scratch, double* sums) {
      // Each of the three buffers is overwritten with the terms of one sum.
      T* w = load_weights<T>(entry_weights, offset, count, scratch);
      T* s = load_weights<T>(signal, offset, count, scratch);
      T* t = load_weights<T>(noise, offset, count, scratch);
      T* out = whitened ? whitened.data<T>() + offset : scratch.allocate_array<T>(count);
      for_each_index(count, [=, values = x.data<T>() + offset](Index i) {
        const T precision = 1 / (s[i] + t[i]);
        out[i] = values[i] * precision * std::sqrt(w[i]);
        w[i] *= precision;
        s[i] = w[i] * w[i];
        t[i] = out[i] * out[i];
      });
      accumulate_marginal_sums(unfolding, first_entry + offset, count, w, sums);
      accumulate_marginal_sums(unfolding, first_entry + offset, count, s, sums + n);
      accumulate_marginal_sums(unfolding, first_entry + offset, count, t, sums + 2 * n);
    };
    reduce_chunks(context_, x.shape(), {totals.data(), std::size_t(3 * n)}, add_chunk);
  });
  return {totals.head(n), totals.segment(n, n), totals.tail(n)};
}

double CpuGaussianKernels::precondition_missing_entries(const Tensor& entry_types,
                                                        const Tensor& residual, double scale,
                                                        const Tensor& out) {
  return dispatch_scalar_type(out.scalar_type(), [&]<class T>(T) {
    const T *types = entry_types.data<T>(), *r = residual.data<T>();
    return sum_elements(context_, out.shape(), [=, z = out.data<T>(), factor = T(scale)](Index i) {
      const T scaled = types[i] * factor * r[i], unchanged = z[i];
      z[i] = types[i] == T(kMissingFibreEntry) ? unchanged : scaled;
      return r[i] * z[i];
    });
  });
}

void CpuGaussianKernels::correct_observed_entries(const Tensor& entry_types, const Tensor& x,
                                                  const Tensor& correction, const Tensor& out) {
  dispatch_scalar_type(out.scalar_type(), [&]<class T>(T) {
    const T *types = entry_types.data<T>(), *values = x.data<T>(), *change = correction.data<T>();
    for_each_element(context_, out.size(), [=, result = out.data<T>()](Index i) {
      result[i] = values[i] + T(types[i] == T(kObservedEntry)) * change[i];
    });
  });
}

Eigen::VectorXd CpuGaussianKernels::gather_entries(const Tensor& x,
                                                   std::span<const Index> indices) {
  Eigen::VectorXd entries(std::ssize(indices));
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    for (Index i = 0; i < entries.size(); ++i) entries[i] = x.data<T>()[indices[i]];
  });
  return entries;
}

}  // namespace schatten::backend::cpu
