// The CPU implementation of `SplitKernels`. The definitions are in split_kernels.cpp,
// difference_kernels.cpp and matrix_vector_product.cpp.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/split_kernels.hpp"

namespace schatten::backend::cpu {

class CpuSplitKernels final : public SplitKernels {
 public:
  explicit CpuSplitKernels(ParallelContext& context) : context_(context) {}

  double apply_term_prox(const EntrywiseTerm& term, const Tensor& v, double step,
                         const Tensor& out) override;
  AdmmUpdateResult relax_states(std::span<const RelaxedState> states,
                                const AdmmUpdate& update) override;
  void project_term_dual(const EntrywiseTerm& term, const Tensor& x, const Tensor& dual) override;
  double compute_feasible_dual_scale(const EntrywiseTerm& term, const Tensor& x,
                                     const Tensor& dual) override;
  void combine_entries(EntryOperation operation, const Tensor& a, const Tensor& b, double shift,
                       const Tensor& out) override;
  double compute_dot_product(const Tensor& a, const Tensor& b) override;
  void average_fibres(const Tensor& x, int mode) override;
  void apply_difference(const DifferenceProduct& product) override;
  void solve_tridiagonal(const TridiagonalSystem& system, const Tensor& x) override;
  QuantizedMatrix quantize_matrix(const Tensor& matrix) override;
  void multiply_matrix(const MatrixProduct& product) override;

 private:
  ParallelContext& context_;
};

}  // namespace schatten::backend::cpu
