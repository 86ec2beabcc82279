// Mode products on the CPU, one cache-sized tile at a time.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/cpu/tiling.hpp"
#include "backend/mode_operator.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend::cpu {

/// Applies `mode_operator` to the tiles [first, last) of `x`. `out` may be `x` if `mode_operator`
/// is square.
template <class T>
void apply_to_tiles(const ModeOperator& mode_operator, const Tiling& tiling, Index first,
                    Index last, const T* x, T* out, const Scratch& scratch);

/// Implements `ModeKernels::apply_mode_operator`.
void apply_mode_operator(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                         const ModeOperator& mode_operator, const Tensor& out);

/// Implements `ModeKernels::multiply_unfolding`.
Eigen::MatrixXd multiply_unfolding(const Tensor& x, Unfolding unfolding, MatrixMap right);

/// Calls `body(first, last, scratch)` in parallel on ranges of tiles that cover `tiling`.
template <class Body>
void for_each_tile_range(ParallelContext& context, const Tiling& tiling, double cost, Body body) {
  constexpr Index kTasksPerThread = 4;  // balances the load if a thread is slow
  constexpr double kMaxTaskCost = 2e9;  // flops; keeps Ctrl-C responsive
  const Index task_count =
      select_min(tiling.count(),
                 select_max(kTasksPerThread * context.thread_count(), Index(cost / kMaxTaskCost)));
  context.run_tasks(task_count, cost, [&](Index task, const Scratch& scratch) {
    body(tiling.count() * task / task_count, tiling.count() * (task + 1) / task_count, scratch);
  });
}

}  // namespace schatten::backend::cpu
