// The cost and the accuracy of each SVD method.
#pragma once

#include "linalg/mode_svd.hpp"

namespace schatten::linalg {

/// Returns the cost in flops at the matrix-multiplication rate of float64. `width` is the column
/// count of a truncated basis.
double estimate_svd_cost(SvdMethod method, Unfolding unfolding, ScalarType scalar_type,
                         Index width);

/// Returns the part of `estimate_svd_cost` that follows the pass over the tensor, and runs on one
/// thread.
double estimate_factorization_cost(SvdMethod method, Index rows, Index width,
                                   Field field = Field::real);

/// Returns whether `method` meets `requirements` for a tensor of `scalar_type` with the singular
/// values `values`.
bool meets_requirements(SvdMethod method, ScalarType scalar_type,
                        const SvdRequirements& requirements, VectorMap values);

/// Returns the cheapest method that computes all singular values and meets `requirements`.
SvdMethod select_full_svd_method(ScalarType scalar_type, const SvdRequirements& requirements,
                                 VectorMap values);

/// Returns the column count of a truncated basis for `rank` values above the threshold.
Index select_basis_width(Index rank, Index rows);

}  // namespace schatten::linalg
