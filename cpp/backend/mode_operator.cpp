#include "backend/mode_operator.hpp"

namespace schatten::backend {

using MatrixRef = const Eigen::Ref<const DynamicMatrix<double>>&;

template <class T>
void ModeOperator::Factor<T>::set(MatrixRef matrix) {
  original.resize(matrix.rows(), matrix.cols()) = matrix.cast<T>();
  transposed.resize(matrix.cols(), matrix.rows()) = original.matrix().transpose();
}

template struct ModeOperator::Factor<float>;
template struct ModeOperator::Factor<double>;

void ModeOperator::set_dense(MatrixRef dense, ScalarType scalar_type) {
  rows_ = dense.rows();
  cols_ = dense.cols();
  is_dense_ = true;
  dispatch_scalar_type(scalar_type,
                       [&]<class T>(T) { std::get<Factors<T>>(factors_).outer.set(dense); });
}

void ModeOperator::set_product(MatrixRef left, MatrixRef right, bool add_identity,
                               ScalarType scalar_type, Scratch scratch) {
  rows_ = left.rows();
  cols_ = right.rows();
  rank_ = left.cols();
  if (rank_ * (rows_ + cols_) > rows_ * cols_) {
    MatrixMap dense = allocate_matrix(scratch, rows_, cols_);
    dense.noalias() = left * right.transpose();
    if (add_identity) dense.diagonal().array() += 1;
    return set_dense(dense, scalar_type);
  }
  is_dense_ = false;
  is_shifted_ = add_identity;
  MatrixMap inner = allocate_matrix(scratch, rank_, cols_);
  inner = right.transpose();
  dispatch_scalar_type(scalar_type, [&]<class T>(T) {
    std::get<Factors<T>>(factors_).outer.set(left);
    std::get<Factors<T>>(factors_).inner.set(inner);
  });
}

void ModeOperator::set_gains(MatrixMap basis, VectorMap gains, double complement_gain,
                             ScalarType scalar_type, Scratch scratch, Field field) {
  const Index part_count = get_part_count(field);
  Index rank = gains.size();
  while (rank > 0 && gains[rank - 1] == complement_gain) --rank;
  rank *= part_count;
  MatrixMap scaled = allocate_matrix(scratch, basis.rows(), rank);
  for (Index j = 0; j < rank; ++j)
    scaled.col(j) = (gains[j / part_count] - complement_gain) * basis.col(j);
  set_product(scaled, basis.leftCols(rank), complement_gain != 0, scalar_type, scratch);
}

}  // namespace schatten::backend
