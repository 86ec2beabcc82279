// The orthonormal DCT-II along one mode of a float32 tensor.
#pragma once

#include <optional>

#include "backend/cpu/parallel_context.hpp"
#include "backend/cpu/serial_fourier_transform.hpp"
#include "backend/kernels/stationary_kernels.hpp"

namespace schatten::backend::cpu {

/// The transform is T F P, where P puts the even entries before the reversed odd ones, F is the
/// Fourier transform, and (T z)[k] = t[k] z[k] + conj(t[k]) z[-k]. The inverse is the transpose,
/// P' F T'. The product is real, so one complex sequence transforms two fibres.
class CosineTransform {
 public:
  CosineTransform(Index length, Index fibre_count);

  /// Transforms each column of `unfolding`, of shape (length, fibre_count). `out` may be `x`.
  void apply(ParallelContext& context, const float* x, Unfolding unfolding,
             TransformDirection direction, float* out) const;

 private:
  /// Sets `out` to T z, or to T' z if `transpose`.
  void apply_twiddles(const ComplexLanes* z, bool transpose, ComplexLanes* out) const;

  /// Applies F to `values`, and returns whichever of the two buffers holds the result.
  ComplexLanes* apply_fourier_transform(ComplexLanes* values, ComplexLanes* workspace) const;

  // Exactly one of the two transforms exists.
  std::optional<FourierTransform> fourier_;
  std::optional<SerialFourierTransform> serial_fourier_;
  Index fibre_count_, buffer_size_;
  std::vector<std::complex<float>> twiddles_;  // t
};

}  // namespace schatten::backend::cpu
