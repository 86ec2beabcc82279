// Each kernel on tensors with missing entries agrees with a plain loop.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/tucker_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;

const Shape kShape = {47, 43, 41};  // several tasks, and a partial last chunk

/// A tensor whose entries are missing at random, and in slices 2 and 46 of mode 0, slice 5 of mode
/// 1 and slice 0 of mode 2. The slices are excluded by an input mask, and hold infinite values.
struct Fixture {
  Fixture(Executor& executor, ScalarType scalar_type)
      : x(executor.allocate_tensor(kShape, scalar_type)),
        tolerance(4 * get_unit_roundoff(scalar_type)) {
    Values input = corrupt_values(make_low_rank(kShape), 1, 30), input_mask(input.size(), 1);
    for (Index entry = 0; entry < x.size(); ++entry) {
      const Index i = entry / (kShape[1] * kShape[2]), j = entry / kShape[2] % kShape[1];
      if (i == 2 || i == 46 || j == 5 || entry % kShape[2] == 0) {
        input_mask[entry] = 0;
        input[entry] = kInfinity;
      }
    }
    const Tensor input_tensor = make_tensor(input, kShape, scalar_type);
    values = read_values(input_tensor);
    for (double value : values) is_observed.push_back(std::isfinite(value));
    summary = executor.tucker().copy_observed_entries(
        StridedView(input_tensor), StridedView(make_tensor(input_mask, kShape)), x);
  }

  /// Returns the input at the observed entries and `imputed` at the missing ones.
  Values impute(Values imputed) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (is_observed[i]) imputed[i] = values[i];
    }
    return imputed;
  }

  Tensor x;
  double tolerance;
  Values values;
  std::vector<bool> is_observed;
  backend::ObservedEntrySummary summary;
};

Tensor create_model(Executor& executor, ScalarType scalar_type, double noise) {
  const Tensor model = make_tensor(corrupt_values(make_low_rank(kShape), noise), kShape);
  return backend::copy_tensor(executor, StridedView(model), scalar_type);
}

void test_copy_observed_entries(const Fixture& fixture) {
  const Values expected = fixture.impute(Values(fixture.values.size(), 0));
  double max_abs = 0;
  for (double value : expected) max_abs = std::max(max_abs, std::abs(value));
  CHECK(read_values(fixture.x) == expected);
  CHECK(fixture.summary.max_abs == max_abs);
  CHECK(fixture.summary.mask.observed_count == std::ranges::count(fixture.is_observed, true));
}

void test_copy_observed_entries_reports_infinity(Executor& executor, ScalarType scalar_type) {
  const Tensor input = make_tensor({1, kNaN, 0, -kInfinity, 2, kNaN}, {2, 3}, scalar_type);
  const Tensor out = executor.allocate_tensor({3, 2}, scalar_type);
  const backend::ObservedEntrySummary summary =
      executor.tucker().copy_observed_entries(StridedView(input).transpose_modes({1, 0}), {}, out);
  CHECK((read_values(out) == Values{1, -kInfinity, 0, 2, 0, 0}));
  CHECK(summary.mask.observed_count == 4);
  CHECK(summary.max_abs == kInfinity);
}

void test_impute_mean(Executor& executor, const Fixture& fixture) {
  const Tensor x = backend::copy_tensor(executor, StridedView(fixture.x), fixture.x.scalar_type());
  double expected_mean = 0;
  for (double value : read_values(x)) expected_mean += value / fixture.summary.mask.observed_count;
  const double mean = executor.tucker().impute_mean(x, fixture.summary.mask).real();
  CHECK(std::abs(mean - expected_mean) < 1e-12);
  const double rounded_mean = x.scalar_type() == ScalarType::float32 ? float(mean) : mean;
  CHECK(read_values(x) == fixture.impute(Values(x.size(), rounded_mean)));
}

void test_impute_missing(Executor& executor, const Fixture& fixture, bool in_place) {
  const ScalarType scalar_type = fixture.x.scalar_type();
  const backend::ExtrapolatedTensor model{.current = create_model(executor, scalar_type, 2),
                                          .previous = create_model(executor, scalar_type, 3),
                                          .momentum = 0.625};
  Values imputed = read_values(model.current);
  const Values previous = read_values(model.previous);
  for (std::size_t i = 0; i < imputed.size(); ++i) {
    imputed[i] += model.momentum * (imputed[i] - previous[i]);
  }
  const Tensor out = in_place ? model.previous : executor.allocate_tensor(kShape, scalar_type);
  executor.tucker().impute_missing(fixture.x, fixture.summary.mask, model, out);
  CHECK(compute_relative_distance(read_values(out), fixture.impute(imputed)) < fixture.tolerance);
}

void test_compute_masked_error(Executor& executor, const Fixture& fixture, bool use_mask) {
  const Tensor model = create_model(executor, fixture.x.scalar_type(), 2);
  const Values values = read_values(fixture.x), predicted = read_values(model);
  double expected = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!use_mask || fixture.is_observed[i]) expected += std::pow(values[i] - predicted[i], 2);
  }
  const double actual = executor.tucker().compute_masked_error(
      fixture.x, use_mask ? fixture.summary.mask : backend::ObservedMask{}, model);
  CHECK(std::abs(actual - expected) < (fixture.tolerance + 1e-12) * expected);
}

void test_find_empty_slices(Executor& executor, const Fixture& fixture) {
  const std::vector<std::vector<Index>> expected = {{2, 46}, {5}, {0}};
  CHECK(executor.tucker().find_empty_slices(kShape, fixture.summary.mask) == expected);
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      const Fixture fixture(executor, scalar_type);
      test_copy_observed_entries(fixture);
      test_copy_observed_entries_reports_infinity(executor, scalar_type);
      test_impute_mean(executor, fixture);
      for (bool in_place : {false, true}) test_impute_missing(executor, fixture, in_place);
      for (bool use_mask : {false, true}) test_compute_masked_error(executor, fixture, use_mask);
      test_find_empty_slices(executor, fixture);
    }
  }
}
