// Anderson acceleration of a fixed-point iteration on a list of tensors.
//
// It replaces the next iterate by the affine combination of the last few whose combined residual
// has the smallest norm, and rolls back if the residual then increases.
#pragma once

#include <array>

#include "backend/executor.hpp"
#include "backend/kernels/admm_arguments.hpp"

namespace schatten::convex::admm {

class AndersonAcceleration {
 public:
  static constexpr int kDepth = backend::kAndersonDepth;
  /// One value for each iterate in the history, indexed by age.
  using AgeArray = std::array<double, kDepth>;

  /// Allocates the history for `states` if necessary. Returns false if it would be too large.
  bool reserve_history(Executor& executor, std::span<const Tensor> states);
  /// Discards the previous iterates. Call it whenever the fixed-point map changes.
  void reset_history() { previous_count_ = 0, is_extrapolated_ = false; }

  /// Returns the buffers in which the next update records its iterate and residual.
  backend::AndersonHistory get_history() const;

  /// Extrapolates `states`, given the `residual_products` of an update that recorded them.
  void extrapolate_state(Executor& executor, const AgeArray& residual_products,
                         std::span<const Tensor> states);

 private:
  int get_slot(int age) const { return (current_slot_ + kDepth - age) % kDepth; }
  double get_product(int age, int other_age) const {
    return products_[get_slot(age)][get_slot(other_age)];
  }
  /// Sets the weights of the previous iterates, and returns whether all are finite.
  bool compute_weights(AgeArray& weights) const;

  Tensor states_, residuals_;                                  // slot x block x entry
  std::array<std::array<double, kDepth>, kDepth> products_{};  // of the residuals, by slot
  int current_slot_ = 0, previous_count_ = 0;
  bool is_extrapolated_ = false;
};

}  // namespace schatten::convex::admm
