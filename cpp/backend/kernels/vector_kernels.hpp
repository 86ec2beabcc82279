// Kernels that treat a tensor as a flat vector of entries.
#pragma once

#include "tensor/strided_view.hpp"

namespace schatten::backend {

class VectorKernels {
 public:
  virtual ~VectorKernels() = default;

  /// Sets to = scale * from, converting the scalar type. The shapes are equal, and `from` may be a
  /// view of `to`.
  virtual void copy_strided(const Tensor& to, const StridedView& from, double scale = 1) = 0;

  /// Sets out = x_weight * x + y_weight * y, computed in the scalar type that all three tensors
  /// share. `out` may be `x` or `y`.
  virtual void combine_tensors(const Tensor& out, double x_weight, const Tensor& x, double y_weight,
                               const Tensor& y) = 0;

  /// Fills `out`, which is stored in `order`, with random signs. A sign depends only on `seed` and
  /// the entry's index in the caller's mode order, not on how the tensor is stored or split.
  virtual void fill_random_signs(const Tensor& out, const ModeOrder& order, std::uint64_t seed) = 0;

  /// Returns the largest absolute value, or infinity if any entry is not finite.
  virtual double compute_max_abs(const StridedView& x) = 0;

  /// Returns the sum of the squared entries, accumulated in float64.
  virtual double compute_squared_norm(const Tensor& x) = 0;

  /// Returns the sum of a * b over the entries, accumulated in float64. The shapes are equal.
  virtual double compute_inner_product(const StridedView& a, const StridedView& b) = 0;
};

}  // namespace schatten::backend
