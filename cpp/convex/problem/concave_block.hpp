// A concave penalty on the singular values of an unfolding.
#pragma once

#include "convex/problem/schatten_block.hpp"

namespace schatten::convex {

/// At the threshold t = step * weight, the prox maps a singular value s > t to s - t^3 / s^2. That
/// is the prox of a nuclear norm reweighted by (t / s)^2. The block is not convex and has no
/// certificate: its norms are those of the unweighted nuclear norm.
class ConcaveBlock final : public SchattenBlock {
 public:
  explicit ConcaveBlock(const BlockDescriptor& descriptor) : SchattenBlock(descriptor, 1, 1) {}

  std::optional<NormGroup> apply_prox(VectorMap values, const ProxParameters& parameters,
                                      VectorMap result) const override {
    const double threshold = get_prox_threshold(parameters);
    result = values.array() * (1 - (threshold / values.array().max(threshold)).cube());
    return std::nullopt;
  }
};

}  // namespace schatten::convex
