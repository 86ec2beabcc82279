// The mode kernels and the embedded factorizations on complex tensors, against plain loops.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "linalg/leading_vectors.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using Matrix = Eigen::MatrixXd;

// These cover joined slabs, several tiles per slab, and a transposed wide unfolding.
const Shape kShapes[] = {{1, 1}, {12, 9, 7}, {3, 2, 9000}, {3, 50, 4}};

Matrix make_random_embedding(Index rows, Index cols, std::uint64_t seed) {
  Matrix matrix = make_random_matrix(2 * rows, 2 * cols, seed);
  complete_embedding(make_map(matrix), Field::complex);
  return matrix;
}

/// Returns the embedding of the unfolding `u` of `x`.
Matrix unfold(const Tensor& x, Unfolding u) {
  const Values scalars = read_values(x);
  const Index after = u.after / 2;
  Eigen::MatrixXcd matrix(u.rows(), u.cols());
  for (Index i = 0; i < u.size() / 2; ++i) {
    const Index row = i / after % u.n, column = i / (u.n * after) * after + i % after;
    (u.transposed ? matrix(column, row) : matrix(row, column)) = {scalars[2 * i],
                                                                  scalars[2 * i + 1]};
  }
  return embed_complex(matrix);
}

bool is_close(const Matrix& actual, const Matrix& expected, ScalarType scalar_type) {
  const double tolerance = scalar_type == ScalarType::float32 ? 1e-5 : 1e-12;
  return actual.rows() == expected.rows() && actual.cols() == expected.cols() &&
         (actual - expected).norm() <= tolerance * expected.norm();
}

void test_products(Executor& executor, const Tensor& x, int mode) {
  const Unfolding u = Unfolding::from_mode(x.shape(), mode);
  const Matrix matrix = unfold(x, u), left = make_random_embedding(3, u.n, 1);
  const Tensor product = backend::compute_mode_product(executor, x, mode, left);
  CHECK(is_close(unfold(product, Unfolding::from_mode(product.shape(), mode)), left * matrix,
                 x.scalar_type()));
  Matrix right = make_random_embedding(u.cols(), 3, 2);
  CHECK(is_close(executor.mode().multiply_unfolding(x, u, make_map(right)), matrix * right,
                 x.scalar_type()));
}

void test_cross_products(Executor& executor, const Tensor& x, const Tensor& y, int mode) {
  const Unfolding u = Unfolding::from_mode(x.shape(), mode);
  if (u.n > u.cols()) return;  // the reference would have n^2 entries
  const Matrix product = unfold(x, u) * unfold(y, u).transpose();
  for (bool symmetrize : {false, true}) {
    const Matrix expected = symmetrize ? Matrix(product + product.transpose()) : product;
    backend::CrossProductTask tasks[] = {{mode, u.n / 3}, {mode, u.n - u.n / 3}};
    executor.mode().compute_cross_products(x, y, symmetrize, tasks);
    for (const auto& task : tasks) {
      CHECK(is_close(task.result, expected.leftCols(2 * task.width), x.scalar_type()));
    }
  }
}

void test_decompositions(Executor& executor, const Tensor& x, int mode) {
  const Unfolding u = Unfolding::make_wide(x.shape(), mode);
  const Matrix matrix = unfold(x, u), gram = matrix * matrix.transpose();
  Matrix basis = make_random_embedding(u.rows(), 3, 3), image = basis;
  executor.mode().apply_gram(x, u, make_map(basis), make_map(image));
  CHECK(is_close(image, gram * basis, x.scalar_type()));
  using linalg::SvdMethod;
  for (SvdMethod method : {SvdMethod::gram, SvdMethod::accurate, SvdMethod::truncated}) {
    const linalg::ModeSvd svd =
        linalg::compute_mode_svd(executor, x, u, {.value_threshold = 1e-3, .method = method});
    const Matrix scaled = svd.basis() * repeat_for_parts(svd.values(), u.field).asDiagonal();
    CHECK(svd.method() == method && is_close(scaled * scaled.transpose(), gram, x.scalar_type()));
  }
  const Index rank = u.rows();
  const Matrix vectors = linalg::compute_leading_vectors(executor, x, mode, rank, nullptr);
  const Matrix plain = unfold(x, Unfolding::from_mode(x.shape(), mode));
  CHECK(is_close(vectors * (vectors.transpose() * plain), plain, x.scalar_type()));
}

void test_householder_factorization(Executor& executor, Field field) {
  const Matrix columns = make_random_embedding(7, 3, 4);
  Matrix reflectors = columns, triangle(6, 6);
  factorize_householder(make_map(reflectors), make_map(triangle), field, executor.create_scratch());
  const Matrix q = Matrix::Identity(14, 14) - reflectors * triangle * reflectors.transpose();
  CHECK(is_close(q.transpose() * q, Matrix::Identity(14, 14), ScalarType::float64));
  CHECK((q.transpose() * columns).bottomRows(8).norm() < 1e-13);
}

Tensor make_random_tensor(const Shape& lengths, ScalarType scalar_type, std::uint64_t seed) {
  const Tensor x(PartitionedShape(lengths).to_complex(), scalar_type);
  x.store(0, x.size(), make_random_matrix(x.size(), 1, seed).data());
  return x;
}

}  // namespace

int main() {
  cpu::CpuExecutor executor(2);
  for (Field field : {Field::real, Field::complex}) test_householder_factorization(executor, field);
  for (ScalarType scalar_type : kScalarTypes) {
    for (const Shape& shape : kShapes) {
      const Tensor x = make_random_tensor(shape, scalar_type, 5);
      const Tensor y = make_random_tensor(shape, scalar_type, 6);
      for (int mode = 0; mode < x.shape().mode_count(); ++mode) {
        test_products(executor, x, mode);
        test_cross_products(executor, x, y, mode);
        test_decompositions(executor, x, mode);
      }
    }
  }
}
