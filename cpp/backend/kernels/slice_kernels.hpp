// Kernels on a batch of equally shaped matrices inside one tensor, which is not split.
#pragma once

#include <span>

#include "base/matrix/dense_matrix.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend {

/// Offsets and strides count real numbers.
struct SliceOffsets {
  Index offset;
  /// The offset of a slice that is the complex conjugate of this one, or -1. That slice is not
  /// listed itself and is not read.
  Index conjugate_offset = -1;
};

/// Matrices of shape (rows, cols), with rows <= cols. They have the field of the tensor.
struct SliceBatch {
  std::span<const SliceOffsets> slices;
  Index rows, cols, row_stride, col_stride;
};

enum class SliceSvdMethod {
  gram,      // eigendecomposition of the Gram matrix, in float64
  accurate,  // SVD in float64
};

class SliceKernels {
 public:
  virtual ~SliceKernels() = default;

  /// Sets column k of `values`, which has `batch.rows` rows, to the descending singular values of
  /// slice k.
  virtual void compute_slice_values(const Tensor& x, const SliceBatch& batch, SliceSvdMethod method,
                                    MatrixMap values) = 0;

  /// As `compute_slice_values`, and replaces each singular value s of each slice of `x`, and of its
  /// conjugate, by max(s - threshold, 0). `values` are those before thresholding. Each slice gets
  /// the cheapest method whose error at the threshold is about `max_error` or less.
  virtual void threshold_slices(const Tensor& x, const SliceBatch& batch, double threshold,
                                double max_error, MatrixMap values) = 0;

  /// Copies a real tensor to a complex one with imaginary part 0, or the real part of a complex
  /// tensor to a real one. Both have the same scalar type.
  virtual void convert_field(const Tensor& from, const Tensor& to) = 0;
};

}  // namespace schatten::backend
