// Conversion of a caller's array to a contiguous, finite tensor, without a copy where possible.
#pragma once

#include "backend/executor.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::linalg {

/// The array is `scale_factor` times `tensor`, whose mode i is the array's mode `order[i]`.
struct FiniteTensor {
  Tensor tensor;
  ModeOrder order;
  double scale_factor = 1;
  double squared_norm = 0;  // of `tensor`

  int get_storage_position(int mode) const { return invert_order(order)[mode]; }
};

/// Copies `x` only if it is not a permutation of a contiguous array, or if its squared entries
/// would overflow or underflow. Throws std::invalid_argument with the index of a non-finite entry.
FiniteTensor make_finite_tensor(Executor& executor, const StridedView& x, const char* name);

}  // namespace schatten::linalg
