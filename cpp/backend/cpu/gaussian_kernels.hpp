// The CPU implementation of `GaussianKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/gaussian_kernels.hpp"

namespace schatten::backend::cpu {

class CpuGaussianKernels final : public GaussianKernels {
 public:
  explicit CpuGaussianKernels(ParallelContext& context) : context_(context) {}

  double apply_spectral_gain(const Tensor& x, const KroneckerSpectrum& spectrum,
                             const SpectralGain& gain) override;
  SliceSums compute_slice_sums(const Tensor& x, const KroneckerSpectrum& spectrum,
                               const ModeVectors& weights, int mode,
                               const Tensor& whitened) override;
  double precondition_missing_entries(const Tensor& entry_types, const Tensor& residual,
                                      double scale, const Tensor& out) override;
  void correct_observed_entries(const Tensor& entry_types, const Tensor& x,
                                const Tensor& correction, const Tensor& out) override;
  Eigen::VectorXd gather_entries(const Tensor& x, std::span<const Index> indices) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
