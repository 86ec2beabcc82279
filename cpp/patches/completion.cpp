#include "patches/completion.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"

namespace schatten::patches {
namespace {

/// The fraction of the previous step that is repeated. It about triples the rate of convergence.
constexpr double kMomentum = 0.7;
/// A gradual gain keeps weak components, which the observed entries then confirm or reject.
constexpr int kSharpeningCount = 2;
/// Bounds the cost of matching patches with many channels.
constexpr Index kMaxGuideChannelCount = 16;

}  // namespace

void complete_patches(Executor& executor, const CompletionProblem& problem,
                      const Tensor& estimate) {
  backend::PatchKernels& kernels = executor.patches();
  const backend::PatchGroups groups =
      kernels.match_patches(estimate, std::min(estimate.shape()[0], kMaxGuideChannelCount),
                            problem.geometry, problem.missing_mask);
  Tensor current = backend::copy_tensor(executor, StridedView(estimate), ScalarType::float32),
         previous = estimate;
  // The iterates alternate between the two tensors, and the last must be in `estimate`.
  if (problem.iteration_count % 2 == 0) std::swap(current, previous);
  const StridedView uniform_variances;
  for (int iteration = 0; iteration < problem.iteration_count; ++iteration) {
    const double fraction = iteration / std::max(problem.iteration_count - 1.0, 1.0),
                 deviation = std::pow(problem.initial_deviation, 1 - fraction) *
                             std::pow(problem.final_deviation, fraction);
    kernels.filter_groups(groups, {.kind = backend::GroupFilterKind::spectral,
                                   .noisy = current,
                                   .pilot = previous,
                                   .out = previous,
                                   .variances = uniform_variances,
                                   .variance_scale = deviation * deviation,
                                   .target_mask = problem.missing_mask,
                                   .pilot_input_weight = -kMomentum,
                                   .joins_channels = true,
                                   .sharpening_count = kSharpeningCount});
    std::swap(current, previous);
  }
}

}  // namespace schatten::patches
