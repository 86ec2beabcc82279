// The memory requirement of the dense convex solvers.
#pragma once

#include "convex/problem/mode_transform.hpp"
#include "convex/problem/penalty_factory.hpp"
#include "convex/split/split_problem.hpp"
#include "linalg/svd_workspace.hpp"

namespace schatten::convex {

/// Estimates the bytes of the matrices with which a block of `norm` computes its prox.
inline double estimate_block_bytes(const Norm& norm, const BlockRole& role,
                                   const PartitionedShape& shape) {
  const Shape lengths(shape.begin(), shape.begin() + shape.mode_count());
  if (!norm.tubal) return linalg::estimate_svd_bytes(lengths, role.mode, shape.field());
  const auto [first, second] = norm.tubal->modes;
  double bytes = linalg::estimate_svd_bytes({lengths[first], lengths[second]}, 0, shape.field());
  for (int mode = 0; mode < shape.mode_count(); ++mode) {
    if (mode == first || mode == second) continue;
    bytes += ModeTransform::estimate_bytes(norm.tubal->transform, lengths[mode]);
  }
  return bytes;
}

/// Estimates the bytes that a solve allocates, over all processes: the solution, the float32 ADMM
/// state, the SVD workspaces and, if `has_certificate`, the float64 dual point and its blocks.
inline double estimate_workspace_bytes(const Problem& problem, bool has_certificate) {
  // With split states, each also has a prox, a target, and a float64 primal and dual variable.
  constexpr double kSplitEntryBytes = 5 * sizeof(double);
  const auto& linear_operator = problem.linear_operator;
  const PartitionedShape& shape = linear_operator ? linear_operator->shape : problem.data.shape();
  const bool is_split = split::SplitProblem::is_required(problem);
  double tensor_count = 1 + is_split, matrix_bytes = 0;
  for (const BlockRole& role : list_block_roles(problem.norm, problem.alpha)) {
    if (!role.is_active) continue;
    ++tensor_count;
    matrix_bytes += estimate_block_bytes(problem.norm, role, shape);
  }
  if (linear_operator && linear_operator->matrix) {
    matrix_bytes += double(sizeof(std::int16_t)) * linear_operator->matrix.size();
  }
  const double state_bytes = is_split ? kSplitEntryBytes : sizeof(float);
  const double entry_bytes = get_scalar_size(problem.data.scalar_type()) +
                             tensor_count * (state_bytes + has_certificate * sizeof(double));
  return entry_bytes * shape.global_size() + matrix_bytes;
}

}  // namespace schatten::convex
