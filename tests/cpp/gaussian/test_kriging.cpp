// Kriging and the Wiener filter agree with the dense Gaussian formulas, and recover a signal.
#include <Eigen/Cholesky>

#include "backend/cpu/cpu_executor.hpp"
#include "gaussian/kriging.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using Eigen::MatrixXd;
using Eigen::VectorXd;

const Shape kShape = {9, 8, 6};
const double kNoiseBound = 0.1, kSigma = kNoiseBound / std::sqrt(3);

gaussian::KrigingOptions make_options() {
  return {.max_rounds = 20,
          .refit_rounds = 0,
          .max_solver_iterations = 15,
          .solver_tolerance = 0.1,
          .initial_floor_ratio = 1,
          .floor_decay = 0.5,
          .floor_decay_gain = 0.03,
          .min_gain = 0.005,
          .min_noise_fraction = 0.5,
          .initial_noise_fraction = 0.5,
          .final_noise_factor = 1};
}

/// Returns the covariance of the signal in C order, in the units of the scaled data.
MatrixXd expand_covariance(const gaussian::KroneckerCovariance& covariance) {
  MatrixXd product = MatrixXd::Ones(1, 1);
  for (std::size_t k = 0; k < kShape.size(); ++k) {
    const MatrixXd& basis = covariance.bases[k];
    const Index n = kShape[k];
    MatrixXd factor = MatrixXd::Identity(n, n), expanded(product.rows() * n, product.rows() * n);
    if (basis.size()) factor = basis * covariance.variances[k].asDiagonal() * basis.transpose();
    for (Index i = 0; i < expanded.rows(); ++i) {
      for (Index j = 0; j < expanded.cols(); ++j) {
        expanded(i, j) = product(i / n, j / n) * factor(i % n, j % n);
      }
    }
    product = expanded;
  }
  return product;
}

/// Returns the posterior mean of the signal, given the entries of `data` outside `missing_mask`.
Values compute_posterior_mean(const gaussian::KroneckerCovariance& covariance, const Values& data,
                              const Values& missing_mask) {
  std::vector<Index> observed;
  for (Index i = 0; i < std::ssize(data); ++i) {
    if (missing_mask[i] == 0) observed.push_back(i);
  }
  const MatrixXd signal = expand_covariance(covariance);
  MatrixXd total = signal(observed, observed);
  total.diagonal().array() += covariance.noise_variance;
  const VectorXd values = Eigen::Map<const VectorXd>(data.data(), std::ssize(data))(observed);
  const VectorXd mean = signal(Eigen::all, observed) * total.llt().solve(values);
  return {mean.begin(), mean.end()};
}

void test_wiener_filter(Executor& executor, ScalarType scalar_type,
                        const std::vector<bool>& correlated, double sigma) {
  const Values truth = make_low_rank(kShape), data = corrupt_values(truth, kNoiseBound);
  const Tensor x = make_tensor(data, kShape, scalar_type);
  const auto [signal, state] = gaussian::apply_wiener_filter(executor, StridedView(x), correlated,
                                                             sigma, make_identity_order(3));
  const Values expected = compute_posterior_mean(state.covariance, data, Values(data.size()));
  CHECK(compute_relative_distance(read_values(signal), expected) < 1e-5);
  CHECK(compute_relative_distance(read_values(signal), truth) <
        0.6 * compute_relative_distance(data, truth));
  CHECK(std::abs(state.scale * std::sqrt(state.white_variance) / kSigma - 1) < 0.15);
}

void test_kriging(Executor& executor, const std::vector<bool>& correlated, bool has_fibres) {
  const Values truth = make_low_rank(kShape), data = corrupt_values(truth, kNoiseBound);
  Values start = data, missing_mask(data.size()), fibre_mask(data.size());
  gaussian::KrigingProblem problem{.correlated = correlated};
  for (Index i = 0; i < std::ssize(data); ++i) {
    fibre_mask[i] = has_fibres && hash_counter(i / kShape[2]) % 10 == 0;
    missing_mask[i] = fibre_mask[i] != 0 || hash_counter(i) % 5 == 0;
    if (missing_mask[i] == 0) continue;
    start[i] = 0;
    problem.holdout_indices.push_back(i);
  }
  const Tensor masks[] = {make_tensor(missing_mask, kShape), make_tensor(fibre_mask, kShape)};
  problem.start = make_tensor(start, kShape, ScalarType::float32);
  problem.missing_mask = StridedView(masks[0]);
  problem.fibre_mask = StridedView(masks[1]);
  if (has_fibres) problem.fibre_mode = 2;
  problem.holdout_values =
      Eigen::Map<const VectorXd>(data.data(), std::ssize(data))(problem.holdout_indices);

  gaussian::KrigingOptions options = make_options();
  const gaussian::KrigingResult fit = gaussian::fit_kriging(executor, problem, options);
  CHECK(compute_relative_distance(read_values(fit.signal), truth) <
        0.25 * compute_relative_distance(start, truth));

  problem.start = make_tensor(start, kShape, ScalarType::float32);
  options.max_solver_iterations = 200;
  options.solver_tolerance = 1e-6;
  const auto refit = gaussian::refit_kriging(executor, problem, options, fit.state);
  const Values expected = compute_posterior_mean(fit.state.covariance, data, missing_mask);
  CHECK(compute_relative_distance(read_values(refit.signal), expected) < 1e-4);
}

}  // namespace

int main() {
  cpu::CpuExecutor executor(2);
  for (const auto& correlated : {std::vector{true, true, true}, {false, true, true}}) {
    test_wiener_filter(executor, ScalarType::float32, correlated, kSigma);
    test_wiener_filter(executor, ScalarType::float64, correlated, 0);
    for (bool has_fibres : {false, true}) test_kriging(executor, correlated, has_fibres);
  }
}
