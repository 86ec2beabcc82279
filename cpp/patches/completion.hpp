// Imputation by filters on groups of similar patches.
#pragma once

#include "backend/executor.hpp"
#include "backend/kernels/patch_kernels.hpp"

namespace schatten::patches {

struct CompletionProblem {
  StridedView missing_mask;
  /// Of patches that span all channels.
  backend::PatchGeometry geometry;
  /// The error of the imputed entries that the first and the last iteration assume. It falls
  /// geometrically between them.
  double initial_deviation, final_deviation;
  int iteration_count;
};

/// Matches the patches that have a missing entry once. Each iteration then replaces the missing
/// entries of `estimate` by their filtered values, with momentum. See `PatchKernels` for the shape.
void complete_patches(Executor& executor, const CompletionProblem& problem, const Tensor& estimate);

}  // namespace schatten::patches
