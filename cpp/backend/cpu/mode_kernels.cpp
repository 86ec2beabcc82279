#include "backend/cpu/mode_kernels.hpp"

#include "backend/cpu/cross_product.hpp"
#include "backend/cpu/gram.hpp"
#include "backend/cpu/mode_product.hpp"
#include "backend/cpu/unfolding_svd.hpp"

namespace schatten::backend::cpu {

void CpuModeKernels::apply_mode_operator(const Tensor& x, Unfolding unfolding,
                                         const ModeOperator& mode_operator, const Tensor& out) {
  cpu::apply_mode_operator(context_, x, unfolding, mode_operator, out);
}

void CpuModeKernels::apply_gram(const Tensor& x, Unfolding unfolding, MatrixMap basis,
                                MatrixMap image) {
  cpu::apply_gram(context_, x, unfolding, basis, image);
}

Eigen::MatrixXd CpuModeKernels::multiply_unfolding(const Tensor& x, Unfolding unfolding,
                                                   MatrixMap right) {
  return cpu::multiply_unfolding(x, unfolding, right);
}

void CpuModeKernels::compute_cross_products(const Tensor& a, const Tensor& b, bool symmetrize,
                                            std::span<CrossProductTask> tasks) {
  cpu::compute_cross_products(context_, a, b, symmetrize, tasks);
}

void CpuModeKernels::decompose_unfoldings(std::span<UnfoldingSvdTask> tasks) {
  cpu::decompose_unfoldings(context_, tasks);
}

}  // namespace schatten::backend::cpu
