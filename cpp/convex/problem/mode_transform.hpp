// A unitary transform along several modes, applied as a dense matrix in each.
#pragma once

#include "convex/problem/problem.hpp"

namespace schatten::convex {

class ModeTransform {
 public:
  /// The tensors have `shape`, which is complex for the Fourier transform.
  ModeTransform(TransformKind kind, const PartitionedShape& shape, std::span<const int> positions);

  /// Set `out` to the transform of `x`, or to its inverse. `out` may be `x`.
  void apply_forward(Executor& executor, const Tensor& x, const Tensor& out) const {
    apply_operators(executor, forward_, x, out);
  }
  void apply_inverse(Executor& executor, const Tensor& x, const Tensor& out) const {
    apply_operators(executor, inverse_, x, out);
  }

  /// Returns the bytes that a transform of a mode of `length` allocates.
  static double estimate_bytes(TransformKind kind, Index length);

 private:
  void apply_operators(Executor& executor, std::span<const backend::ModeOperator> operators,
                       const Tensor& x, const Tensor& out) const;

  std::vector<Unfolding> unfoldings_;
  std::vector<backend::ModeOperator> forward_, inverse_;  // each in both precisions
};

}  // namespace schatten::convex
