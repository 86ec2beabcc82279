// Products A B' of the unfoldings of two tensors of one shape and precision.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/mode_kernels.hpp"
#include "base/matrix/dense_matrix.hpp"

namespace schatten::backend::cpu {

/// Implements `ModeKernels::compute_cross_products`.
void compute_cross_products(ParallelContext& context, const Tensor& a, const Tensor& b,
                            bool symmetrize, std::span<CrossProductTask> tasks);

}  // namespace schatten::backend::cpu
