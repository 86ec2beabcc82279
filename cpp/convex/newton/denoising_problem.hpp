// The one problem that Newton's method solves:
//
//     minimise |Y - sum_k W_k|^2 / (2 lam) + sum_k weight_k |W_k (k)|_*.
#pragma once

#include <vector>

#include "tensor/strided_view.hpp"

namespace schatten::convex::newton {

/// A mode that has a latent component.
struct PenalizedMode {
  int caller_mode;
  int position;  // of the mode in the stored tensors
  Unfolding unfolding;
  double weight;
};

struct DenoisingProblem {
  StridedView data;     // Y times `scale_factor`, with its modes in `order`
  ModeOrder order;      // the caller's mode at each position
  double scale_factor;  // converts the solver's tensors and lam to the caller's
  double lam;
  std::vector<PenalizedMode> penalized_modes;  // in the caller's order

  Field field() const { return data.shape().field(); }
  int get_mode_count() const { return data.shape().mode_count(); }

  /// Returns `stage_lam` times the weight at each position, or infinity if there is no component.
  std::vector<double> compute_thresholds(double stage_lam) const {
    std::vector<double> thresholds(get_mode_count(), kInfinity);
    for (const PenalizedMode& mode : penalized_modes) {
      thresholds[mode.position] = stage_lam * mode.weight;
    }
    return thresholds;
  }
};

}  // namespace schatten::convex::newton
