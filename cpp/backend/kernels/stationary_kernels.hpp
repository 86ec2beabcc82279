// Kernels of the stationary Gaussian model. All tensors are float32 and are not split.
#pragma once

#include "tensor/strided_view.hpp"

namespace schatten::backend {

enum class TransformDirection { forward, inverse };

/// The arguments of `accumulate_product`, which have equal shapes.
struct ProductAccumulation {
  const Tensor& x;
  const StridedView& factors;
  const Tensor& total;  // may be `x`
  bool is_first_term;   // if true, `total` is overwritten and may be uninitialized
  const Tensor& inner_product_operand;
};

/// The arguments of `apply_descent_step`: distinct tensors with equal shapes.
struct DescentStep {
  double step_length;
  const Tensor& direction;
  const Tensor& hessian_product;
  const Tensor& solution;
  const Tensor& gradient;
};

class StationaryKernels {
 public:
  virtual ~StationaryKernels() = default;

  /// Sets `out` to the orthonormal DCT-II of `x` along `mode`, or to its inverse. `out` may be `x`.
  /// Costs O(log n) flops per entry for any mode length n.
  virtual void apply_cosine_transform(const Tensor& x, int mode, TransformDirection direction,
                                      const Tensor& out) = 0;

  /// Sets out = factors * x, entrywise, in one pass. The shapes are equal, `factors` may be boolean
  /// or broadcast, and `out` may be `x`.
  virtual void multiply_entries(const Tensor& x, const StridedView& factors, const Tensor& out) = 0;

  /// Adds factors * x to `total`, entrywise, and returns <total, inner_product_operand>, in one
  /// pass. `factors` is as for `multiply_entries`.
  virtual double accumulate_product(const ProductAccumulation& arguments) = 0;

  /// Sets solution -= step_length * direction and gradient -= step_length * hessian_product, and
  /// returns the squared norm of the change of `solution`, in one pass.
  virtual double apply_descent_step(const DescentStep& step) = 0;
};

}  // namespace schatten::backend
