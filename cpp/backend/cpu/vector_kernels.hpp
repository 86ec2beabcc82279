// The CPU implementation of `VectorKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/vector_kernels.hpp"

namespace schatten::backend::cpu {

class CpuVectorKernels final : public VectorKernels {
 public:
  explicit CpuVectorKernels(ParallelContext& context) : context_(context) {}

  void copy_strided(const Tensor& to, const StridedView& from, double scale) override;
  void combine_tensors(const Tensor& out, double x_weight, const Tensor& x, double y_weight,
                       const Tensor& y) override;
  void fill_random_signs(const Tensor& out, const ModeOrder& order, std::uint64_t seed) override;
  double compute_max_abs(const StridedView& x) override;
  double compute_squared_norm(const Tensor& x) override;
  double compute_inner_product(const StridedView& a, const StridedView& b) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
