#include "convex/problem/penalty_factory.hpp"

#include "convex/problem/concave_block.hpp"
#include "convex/problem/schatten_block.hpp"
#include "convex/problem/spectral_constraint_block.hpp"
#include "convex/problem/tubal_block.hpp"

namespace schatten::convex {
namespace {

BlockDescriptor describe_block(const BlockRole& role, const PartitionedShape& shape,
                               const ModeOrder& order) {
  const int position = invert_order(order)[role.mode];
  return {role.component, role.mode, position, Unfolding::make_wide(shape, position), role.weight};
}

std::unique_ptr<TubalBlock> create_tubal_block(const TubalNorm& norm, const BlockRole& role,
                                               const PartitionedShape& shape,
                                               const ModeOrder& order) {
  if (shape.is_split()) {
    throw std::invalid_argument("the tubal norm does not support a distributed tensor");
  }
  BlockDescriptor descriptor = describe_block(role, shape, order);
  if (!norm.differences.empty()) descriptor.difference_position = descriptor.position;
  const ModeOrder positions = invert_order(order);
  return std::make_unique<TubalBlock>(
      descriptor, norm.transform, descriptor.get_argument_shape(shape),
      std::array{positions[norm.modes[0]], positions[norm.modes[1]]});
}

std::vector<BlockRole> list_tubal_roles(const TubalNorm& norm) {
  if (norm.differences.empty()) return {{0, norm.modes[0], 1, false, true}};
  std::vector<BlockRole> roles;
  for (int mode : norm.differences) {
    roles.push_back({0, mode, 1.0 / norm.differences.size(), false, true});
  }
  return roles;
}

}  // namespace

std::vector<int> list_difference_positions(const Norm& norm, const ModeOrder& order) {
  return norm.tubal ? permute_modes(invert_order(order), norm.tubal->differences)
                    : std::vector<int>();
}

std::vector<BlockRole> list_block_roles(const Norm& norm, double alpha) {
  if (norm.tubal) return list_tubal_roles(*norm.tubal);
  std::vector<BlockRole> roles;
  const int mode_count = static_cast<int>(norm.weights.size());
  for (int norm_mode = 0, component = 0; norm_mode < mode_count; ++norm_mode) {
    const double weight = norm.weights[norm_mode];
    const bool is_active = weight != 0 && weight != kInfinity;
    for (int mode = 0; mode < mode_count; ++mode) {
      if (mode != norm_mode && alpha == kInfinity) continue;
      roles.push_back({component, mode, weight, mode != norm_mode, is_active});
    }
    if (is_active && norm.family == NormFamily::latent) ++component;
  }
  return roles;
}

Penalty create_penalty(const Norm& norm, double alpha, const PartitionedShape& shape,
                       const ModeOrder& order) {
  PenaltyBlockList blocks;
  for (const BlockRole& role : list_block_roles(norm, alpha)) {
    if (!role.is_active) continue;
    const BlockDescriptor descriptor = describe_block(role, shape, order);
    if (norm.tubal) {
      blocks.push_back(create_tubal_block(*norm.tubal, role, shape, order));
    } else if (role.is_constraint) {
      blocks.push_back(std::make_unique<SpectralConstraintBlock>(descriptor, alpha));
    } else {
      blocks.push_back(std::make_unique<SchattenBlock>(descriptor, norm.p, norm.q));
    }
  }
  return Penalty(norm, std::move(blocks), shape, order);
}

Penalty create_concave_penalty(const Norm& norm, const PartitionedShape& shape,
                               const ModeOrder& order) {
  PenaltyBlockList blocks;
  for (const BlockRole& role : list_block_roles(norm, kInfinity)) {
    if (!role.is_active) continue;
    blocks.push_back(std::make_unique<ConcaveBlock>(describe_block(role, shape, order)));
  }
  return Penalty(norm, std::move(blocks), shape, order);
}

}  // namespace schatten::convex
