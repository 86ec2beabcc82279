// Bluestein's algorithm for too few sequences to fill the SIMD lanes.
#pragma once

#include "backend/cpu/fourier_transform.hpp"

namespace schatten::backend::cpu {

/// Computes the same transform as `FourierTransform`, one sequence at a time.
///
/// Entry j of the padded sequence is in lane j % L of row j / L, for L lanes. Its transform is then
/// a transform of each lane, a product with twiddle factors, and a transform across the lanes.
class SerialFourierTransform {
 public:
  explicit SerialFourierTransform(Index length);

  /// The number of entries in the workspace of `apply`.
  Index workspace_size() const { return 2 * row_transform_.buffer_size(); }

  /// Transforms the sequence in `lane` of `values` in place.
  void apply(ComplexLanes* values, Index lane, ComplexLanes* workspace) const;

 private:
  /// Sets `out`, which is not `x`, to the transform of `x` across the lanes.
  void transform_across_lanes(const ComplexLanes& x, ComplexLanes& out) const;

  FourierTransform row_transform_;
  std::vector<std::complex<float>> chirp_;
  std::vector<ComplexLanes> twiddles_, chirp_spectrum_;
  ComplexLanes lane_roots_[kFourierLaneCount];  // the Fourier matrix of order L
};

}  // namespace schatten::backend::cpu
