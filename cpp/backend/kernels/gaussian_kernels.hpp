// The fused kernels of the Kronecker Gaussian model.
#pragma once

#include <span>
#include <vector>

#include "base/matrix/dense_matrix.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend {

/// One vector for each mode. An empty vector stands for a vector of ones.
using ModeVectors = std::vector<Eigen::VectorXd>;

/// The variances of a tensor's entries in the eigenbases. Entry (i, j, ...) has the signal variance
/// s = signal[0][i] * signal[1][j] * ..., and the noise variance t = noise[index in noise_mode].
struct KroneckerSpectrum {
  const ModeVectors& signal;
  int noise_mode;
  Eigen::VectorXd noise;
};

/// The gain (signal_weight * s + offsets[index in noise_mode]) / (s + t) of each entry.
struct SpectralGain {
  double signal_weight;
  Eigen::VectorXd offsets;
};

/// Sums over each slice of one mode, where w is an entry's weight and v = s + t its variance.
struct SliceSums {
  Eigen::VectorXd precisions;          // of w / v
  Eigen::VectorXd squared_precisions;  // of (w / v)^2
  Eigen::VectorXd energies;            // of w (x / v)^2
};

/// The values in a tensor of entry types.
enum EntryType { kObservedEntry = 0, kMissingEntry = 1, kMissingFibreEntry = 2 };

/// The tensor arguments of a kernel have the same shape and scalar type.
class GaussianKernels {
 public:
  virtual ~GaussianKernels() = default;

  /// Multiplies each entry of `x` by its gain in place. Returns the sum of gain * x^2 over the
  /// entries of the input. Costs one pass.
  virtual double apply_spectral_gain(const Tensor& x, const KroneckerSpectrum& spectrum,
                                     const SpectralGain& gain) = 0;

  /// Returns the sums for `mode`, where w is the outer product of `weights`. Unless `whitened` is
  /// empty, sets it to sqrt(w) x / v; it must not be `x`. Costs one pass.
  virtual SliceSums compute_slice_sums(const Tensor& x, const KroneckerSpectrum& spectrum,
                                       const ModeVectors& weights, int mode,
                                       const Tensor& whitened) = 0;

  /// Sets `out` to 0 at `kObservedEntry` and to scale * residual at `kMissingEntry`, and leaves it
  /// unchanged at `kMissingFibreEntry`. Returns the sum of residual * out. Costs one pass.
  virtual double precondition_missing_entries(const Tensor& entry_types, const Tensor& residual,
                                              double scale, const Tensor& out) = 0;

  /// Sets `out` to x + correction at `kObservedEntry`, and to `x` elsewhere. Costs one pass.
  virtual void correct_observed_entries(const Tensor& entry_types, const Tensor& x,
                                        const Tensor& correction, const Tensor& out) = 0;

  /// Returns the entries of `x`, which is not split, at the flat `indices`.
  virtual Eigen::VectorXd gather_entries(const Tensor& x, std::span<const Index> indices) = 0;
};

}  // namespace schatten::backend
