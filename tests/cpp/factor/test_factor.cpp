// CP, coupled and Tucker fits recover tensors of rank 2, on two threads.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "factor/cp/als.hpp"
#include "factor/cp/group_mean_term.hpp"
#include "factor/cp/initialization.hpp"
#include "factor/tucker/fit.hpp"
#include "factor/tucker/hosvd.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;

constexpr double kNoise = 0.01;
const factor::StoppingCriteria kStopping{300, 1e-4};

factor::cp::Factors create_initial_factors(Executor& executor, factor::FactorData& data,
                                           double ridge = 0) {
  factor::cp::Factors factors;
  for (const Eigen::MatrixXd& rows :
       factor::cp::compute_spectral_initialization(executor, data, 2, 0)) {
    factors.push_back({rows, Eigen::VectorXd::Constant(rows.cols(), ridge)});
  }
  return factors;
}

Values compute_cp_estimate(Executor& executor, factor::FactorData data, bool nonnegative = false) {
  std::vector<int> factor_indices(data.shape.size());
  std::iota(factor_indices.begin(), factor_indices.end(), 0);
  factor::cp::Factors factors = create_initial_factors(executor, data);
  for (factor::cp::Factor& factor : factors) {
    factor.nonnegative = nonnegative;
    if (nonnegative) factor.rows = factor.rows.cwiseAbs();
  }
  const auto term = factor::cp::make_tensor_fit_term(executor, data, factor_indices);
  factor::cp::Term* const terms[] = {term.get()};
  factor::cp::AlsResult fit = factor::cp::run_als(executor, terms, factors, kStopping,
                                                  data.scalar_type(), data.has_missing());
  for (const Eigen::MatrixXd& rows : fit.factors) CHECK(!nonnegative || rows.minCoeff() >= 0);
  fit.factors[0] *= data.scale_factor;
  return compute_cp_values(fit.factors);
}

Values compute_tucker_estimate(Executor& executor, const factor::FactorData& data,
                               factor::tucker::TuckerModel initial_model) {
  const factor::tucker::TuckerResult fit =
      factor::tucker::fit_tucker(executor, data, std::move(initial_model), kStopping);
  const Tensor out(data.shape, data.scalar_type());
  factor::tucker::reconstruct_tensor(executor, fit.model, out);
  backend::scale_tensor(executor, out, data.scale_factor);
  return read_values(out, data.order);
}

void test_recovers_dense_tensor(const Shape& shape, ScalarType scalar_type,
                                unsigned percent_missing) {
  cpu::CpuExecutor executor(2);
  const Values expected = make_low_rank(shape);
  const Tensor x =
      make_tensor(corrupt_values(expected, kNoise, percent_missing), shape, scalar_type);
  const auto create_data = [&] {
    return factor::FactorData::from_array(executor, StridedView(x), {});
  };
  CHECK(compute_relative_distance(compute_cp_estimate(executor, create_data()), expected) < kNoise);
  for (bool exact : {false, true}) {
    const factor::FactorData data = create_data();
    const factor::tucker::TuckerModel initial_model =
        factor::tucker::truncate_to_ranks(executor, data, Shape(shape.size(), 2), exact);
    CHECK(compute_relative_distance(compute_tucker_estimate(executor, data, initial_model),
                                    expected) < kNoise);
  }
}

void test_tucker_selects_ranks_and_warm_starts(ScalarType scalar_type) {
  cpu::CpuExecutor executor(2);
  const Shape shape = {9, 8, 7};
  const Values expected = make_low_rank(shape);
  const Tensor x = make_tensor(corrupt_values(expected, kNoise), shape, scalar_type);
  const factor::FactorData data = factor::FactorData::from_array(executor, StridedView(x), {});
  const factor::tucker::TuckerModel model =
      factor::tucker::truncate_to_error(executor, data, 1e-3 * data.squared_norm);
  CHECK((model.core.shape() == Shape{2, 2, 2}));

  const Tensor incomplete = make_tensor(corrupt_values(expected, kNoise, 20), shape, scalar_type);
  factor::FactorData incomplete_data =
      factor::FactorData::from_array(executor, StridedView(incomplete), {});
  backend::scale_tensor(executor, model.core, data.scale_factor / incomplete_data.scale_factor);
  factor::tucker::impute_from_model(executor, incomplete_data, model);
  const Values estimate = compute_tucker_estimate(
      executor, incomplete_data,
      factor::tucker::project_onto_factors(executor, incomplete_data, model.factors));
  CHECK(compute_relative_distance(estimate, expected) < kNoise);
}

void test_recovers_sparse_tensor(bool absent_is_zero) {
  cpu::CpuExecutor executor(2);
  const Shape shape = {20, 15, 10};
  std::vector<Eigen::MatrixXd> factors;
  for (Index length : shape) factors.push_back(make_random_matrix(2, length, length).cwiseMax(0));
  const Values expected = compute_cp_values(factors),
               masked_values = corrupt_values(expected, 0, 30);
  std::vector<factor::Coordinate> coordinates;
  Values values;
  for (factor::Coordinate i = 0; i < expected.size(); ++i) {
    if (absent_is_zero ? expected[i] == 0 : std::isnan(masked_values[i])) continue;
    coordinates.insert(coordinates.end(), {i / 150, i / 10 % 15, i % 10});
    values.push_back(expected[i]);
  }
  for (bool nonnegative : {false, true}) {
    factor::FactorData data = factor::FactorData::from_entries(executor, shape, coordinates.data(),
                                                               values, absent_is_zero);
    CHECK(compute_relative_distance(compute_cp_estimate(executor, std::move(data), nonnegative),
                                    expected) < 1e-3);
  }
}

void test_group_mean_term_matches_group_means() {
  cpu::CpuExecutor executor(2);
  const Shape shape = {4, 6, 5};
  const Tensor x = make_tensor(make_low_rank(shape), shape);
  factor::FactorData data = factor::FactorData::from_array(executor, StridedView(x), {});
  factor::cp::Factors factors = create_initial_factors(executor, data, 1e-6);
  factors.push_back({Eigen::MatrixXd::Zero(2, 2), Eigen::VectorXd::Constant(2, 1e-6)});
  const auto term = factor::cp::make_tensor_fit_term(executor, data, {0, 1, 2});
  factor::cp::GroupMeanTerm group_mean_term(3, 0, {1, -1, 1, 0}, 1);
  factor::cp::Term* const terms[] = {term.get(), &group_mean_term};
  const factor::cp::AlsResult fit =
      factor::cp::run_als(executor, terms, factors, kStopping, ScalarType::float64, false);
  const Eigen::MatrixXd &rows = fit.factors[0], &means = fit.factors[3];
  CHECK((means.col(1) - (rows.col(0) + rows.col(2)) / 2).norm() < 1e-3 * rows.norm());
}

}  // namespace

int main() {
  for (ScalarType scalar_type : kScalarTypes) {
    for (const Shape& shape : {Shape{40, 35, 20}, Shape{7, 6, 5, 4}, Shape{7, 300, 6}}) {
      for (unsigned percent_missing : {0, 20}) {
        test_recovers_dense_tensor(shape, scalar_type, percent_missing);
      }
    }
    test_tucker_selects_ranks_and_warm_starts(scalar_type);
  }
  test_recovers_sparse_tensor(false);
  test_recovers_sparse_tensor(true);
  test_group_mean_term_matches_group_means();
}
