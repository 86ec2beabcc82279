// The stationary kernels agree with plain loops.
#include <numbers>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/stationary_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using backend::StationaryKernels;
using backend::TransformDirection;

const Shape kShape = {41, 37, 29};  // several tasks, and no multiple of a chunk
constexpr Index kSliceSize = 37 * 29, kEntryCount = 41 * kSliceSize;
constexpr double kTolerance = 2e-6;

Values make_values(Index count, std::uint64_t seed) {
  const Eigen::MatrixXd values = make_random_matrix(count, 1, seed);
  return {values.data(), values.data() + count};
}

Tensor make_tiles(const Values& values, const Shape& shape = kShape) {
  return make_tensor(values, shape, ScalarType::float32);
}

void check_close(const Tensor& actual, const Values& expected) {
  CHECK(compute_relative_distance(read_values(actual), expected) < kTolerance);
}

void test_cosine_transform(StationaryKernels& kernels, Index before, Index length, Index after) {
  const Shape shape = {before, length, after};
  const Values values = make_values(before * length * after, 1);
  Values expected(values.size());
  for (Index k = 0; k < length; ++k) {
    for (Index j = 0; j < length; ++j) {
      const double weight =
          std::sqrt((k ? 2.0 : 1.0) / length) * std::cos(std::numbers::pi * k * (j + 0.5) / length);
      for (Index fibre = 0; fibre < before * after; ++fibre) {
        const Index first = fibre / after * length * after + fibre % after;
        expected[first + k * after] += weight * values[first + j * after];
      }
    }
  }
  const Tensor out(shape, ScalarType::float32);
  kernels.apply_cosine_transform(make_tiles(values, shape), 1, TransformDirection::forward, out);
  check_close(out, expected);
  kernels.apply_cosine_transform(out, 1, TransformDirection::inverse, out);
  check_close(out, values);
}

void test_products(StationaryKernels& kernels) {
  const Values x = make_values(kEntryCount, 2), gains = make_values(kSliceSize, 3);
  std::vector<std::uint8_t> mask(kEntryCount);
  Values product(kEntryCount), masked(kEntryCount), sum(kEntryCount);
  double masked_inner_product = 0, sum_inner_product = 0;
  for (Index i = 0; i < kEntryCount; ++i) {
    mask[i] = hash_counter(i) % 2;
    product[i] = gains[i % kSliceSize] * x[i];
    masked[i] = mask[i] * x[i];
    sum[i] = masked[i] + product[i];
    masked_inner_product += masked[i] * x[i];
    sum_inner_product += sum[i] * x[i];
  }
  const StridedView gain_view(gains.data(), ElementType::float64, kShape, {0, 29, 1}),
      mask_view(mask.data(), ElementType::boolean, kShape, {kSliceSize, 29, 1});
  const Tensor input = make_tiles(x), total = make_tiles(Values(kEntryCount, kNaN));
  const double first = kernels.accumulate_product({input, mask_view, total, true, input});
  check_close(total, masked);
  CHECK(std::abs(first / masked_inner_product - 1) < kTolerance);
  const double second = kernels.accumulate_product({input, gain_view, total, false, input});
  check_close(total, sum);
  CHECK(std::abs(second / sum_inner_product - 1) < kTolerance);
  kernels.multiply_entries(input, gain_view, input);
  check_close(input, product);
}

void test_descent_step(StationaryKernels& kernels) {
  const Values direction = make_values(kEntryCount, 4), product = make_values(kEntryCount, 5);
  Values expected_solution = make_values(kEntryCount, 6),
         expected_gradient = make_values(kEntryCount, 7);
  const Tensor solution = make_tiles(expected_solution), gradient = make_tiles(expected_gradient);
  double expected_change = 0;
  for (Index i = 0; i < kEntryCount; ++i) {
    expected_solution[i] -= 0.3 * direction[i];
    expected_gradient[i] -= 0.3 * product[i];
    expected_change += 0.09 * direction[i] * direction[i];
  }
  const double change = kernels.apply_descent_step(
      {0.3, make_tiles(direction), make_tiles(product), solution, gradient});
  CHECK(std::abs(change / expected_change - 1) < kTolerance);
  check_close(solution, expected_solution);
  check_close(gradient, expected_gradient);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    StationaryKernels& kernels = executor.stationary();
    // Every fixed radix, radices chosen at run time, and lengths that need a convolution.
    for (Index length : {1, 2, 49, 97, 101, 131, 143, 202, 210, 242, 256}) {
      test_cosine_transform(kernels, 1, length, 3);
      test_cosine_transform(kernels, 19, length, 1);
      test_cosine_transform(kernels, 2, length, 21);
    }
    test_products(kernels);
    test_descent_step(kernels);
  }
}
