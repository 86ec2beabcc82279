// Tensor operations composed from the vector and mode kernels, for any back end.
//
// The matrices for a complex tensor are real embeddings.
#pragma once

#include "backend/executor.hpp"

namespace schatten::backend {

/// Returns a new tensor equal to scale * source.
Tensor copy_tensor(Executor& executor, const StridedView& source, ScalarType scalar_type,
                   double scale = 1);

/// Returns `x` as a tensor, without a copy if it is C-contiguous.
Tensor make_contiguous(Executor& executor, const StridedView& x);

Tensor create_zeros(Executor& executor, const PartitionedShape& shape, ScalarType scalar_type);

/// Multiplies `x` by `scale` in place.
void scale_tensor(Executor& executor, const Tensor& x, double scale);

/// Returns the mode product of `x` with `matrix`, which has x.shape()[mode] columns.
Tensor compute_mode_product(Executor& executor, const Tensor& x, int mode,
                            const Eigen::Ref<const Eigen::MatrixXd>& matrix);

/// Returns `x` minus its projection, along `mode`, on the orthonormal columns of `basis`.
Tensor project_out_subspace(Executor& executor, const Tensor& x, int mode,
                            const Eigen::MatrixXd& basis);

}  // namespace schatten::backend
