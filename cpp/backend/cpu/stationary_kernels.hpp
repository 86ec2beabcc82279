// The CPU implementation of `StationaryKernels`.
#pragma once

#include <map>

#include "backend/cpu/cosine_transform.hpp"

namespace schatten::backend::cpu {

class CpuStationaryKernels final : public StationaryKernels {
 public:
  explicit CpuStationaryKernels(ParallelContext& context) : context_(context) {}

  void apply_cosine_transform(const Tensor& x, int mode, TransformDirection direction,
                              const Tensor& out) override;
  void multiply_entries(const Tensor& x, const StridedView& factors, const Tensor& out) override;
  double accumulate_product(const ProductAccumulation& arguments) override;
  double apply_descent_step(const DescentStep& step) override;

 private:
  ParallelContext& context_;
  std::map<std::pair<Index, Index>, CosineTransform> cosine_transforms_;  // by unfolding shape
};

}  // namespace schatten::backend::cpu
