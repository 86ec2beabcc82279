// The CPU implementation of `PatchKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/patch_kernels.hpp"

namespace schatten::backend::cpu {

class CpuPatchKernels final : public PatchKernels {
 public:
  explicit CpuPatchKernels(ParallelContext& context) : context_(context) {}

  PatchGroups match_patches(const Tensor& guide, Index channel_count, const PatchGeometry& geometry,
                            const StridedView& target_mask) override;
  void filter_groups(const PatchGroups& groups, const GroupFilter& filter) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
