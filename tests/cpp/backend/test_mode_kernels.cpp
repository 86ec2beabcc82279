// Each mode kernel against plain loops, on shapes that cover every kind of tile.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using backend::SvdAlgorithm;
using Matrix = Eigen::MatrixXd;

// The middle mode of the last shape is longer than the others together, so its wide unfolding is
// transposed.
const Shape kShapes[] = {{1, 1}, {40, 37, 33}, {4, 3, 1, 3000}, {3, 3000, 4}};

Matrix multiply(const Matrix& a, const Matrix& b) {
  const Index rows = a.rows(), inner_count = a.cols();
  Matrix product = Matrix::Zero(rows, b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    double* column = product.data() + j * rows;
    for (Index k = 0; k < inner_count; ++k) {
      const double weight = b.data()[j * inner_count + k], *source = a.data() + k * rows;
      for (Index i = 0; i < rows; ++i) column[i] += source[i] * weight;
    }
  }
  return product;
}

Matrix transpose(const Matrix& a) { return a.transpose(); }

Matrix unfold(const Tensor& x, Unfolding u) {
  const Values entries = read_values(x);
  Matrix matrix(u.n, u.before * u.after);
  for (Index i = 0; i < u.size(); ++i) {
    const Index column = i / (u.n * u.after) * u.after + i % u.after;
    matrix.data()[column * u.n + i / u.after % u.n] = entries[i];
  }
  return u.transposed ? transpose(matrix) : matrix;
}

struct Fixture {
  Executor& executor;
  Tensor x;
  int mode;
  Unfolding plain = Unfolding::from_mode(x.shape(), mode);
  Unfolding wide = Unfolding::make_wide(x.shape(), mode);
  Matrix plain_matrix = unfold(x, plain), wide_matrix = unfold(x, wide);
  Matrix gram = multiply(wide_matrix, transpose(wide_matrix));

  bool is_close(const Matrix& actual, const Matrix& expected) const {
    const double tolerance = x.scalar_type() == ScalarType::float32 ? 1e-5 : 1e-12;
    return actual.rows() == expected.rows() && actual.cols() == expected.cols() &&
           (actual - expected).norm() <= tolerance * expected.norm();
  }
};

void test_rectangular_mode_operator(const Fixture& fixture) {
  const Matrix matrix = make_random_matrix(3, fixture.plain.n, 1);
  const Tensor out =
      backend::compute_mode_product(fixture.executor, fixture.x, fixture.mode, matrix);
  CHECK(fixture.is_close(unfold(out, Unfolding::from_mode(out.shape(), fixture.mode)),
                         multiply(matrix, fixture.plain_matrix)));
}

/// A `rank` above half the rows selects the dense form of the operator.
void test_square_mode_operator(const Fixture& fixture, Index rank, bool add_identity) {
  Executor& executor = fixture.executor;
  const Tensor& x = fixture.x;
  const Index rows = fixture.wide.rows();
  const Matrix left = make_random_matrix(rows, rank, 2), right = make_random_matrix(rows, rank, 3);
  Matrix expected = multiply(left, multiply(transpose(right), fixture.wide_matrix));
  if (add_identity) expected += fixture.wide_matrix;

  backend::ModeOperator mode_operator;
  mode_operator.set_product(left, right, add_identity, x.scalar_type(), executor.create_scratch());
  for (bool is_in_place : {false, true}) {
    const Tensor out = backend::copy_tensor(executor, StridedView(x), x.scalar_type());
    executor.mode().apply_mode_operator(is_in_place ? out : x, fixture.wide, mode_operator, out);
    CHECK(fixture.is_close(unfold(out, fixture.wide), expected));
  }
}

void test_apply_gram(const Fixture& fixture) {
  Matrix basis = make_random_matrix(fixture.wide.rows(), 3, 4), image = basis;
  fixture.executor.mode().apply_gram(fixture.x, fixture.wide, make_map(basis), make_map(image));
  CHECK(fixture.is_close(image, multiply(fixture.gram, basis)));
}

void test_multiply_unfolding(const Fixture& fixture) {
  Matrix right = make_random_matrix(fixture.plain.cols(), 3, 5);
  CHECK(fixture.is_close(
      fixture.executor.mode().multiply_unfolding(fixture.x, fixture.plain, make_map(right)),
      multiply(fixture.plain_matrix, right)));
}

void test_cross_products(const Fixture& fixture, const Tensor& y) {
  const Index rows = fixture.plain.n;
  if (rows > fixture.plain.cols()) return;  // the reference would have rows^2 entries
  const Matrix product = multiply(fixture.plain_matrix, transpose(unfold(y, fixture.plain)));
  for (bool symmetrize : {false, true}) {
    const Matrix expected = symmetrize ? Matrix(product + transpose(product)) : product;
    backend::CrossProductTask tasks[] = {
        {fixture.mode, 0}, {fixture.mode, rows / 3}, {fixture.mode, rows - rows / 3}};
    fixture.executor.mode().compute_cross_products(fixture.x, y, symmetrize, tasks);
    for (const auto& task : tasks) {
      CHECK(fixture.is_close(task.result, expected.leftCols(task.width)));
    }
  }
}

/// With a square basis, one subspace step is a full decomposition too.
void test_decompose_unfoldings(const Fixture& fixture) {
  const Index rows = fixture.wide.rows();
  const Matrix identity = Matrix::Identity(rows, rows);
  constexpr int kTaskCount = 6;
  ResizableMatrix<double> values[kTaskCount], bases[kTaskCount];
  std::vector<backend::UnfoldingSvdTask> tasks;
  const auto add_task = [&](SvdAlgorithm algorithm, ScalarType scalar_type, bool compute_vectors) {
    bases[tasks.size()].resize(rows, rows) = identity;
    tasks.push_back({.tensor = &fixture.x,
                     .unfolding = fixture.wide,
                     .algorithm = algorithm,
                     .gram_scalar_type = scalar_type,
                     .compute_vectors = compute_vectors,
                     .value_threshold = 0.1,
                     .total_cost = 1e8,  // enough for one partition on each thread
                     .factorization_cost = 1e3,
                     .values = &values[tasks.size()],
                     .basis = &bases[tasks.size()]});
  };
  add_task(SvdAlgorithm::gram, fixture.x.scalar_type(), true);
  add_task(SvdAlgorithm::subspace_step, ScalarType::float64, true);
  for (bool compute_vectors : {true, false}) {
    add_task(SvdAlgorithm::gram, ScalarType::float64, compute_vectors);
    add_task(SvdAlgorithm::qr, ScalarType::float64, compute_vectors);
  }
  fixture.executor.mode().decompose_unfoldings(tasks);

  CHECK(tasks[1].step.succeeded);
  for (const auto& task : tasks) {
    CHECK(fixture.is_close(task.values->matrix(), values[0].matrix()));
    CHECK(std::is_sorted(task.values->vector().begin(), task.values->vector().end(),
                         std::greater<>()));
    if (!task.compute_vectors) continue;
    Matrix factor = task.basis->matrix();
    CHECK(fixture.is_close(multiply(transpose(factor), factor), identity));
    for (Index j = 0; j < rows; ++j) factor.col(j) *= task.values->vector()[j];
    CHECK(fixture.is_close(multiply(factor, transpose(factor)), fixture.gram));
  }
}

Tensor create_random_tensor(const Shape& shape, ScalarType scalar_type, std::uint64_t seed) {
  const Matrix entries = make_random_matrix(count_entries(shape), 1, seed);
  return make_tensor({entries.data(), entries.data() + entries.size()}, shape, scalar_type);
}

void test_all_modes(Executor& executor, const Shape& shape, ScalarType scalar_type) {
  const Tensor x = create_random_tensor(shape, scalar_type, 6);
  for (int mode = 0; mode < x.order(); ++mode) {
    const Fixture fixture{executor, x, mode};
    test_rectangular_mode_operator(fixture);
    for (Index rank : {Index{0}, Index{2}, fixture.wide.rows() / 2 + 1}) {
      test_square_mode_operator(fixture, rank, false);
      test_square_mode_operator(fixture, rank, true);
    }
    test_apply_gram(fixture);
    test_multiply_unfolding(fixture);
    test_cross_products(fixture, create_random_tensor(shape, scalar_type, 7));
    test_decompose_unfoldings(fixture);
  }
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      for (const Shape& shape : kShapes) test_all_modes(executor, shape, scalar_type);
    }
  }
}
