// Contractions of the local entries of a tensor with Khatri-Rao products, which are formed one
// cache-sized tile at a time.
//
// A factor is stored transposed, with shape (rank, local length), so that each of its rows is
// contiguous. In a product of several factors the last index varies fastest, as in a tensor.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/cp_kernels.hpp"

namespace schatten::backend::cpu {

enum class ContractionSide { leading, trailing };

/// Contracts the modes at one `side` of `x` with their `factors`, for each component. `out` has
/// shape (rank, entry count of the other modes). Costs 2 * rank flops per entry.
void contract_outer_modes(ParallelContext& context, const Tensor& x, ContractionSide side,
                          FactorList factors, MatrixMap out);

/// Contracts `partial`, a result of `contract_outer_modes` whose modes have `factors`, in all modes
/// except `kept_mode`. Adds the result to `out`, of shape (rank, length of `kept_mode`).
void accumulate_mode_contraction(ParallelContext& context, MatrixMap partial, FactorList factors,
                                 Field field, Index kept_mode, MatrixMap out);

/// Returns |scale * x - model|^2 for the CP model whose factors are `leading`, then `trailing`.
double sum_squared_residuals(ParallelContext& context, const Tensor& x, double scale,
                             FactorList leading, FactorList trailing);

}  // namespace schatten::backend::cpu
