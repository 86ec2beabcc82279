// Compression of a tall mode before a solve.
//
// If every entry is observed and the loss is squared, the solution's fibres along a mode lie in
// the span of the data's. A mode that is longer than its number of fibres m can therefore be
// rotated to length m, which preserves every norm, and the solution can be rotated back.
#pragma once

#include <optional>

#include "base/matrix/dense_matrix.hpp"
#include "convex/problem/observations.hpp"

namespace schatten::convex {

class ModeCompression {
 public:
  /// Returns the position of the mode that is longer than its number of fibres, if there is one.
  static std::optional<int> find_tall_position(const PartitionedShape& shape);

  /// `tolerance` is the relative error that the rotation may cause in a nuclear norm.
  ModeCompression(Executor& executor, const Observations& observations, int position,
                  double tolerance);

  /// Returns the compressed data, with its modes in the caller's order.
  StridedView get_compressed_data() const {
    return StridedView(compressed_).transpose_modes(invert_order(order_));
  }

  /// Rotates `x`, which has the compressed shape and is stored in `order`, back to the data's shape
  /// and storage order.
  Tensor expand_tensor(Executor& executor, const Tensor& x, const ModeOrder& order) const;

 private:
  ModeOrder order_;
  int position_;
  Tensor scaled_data_;                    // Y = Q diag(s) V'
  Tensor compressed_;                     // diag(s) V', replicated on every process
  DynamicMatrix<double> pseudo_inverse_;  // V / s, so that Q = Y V / s
};

}  // namespace schatten::convex
