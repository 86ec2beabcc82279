// Batched SVDs of unfoldings, scheduled as (task, partition of the columns) jobs.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "backend/kernels/mode_kernels.hpp"

namespace schatten::backend::cpu {

/// Implements `ModeKernels::decompose_unfoldings`.
void decompose_unfoldings(ParallelContext& context, std::span<UnfoldingSvdTask> tasks);

}  // namespace schatten::backend::cpu
