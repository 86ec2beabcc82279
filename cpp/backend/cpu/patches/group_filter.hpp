// The filters of one group: a matrix with a row for each patch, padded with zero columns.
#pragma once

#include "backend/cpu/patches/tiles.hpp"

namespace schatten::backend::cpu::patches {

/// One thread's workspace, and the transforms of the patch shape.
class GroupFilterWorkspace {
 public:
  /// A patch spans `channel_count` channels.
  GroupFilterWorkspace(const PatchGeometry& geometry, Index channel_count, Scratch& scratch);

  Index column_count() const { return column_count_; }
  /// The matrices that the caller fills before a filter, with `kWidth` spare entries at the end.
  /// The filters leave their result in `noisy`, and the weight of each patch in `weights`.
  float* noisy() const { return noisy_; }
  float* pilot() const { return pilot_; }
  const float* weights() const { return weights_; }

  /// See `GroupFilterKind`. A weight is the reciprocal of the noise variance that remains.
  void apply_spectral_filter(float variance, const GroupFilter& filter);
  void apply_wiener_filter(float variance);

 private:
  void subtract_mean();
  void threshold_mean(float threshold);
  bool has_eigenvalue_above(float limit);
  void compute_gains(float ridge, int sharpening_count);
  void transform_patches(float*& matrix, float*& spare, Index length, bool is_inverse) const;

  PatchExtents patch_shape_;
  Index group_size_, patch_size_, column_count_;
  float *noisy_, *pilot_, *spare_, *gram_, *square_, *mean_, *vectors_, *weights_;
  /// The DCT matrix of each ordered mode, then its transpose.
  std::array<float*, kOrderedModeCount> cosines_;
};

}  // namespace schatten::backend::cpu::patches
