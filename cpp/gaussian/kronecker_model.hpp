// A zero-mean Gaussian tensor with covariance C_1 (x) ... (x) C_K + noise_variance * I.
//
// In the eigenbases of the C_k, entry (i, j, ...) is independent of the others and has the variance
// a_i b_j ... + noise_variance. Low rank is the limit in which most of those products vanish.
// A tensor in those bases is called a core.
#pragma once

#include "backend/executor.hpp"
#include "backend/kernels/gaussian_kernels.hpp"

namespace schatten::gaussian {

/// The parameters of the model, for data whose mean square is near 1.
struct KroneckerCovariance {
  /// The eigenvectors and eigenvalues of each C_k. Both are empty if C_k is the identity.
  std::vector<Eigen::MatrixXd> bases;
  backend::ModeVectors variances;
  double noise_variance;
};

class KroneckerModel {
 public:
  /// The model applies to tensors with the shape and scalar type of `prototype`. The noise of a
  /// core may differ between the slices of `noise_mode`. It starts as `covariance.noise_variance`.
  KroneckerModel(Executor& executor, const Tensor& prototype, KroneckerCovariance covariance,
                 int noise_mode);

  const KroneckerCovariance& covariance() const { return covariance_; }
  int noise_mode() const { return noise_mode_; }

  /// Updates the modes in increasing order of `keys[mode]` from here on. The noise must be uniform.
  void sort_modes(const ModeOrder& keys);

  /// Multiplies the noise variance by `factor`.
  void scale_noise(double factor);

  /// Sets `core` to `x` in the eigenbases, or the reverse. The two may be the same tensor.
  void transform_to_core(const Tensor& x, const Tensor& core);
  void transform_from_core(const Tensor& core, const Tensor& x);

  /// Sets out = scale * noise_variance * inverse(covariance) x, which for `scale` 1 is the expected
  /// noise in `x`. Returns the inner product of `x` and `out`. They may be the same tensor.
  double extract_noise(const Tensor& x, double scale, const Tensor& out);

  /// Replaces `core` with the expected signal in it.
  void apply_wiener_gain(const Tensor& core);

  /// Returns, for each slice of `noise_mode`, the mean of 1 / (variance with `noise_variance`).
  /// The entries of `workspace` must be finite, and are not changed.
  Eigen::VectorXd compute_mean_precisions(const Tensor& workspace);

  /// Converts the `core` of data with optimally imputed entries into that of equivalent complete
  /// data: data with the same expected signal, and with the larger noise at which the model has the
  /// same degrees of freedom. The updates below then use that noise.
  ///
  /// `entry_fraction` of all entries are missing at random, and another `fibre_fraction` lie in
  /// missing fibres along `noise_mode`.
  void convert_to_complete_data(const Tensor& core, double entry_fraction, double fibre_fraction);

  /// Each of these is one step of MacKay's fixed-point iteration for the likelihood of `core`.
  void update_variances(const Tensor& core);
  void update_noise_variance(const Tensor& core, double min_variance);
  /// Updates the bases and the variances, and rotates `core` into the new bases. No variance falls
  /// below `floor_ratio` times the spread that sampling error alone gives the eigenvalues.
  void update_covariances(const Tensor& core, double floor_ratio, const Tensor& workspace);

  /// Returns the mean square of `core`, weighted by the squared precisions: the variance of the
  /// entries with the least signal. It exceeds the noise if the product of the variances absorbs
  /// some, as for a sum of terms that each have low rank in one mode.
  double estimate_white_variance(const Tensor& core);

 private:
  backend::KroneckerSpectrum get_spectrum(Eigen::VectorXd noise) const;
  Eigen::VectorXd get_uniform_noise(double scale = 1) const;
  backend::SliceSums compute_variance_sums(const Tensor& core, const Eigen::VectorXd& noise,
                                           int mode, const Tensor& whitened = {});
  backend::SliceSums compute_noise_sums(const Tensor& core, const Eigen::VectorXd& noise);
  void apply_operators(const std::vector<backend::ModeOperator>& operators, const Tensor& x,
                       const Tensor& out);
  void update_operators(int mode);

  Executor& executor_;
  PartitionedShape shape_;
  ScalarType scalar_type_;
  KroneckerCovariance covariance_;
  int noise_mode_;
  Eigen::VectorXd core_noise_;  // the noise variance of each slice of `noise_mode_` in a core
  std::vector<int> modes_;      // that have a covariance
  std::vector<backend::ModeOperator> forward_operators_, inverse_operators_;
};

/// Returns a first estimate from the Gram matrices of `x`, for the modes that are `correlated`.
/// If `noise_variance` is 0, it is estimated from the median eigenvalues.
KroneckerCovariance initialize_covariance(Executor& executor, const Tensor& x,
                                          const std::vector<bool>& correlated,
                                          double noise_variance);

}  // namespace schatten::gaussian
