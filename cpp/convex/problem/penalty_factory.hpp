// Builds the blocks of each supported penalty, for tensors of `shape` that are stored in `order`.
//
//   problem            components     blocks of each component
//   overlapped         1              a norm for each mode
//   latent             one per mode   a norm in its own mode
//   latent with alpha  one per mode   a norm in its own mode, and a constraint in each other mode
//   tubal              1              a norm, or one for each mode of the differences
//
// Blocks are sorted by component, then by the caller's mode. An excluded mode has no norm block.
#pragma once

#include "convex/problem/penalty.hpp"

namespace schatten::convex {

/// The function of one block of a structured Schatten norm.
struct BlockRole {
  int component;       // counts only the components that have active blocks
  int mode;            // whose unfolding the block acts on, in the caller's numbering
  double weight;       // of the norm block of the same component
  bool is_constraint;  // whether the block enforces alpha; otherwise it is a term of the norm
  bool is_active;      // false if `weight` excludes the block from the penalty
};

/// Lists the blocks of `norm` with the bound `alpha`, including the inactive ones, which a caller's
/// certificate also has. The active ones are the blocks of `create_penalty`, in the same order.
std::vector<BlockRole> list_block_roles(const Norm& norm, double alpha);

/// Returns the stored mode of the differences of each block, or nothing if `norm` has none.
std::vector<int> list_difference_positions(const Norm& norm, const ModeOrder& order);

/// Returns the penalty `norm`. `alpha` is in the solvers' units.
Penalty create_penalty(const Norm& norm, double alpha, const PartitionedShape& shape,
                       const ModeOrder& order);

/// Returns a `ConcaveBlock` for each mode of the overlapped `norm`.
Penalty create_concave_penalty(const Norm& norm, const PartitionedShape& shape,
                               const ModeOrder& order);

}  // namespace schatten::convex
