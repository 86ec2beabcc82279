#include "base/matrix/complex_embedding.hpp"

namespace schatten {
namespace {

/// Calls `body(left, right)` for each 2 x 2 block of `a`, with pointers to the block's columns.
template <class Body>
void for_each_block(MatrixMap a, Body body) {
  const Index rows = a.rows();
  for (Index j = 0; j < a.cols(); j += 2) {
    double *left = a.data() + j * rows, *right = left + rows;
    for (Index i = 0; i < rows; i += 2) body(left + i, right + i);
  }
}

}  // namespace

Eigen::MatrixXd embed_complex(const Eigen::Ref<const Eigen::MatrixXcd>& matrix) {
  Eigen::MatrixXd embedding(2 * matrix.rows(), 2 * matrix.cols());
  for (Index j = 0; j < matrix.cols(); ++j) {
    for (Index i = 0; i < matrix.rows(); ++i) {
      embedding(2 * i, 2 * j) = matrix(i, j).real();
      embedding(2 * i + 1, 2 * j) = matrix(i, j).imag();
    }
  }
  complete_embedding(make_map(embedding), Field::complex);
  return embedding;
}

Eigen::MatrixXcd extract_complex(const Eigen::Ref<const Eigen::MatrixXd>& embedding) {
  Eigen::MatrixXcd matrix(embedding.rows() / 2, embedding.cols() / 2);
  for (Index j = 0; j < matrix.cols(); ++j) {
    for (Index i = 0; i < matrix.rows(); ++i) {
      matrix(i, j) = {embedding(2 * i, 2 * j), embedding(2 * i + 1, 2 * j)};
    }
  }
  return matrix;
}

void complete_embedding(MatrixMap a, Field field) {
  if (field == Field::real) return;
  for_each_block(a, [](double* left, double* right) {
    right[0] = -left[1];
    right[1] = left[0];
  });
}

void fold_to_embedding(MatrixMap a, Field field) {
  if (field == Field::real) return;
  for_each_block(a, [](double* left, double* right) {
    right[1] = left[0] += right[1];
    right[0] = -(left[1] -= right[0]);
  });
}

void conjugate_embedding(MatrixMap a, Field field) {
  if (field == Field::real) return;
  for_each_block(a, [](double* left, double* right) { std::swap(left[1], right[0]); });
}

Eigen::VectorXd repeat_for_parts(const Eigen::Ref<const Eigen::VectorXd>& values, Field field) {
  const Index part_count = get_part_count(field);
  Eigen::VectorXd repeated(values.size() * part_count);
  for (Index i = 0; i < repeated.size(); ++i) repeated[i] = values[i / part_count];
  return repeated;
}

void decompose_hermitian(MatrixMap a, VectorMap values, Field field, const Scratch& scratch,
                         bool compute_vectors) {
  if (field == Field::real) return decompose_symmetric(a, values, scratch, compute_vectors);
  lapack::zheevd(compute_vectors, values.size(), a.data(), values.data(), scratch);
  values.reverseInPlace();
  if (!compute_vectors) return;
  MatrixMap(a.data(), 2 * a.rows(), values.size()).rowwise().reverseInPlace();
  complete_embedding(a, field);
}

void orthonormalize_columns(MatrixMap a, Field field, const Scratch& scratch) {
  if (field == Field::real) return lapack::orthonormalize(a.rows(), a.cols(), a.data(), scratch);
  lapack::orthonormalize_complex(a.rows() / 2, a.cols() / 2, a.data(), scratch);
  complete_embedding(a, field);
}

void factorize_householder(MatrixMap a, MatrixMap t, Field field, const Scratch& scratch) {
  const Index part_count = get_part_count(field), count = a.cols() / part_count;
  const auto factorize = field == Field::real ? lapack::geqrt : lapack::zgeqrt;
  factorize(a.rows() / part_count, count, a.data(), t.data(), scratch);
  for (Index j = 0; j < a.cols(); j += part_count) {
    a.col(j).head(j + part_count).setZero();
    a(j, j) = 1;
    t.col(j).tail(t.rows() - j - part_count).setZero();
  }
  complete_embedding(a, field);
  complete_embedding(t, field);
}

}  // namespace schatten
