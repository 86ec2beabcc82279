#include "convex/problem/mode_transform.hpp"

#include <cmath>
#include <numbers>

#include "base/matrix/complex_embedding.hpp"

namespace schatten::convex {
namespace {

/// Returns the orthonormal DCT-II. Row k is an eigenvector of D'D, for the forward differences D,
/// with the eigenvalue 4 sin^2(pi k / (2 length)).
Eigen::MatrixXd create_cosine_matrix(Index length) {
  return Eigen::MatrixXd::NullaryExpr(length, length, [length](Index k, Index i) {
    const double angle = std::numbers::pi * (k * (2 * i + 1) % (4 * length)) / (2 * length);
    return std::sqrt((k == 0 ? 1.0 : 2.0) / length) * std::cos(angle);
  });
}

/// Returns the real embedding of the unitary discrete Fourier transform.
Eigen::MatrixXd create_fourier_matrix(Index length) {
  return embed_complex(Eigen::MatrixXcd::NullaryExpr(length, length, [length](Index k, Index i) {
    return std::polar(1 / std::sqrt(length), -2 * std::numbers::pi * (k * i % length) / length);
  }));
}

}  // namespace

ModeTransform::ModeTransform(TransformKind kind, const PartitionedShape& shape,
                             std::span<const int> positions) {
  const bool is_cosine = kind == TransformKind::cosine;
  for (int position : positions) {
    if (shape[position] == 1) continue;
    // A real matrix transforms the parts of a complex tensor separately.
    unfoldings_.push_back(Unfolding::from_mode(is_cosine ? shape.to_real() : shape, position));
    const Eigen::MatrixXd matrix =
        (is_cosine ? create_cosine_matrix : create_fourier_matrix)(shape[position]);
    forward_.emplace_back();
    inverse_.emplace_back();
    for (ScalarType scalar_type : {ScalarType::float32, ScalarType::float64}) {
      forward_.back().set_dense(matrix, scalar_type);
      inverse_.back().set_dense(matrix.transpose(), scalar_type);
    }
  }
}

double ModeTransform::estimate_bytes(TransformKind kind, Index length) {
  // Two directions in two layouts and two precisions, and two float64 temporaries.
  constexpr double kEntryBytes = 4 * (sizeof(float) + sizeof(double)) + 2 * sizeof(double);
  return kEntryBytes * std::pow(kind == TransformKind::cosine ? length : 2.0 * length, 2);
}

void ModeTransform::apply_operators(Executor& executor,
                                    std::span<const backend::ModeOperator> operators,
                                    const Tensor& x, const Tensor& out) const {
  if (operators.empty() && &x != &out) executor.vector().combine_tensors(out, 1, x, 0, x);
  for (std::size_t k = 0; k < operators.size(); ++k) {
    executor.mode().apply_mode_operator(k == 0 ? x : out, unfoldings_[k], operators[k], out);
  }
}

}  // namespace schatten::convex
