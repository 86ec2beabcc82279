// Each CP kernel agrees with a plain loop.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/cp_kernels.hpp"
#include "backend/kernels/tucker_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using backend::ModeGroup;

constexpr Index kRank = 3;

/// A random tensor and random factors.
struct Fixture {
  Fixture(Executor& executor, const Shape& shape, ScalarType scalar_type)
      : x(backend::copy_tensor(
            executor, StridedView(make_tensor(corrupt_values(make_low_rank(shape), 1), shape)),
            scalar_type)),
        values(read_values(x)),
        tolerance(scalar_type == ScalarType::float32 ? 1e-5 : 1e-12) {
    for (Index length : shape)
      factors.push_back(make_random_matrix(kRank, length, factors.size() + 7));
    for (const Eigen::MatrixXd& factor : factors) factor_list.push_back(&factor);
  }

  Tensor x;
  Values values;
  double tolerance;
  std::vector<Eigen::MatrixXd> factors;
  std::vector<const Eigen::MatrixXd*> factor_list;
};

/// Returns the contraction in all modes except `kept_modes`, with the component varying fastest.
Values contract_with_plain_loop(const Fixture& fixture, ModeGroup kept_modes) {
  const Shape& shape = fixture.x.shape();
  Index kept_size = 1;
  for (int k = kept_modes.first; k < kept_modes.last; ++k) kept_size *= shape[k];
  Values result(kept_size * kRank);
  for (Index entry = 0; entry < std::ssize(fixture.values); ++entry) {
    double products[kRank];
    std::fill_n(products, kRank, fixture.values[entry]);
    Index remainder = entry, kept_index = 0, kept_stride = 1;
    for (int k = fixture.x.order() - 1; k >= 0; --k) {
      const Index index = remainder % shape[k];
      remainder /= shape[k];
      if (k >= kept_modes.first && k < kept_modes.last) {
        kept_index += index * kept_stride;
        kept_stride *= shape[k];
      } else {
        const double* row = fixture.factors[k].data() + index * kRank;
        for (Index r = 0; r < kRank; ++r) products[r] *= row[r];
      }
    }
    for (Index r = 0; r < kRank; ++r) result[kept_index * kRank + r] += products[r];
  }
  return result;
}

void test_contractions(Executor& executor, const Fixture& fixture, ModeGroup kept_modes) {
  const Values expected = contract_with_plain_loop(fixture, kept_modes);
  const Tensor partial =
      executor.allocate_tensor({std::ssize(expected) / kRank, kRank}, ScalarType::float64);
  executor.cp().contract_khatri_rao(fixture.x, fixture.factor_list, kept_modes, partial);
  CHECK(compute_relative_distance(read_values(partial), expected) < fixture.tolerance);

  for (int mode = kept_modes.first; mode < kept_modes.last; ++mode) {
    const Index length = fixture.x.shape()[mode];
    Values mttkrp(kRank * length, kNaN);
    executor.cp().contract_partial_result(fixture.x.shape(), partial, fixture.factor_list,
                                          kept_modes, mode, {mttkrp.data(), kRank, length});
    CHECK(compute_relative_distance(mttkrp, contract_with_plain_loop(fixture, {mode, mode + 1})) <
          fixture.tolerance);
  }
}

void test_compute_cp_residual(Executor& executor, const Fixture& fixture, int leading_mode_count) {
  constexpr double kScale = 0.75;
  const Values model = compute_cp_values(fixture.factors);
  double expected = 0;
  for (std::size_t i = 0; i < model.size(); ++i) {
    expected += std::pow(kScale * fixture.values[i] - model[i], 2);
  }
  const double actual =
      executor.cp().compute_cp_residual(fixture.x, kScale, fixture.factor_list, leading_mode_count);
  CHECK(std::abs(actual - expected) < 1e-12 * expected);
}

void test_extract_observed_entries(Executor& executor, const Shape& shape, ScalarType scalar_type) {
  const Tensor input = make_tensor(corrupt_values(make_low_rank(shape), 1, 30), shape, scalar_type);
  const Tensor x = executor.allocate_tensor(shape, scalar_type);
  const backend::ObservedMask mask =
      executor.tucker().copy_observed_entries(StridedView(input), {}, x).mask;
  const backend::CooEntries actual = executor.cp().extract_observed_entries(x, mask);

  const Values values = read_values(input);
  backend::CooEntries expected;
  for (Index entry = 0; entry < x.size(); ++entry) {
    if (std::isnan(values[entry])) continue;
    expected.values.push_back(values[entry]);
    Index stride = count_entries(shape);
    for (Index length : shape) {
      stride /= length;
      expected.coordinates.push_back(entry / stride % length);
    }
  }
  CHECK(actual.values == expected.values);
  CHECK(actual.coordinates == expected.coordinates);
}

void test_cp_kernels(Executor& executor, const Shape& shape, ScalarType scalar_type) {
  const Fixture fixture(executor, shape, scalar_type);
  for (int boundary = 1; boundary < fixture.x.order(); ++boundary) {
    test_contractions(executor, fixture, {0, boundary});
    test_contractions(executor, fixture, {boundary, fixture.x.order()});
    test_compute_cp_residual(executor, fixture, boundary);
  }
  test_extract_observed_entries(executor, shape, scalar_type);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      // The last shape has partial results that span several blocks and tasks.
      for (const Shape& shape : {Shape{9, 4}, Shape{7, 1, 5, 4}, Shape{5, 131, 130}}) {
        test_cp_kernels(executor, shape, scalar_type);
      }
    }
  }
}
