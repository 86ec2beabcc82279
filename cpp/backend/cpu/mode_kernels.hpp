// The CPU implementation of `ModeKernels`.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/mode_kernels.hpp"

namespace schatten::backend::cpu {

class CpuModeKernels final : public ModeKernels {
 public:
  explicit CpuModeKernels(ParallelContext& context) : context_(context) {}

  void apply_mode_operator(const Tensor& x, Unfolding unfolding, const ModeOperator& mode_operator,
                           const Tensor& out) override;
  void apply_gram(const Tensor& x, Unfolding unfolding, MatrixMap basis, MatrixMap image) override;
  Eigen::MatrixXd multiply_unfolding(const Tensor& x, Unfolding unfolding,
                                     MatrixMap right) override;
  void compute_cross_products(const Tensor& a, const Tensor& b, bool symmetrize,
                              std::span<CrossProductTask> tasks) override;
  void decompose_unfoldings(std::span<UnfoldingSvdTask> tasks) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
