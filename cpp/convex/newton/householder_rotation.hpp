// An orthogonal matrix Q with given leading columns, stored as Householder reflections.
#pragma once

#include "backend/executor.hpp"
#include "backend/mode_operator.hpp"
#include "base/matrix/complex_embedding.hpp"

namespace schatten::convex::newton {

enum class RotationDirection {
  into_eigenbasis,  // multiplies by Q'
  into_data_basis,  // multiplies by Q
};

/// With r reflections, a mode product costs 4 r flops per entry instead of twice the mode's length.
class HouseholderRotation {
 public:
  /// Constructs the identity.
  HouseholderRotation() = default;

  /// For every j, the first j columns of Q span the first j of `columns`, of shape (n, r).
  HouseholderRotation(Eigen::MatrixXd columns, Field field, const Scratch& scratch)
      : reflectors_(std::move(columns)) {
    const Index count = reflectors_.cols();
    Eigen::MatrixXd triangular_factor = Eigen::MatrixXd::Zero(count, count);
    factorize_householder(make_map(reflectors_), make_map(triangular_factor), field, scratch);
    left_factor_.noalias() = -reflectors_ * triangular_factor;
  }

  bool is_identity() const { return reflectors_.cols() == 0; }

  /// Returns Q times `columns`.
  Eigen::MatrixXd operator*(const Eigen::MatrixXd& columns) const {
    return columns + left_factor_ * (reflectors_.transpose() * columns);
  }

  /// Sets `out`, which may be `x`, to the mode product of `x` with Q' or Q.
  void rotate_mode(Executor& executor, const Tensor& x, int mode, RotationDirection direction,
                   const Tensor& out) const {
    const bool transpose = direction == RotationDirection::into_eigenbasis;
    backend::ModeOperator mode_operator;
    mode_operator.set_product(transpose ? reflectors_ : left_factor_,
                              transpose ? left_factor_ : reflectors_, /*shifted=*/true,
                              x.scalar_type(), executor.create_scratch());
    executor.mode().apply_mode_operator(x, Unfolding::from_mode(x.shape(), mode), mode_operator,
                                        out);
  }

 private:
  Eigen::MatrixXd left_factor_, reflectors_;  // Q = I + left_factor * reflectors'
};

}  // namespace schatten::convex::newton
