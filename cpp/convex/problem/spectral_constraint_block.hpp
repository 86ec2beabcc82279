// The constraint that the spectral norm of an unfolding is at most `radius`.
#pragma once

#include "convex/problem/penalty_block.hpp"

namespace schatten::convex {

class SpectralConstraintBlock final : public PenaltyBlock {
 public:
  SpectralConstraintBlock(const BlockDescriptor& descriptor, double radius)
      : PenaltyBlock(descriptor), radius_(radius) {}

  double get_prox_threshold(const ProxParameters& parameters) const override {
    return radius_ * parameters.constraint_scale;
  }
  double get_small_value_gain() const override { return 1; }
  std::optional<NormGroup> apply_prox(VectorMap values, const ProxParameters& parameters,
                                      VectorMap result) const override {
    result = values.cwiseMin(get_prox_threshold(parameters));
    return std::nullopt;
  }

  double get_norm_weight() const override { return 0; }
  double evaluate_norm(VectorMap) const override { return 0; }
  double evaluate_dual_norm(VectorMap) const override { return 0; }
  double get_dual_norm_bound() const override { return 0; }

  double compute_feasible_scale(VectorMap values, double relative_margin) const override {
    const double limit = radius_ * (1 - relative_margin);
    return values[0] > limit ? limit / values[0] : 1;
  }
  double evaluate_support_function(VectorMap values) const override {
    return radius_ * values.sum();
  }

  SpectrumExtent get_primal_extent() const override { return SpectrumExtent::largest_value; }
  SpectrumExtent get_dual_extent() const override { return SpectrumExtent::all_values; }

 private:
  double radius_;
};

}  // namespace schatten::convex
