// A host matrix that a mode product applies to every column of an unfolding.
#pragma once

#include <tuple>

#include "base/matrix/matrix_view.hpp"

namespace schatten::backend {

/// A matrix in the form that is cheapest to apply: dense, or left * right' with or without the
/// identity added. For a complex unfolding, all matrices are real embeddings.
class ModeOperator {
 public:
  /// A factor and its transpose. The layout in which BLAS is fastest depends on the product.
  template <class T>
  struct Factor {
    ResizableMatrix<T> original, transposed;
    void set(const Eigen::Ref<const DynamicMatrix<double>>& matrix);
    MatrixView<T> get_view(bool row_major) const {
      return row_major ? MatrixView<T>(transposed.matrix()).transpose()
                       : MatrixView<T>(original.matrix());
    }
  };
  template <class T>
  struct Factors {
    Factor<T> outer, inner;  // the matrix is outer * inner, or outer alone if dense
  };

  /// Sets the operator to `dense`, of any shape.
  void set_dense(const Eigen::Ref<const DynamicMatrix<double>>& dense, ScalarType scalar_type);

  /// Sets the operator to left * right', plus the identity if `add_identity`.
  void set_product(const Eigen::Ref<const DynamicMatrix<double>>& left,
                   const Eigen::Ref<const DynamicMatrix<double>>& right, bool add_identity,
                   ScalarType scalar_type, Scratch scratch);

  /// Sets the operator to multiply the component along each orthonormal column of `basis` by its
  /// gain, and the orthogonal complement by `complement_gain`, which is 0 or 1. Trailing columns
  /// whose gain equals `complement_gain` cost nothing. There is one gain per column over `field`.
  void set_gains(MatrixMap basis, VectorMap gains, double complement_gain, ScalarType scalar_type,
                 Scratch scratch, Field field = Field::real);

  template <class T>
  const Factors<T>& factors() const {
    return std::get<Factors<T>>(factors_);
  }
  bool is_dense() const { return is_dense_; }
  /// The inner dimension of the product form, and whether the identity is added to it.
  Index rank() const { return rank_; }
  bool is_shifted() const { return is_shifted_; }
  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  /// The flops to apply the operator to one column.
  double cost() const {
    return 2.0 * (is_dense_ ? rows_ * cols_ : rank_ * (rows_ + cols_)) + rows_;
  }

 private:
  std::tuple<Factors<float>, Factors<double>> factors_;
  Index rows_ = 0, cols_ = 0, rank_ = 0;
  bool is_dense_ = false, is_shifted_ = false;
};

}  // namespace schatten::backend
