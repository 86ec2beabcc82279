// The regularized CP and Tucker fits and the mixture fit impute tensors of known low rank.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/tensor_operations.hpp"
#include "factor/cp/learned_prior.hpp"
#include "factor/mixture/fit.hpp"
#include "factor/tucker/decomposition.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using factor::FactorData;
using Matrices = std::vector<Eigen::MatrixXd>;

const Shape kShape = {16, 14, 12};
constexpr double kNoise = 0.01;
constexpr unsigned kPercentMissing = 40;

/// Returns a noisy copy of `expected` with missing entries, as the solvers take it.
FactorData create_data(Executor& executor, const Values& expected, ScalarType scalar_type) {
  const Tensor x =
      make_tensor(corrupt_values(expected, kNoise, kPercentMissing), kShape, scalar_type);
  return FactorData::from_array(executor, StridedView(x), {});
}

Values expand_decomposition(Executor& executor, const factor::tucker::Decomposition& model) {
  Tensor tensor = model.core;
  for (int mode = 0; mode < tensor.order(); ++mode)
    tensor = backend::compute_mode_product(executor, tensor, mode, model.factors[mode]);
  return read_values(tensor);
}

void test_cp_removes_spare_component(Executor& executor, ScalarType scalar_type) {
  const Values expected = make_low_rank(kShape);
  FactorData data = create_data(executor, expected, scalar_type);
  Matrices factors;
  for (Index length : kShape) {
    Eigen::MatrixXd rows = 0.3 * make_random_matrix(3, length, 10 + factors.size());
    rows.topRows(2) += 2 * make_random_matrix(2, length, factors.size());
    rows.row(2) *= 0.1;
    factors.push_back(rows);
  }
  CHECK(compute_relative_distance(compute_cp_values(factors), expected) > 10 * kNoise);
  factors = factor::cp::run_prior_sweeps(executor, data, factors,
                                         {.sigma = 2 * kNoise, .sweep_count = 200});
  CHECK(factors[0].rows() == 2);
  CHECK(compute_relative_distance(compute_cp_values(factors), expected) < kNoise);
}

void test_tucker_rounds_impute_from_hosvd(Executor& executor, ScalarType scalar_type) {
  using namespace factor::tucker;
  const Values expected = make_low_rank(kShape);
  FactorData data = create_data(executor, expected, scalar_type);
  const Decomposition start = decompose_at_ranks(executor, data, {2, 2, 2}, {});
  CHECK(compute_relative_distance(expand_decomposition(executor, start), expected) > 10 * kNoise);
  const RidgeRoundSpec spec{.max_rounds = 40, .sweeps_per_round = 4, .tol = 1e-3};
  const Decomposition fit =
      decompose_with_ridge(executor, data, StridedView(start.core), start.factors, spec);
  CHECK(fit.n_iter < spec.max_rounds);
  const double error = compute_relative_distance(expand_decomposition(executor, fit), expected);
  CHECK(error < kNoise);

  // The predicted error agrees with the actual one, and is proportional to the noise level.
  const auto predict_error = [&](double sigma) {
    return estimate_imputation_error(executor, data, StridedView(fit.core), fit.factors, sigma);
  };
  const double rms = data.scale_factor * std::sqrt(data.squared_norm / data.n_observed);
  const double sigma = fit.relative_error * rms;
  CHECK(std::abs(std::log(predict_error(sigma) / (error * rms))) < std::log(1.5));
  CHECK(std::abs(predict_error(2 * sigma) / predict_error(sigma) - 2) < 0.05);
}

/// Returns the sum of two tensors, of which one has rank 1 in mode 0 and the other in mode 2.
Values make_mixture(Executor& executor) {
  Values sum(count_entries(kShape));
  for (int mode : {0, 2}) {
    Shape shape = kShape;
    shape[mode] = 1;
    const Eigen::MatrixXd entries = make_random_matrix(count_entries(shape), 1, mode);
    const Tensor core = make_tensor({entries.data(), entries.data() + entries.size()}, shape);
    const Values term = read_values(backend::compute_mode_product(
        executor, core, mode, 4 * make_random_matrix(kShape[mode], 1, 5 + mode)));
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
  }
  return sum;
}

void test_mixture_imputes_from_zeros(Executor& executor, ScalarType scalar_type) {
  using namespace factor::mixture;
  const Values expected = make_mixture(executor);
  FactorData data = create_data(executor, expected, scalar_type);
  const Tensor start = make_tensor(Values(expected.size()), kShape, scalar_type);
  const MixtureResult fit = fit_mixture(executor, data, StridedView(start), {},
                                        {.ranks = {1, 0, 1}, .max_sweeps = 300, .tol = 1e-4});
  CHECK(compute_relative_distance(read_values(fit.tensor, data.order), expected) < kNoise);
  CHECK(fit.bases.size() == 2 && !fit.bases.contains(1));
  for (const auto& [mode, basis] : fit.bases) CHECK(std::abs(basis.norm() - 1) < 1e-5);
}

}  // namespace

int main() {
  cpu::CpuExecutor executor(2);
  for (ScalarType scalar_type : kScalarTypes) {
    test_cp_removes_spare_component(executor, scalar_type);
    test_tucker_rounds_impute_from_hosvd(executor, scalar_type);
    test_mixture_imputes_from_zeros(executor, scalar_type);
  }
}
