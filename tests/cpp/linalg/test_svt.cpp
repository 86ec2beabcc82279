// Singular value thresholding by each method, and the checks of a truncated SVD.
#include "backend/cpu/cpu_executor.hpp"
#include "linalg/svt.hpp"
#include "linalg/truncation_check.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using linalg::SvdMethod;

const Shape kShapes[] = {{1, 1}, {70, 37, 33}, {40, 700, 3}, {3, 2, 1, 900}};

void test_thresholded_values(Executor& executor, const Tensor& x, int mode) {
  const double tolerance = x.scalar_type() == ScalarType::float32 ? 1e-4 : 1e-9;
  const StridedView array(x);
  const Values values = linalg::compute_singular_values(executor, array, mode, 0);
  const double threshold = 0.1 * values[0];
  Values expected;
  for (double value : values) expected.push_back(select_max(value - threshold, 0.0));
  for (SvdMethod method : {SvdMethod::gram, SvdMethod::truncated, SvdMethod::accurate}) {
    const Tensor out =
        linalg::SingularValueThresholder(method, 1e-10)(executor, array, mode, threshold);
    const StridedView result =
        StridedView(out).transpose_modes(invert_order(array.get_storage_order()));
    CHECK(compute_relative_distance(linalg::compute_singular_values(executor, result, mode, 0),
                                    expected) < tolerance);
  }
}

/// The matrix is diagonal, with a leading value of 10 and a remainder of spectral norm 1.
void test_truncation_checks(Executor& executor, ScalarType scalar_type) {
  constexpr Index kSize = 100;
  Values entries(kSize * kSize);
  for (Index i = 0; i < kSize; ++i) entries[i * kSize + i] = 0.9 * i / kSize;
  entries.front() = 10;
  entries.back() = 1;
  const Tensor x = make_tensor(entries, {kSize, kSize}, scalar_type);
  Eigen::MatrixXd basis = Eigen::MatrixXd::Identity(kSize, 1);
  Eigen::VectorXd values = Eigen::VectorXd::Constant(1, 10);
  const linalg::TruncatedSvd svd{x, Unfolding::from_mode(x.shape(), 0), make_map(basis),
                                 make_map(values)};

  CHECK(linalg::is_remainder_below_threshold(executor, svd, 1.01, 100));
  CHECK(!linalg::is_remainder_below_threshold(executor, svd, 1.01, 2));
  CHECK(!linalg::is_remainder_below_threshold(executor, svd, 0.9999, 100));

  const linalg::SubspaceResidual exact = linalg::compute_subspace_residual(executor, svd);
  CHECK(exact.error_bound == 0 && exact.captured_squared_norm == 100);
  basis(0, 0) = std::cos(1e-3);
  basis(1, 0) = std::sin(1e-3);
  CHECK(std::abs(linalg::compute_subspace_residual(executor, svd).error_bound - 1e-2) < 1e-4);
}

void test_rejects_sizes_beyond_lapack_integers(Executor& executor) {
  double a = 0;
  CHECK(throws<std::length_error>(
      [&] { lapack::syevd(true, 32767, &a, &a, executor.create_scratch()); }));
  CHECK(throws<std::length_error>(
      [&] { lapack::gesdd(23170, 23170, &a, &a, &a, &a, executor.create_scratch()); }));
  CHECK(
      throws<std::length_error>([&] { lapack::syrk(false, 1, Index{1} << 31, &a, 1, a, &a, 1); }));
}

}  // namespace

int main() {
  cpu::CpuExecutor executor(3);
  for (ScalarType scalar_type : kScalarTypes) {
    for (const Shape& shape : kShapes) {
      const Tensor x = make_tensor(corrupt_values(make_low_rank(shape), 0.01), shape, scalar_type);
      for (int mode = 0; mode < x.order(); ++mode) test_thresholded_values(executor, x, mode);
    }
    test_truncation_checks(executor, scalar_type);
  }
  test_rejects_sizes_beyond_lapack_integers(executor);
}
