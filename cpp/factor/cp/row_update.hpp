// The least-squares update of one factor, whose rows are independent problems.
#pragma once

#include "factor/cp/term.hpp"

namespace schatten::factor::cp {

struct RowUpdateOptions {
  /// The Marquardt damping for float32 and float64 data, relative to the Hessian's diagonal. It is
  /// well above the rounding errors of the equations, which the solve would otherwise amplify.
  double float32_damping = 1e-6, float64_damping = 1e-12;

  /// The fixed cost of one row's solve, in the flops of a large matrix product.
  double row_solve_overhead = 1e4;
  /// The time per flop of a small triangular solve, relative to a large matrix product.
  double triangular_solve_slowdown = 10;

  /// Several tasks per thread balance the load when slices differ in entry count.
  Index tasks_per_thread = 8;
  /// The minimum flops per task, which amortize its dispatch.
  double min_task_cost = 5e5;
  /// The maximum flops per task, which bound the latency of cancellation.
  double max_task_cost = 2e9;
};

inline constexpr RowUpdateOptions kRowUpdateOptions;

/// Returns the flops of factorizing and solving the equations of one row.
constexpr double estimate_row_solve_cost(Index rank) {
  return kRowUpdateOptions.row_solve_overhead +
         kRowUpdateOptions.triangular_solve_slowdown * rank * rank * rank;
}

/// Minimizes the sum of `terms` and the ridge penalty over `factors[factor_index]`, subject to its
/// constraint. `scalar_type` is that of the data.
///
/// The step is damped by a small multiple of the Hessian's diagonal, as in Marquardt's method. That
/// makes singular equations solvable and, unlike a ridge, preserves the stationary points.
void update_factor(Executor& executor, std::span<Term* const> terms, Factors& factors,
                   int factor_index, ScalarType scalar_type, ProximalDamping proximal_damping);

/// Returns the minimizers of u' hessian u / 2 - b' u over u >= 0 for the columns b of
/// `right_hand_side`, with the damping of `update_factor` toward the columns of `rows`.
Eigen::MatrixXd solve_nonnegative_rows(Executor& executor, Eigen::MatrixXd hessian,
                                       Eigen::MatrixXd right_hand_side, Eigen::MatrixXd rows);

/// Calls `body(first, last, scratch)` on the host threads for ranges that cover [0, row_count).
/// `cost` is the total in flops.
template <class Body>
void for_each_row_range(Executor& executor, Index row_count, double cost, Body body) {
  const Index balanced_count =
      select_min(kRowUpdateOptions.tasks_per_thread * executor.thread_count(),
                 Index(cost / kRowUpdateOptions.min_task_cost));
  const Index task_count = clip<Index>(
      select_max(balanced_count, Index(cost / kRowUpdateOptions.max_task_cost)), 1, row_count);
  executor.run_host_tasks(task_count, cost, [&](Index task, const Scratch& scratch) {
    body(row_count * task / task_count, row_count * (task + 1) / task_count, scratch);
  });
}

}  // namespace schatten::factor::cp
