// Fast Fourier transforms of any length in float32, with one sequence in each SIMD lane.
#pragma once

#include <complex>
#include <vector>

#include "base/simd.hpp"

#ifndef __GNUC__
#include <Eigen/Core>
#endif

namespace schatten::backend::cpu {

inline constexpr Index kFourierLaneCount = 8;

// As for `Lanes`, this type is never passed by value.
#ifdef __GNUC__
using FourierLanes = float __attribute__((vector_size(4 * kFourierLaneCount), may_alias));
#else
using FourierLanes = Eigen::Array<float, kFourierLaneCount, 1>;
#endif

/// The entries at one index of `kFourierLaneCount` complex sequences.
struct alignas(8 * kFourierLaneCount) ComplexLanes {
  FourierLanes real, imag;

  /// Sets this to factor * x. `x` may be this object.
  void set_product(const ComplexLanes& x, std::complex<float> factor) {
    const FourierLanes real_part = x.real * factor.real() - x.imag * factor.imag();
    imag = x.real * factor.imag() + x.imag * factor.real();
    real = real_part;
  }
  void set_sum(const ComplexLanes& a, const ComplexLanes& b) {
    real = a.real + b.real;
    imag = a.imag + b.imag;
  }
  void set_difference(const ComplexLanes& a, const ComplexLanes& b) {
    real = a.real - b.real;
    imag = a.imag - b.imag;
  }
};

/// Sets `count` entries of `values` to 0.
void fill_zeros(ComplexLanes* values, Index count);

/// Returns the least length from `min_length` whose prime factors are at most 7.
Index find_fast_length(Index min_length);

/// Returns whether `FourierTransform` uses Bluestein's algorithm for `length`.
bool requires_convolution(Index length);

/// Returns exp(-2 pi i j / period) for j in [0, count).
std::vector<std::complex<float>> compute_unit_roots(Index period, Index count);

/// Returns exp(-pi i j^2 / length) for j in [0, length).
std::vector<std::complex<float>> compute_chirp(Index length);

/// Computes y[k] = sum_j x[j] exp(-2 pi i j k / length) in O(length log length) flops.
///
/// It uses the Stockham algorithm. A length with large prime factors is reduced to a convolution of
/// a length without them, by Bluestein's algorithm.
class FourierTransform {
 public:
  explicit FourierTransform(Index length);

  /// The number of entries in each of the two buffers of `apply`.
  Index buffer_size() const { return std::ssize(roots_); }

  /// Transforms the first `length` entries of `values`. Overwrites both buffers, and returns the
  /// one that holds the result.
  ComplexLanes* apply(ComplexLanes* values, ComplexLanes* workspace) const;

 private:
  /// As `apply`, for a transform of length `buffer_size()`.
  ComplexLanes* run_passes(ComplexLanes* values, ComplexLanes* workspace) const;

  std::vector<std::complex<float>> roots_;  // exp(-2 pi i j / buffer_size())
  // Empty unless Bluestein's algorithm is used: the chirp, and the transform of its
  // conjugate divided by `buffer_size()`.
  std::vector<std::complex<float>> chirp_, chirp_spectrum_;
};

}  // namespace schatten::backend::cpu
