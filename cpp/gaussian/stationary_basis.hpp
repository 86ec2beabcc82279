// The orthonormal basis in which the covariance of a stationary process is diagonal.
#pragma once

#include <optional>

#include "backend/executor.hpp"
#include "backend/kernels/stationary_kernels.hpp"

namespace schatten::gaussian {

/// The transform U: principal components on the channel modes and cosines on the ordered modes.
/// It acts on float32 tensors with the modes (tile, channels..., ordered...).
class StationaryBasis {
 public:
  /// `components` has an orthogonal matrix for each channel mode, with a component in each row.
  /// Throws std::invalid_argument unless they match `shape` and leave an ordered mode.
  StationaryBasis(Executor& executor, const Shape& shape,
                  const std::vector<Eigen::MatrixXd>& components);

  /// Sets `out` to U x, or to U' x for the inverse direction. `out` may be `x`.
  void apply_transform(const Tensor& x, backend::TransformDirection direction, const Tensor& out);

  /// Sets `out` to U' diag(gains) U x. `gains` has the shape of `x`, and `out` may be `x`.
  void apply_filter(const Tensor& x, const StridedView& gains, const Tensor& out);

 private:
  struct DenseTransform {
    explicit DenseTransform(const Eigen::MatrixXd& matrix);
    backend::ModeOperator forward, inverse;
  };

  Executor& executor_;
  backend::StationaryKernels& kernels_;
  /// For each mode but the first; empty if the mode uses the fast cosine transform.
  std::vector<std::optional<DenseTransform>> dense_transforms_;
};

}  // namespace schatten::gaussian
