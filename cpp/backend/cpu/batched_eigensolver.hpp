// Eigendecompositions of several small Hermitian matrices at once, one in each vector lane.
//
// LAPACK's loops over the columns of one small matrix are too short to fill the vector registers.
// Here every operation acts on all matrices, in float32, which is several times faster.
#pragma once

#include <span>

#include "base/arena.hpp"

namespace schatten::backend::cpu {

inline constexpr Index kEigensolverBatchSize = 8;

/// Each matrix is a column-major (parts * order, order) array whose columns have interleaved parts,
/// of which only the lower triangle is read. It is replaced by its eigenvectors, and `values[k]`
/// receives the `order` eigenvalues of matrix k, in the same arbitrary order. The matrices must be
/// positive semidefinite. The errors are a few float32 roundoffs of the largest eigenvalue.
///
/// Returns false, and changes no matrix, if the iteration does not converge or the compiler has no
/// vector types.
bool decompose_hermitian_batch(std::span<float* const> matrices, std::span<float* const> values,
                               Index order, Field field, Scratch scratch);

}  // namespace schatten::backend::cpu
