// One term of a penalty: a function of the singular values of one component, usually those of
// one of its unfoldings.
#pragma once

#include <optional>

#include "convex/problem/mixed_norm.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex {

/// What a block acts on, and its weight.
struct BlockDescriptor {
  int component;
  int mode;      // in the caller's numbering
  int position;  // of that mode in the stored tensors
  Unfolding unfolding;
  /// Multiplies the block's norm. It is positive in every block, because it also sets the scale of
  /// the block's step size and tolerances.
  double weight;
  /// If set, the block acts on the forward differences of the component along this stored mode.
  std::optional<int> difference_position = {};

  /// Returns the shape of the block's argument for a component of `shape`.
  PartitionedShape get_argument_shape(PartitionedShape shape) const {
    if (difference_position) --shape[*difference_position];
    return shape;
  }
};

struct ProxParameters {
  double step;
  /// At most 1. The prox projects onto the block's feasible set scaled by this factor.
  double constraint_scale = 1;
};

enum class SpectrumExtent { largest_value, all_values };

/// The function weight * N(X) + I(X), where N is a norm and I is the indicator of a convex set that
/// contains 0. A block has one of the two. Every `values` argument holds descending singular
/// values.
class PenaltyBlock : public BlockDescriptor {
 public:
  explicit PenaltyBlock(const BlockDescriptor& descriptor) : BlockDescriptor(descriptor) {}
  virtual ~PenaltyBlock() = default;

  /// Appends `task` to `batch`, for a later call of `compute_mode_svds`. A block whose singular
  /// values are not those of its unfolding computes them at once instead.
  virtual void request_spectrum(Executor&, const linalg::ModeSvdTask& task,
                                std::vector<linalg::ModeSvdTask>& batch) const {
    batch.push_back(task);
  }
  /// A block whose prox is not a product with its unfolding sets `out` to the prox at the threshold
  /// of `task`, computes the singular values of `task`, and returns the rank of `out`. Any other
  /// block does nothing.
  virtual std::optional<Index> store_prox(Executor&, const linalg::ModeSvdTask& /*task*/,
                                          const Tensor& /*out*/) const {
    return std::nullopt;
  }

  /// Returns the singular value below which the prox multiplies by `get_small_value_gain`, so that
  /// smaller ones need not be computed. It is 0 if the prox requires all of them.
  virtual double get_prox_threshold(const ProxParameters& parameters) const = 0;
  /// Returns 0 if the prox removes the singular values below the threshold, and 1 if it keeps them.
  virtual double get_small_value_gain() const = 0;
  /// Sets `result` to the singular values of the prox, and returns nothing. A block whose prox is
  /// coupled to the others by the l_q norm instead returns its group, and `Penalty` sets `result`.
  virtual std::optional<NormGroup> apply_prox(VectorMap values, const ProxParameters& parameters,
                                              VectorMap result) const = 0;

  /// Returns the factor of N: `weight`, or 0 if the block has no norm.
  virtual double get_norm_weight() const = 0;
  /// Returns N, or 0 if the block has no norm.
  virtual double evaluate_norm(VectorMap values) const = 0;
  /// Returns the dual norm of N, or 0 if the block has no norm.
  virtual double evaluate_dual_norm(VectorMap values) const = 0;
  /// Returns the largest `evaluate_dual_norm` of an unfolding with Frobenius norm 1.
  virtual double get_dual_norm_bound() const = 0;

  /// Returns the largest factor in (0, 1] that scales the component into the feasible set, with
  /// `relative_margin` to spare.
  virtual double compute_feasible_scale(VectorMap values, double relative_margin) const = 0;
  /// Returns the support function of the feasible set at the dual block, which the dual objective
  /// subtracts, or 0 if the block has no constraint.
  virtual double evaluate_support_function(VectorMap values) const = 0;

  /// Return the singular values of the component and of the dual block that the evaluations above
  /// require to full accuracy.
  virtual SpectrumExtent get_primal_extent() const = 0;
  virtual SpectrumExtent get_dual_extent() const = 0;
};

}  // namespace schatten::convex
