// The CPU implementation of `SliceKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/slice_kernels.hpp"

namespace schatten::backend::cpu {

class CpuSliceKernels final : public SliceKernels {
 public:
  explicit CpuSliceKernels(ParallelContext& context) : context_(context) {}

  void compute_slice_values(const Tensor& x, const SliceBatch& batch, SliceSvdMethod method,
                            MatrixMap values) override;
  void threshold_slices(const Tensor& x, const SliceBatch& batch, double threshold,
                        double max_error, MatrixMap values) override;
  void convert_field(const Tensor& from, const Tensor& to) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
