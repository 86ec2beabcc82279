// Compares each kernel of `NewtonKernels` with a plain loop.
#include <cmath>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/newton_kernels.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "check.hpp"

using namespace schatten;
using backend::ModeWeights;
using backend::OuterSumOperation;

namespace {

using Values = std::vector<double>;

/// Returns values in [0, 1) that float32 represents exactly.
Values generate_values(Index count, std::uint64_t seed) {
  Values values(count);
  for (Index i = 0; i < count; ++i)
    values[i] = hash_counter(hash_counter(seed) + i) % 1024 / 1024.0;
  return values;
}

/// A tensor of generated values on one executor.
struct Fixture {
  Executor& executor;
  Shape shape;
  ScalarType scalar_type;
  Values values = generate_values(count_entries(shape), 1);

  Tensor create_tensor(Values entries) const {
    const Tensor tensor = executor.allocate_tensor(shape, scalar_type);
    executor.vector().copy_strided(tensor,
                                   StridedView(Tensor(shape, ScalarType::float64, entries.data())));
    return tensor;
  }

  Values read_tensor(const Tensor& tensor) const {
    Values entries(tensor.size());
    executor.vector().copy_strided(Tensor(tensor.shape(), ScalarType::float64, entries.data()),
                                   StridedView(tensor));
    return entries;
  }

  /// Returns the index in `mode` of the entry at `offset`.
  Index get_index(Index offset, int mode) const {
    return offset / Unfolding::from_mode(shape, mode).after % shape[mode];
  }

  double compute_outer_sum(const ModeWeights& weights, Index offset) const {
    double sum = 0;
    for (int k = 0; k < std::ssize(shape); ++k) {
      const Index index = get_index(offset, k);
      if (index < weights[k].size()) sum += weights[k][index];
    }
    return sum;
  }

  /// Returns min(`max_count`, length) weights for each mode.
  ModeWeights generate_weights(Index max_count, std::uint64_t seed) const {
    ModeWeights weights;
    for (Index length : shape) {
      Values entries = generate_values(select_min(max_count, length), seed + weights.size());
      weights.emplace_back(VectorMap(entries.data(), std::ssize(entries)));
    }
    return weights;
  }
};

/// All expected values are sums of nonnegative terms, so each has a small relative error.
void check_close(std::span<const double> actual, const Values& expected, ScalarType scalar_type) {
  const double tolerance = scalar_type == ScalarType::float32 ? 1e-5 : 1e-12;
  CHECK(actual.size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(std::abs(actual[i] - expected[i]) <= tolerance * expected[i]);
  }
}

double evaluate_operation(OuterSumOperation operation, double value, double sum) {
  if (operation == OuterSumOperation::multiply) return value * sum;
  if (operation == OuterSumOperation::divide) return value / (1 + sum);
  if (operation == OuterSumOperation::divide_squared) return value / (1 + sum) / (1 + sum);
  return 1 / (1 + sum);
}

void test_apply_outer_weights(const Fixture& fixture, const ModeWeights& weights) {
  Values sums(fixture.values.size()), expected = sums;
  for (Index i = 0; i < std::ssize(sums); ++i) sums[i] = fixture.compute_outer_sum(weights, i);
  for (const auto operation : {OuterSumOperation::multiply, OuterSumOperation::divide,
                               OuterSumOperation::divide_squared, OuterSumOperation::reciprocal}) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      expected[i] = evaluate_operation(operation, fixture.values[i], sums[i]);
    }
    const Tensor x = fixture.create_tensor(fixture.values);
    for (const Tensor& out : {fixture.create_tensor(sums), x}) {
      fixture.executor.newton().apply_outer_weights(x, weights, operation, out);
      check_close(fixture.read_tensor(out), expected, fixture.scalar_type);
    }
  }
}

void test_compute_marginal_sums(const Fixture& fixture, const ModeWeights& weights) {
  Index weight_count = 0;
  for (const Eigen::VectorXd& mode_weights : weights) weight_count += mode_weights.size();
  Values totals(2), quadratic(weight_count), cubic(weight_count * weight_count);
  std::vector<Index> slices;
  for (Index i = 0; i < std::ssize(fixture.values); ++i) {
    const double value = fixture.values[i], gain = 1 / (1 + fixture.compute_outer_sum(weights, i));
    totals[0] += value * gain;
    totals[1] += value * gain * gain;
    slices.clear();
    for (int k = 0, offset = 0; k < std::ssize(weights); offset += weights[k++].size()) {
      const Index index = fixture.get_index(i, k);
      if (index < weights[k].size()) slices.push_back(offset + index);
    }
    for (Index row : slices) {
      quadratic[row] += value * gain * gain;
      for (Index column : slices) cubic[column * weight_count + row] += value * gain * gain * gain;
    }
  }
  const backend::MarginalSums sums = fixture.executor.newton().compute_marginal_sums(
      fixture.create_tensor(fixture.values), weights);
  check_close(Values{sums.linear_total, sums.quadratic_total}, totals, ScalarType::float64);
  check_close({sums.quadratic.data(), std::size_t(sums.quadratic.size())}, quadratic,
              ScalarType::float64);
  check_close({sums.cubic.data(), std::size_t(sums.cubic.size())}, cubic, ScalarType::float64);
}

void test_pool_trailing_slices(const Fixture& fixture, int mode, Index pooled_length, bool square) {
  const auto unfolding = Unfolding::from_mode(fixture.shape, mode);
  Shape pooled_shape = fixture.shape;
  pooled_shape[mode] = pooled_length;
  Values expected(count_entries(pooled_shape));
  for (Index i = 0; i < std::ssize(fixture.values); ++i) {
    const Index slab = i / (unfolding.n * unfolding.after), column = i % unfolding.after;
    const Index row = select_min(i / unfolding.after % unfolding.n, pooled_length - 1);
    const double value = fixture.values[i];
    expected[(slab * pooled_length + row) * unfolding.after + column] +=
        square ? value * value : value;
  }
  const Tensor out = fixture.executor.allocate_tensor(pooled_shape, fixture.scalar_type);
  fixture.executor.newton().pool_trailing_slices(fixture.create_tensor(fixture.values), mode,
                                                 square, out);
  check_close(fixture.read_tensor(out), expected, fixture.scalar_type);
}

void test_apply_symmetric_columns(const Fixture& fixture, int mode, Index width, bool accumulate) {
  const auto unfolding = Unfolding::from_mode(fixture.shape, mode);
  const Index length = unfolding.n;
  Values half_columns = generate_values(length * width, 2);
  const Values initial = generate_values(unfolding.size(), 3);
  Values expected = accumulate ? initial : Values(initial.size());
  for (Index i = 0; i < unfolding.size(); ++i) {
    const Index row = i / unfolding.after % length;
    for (Index column = 0; column < (row < width ? length : width); ++column) {
      const double coefficient = (column < width ? half_columns[column * length + row] : 0) +
                                 (row < width ? half_columns[row * length + column] : 0);
      expected[i] += coefficient * fixture.values[i + (column - row) * unfolding.after];
    }
  }
  const Tensor out = fixture.create_tensor(initial);
  fixture.executor.newton().apply_symmetric_columns(fixture.create_tensor(fixture.values), mode,
                                                    MatrixMap(half_columns.data(), length, width),
                                                    accumulate, out);
  check_close(fixture.read_tensor(out), expected, fixture.scalar_type);
}

void test_float32_views_are_disjoint(const Fixture& fixture) {
  const Tensor storage = fixture.executor.allocate_tensor(fixture.shape, ScalarType::float64);
  const auto views = fixture.executor.newton().create_float32_views(storage);
  const Values expected[] = {fixture.values, generate_values(storage.size(), 2)};
  for (int i : {0, 1}) {
    CHECK(views[i].scalar_type() == ScalarType::float32);
    fixture.executor.vector().copy_strided(views[i],
                                           StridedView(fixture.create_tensor(expected[i])));
  }
  for (int i : {0, 1}) CHECK(fixture.read_tensor(views[i]) == expected[i]);
}

void test_kernels(const Fixture& fixture) {
  // To expose a stale cache, the last two calls differ only in the values of the weights, and the
  // last call and the first of the next fixture only in the shape.
  for (const ModeWeights& weights :
       {fixture.generate_weights(3, 10), fixture.generate_weights(0, 0),
        fixture.generate_weights(100, 20), fixture.generate_weights(3, 30),
        fixture.generate_weights(3, 10)}) {
    test_apply_outer_weights(fixture, weights);
    test_compute_marginal_sums(fixture, weights);
  }
  for (int mode = 0; mode < std::ssize(fixture.shape); ++mode) {
    const Index length = fixture.shape[mode];
    for (const bool flag : {false, true}) {
      for (const Index count : {Index{1}, select_min<Index>(3, length), length}) {
        test_pool_trailing_slices(fixture, mode, count, /*square=*/flag);
      }
      // The second width is the smallest for which one dense product is used.
      for (const Index width : {select_min<Index>(2, length), length / 2 + 1}) {
        test_apply_symmetric_columns(fixture, mode, width, /*accumulate=*/flag);
      }
    }
  }
  test_float32_views_are_disjoint(fixture);
}

}  // namespace

int main() {
  for (const int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (const ScalarType scalar_type : {ScalarType::float32, ScalarType::float64}) {
      for (const Shape& shape :
           {Shape{23, 47, 53}, Shape{5, 4, 3}, Shape{7, 9}, Shape{4, 1, 6, 5}}) {
        test_kernels({executor, shape, scalar_type});
      }
    }
  }
}
