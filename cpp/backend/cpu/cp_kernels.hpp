// The CPU implementation of `CpKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/cp_kernels.hpp"

namespace schatten::backend::cpu {

class CpuCpKernels final : public CpKernels {
 public:
  explicit CpuCpKernels(ParallelContext& context) : context_(context) {}

  void contract_khatri_rao(const Tensor& x, FactorList factors, ModeGroup kept_modes,
                           const Tensor& partial) override;
  void contract_partial_result(const PartitionedShape& shape, const Tensor& partial,
                               FactorList factors, ModeGroup kept_modes, int mode,
                               MatrixMap out) override;
  double compute_cp_residual(const Tensor& x, double scale, FactorList factors,
                             int leading_mode_count) override;
  CooEntries extract_observed_entries(const Tensor& x, const ObservedMask& mask) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
