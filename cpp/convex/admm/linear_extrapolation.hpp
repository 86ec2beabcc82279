// Extrapolation of iterates that drift in a constant direction.
//
// Along a nearly flat direction, such as an offset that moves from one latent component to another,
// ADMM advances at a constant rate. The residual is then constant, so Anderson acceleration has no
// effect. This class increases the displacement geometrically until the direction changes.
#pragma once

#include "backend/executor.hpp"
#include "backend/kernels/admm_arguments.hpp"

namespace schatten::convex::admm {

class LinearExtrapolation {
 public:
  /// Returns the buffers in which the update of `iteration` records its displacement. Returns
  /// nothing if no record is due or the buffers for `states` would be too large.
  std::optional<backend::DisplacementHistory> prepare_record(Executor& executor, Index iteration,
                                                             std::span<const Tensor> states);
  /// Discards the recorded direction.
  void reset_history() { record_count_ = 0, extrapolation_factor_ = 0; }

  /// Takes the `products` of an update that made a record, and returns whether it changed `states`.
  bool extrapolate_state(Executor& executor, const backend::DisplacementProducts& products,
                         std::span<const Tensor> states);

 private:
  std::vector<Tensor> previous_prox_, displacements_;
  double extrapolation_factor_ = 0;
  int record_count_ = 0;
  Index next_record_iteration_ = 0;
};

}  // namespace schatten::convex::admm
