// `SliceKernels` thresholds matrices whose singular vectors are known. On one thread there are
// enough of them for the batched eigensolver.
#include <complex>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/slice_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::backend;
using namespace schatten::samples;

constexpr Index kRows = 13, kCols = 17, kSliceCount = 5;

double get_singular_value(Index k, Index slice) { return (kRows - k) * (0.3 * slice + 1); }

/// Returns entry i of vector k of the DCT, with a phase that depends on i if `field` is complex.
std::complex<double> get_basis_entry(Index i, Index k, Index length, Field field) {
  const double entry =
      std::sqrt((k == 0 ? 1.0 : 2.0) / length) * std::cos(std::acos(-1) * k * (i + 0.5) / length);
  return entry * std::polar(1.0, field == Field::complex ? double(i * i) : 0.0);
}

/// Returns a tensor of shape (cols, slices, rows) whose singular values are reduced by `threshold`.
/// Its last slice is the conjugate of the one before.
Values compute_entries(Field field, double threshold) {
  Values entries;
  for (Index index = 0; index < kCols * kSliceCount * kRows; ++index) {
    const Index i = index % kRows, slice = index / kRows % kSliceCount,
                j = index / kRows / kSliceCount;
    std::complex<double> entry;
    for (Index k = 0; k < kRows; ++k) {
      entry += std::max(get_singular_value(k, std::min<Index>(slice, 3)) - threshold, 0.0) *
               get_basis_entry(i, k, kRows, field) * get_basis_entry(j, k, kCols, field);
    }
    entries.push_back(entry.real());
    if (field == Field::complex) entries.push_back(slice == 4 ? -entry.imag() : entry.imag());
  }
  return entries;
}

void test_thresholding(Executor& executor, ScalarType scalar_type, Field field, double max_error,
                       double threshold) {
  const PartitionedShape shape = {kCols, kSliceCount, kRows};
  const Tensor x(field == Field::complex ? shape.to_complex() : shape, scalar_type);
  x.store(0, x.size(), compute_entries(field, 0).data());
  const Index parts = get_part_count(field), stride = parts * kRows;
  const SliceOffsets slices[] = {{0}, {stride}, {2 * stride}, {3 * stride, 4 * stride}};
  const SliceBatch batch{slices, kRows, kCols, parts, kSliceCount * stride};
  const double tolerance = std::max(1e3 * get_unit_roundoff(scalar_type), max_error);
  const auto method = max_error > 0 ? SliceSvdMethod::gram : SliceSvdMethod::accurate;
  const Eigen::MatrixXd expected = Eigen::MatrixXd::NullaryExpr(
      kRows, 4, [](Index k, Index slice) { return get_singular_value(k, slice); });
  Eigen::MatrixXd values(kRows, 4);
  executor.slice().compute_slice_values(x, batch, method, make_map(values));
  CHECK(values.isApprox(expected, tolerance));
  values.setZero();
  executor.slice().threshold_slices(x, batch, threshold, max_error, make_map(values));
  CHECK(values.isApprox(expected, tolerance));
  CHECK(compute_relative_distance(read_values(x), compute_entries(field, threshold)) < tolerance);
}

void test_field_conversion(Executor& executor, ScalarType scalar_type) {
  const Tensor x = make_tensor({1, 2, 3}, {3}, scalar_type), z(x.shape().to_complex(), scalar_type);
  executor.slice().convert_field(x, z);
  CHECK(read_values(z) == Values({1, 0, 2, 0, 3, 0}));
  z.store(0, 6, Values{4, 5, 6, 7, 8, 9}.data());
  executor.slice().convert_field(z, x);
  CHECK(read_values(x) == Values({4, 6, 8}));
}

}  // namespace

int main() {
  for (int thread_count : {1, 2}) {
    backend::cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      test_field_conversion(executor, scalar_type);
      for (double max_error : {0.0, 1e-12, 1e-4}) {
        for (double threshold : {1.5, 12.5}) {
          test_thresholding(executor, scalar_type, Field::real, max_error, threshold);
          test_thresholding(executor, scalar_type, Field::complex, max_error, threshold);
        }
      }
    }
  }
}
