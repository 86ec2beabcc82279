// The CPU implementation of `TuckerKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/tucker_kernels.hpp"

namespace schatten::backend::cpu {

class CpuTuckerKernels final : public TuckerKernels {
 public:
  explicit CpuTuckerKernels(ParallelContext& context) : context_(context) {}

  ObservedEntrySummary copy_observed_entries(const StridedView& x, const StridedView& input_mask,
                                             const Tensor& out) override;
  std::complex<double> impute_mean(const Tensor& x, const ObservedMask& mask) override;
  void impute_missing(const Tensor& x, const ObservedMask& mask, const ExtrapolatedTensor& model,
                      const Tensor& out) override;
  double compute_masked_error(const Tensor& x, const ObservedMask& mask,
                              const Tensor& model) override;
  std::vector<std::vector<Index>> find_empty_slices(const PartitionedShape& shape,
                                                    const ObservedMask& mask) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
