// Random observations for the tests of `AdmmKernels`, with plain host copies of every array.
#pragma once

#include <cmath>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/admm_kernels.hpp"
#include "backend/tensor_operations.hpp"
#include "check.hpp"

namespace schatten::testing {

using Entries = std::vector<double>;

/// The entries span several chunks and tasks, and fill neither a whole number of times.
inline const Shape kShape = {24, 41, 37};
inline constexpr Index kEntryCount = 24 * 41 * 37;
inline constexpr double kLowerBound = -0.75, kUpperBound = 0.5;

template <class Function>
Entries generate_entries(Function function) {
  Entries entries(kEntryCount);
  for (Index i = 0; i < kEntryCount; ++i) entries[i] = function(i);
  return entries;
}

template <class Function>
double sum_entries(Function function) {
  const Entries entries = generate_entries(function);
  return std::accumulate(entries.begin(), entries.end(), 0.0);
}

/// Returns values in [-1, 1) that float32 represents exactly.
inline Entries generate_random_entries(std::uint64_t seed) {
  return generate_entries(
      [=](Index i) { return hash_counter(seed << 32 | i) % 4096 / 2048.0 - 1; });
}

inline StridedView make_view(const Entries& entries) {
  return {entries.data(), ElementType::float64, kShape, {kShape[1] * kShape[2], kShape[2], 1}};
}

/// Weighted, bounded least squares. The slice with index 5 in mode 1 has no observed entry.
struct AdmmFixture {
  AdmmFixture(Executor& executor, ScalarType scalar_type)
      : executor(executor), kernels(executor.admm()), scalar_type(scalar_type) {
    Entries values = y, mask(kEntryCount, 1), weights = w;
    for (Index i = 0; i < kEntryCount; ++i) {
      if (i % 7 == 0) values[i] = kNaN;
      if (i / kShape[2] % kShape[1] == 5) mask[i] = 0;
      if (i % 7 == 0 || mask[i] == 0 || w[i] == 0) y[i] = w[i] = 0;
    }
    const Entries lower(kEntryCount, kLowerBound), upper(kEntryCount, kUpperBound);
    storage = {upload(values), upload(mask), upload(weights), upload(lower), upload(upper)};
    arrays = {StridedView(storage[0]), StridedView(storage[1]), StridedView(storage[2]),
              StridedView(storage[3]), StridedView(storage[4]), 2};
  }

  Tensor upload(const Entries& entries) const {
    return backend::copy_tensor(executor, make_view(entries), scalar_type);
  }
  Entries download(const Tensor& tensor) const {
    Entries entries(tensor.size());
    kernels.copy_to_host(StridedView(tensor), entries);
    return entries;
  }
  bool is_close(double actual, double expected) const {
    const double tolerance = scalar_type == ScalarType::float32 ? 2e-5 : 1e-10;
    return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  }
  /// Returns whether entry i of `tensor` is close to `get_expected(i)` for every i.
  template <class Function>
  bool matches(const Tensor& tensor, Function get_expected) const {
    const Entries actual = download(tensor);
    return sum_entries([&](Index i) { return !is_close(actual[i], get_expected(i)); }) == 0;
  }

  Executor& executor;
  backend::AdmmKernels& kernels;
  ScalarType scalar_type;
  Entries y = generate_random_entries(1);  // 0 where missing, like `w`
  Entries w = generate_entries([](Index i) { return i % 5 * 0.5; });
  std::vector<Tensor> storage;
  backend::ObservationArrays arrays;
  backend::EntrywiseTerm term{&arrays, loss::Squared{}};
};

/// Calls `run_tests(fixture)` for each back end, thread count and scalar type.
template <class Function>
void for_each_fixture(Function run_tests) {
  for (int thread_count : {1, 2}) {
    backend::cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : {ScalarType::float32, ScalarType::float64}) {
      run_tests(AdmmFixture(executor, scalar_type));
    }
  }
}

}  // namespace schatten::testing
