// The CP and Tucker kernels on complex tensors, against plain loops.
#include <complex>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/cp_kernels.hpp"
#include "backend/kernels/tucker_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using Complex = std::complex<double>;

constexpr Index kRank = 3;
const Shape kLengths = {4, 5, 30};

Complex get_entry(const Eigen::MatrixXd& matrix, Index row, Index column) {
  return {matrix(2 * row, column), matrix(2 * row + 1, column)};
}

Tensor make_complex_tensor(const Eigen::MatrixXd& parts) {
  const Tensor x(PartitionedShape(kLengths).to_complex(), ScalarType::float64);
  x.store(0, x.size(), parts.data());
  return x;
}

void test_cp_kernels(Executor& executor) {
  const Eigen::MatrixXd entries = make_random_matrix(2, count_entries(kLengths), 0);
  const Tensor x = make_complex_tensor(entries);
  std::vector<Eigen::MatrixXd> factors;
  for (Index length : kLengths) factors.push_back(make_random_matrix(2 * kRank, length, length));
  factors.push_back(Eigen::Matrix2d::Identity().replicate(kRank, 1));
  const Eigen::MatrixXd* const list[] = {&factors[0], &factors[1], &factors[2], &factors[3]};

  std::vector<Eigen::MatrixXd> expected;
  for (Index length : kLengths) expected.push_back(Eigen::MatrixXd::Zero(2 * kRank, length));
  double squared_residual = 0;
  for (Index e = 0; e < entries.cols(); ++e) {
    const Index index[] = {e / 150, e / 30 % 5, e % 30};
    Complex model = 0;
    for (Index r = 0; r < kRank; ++r) {
      const auto get_row = [&](int k) { return get_entry(factors[k % 3], r, index[k % 3]); };
      model += get_row(0) * get_row(1) * std::conj(get_row(2));
      for (int k = 0; k < 3; ++k) {
        const Complex term = get_entry(entries, 0, e) * get_row(k + 1) * get_row(k + 2);
        expected[k](2 * r, index[k]) += term.real();
        expected[k](2 * r + 1, index[k]) += term.imag();
      }
    }
    squared_residual += std::norm(get_entry(entries, 0, e) - model);
  }
  CHECK(std::abs(executor.cp().compute_cp_residual(x, 1, list, 2) / squared_residual - 1) < 1e-12);
  for (int mode = 0; mode < 3; ++mode) {
    const backend::ModeGroup group = mode < 2 ? backend::ModeGroup{0, 2} : backend::ModeGroup{2, 4};
    const Tensor partial({mode < 2 ? 20 : 60, 2 * kRank}, ScalarType::float64);
    Eigen::MatrixXd result(2 * kRank, kLengths[mode]);
    executor.cp().contract_khatri_rao(x, list, group, partial);
    executor.cp().contract_partial_result(x.shape(), partial, list, group, mode, make_map(result));
    CHECK((result - expected[mode]).norm() < 1e-12 * result.norm());
  }
}

void test_missing_entry_kernels(Executor& executor) {
  Eigen::MatrixXd entries = make_random_matrix(2, count_entries(kLengths), 0);
  entries(0, 0) = entries(1, 1) = kNaN;
  const Index observed_count = entries.cols() - 2;
  const Eigen::MatrixXd mean = entries.rightCols(observed_count).rowwise().mean();
  const Tensor x = make_complex_tensor(entries), out(x.shape(), ScalarType::float64);
  const auto mask = executor.tucker().copy_observed_entries(StridedView(x), {}, out).mask;
  CHECK(mask.observed_count == 2 * observed_count);
  CHECK(std::abs(executor.tucker().impute_mean(out, mask) - get_entry(mean, 0, 0)) < 1e-14);
  const Values imputed = read_values(out);
  for (int i = 0; i < 4; ++i) CHECK(std::abs(imputed[i] - mean(i % 2)) < 1e-14);
  const backend::CooEntries observed = executor.cp().extract_observed_entries(out, mask);
  CHECK(observed.values == Values(entries.data() + 4, entries.data() + entries.size()));
  CHECK(std::ssize(observed.coordinates) == 3 * observed_count && observed.coordinates[2] == 2);
}

}  // namespace

int main() {
  cpu::CpuExecutor executor(2);
  test_cp_kernels(executor);
  test_missing_entry_kernels(executor);
}
