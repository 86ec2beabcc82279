// Each vector kernel against a plain loop.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;

// Several tasks, a partial last chunk, and enough entries for every kernel to use threads.
const Shape kShape = {53, 47, 45};
const ModeOrder kOrder = {2, 0, 1};

struct Fixture {
  Executor& executor;
  ScalarType scalar_type;
  double tolerance = 4 * get_unit_roundoff(scalar_type);

  Tensor create_tensor(const Values& values) const {
    const StridedView view(values.data(), ElementType::float64, kShape,
                           {kShape[1] * kShape[2], kShape[2], 1});
    return backend::copy_tensor(executor, view, scalar_type);
  }
  Tensor create_random_tensor(std::uint64_t seed) const {
    const Eigen::MatrixXd entries = make_random_matrix(count_entries(kShape), 1, seed);
    return create_tensor({entries.data(), entries.data() + entries.size()});
  }
};

void test_copy_strided(const Fixture& fixture) {
  const Eigen::MatrixXd source = make_random_matrix(2 * count_entries(kShape), 1, 1);
  const double* origin = source.data() + source.size() / 2;
  for (const Shape& strides : {Shape{47 * 45, 45, 1}, {1, 53, 53 * 47}, {-90, 0, 2}, {1, -53, 0}}) {
    Values expected;
    for (Index i = 0; i < kShape[0]; ++i) {
      for (Index j = 0; j < kShape[1]; ++j) {
        for (Index k = 0; k < kShape[2]; ++k) {
          expected.push_back(-3 * origin[i * strides[0] + j * strides[1] + k * strides[2]]);
        }
      }
    }
    const Tensor out = fixture.executor.allocate_tensor(kShape, fixture.scalar_type);
    fixture.executor.vector().copy_strided(out, {origin, ElementType::float64, kShape, strides},
                                           -3);
    CHECK(compute_relative_distance(read_values(out), expected) < fixture.tolerance);

    fixture.executor.vector().copy_strided(out, StridedView(out), 0.5);
    for (double& value : expected) value *= 0.5;
    CHECK(compute_relative_distance(read_values(out), expected) < fixture.tolerance);
  }
}

void test_combine_tensors(const Fixture& fixture) {
  for (int output_index = 0; output_index < 3; ++output_index) {
    const Tensor tensors[] = {fixture.create_random_tensor(1), fixture.create_random_tensor(2),
                              fixture.create_random_tensor(3)};
    const Values x = read_values(tensors[0]), y = read_values(tensors[1]);
    Values expected(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) expected[i] = 0.3 * x[i] - 2 * y[i];
    const Tensor& out = tensors[output_index];
    fixture.executor.vector().combine_tensors(out, 0.3, tensors[0], -2, tensors[1]);
    CHECK(compute_relative_distance(read_values(out), expected) < fixture.tolerance);
  }
}

void test_fill_random_signs(const Fixture& fixture) {
  constexpr std::uint64_t kSeed = 5;
  Values expected(count_entries(kShape));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = hash_counter(hash_counter(kSeed) + i) % 2 == 1 ? 1 : -1;
  }
  for (const ModeOrder& order : {make_identity_order(3), kOrder}) {
    const Tensor out =
        fixture.executor.allocate_tensor(permute_modes(kShape, order), fixture.scalar_type);
    fixture.executor.vector().fill_random_signs(out, order, kSeed);
    CHECK(read_values(out, order) == expected);
  }
}

void test_compute_max_abs(const Fixture& fixture) {
  const Values entries = read_values(fixture.create_random_tensor(1));
  const auto compute_max_abs = [&](const Values& values) {
    const Tensor x = fixture.create_tensor(values);
    return fixture.executor.vector().compute_max_abs(StridedView(x).transpose_modes(kOrder));
  };
  double expected = 0;
  for (double value : entries) expected = std::max(expected, std::abs(value));
  CHECK(compute_max_abs(entries) == expected);
  for (double value : {-7.0, -kInfinity, kNaN}) {
    Values modified = entries;
    modified.back() = value;
    CHECK(compute_max_abs(modified) == (std::isfinite(value) ? -value : kInfinity));
  }
}

void test_norm_and_inner_product(const Fixture& fixture) {
  const Tensor a = fixture.create_random_tensor(1), b = fixture.create_random_tensor(2);
  const Values x = read_values(a), y = read_values(b);
  double squared_norm = 0, inner_product = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    squared_norm += x[i] * x[i];
    inner_product += x[i] * y[i];
  }
  backend::VectorKernels& kernels = fixture.executor.vector();
  CHECK(std::abs(kernels.compute_squared_norm(a) - squared_norm) < 1e-12 * squared_norm);

  // The operands have equal shapes and different strides.
  const Tensor transposed_b = backend::copy_tensor(
      fixture.executor, StridedView(b).transpose_modes(kOrder), fixture.scalar_type);
  const double result = kernels.compute_inner_product(StridedView(a).transpose_modes(kOrder),
                                                      StridedView(transposed_b));
  CHECK(std::abs(result - inner_product) < 1e-14 * squared_norm);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      const Fixture fixture{executor, scalar_type};
      test_copy_strided(fixture);
      test_combine_tensors(fixture);
      test_fill_random_signs(fixture);
      test_compute_max_abs(fixture);
      test_norm_and_inner_product(fixture);
    }
  }
}
