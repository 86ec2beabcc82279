#include "patches/denoising.hpp"

namespace schatten::patches {
namespace {

using backend::GroupFilter;
using backend::GroupFilterKind;
using backend::PatchGroups;

/// With fewer, the noise's singular components leak through; more change nothing.
constexpr int kSharpeningCount = 3;
/// In deviations. Noise exceeds it in under 1% of the coefficients.
constexpr double kMeanThreshold = 2.7;
/// Of the pilot in the input of the second filter, which has the remaining part of the noise.
constexpr double kPilotInputWeight = 0.5;
/// Of the Wiener filter's noise variance. The pilot's coefficients are already shrunk.
constexpr double kWienerVarianceScale = 0.5;
/// Of the pilot in the result. Its basis is adaptive and the Wiener filter's is fixed, so their
/// errors partly cancel.
constexpr double kPilotOutputWeight = 0.45;
/// The leading channels in which joint patches are compared. Their few entries need several.
constexpr Index kJointGuideChannelCount = 4;

}  // namespace

void denoise_patches(Executor& executor, const DenoisingProblem& problem, const Tensor& out) {
  backend::PatchKernels& kernels = executor.patches();
  const StridedView no_mask;
  GroupFilter filter = {.kind = GroupFilterKind::spectral,
                        .noisy = problem.noisy,
                        .pilot = out,
                        .out = out,
                        .variances = problem.variances,
                        .variance_scale = 1,
                        .target_mask = no_mask,
                        .sharpening_count = kSharpeningCount,
                        .mean_threshold = kMeanThreshold};
  kernels.filter_groups(kernels.match_patches(problem.noisy, 1, problem.geometry, no_mask), filter);

  filter.pilot_input_weight = kPilotInputWeight;
  filter.variance_scale = (1 - kPilotInputWeight) * (1 - kPilotInputWeight);
  if (problem.joint_geometry) {
    const Index guide_count = std::min(kJointGuideChannelCount, out.shape()[0]);
    filter.joins_channels = true;
    filter.mean_threshold = 0;
    return kernels.filter_groups(
        kernels.match_patches(out, guide_count, *problem.joint_geometry, no_mask), filter);
  }
  const PatchGroups groups = kernels.match_patches(out, 1, problem.geometry, no_mask);
  kernels.filter_groups(groups, filter);

  filter.kind = GroupFilterKind::wiener;
  filter.variance_scale = kWienerVarianceScale;
  filter.pilot_output_weight = kPilotOutputWeight;
  kernels.filter_groups(groups, filter);
}

}  // namespace schatten::patches
