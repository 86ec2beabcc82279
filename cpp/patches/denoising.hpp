// Denoising by filters on groups of similar patches.
#pragma once

#include <optional>

#include "backend/executor.hpp"
#include "backend/kernels/patch_kernels.hpp"

namespace schatten::patches {

using backend::PatchGeometry;

struct DenoisingProblem {
  /// Its channels are uncorrelated, with the strongest first. See `PatchKernels` for its shape.
  Tensor noisy;
  /// Of the noise at each entry. If empty, the variance is 1.
  StridedView variances;
  /// Of the patches in one channel.
  PatchGeometry geometry;
  /// Of patches that span all channels. They gain where many channels share their edges.
  std::optional<PatchGeometry> joint_geometry;
};

/// Sets `out` to the estimate of the signal. A spectral filter gives a pilot estimate, in which the
/// patches are matched again. A second one filters the mean of the pilot and the data. Unless its
/// patches span the channels, a Wiener filter of the data follows. Beyond `out`, the memory is that
/// of two channels, or of two tensors with `joint_geometry`.
void denoise_patches(Executor& executor, const DenoisingProblem& problem, const Tensor& out);

}  // namespace schatten::patches
