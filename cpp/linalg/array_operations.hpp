// Products and norms of a caller's array, which may have any strides.
//
// Modes are in the caller's numbering. A resulting tensor is stored in `x.get_storage_order()`.
// The matrices for a complex array are real embeddings.
#pragma once

#include "backend/executor.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::linalg {

/// Returns the mode product of `x` with `matrix`, which has x.shape()[mode] columns.
Tensor compute_mode_product(Executor& executor, const StridedView& x, int mode,
                            const Eigen::MatrixXd& matrix);

/// Returns `x` minus its projection, along `mode`, on the orthonormal columns of `basis`.
Tensor project_out_subspace(Executor& executor, const StridedView& x, int mode,
                            const Eigen::MatrixXd& basis);

/// Returns X X', where X is the unfolding of `x` along `mode`.
Eigen::MatrixXd compute_gram_matrix(Executor& executor, const StridedView& x, int mode);

/// Returns the first `count` left singular vectors of the unfolding along `mode`, as columns.
/// Throws std::invalid_argument if an entry is not finite.
Eigen::MatrixXd compute_leading_vectors(Executor& executor, const StridedView& x, int mode,
                                        Index count);

/// Returns the norm without intermediate overflow or underflow. Throws std::invalid_argument if an
/// entry is not finite.
double compute_frobenius_norm(Executor& executor, const StridedView& x);

/// Returns a tensor with the shape and scalar type of `x` whose entries are +1 or -1. Each sign
/// depends only on `seed` and on the entry's index.
Tensor create_random_signs(Executor& executor, const StridedView& x, std::uint64_t seed);

}  // namespace schatten::linalg
