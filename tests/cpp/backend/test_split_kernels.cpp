// Each member of `SplitKernels` agrees with a plain loop.
#include <complex>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/split_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::backend;
using namespace schatten::samples;

const Shape kShape = {19, 37, 29};  // spans several tasks, and ends in a partial chunk

Tensor make_random_tensor(const PartitionedShape& shape, std::uint64_t seed,
                          ScalarType scalar_type = ScalarType::float64) {
  const Tensor tensor(shape, scalar_type);
  tensor.store(0, tensor.size(), make_random_matrix(tensor.size(), 1, seed).data());
  return tensor;
}

void check_close(const Tensor& x, const Values& expected) {
  CHECK(compute_relative_distance(read_values(x), expected) <
        100 * get_unit_roundoff(x.scalar_type()));
}

void test_differences(Executor& executor, ScalarType scalar_type, int mode) {
  Shape shorter = kShape;
  --shorter[mode];
  const Tensor x = make_random_tensor(kShape, 1, scalar_type),
               d = make_random_tensor(shorter, 2, scalar_type);
  const auto u = Unfolding::from_mode(kShape, mode);
  const Values entries = read_values(x);
  Values expected = read_values(d), expected_adjoint(entries.size());
  for (Index j = 0; j < d.size(); ++j) {
    const Index i = j + j / ((u.n - 1) * u.after) * u.after;
    expected[j] = 0.5 * expected[j] + 2 * (entries[i + u.after] - entries[i]);
    expected_adjoint[i] -= expected[j];
    expected_adjoint[i + u.after] += expected[j];
  }
  executor.split().apply_difference({x, mode, false, 2, 0.5, d});
  check_close(d, expected);
  const Tensor adjoint = make_tensor(Values(entries.size(), kNaN), kShape, scalar_type);
  executor.split().apply_difference({d, mode, true, 1, 0, adjoint});
  check_close(adjoint, expected_adjoint);
}

void test_tridiagonal_solve(Executor& executor, ScalarType scalar_type, int mode) {
  const int other_mode = (mode + 1) % 3;
  const auto u = Unfolding::from_mode(kShape, mode),
             other = Unfolding::from_mode(kShape, other_mode);
  Values diagonal(other.n);
  std::iota(diagonal.begin(), diagonal.end(), 0);
  const Values expected = read_values(make_random_tensor(kShape, 1));
  Values product(expected.size());
  for (Index i = 0; i < std::ssize(product); ++i) {
    const Index row = i / u.after % u.n;
    product[i] = (0.7 + 0.1 * diagonal[i / other.after % other.n]) * expected[i];
    if (row > 0) product[i] += 2 * (expected[i] - expected[i - u.after]);
    if (row < u.n - 1) product[i] += 2 * (expected[i] - expected[i + u.after]);
  }
  const Tensor x = make_tensor(product, kShape, scalar_type);
  const ModeDiagonal term{other_mode, 0.1, diagonal};
  executor.split().solve_tridiagonal({mode, 2, 0.7, {&term, 1}}, x);
  check_close(x, expected);

  const Tensor singular = make_tensor({-1, -1, 2}, {3}, scalar_type);
  executor.split().solve_tridiagonal({0, 1, 0, {}}, singular);
  check_close(singular, {-3, -2, 0});
}

void test_fibre_means(Executor& executor, int mode) {
  const Tensor x = make_random_tensor(kShape, 1);
  const auto u = Unfolding::from_mode(kShape, mode);
  const Values entries = read_values(x);
  Values expected(entries.size());
  for (Index i = 0; i < x.size(); ++i) {
    for (Index row = 0; row < u.n; ++row) {
      expected[i] += entries[i + (row - i / u.after % u.n) * u.after] / u.n;
    }
  }
  executor.split().average_fibres(x, mode);
  check_close(x, expected);
}

void test_matrix_products(Executor& executor, ScalarType scalar_type, Field field,
                          bool is_approximate) {
  const Index rows = 391, cols = 203, parts = get_part_count(field);
  const auto make_operand = [&](const PartitionedShape& shape, int seed, ScalarType type) {
    return make_random_tensor(field == Field::complex ? shape.to_complex() : shape, seed, type);
  };
  const auto read_entries = [&](const Tensor& tensor) {
    const Values values = read_values(tensor);
    Eigen::VectorXcd entries(tensor.size() / parts);
    for (Index i = 0; i < entries.size(); ++i) {
      entries[i] = {values[i * parts], parts == 2 ? values[2 * i + 1] : 0};
    }
    return entries;
  };
  const Tensor matrix = make_operand({rows, cols}, 1, scalar_type),
               x = make_operand({cols}, 2, ScalarType::float64),
               image = make_operand({rows}, 3, ScalarType::float64),
               adjoint_image = make_operand({cols}, 4, ScalarType::float64);
  const Eigen::MatrixXcd a = 0.5 * read_entries(matrix).reshaped(cols, rows).transpose();
  const QuantizedMatrix quantized = executor.split().quantize_matrix(matrix);
  const QuantizedMatrix* approximation = is_approximate ? &quantized : nullptr;
  const auto is_close = [&](const Tensor& actual, const Eigen::VectorXcd& expected) {
    return read_entries(actual).isApprox(expected, is_approximate ? 1e-4 : 1e-14);
  };
  executor.split().multiply_matrix({matrix, nullptr, image, &adjoint_image, 0.5, approximation});
  CHECK(is_close(adjoint_image, a.adjoint().lazyProduct(read_entries(image))));
  const Eigen::VectorXcd expected = a.lazyProduct(read_entries(x));
  executor.split().multiply_matrix({matrix, &x, image, nullptr, 0.5, approximation});
  CHECK(is_close(image, expected));
  const Tensor target = make_operand({rows}, 5, ScalarType::float64);
  executor.split().multiply_matrix(
      {matrix, &x, image, &adjoint_image, 0.5, approximation, &target});
  CHECK(is_close(adjoint_image, a.adjoint().lazyProduct(read_entries(target) - expected)));
  executor.split().multiply_matrix({matrix, &x, image, &x, 0.5, approximation});
  CHECK(is_close(image, expected) && is_close(x, a.adjoint().lazyProduct(expected)));
}

void test_entry_operations(Executor& executor) {
  const Tensor a = make_random_tensor(kShape, 1), b = make_random_tensor(kShape, 2),
               out(kShape, ScalarType::float64);
  b.data<double>()[0] = -2, b.data<double>()[1] = 2;
  const Values x = read_values(a), y = read_values(b);
  const auto check_operation = [&](EntryOperation operation, auto function) {
    Values expected(x.size());
    std::ranges::transform(x, y, expected.begin(), function);
    executor.split().combine_entries(operation, a, b, 2, out);
    check_close(out, expected);
  };
  check_operation(EntryOperation::multiply_magnitude,
                  [](double u, double v) { return std::abs(u) * v; });
  check_operation(EntryOperation::divide,
                  [](double u, double v) { return v == -2 ? 0 : u / (v + 2); });
  check_operation(EntryOperation::shrink, [](double u, double v) {
    return (u - std::abs(u) * v) * u > 0 ? u - std::abs(u) * v : 0;
  });
  const double expected = std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  CHECK(std::abs(executor.split().compute_dot_product(a, b) - expected) < 1e-10);
}

/// The absolute loss acts on the modulus of each complex entry, or on each real entry.
void test_term_operations(Executor& executor, ScalarType scalar_type, Field field) {
  const PartitionedShape shape =
      field == Field::complex ? PartitionedShape(kShape).to_complex() : PartitionedShape(kShape);
  const Tensor data = make_random_tensor(shape, 1), v = make_random_tensor(shape, 2, scalar_type),
               dual = make_random_tensor(shape, 3), out(shape, scalar_type);
  const ObservationArrays arrays{.values = StridedView(data)};
  const EntrywiseTerm term{.arrays = &arrays, .loss = loss::Absolute{}, .weight_scale = 0.5};
  const Values y = read_values(data);
  Values expected = read_values(v), expected_dual = read_values(dual);
  const Index parts = get_part_count(field);
  double expected_loss = 0, max_dual = 0;
  for (Index i = 0; i < data.size(); i += parts) {
    VectorMap x(&expected[i], parts), g(&expected_dual[i], parts);
    const Eigen::Map<const Eigen::VectorXd> center(&y[i], parts);
    x = center + std::max(1 - 0.3 / (x - center).norm(), 0.0) * (x - center);
    expected_loss += 0.5 * (x - center).norm();
    max_dual = std::max(max_dual, g.norm());
    g *= std::min(0.5 / g.norm(), 1.0);
  }
  CHECK(std::abs(executor.split().apply_term_prox(term, v, 0.6, out) / expected_loss - 1) < 1e-12);
  check_close(out, expected);
  CHECK(std::abs(executor.split().compute_feasible_dual_scale(term, out, dual) * max_dual - 0.5) <
        1e-12);
  executor.split().project_term_dual(term, out, dual);
  check_close(dual, expected_dual);
}

void test_relaxation(Executor& executor, ScalarType scalar_type) {
  std::vector<Tensor> tensors;
  for (int k = 0; k < 6; ++k)
    tensors.push_back(make_random_tensor({k < 3 ? 20000 : 5000}, k, scalar_type));
  const RelaxedState states[] = {{&tensors[0], &tensors[1], &tensors[2], 1},
                                 {&tensors[3], &tensors[4], &tensors[5], 4}};
  const std::vector<Index> offsets = {8, 0};
  const Values next_steps = {1, 2}, s = read_values(tensors[3]), z = read_values(tensors[4]),
               x = read_values(tensors[5]);
  Values residual_norms(2), expected(s.size());
  std::vector<StateSample> samples(4);
  executor.split().relax_states(states, {.relaxation = 1.5,
                                         .next_steps = next_steps,
                                         .residual_norms = residual_norms,
                                         .sampling = StateSampling{10000, offsets, samples}});
  double squared_residual = 0;
  for (std::size_t i = 0; i < s.size(); ++i) {
    expected[i] = s[i] + 1.5 * (x[i] - z[i]) - 0.5 * (s[i] - z[i]);
    squared_residual += (x[i] - z[i]) * (x[i] - z[i]);
  }
  check_close(tensors[3], expected);
  CHECK(std::abs(residual_norms[1] / std::sqrt(squared_residual) - 1) < 1e-6);
  CHECK(samples[2].primal == z[2] / 2 && samples[3].dual == (s[2500] - z[2500]) / 8);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    backend::cpu::CpuExecutor executor(thread_count);
    test_entry_operations(executor);
    for (int mode = 0; mode < 3; ++mode) test_fibre_means(executor, mode);
    for (ScalarType scalar_type : kScalarTypes) {
      test_relaxation(executor, scalar_type);
      for (int mode = 0; mode < 3; ++mode) {
        test_differences(executor, scalar_type, mode);
        test_tridiagonal_solve(executor, scalar_type, mode);
      }
      for (Field field : {Field::real, Field::complex}) {
        test_term_operations(executor, scalar_type, field);
        test_matrix_products(executor, scalar_type, field, false);
        test_matrix_products(executor, scalar_type, field, true);
      }
    }
  }
}
