#include "gaussian/stationary_basis.hpp"

#include <cmath>
#include <numbers>

namespace schatten::gaussian {
namespace {

using backend::TransformDirection;

/// The mode length up to which a matrix product is used instead of a fast cosine transform.
constexpr Index kMaxDenseLength = 128;

/// Returns the matrix of the orthonormal DCT-II.
Eigen::MatrixXd compute_cosine_matrix(Index length) {
  const Index period = 4 * length;
  std::vector<double> cosines(period);
  for (Index j = 0; j < period; ++j)
    cosines[j] = std::sqrt(2.0 / length) * std::cos(2 * std::numbers::pi * j / period);
  Eigen::MatrixXd matrix(length, length);
  for (Index j = 0; j < length; ++j) {
    // The phase is k (2 j + 1) modulo the period, without a division for each entry.
    for (Index k = 0, phase = 0; k < length; ++k) {
      matrix(k, j) = cosines[phase];
      phase += 2 * j + 1;
      if (phase >= period) phase -= period;
    }
  }
  matrix.row(0) /= std::numbers::sqrt2;
  return matrix;
}

}  // namespace

StationaryBasis::DenseTransform::DenseTransform(const Eigen::MatrixXd& matrix) {
  forward.set_dense(matrix, ScalarType::float32);
  inverse.set_dense(matrix.transpose(), ScalarType::float32);
}

StationaryBasis::StationaryBasis(Executor& executor, const Shape& shape,
                                 const std::vector<Eigen::MatrixXd>& components)
    : executor_(executor), kernels_(executor.stationary()) {
  if (shape.size() < components.size() + 2 || count_entries(shape) == 0) {
    throw std::invalid_argument("tiles must be nonempty and have at least " +
                                std::to_string(components.size() + 2) + " modes");
  }
  dense_transforms_.resize(shape.size() - 1);
  for (std::size_t k = 0; k < dense_transforms_.size(); ++k) {
    const Index length = shape[k + 1];
    if (k >= components.size()) {
      if (length <= kMaxDenseLength) dense_transforms_[k].emplace(compute_cosine_matrix(length));
    } else if (components[k].rows() == length && components[k].cols() == length) {
      dense_transforms_[k].emplace(components[k]);
    } else {
      throw std::invalid_argument("components[" + std::to_string(k) + "] must be square with " +
                                  std::to_string(length) + " rows");
    }
  }
}

void StationaryBasis::apply_transform(const Tensor& x, TransformDirection direction,
                                      const Tensor& out) {
  for (int mode = 1; mode < x.order(); ++mode) {
    const Tensor& input = mode == 1 ? x : out;
    if (const std::optional<DenseTransform>& dense = dense_transforms_[mode - 1]) {
      executor_.mode().apply_mode_operator(
          input, Unfolding::from_mode(x.shape(), mode),
          direction == TransformDirection::forward ? dense->forward : dense->inverse, out);
    } else {
      kernels_.apply_cosine_transform(input, mode, direction, out);
    }
  }
}

void StationaryBasis::apply_filter(const Tensor& x, const StridedView& gains, const Tensor& out) {
  apply_transform(x, TransformDirection::forward, out);
  kernels_.multiply_entries(out, gains, out);
  apply_transform(out, TransformDirection::inverse, out);
}

}  // namespace schatten::gaussian
