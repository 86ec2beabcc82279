// The Schatten p-norm of an unfolding.
#pragma once

#include <cmath>

#include "convex/problem/penalty_block.hpp"

namespace schatten::convex {

class SchattenBlock : public PenaltyBlock {
 public:
  /// `q` is the exponent with which the penalty combines its blocks.
  SchattenBlock(const BlockDescriptor& descriptor, double p, double q)
      : PenaltyBlock(descriptor), p_(p), is_soft_threshold_(p == 1 && q == 1) {}

  double get_prox_threshold(const ProxParameters& parameters) const override {
    return is_soft_threshold_ ? parameters.step * weight : 0;
  }
  double get_small_value_gain() const override { return 0; }
  std::optional<NormGroup> apply_prox(VectorMap values, const ProxParameters& parameters,
                                      VectorMap result) const override {
    return NormGroup{values, result, p_, weight, parameters.step};
  }

  double get_norm_weight() const override { return weight; }
  double evaluate_norm(VectorMap values) const override { return compute_lp_norm(values, p_); }
  double evaluate_dual_norm(VectorMap values) const override {
    return compute_lp_norm(values, compute_dual_exponent(p_));
  }
  double get_dual_norm_bound() const override {
    return std::pow(unfolding.rows(), select_max(0.0, 0.5 - 1 / p_));
  }

  double compute_feasible_scale(VectorMap, double) const override { return 1; }
  double evaluate_support_function(VectorMap) const override { return 0; }

  SpectrumExtent get_primal_extent() const override {
    return p_ == kInfinity ? SpectrumExtent::largest_value : SpectrumExtent::all_values;
  }
  SpectrumExtent get_dual_extent() const override {
    return p_ == 1 ? SpectrumExtent::largest_value : SpectrumExtent::all_values;
  }

 private:
  double p_;
  bool is_soft_threshold_;
};

}  // namespace schatten::convex
