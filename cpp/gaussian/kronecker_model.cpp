#include "gaussian/kronecker_model.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/mode_svd.hpp"

namespace schatten::gaussian {
namespace {

using backend::SliceSums;
using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// The exponent of a variance update. The modes' variances are coupled, so full steps overshoot.
constexpr double kDamping = 0.7;
// These keep the precisions and their squares within the range of float32.
constexpr double kMinNoiseVariance = 1e-9, kMinVariance = 1e-12;
// The equivalent noise is warm-started, and its error falls by a large factor in each pass.
constexpr int kEquivalentNoisePasses = 3;
// Host iterations in a pass. Each reduces the error by at least the observed fraction.
constexpr int kEquivalentNoiseIterations = 100;

}  // namespace

KroneckerCovariance initialize_covariance(Executor& executor, const Tensor& x,
                                          const std::vector<bool>& correlated,
                                          double noise_variance) {
  std::vector<linalg::ModeSvd> spectra(x.order());
  std::vector<linalg::ModeSvdTask> tasks;
  for (int k = 0; k < x.order(); ++k) {
    if (!correlated[k]) continue;
    const linalg::SvdRequirements requirements{.method = linalg::SvdMethod::double_gram};
    tasks.push_back({&x, Unfolding::from_mode(x.shape(), k), requirements, &spectra[k]});
  }
  linalg::compute_mode_svds(executor, tasks);
  KroneckerCovariance covariance{std::vector<MatrixXd>(x.order()), backend::ModeVectors(x.order())};
  double median_variance = 1;
  for (int k = 0; k < x.order(); ++k) {
    if (!correlated[k]) continue;
    const ArrayXd eigenvalues =
        spectra[k].values().array().square() * x.shape()[k] / x.shape().global_size();
    median_variance = select_min(median_variance, eigenvalues[eigenvalues.size() / 2] / 2);
    covariance.variances[k] = eigenvalues.max(kMinVariance).pow(kDamping);
    covariance.bases[k] = spectra[k].basis();
  }
  covariance.noise_variance =
      select_max(noise_variance > 0 ? noise_variance : median_variance, kMinNoiseVariance);
  return covariance;
}

KroneckerModel::KroneckerModel(Executor& executor, const Tensor& prototype,
                               KroneckerCovariance covariance, int noise_mode)
    : executor_(executor),
      shape_(prototype.shape()),
      scalar_type_(prototype.scalar_type()),
      covariance_(std::move(covariance)),
      noise_mode_(noise_mode),
      core_noise_(get_uniform_noise()),
      forward_operators_(prototype.order()),
      inverse_operators_(prototype.order()) {
  for (int k = 0; k < prototype.order(); ++k) {
    if (covariance_.bases[k].size() == 0) continue;
    modes_.push_back(k);
    update_operators(k);
  }
  // A rotation of `noise_mode` mixes slices of unequal noise, so that mode is updated last.
  std::ranges::stable_partition(modes_, [&](int k) { return k != noise_mode; });
}

void KroneckerModel::sort_modes(const ModeOrder& keys) {
  std::ranges::sort(modes_, {}, [&](int k) { return keys[k]; });
}

void KroneckerModel::scale_noise(double factor) {
  covariance_.noise_variance *= factor;
  core_noise_ *= factor;
}

void KroneckerModel::update_operators(int mode) {
  forward_operators_[mode].set_dense(covariance_.bases[mode].transpose(), scalar_type_);
  inverse_operators_[mode].set_dense(covariance_.bases[mode], scalar_type_);
}

void KroneckerModel::apply_operators(const std::vector<backend::ModeOperator>& operators,
                                     const Tensor& x, const Tensor& out) {
  executor_.check_cancellation();
  if (modes_.empty()) executor_.vector().copy_strided(out, StridedView(x));
  for (int k : modes_) {
    executor_.mode().apply_mode_operator(k == modes_[0] ? x : out, Unfolding::from_mode(shape_, k),
                                         operators[k], out);
  }
}

void KroneckerModel::transform_to_core(const Tensor& x, const Tensor& core) {
  apply_operators(forward_operators_, x, core);
}

void KroneckerModel::transform_from_core(const Tensor& core, const Tensor& x) {
  apply_operators(inverse_operators_, core, x);
}

backend::KroneckerSpectrum KroneckerModel::get_spectrum(VectorXd noise) const {
  return {covariance_.variances, noise_mode_, std::move(noise)};
}

VectorXd KroneckerModel::get_uniform_noise(double scale) const {
  return VectorXd::Constant(shape_[noise_mode_], scale * covariance_.noise_variance);
}

SliceSums KroneckerModel::compute_variance_sums(const Tensor& core, const VectorXd& noise, int mode,
                                                const Tensor& whitened) {
  backend::ModeVectors other_variances = covariance_.variances;
  other_variances[mode] = {};
  return executor_.gaussian().compute_slice_sums(core, get_spectrum(noise), other_variances, mode,
                                                 whitened);
}

SliceSums KroneckerModel::compute_noise_sums(const Tensor& core, const VectorXd& noise) {
  return executor_.gaussian().compute_slice_sums(
      core, get_spectrum(noise), backend::ModeVectors(core.order()), noise_mode_, {});
}

double KroneckerModel::extract_noise(const Tensor& x, double scale, const Tensor& out) {
  transform_to_core(x, out);
  const double product = executor_.gaussian().apply_spectral_gain(
      out, get_spectrum(get_uniform_noise()), {0, get_uniform_noise(scale)});
  transform_from_core(out, out);
  return product;
}

void KroneckerModel::apply_wiener_gain(const Tensor& core) {
  executor_.gaussian().apply_spectral_gain(core, get_spectrum(core_noise_),
                                           {1, get_uniform_noise(0)});
}

VectorXd KroneckerModel::compute_mean_precisions(const Tensor& workspace) {
  const double slice_size = shape_.global_size() / shape_[noise_mode_];
  return compute_noise_sums(workspace, get_uniform_noise()).precisions / slice_size;
}

// If the mask is unrelated to the bases, the inverse covariance of the observed entries, padded
// with zeros, is on average that of complete data with the noise
//   t_j = noise_variance + entry_fraction / mean(g) + fibre_fraction / g_j,
// where g_j is the mean of 1 / (s + t_j) over slice j. This is the state evolution of approximate
// message passing. Missing fibres commute with the basis of their mode, so act within each slice.
void KroneckerModel::convert_to_complete_data(const Tensor& core, double entry_fraction,
                                              double fibre_fraction) {
  const double slice_size = shape_.global_size() / shape_[noise_mode_];
  for (int pass = 0; pass < kEquivalentNoisePasses; ++pass) {
    // The error variance 1 / g_j - t_j of a prediction from the other entries varies slowly with t.
    const ArrayXd precisions = compute_noise_sums(core, core_noise_).precisions / slice_size;
    const ArrayXd prediction_variances = (precisions.inverse() - core_noise_.array()).max(0.0);
    for (int iteration = 0; iteration < kEquivalentNoiseIterations; ++iteration) {
      const ArrayXd totals = core_noise_.array() + prediction_variances;
      core_noise_ = covariance_.noise_variance + entry_fraction / totals.inverse().mean() +
                    fibre_fraction * totals;
    }
  }
  executor_.gaussian().apply_spectral_gain(core, get_spectrum(get_uniform_noise()),
                                           {1, core_noise_});
}

void KroneckerModel::update_variances(const Tensor& core) {
  executor_.check_cancellation();
  for (int k : modes_) {
    const SliceSums sums = compute_variance_sums(core, core_noise_, k);
    const ArrayXd ratios = sums.energies.array() / sums.precisions.array().max(1e-300);
    VectorXd& variances = covariance_.variances[k];
    variances = (variances.array() * ratios.pow(kDamping)).max(kMinVariance);
  }
}

void KroneckerModel::update_noise_variance(const Tensor& core, double min_variance) {
  const SliceSums sums = compute_noise_sums(core, core_noise_);
  const double ratio =
      select_max(sums.energies.sum() / sums.precisions.sum(),
                 select_max(min_variance, kMinNoiseVariance) / covariance_.noise_variance);
  scale_noise(ratio);
}

double KroneckerModel::estimate_white_variance(const Tensor& core) {
  const SliceSums sums = compute_noise_sums(core, core_noise_);
  return sums.energies.sum() / sums.squared_precisions.sum();
}

void KroneckerModel::update_covariances(const Tensor& core, double floor_ratio,
                                        const Tensor& workspace) {
  for (int k : modes_) {
    executor_.check_cancellation();
    // Sampling error spreads n eigenvalues by about 2 sqrt(n) standard errors. One below that may
    // be small by chance. The equivalent noise grows with the floor, so it must not set the floor.
    const double information =
        compute_variance_sums(core, get_uniform_noise(), k).squared_precisions.maxCoeff();
    const double min_variance =
        clip(floor_ratio * 2 * std::sqrt(shape_[k] / information), kMinVariance, 1 / kMinVariance);

    // The second moment of the expected signal, divided by its degrees of freedom.
    VectorXd& variances = covariance_.variances[k];
    const SliceSums sums = compute_variance_sums(core, core_noise_, k, workspace);
    backend::CrossProductTask gram{k, shape_[k]};
    executor_.mode().compute_cross_products(workspace, workspace, false, {&gram, 1});
    const VectorXd scales = (variances.array() / sums.precisions.array().max(1e-300)).sqrt();
    MatrixXd rotation = scales.asDiagonal() * gram.result * scales.asDiagonal();
    decompose_symmetric(make_map(rotation), make_map(variances), executor_.create_scratch());
    variances = variances.cwiseMax(min_variance);

    backend::ModeOperator rotate;
    rotate.set_dense(rotation.transpose(), scalar_type_);
    executor_.mode().apply_mode_operator(core, Unfolding::from_mode(shape_, k), rotate, core);
    covariance_.bases[k] *= rotation;
    update_operators(k);
  }
}

}  // namespace schatten::gaussian
