// The solvers for sparse (COO) entries, at ranks below and above the width of a vector register.
#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_executor.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "check.hpp"
#include "convex/sparse/latent_solver.hpp"
#include "factor/cp/variational.hpp"

using namespace schatten;
using namespace schatten::convex::sparse;

namespace {

constexpr double kNoiseAmplitude = 0.02;  // the noise is uniform between plus and minus this

/// About `observed_fraction` of the entries of a noisy matrix of rank 2, in column-major order.
struct SparseMatrix {
  Eigen::MatrixXd dense;  // zero at missing entries
  std::vector<factor::Coordinate> coords;
  std::vector<double> values;

  SparseMatrix(Index row_count, Index column_count, double observed_fraction)
      : dense(Eigen::MatrixXd::Zero(row_count, column_count)) {
    Eigen::MatrixXd left(row_count, 2), right(column_count, 2), uniform = dense, noise = dense;
    std::uint64_t seed = 0;
    for (Eigen::MatrixXd* matrix : {&left, &right, &uniform, &noise}) {
      fill_random(make_map(*matrix), ++seed);
    }
    for (Index j = 0; j < column_count; ++j) {
      for (Index i = 0; i < row_count; ++i) {
        if (std::abs(uniform(i, j)) > observed_fraction) continue;
        dense(i, j) = left.row(i).dot(right.row(j)) + kNoiseAmplitude * noise(i, j);
        coords.insert(coords.end(), {factor::Coordinate(i), factor::Coordinate(j)});
        values.push_back(dense(i, j));
      }
    }
  }
};

/// Owns the arrays of a `FibreIndex`.
struct FibreArrays {
  std::vector<std::uint32_t> starts, rows, entry_indices;
  Index length;

  FibreArrays(const SparseMatrix& matrix, int mode)
      : entry_indices(matrix.values.size()),
        length(mode == 0 ? matrix.dense.rows() : matrix.dense.cols()) {
    const auto get_fibre = [&](std::uint32_t entry) { return matrix.coords[2 * entry + 1 - mode]; };
    std::iota(entry_indices.begin(), entry_indices.end(), 0);
    std::ranges::stable_sort(entry_indices, {}, get_fibre);
    for (std::uint32_t i = 0; i < entry_indices.size(); ++i) {
      if (i == 0 || get_fibre(entry_indices[i]) != get_fibre(entry_indices[i - 1])) {
        starts.push_back(i);
      }
      rows.push_back(matrix.coords[2 * entry_indices[i] + mode]);
    }
    starts.push_back(std::uint32_t(entry_indices.size()));
  }

  FibreIndex get_index() const { return {length, starts, rows.data(), entry_indices.data()}; }
};

LatentSolution solve_from_zero(Executor& executor, const LatentProblem& problem,
                               const RankGrowthCallback& may_grow = {}) {
  Factors factors;
  for (const FibreIndex& mode : problem.modes) factors.emplace_back(mode.length, 0);
  return solve_latent(executor, problem, factors, {}, may_grow);
}

/// The two unfoldings of a matrix have the same singular values.
void test_objective_is_independent_of_modes(const SparseMatrix& matrix, double threshold) {
  cpu::CpuExecutor executor(2);
  const FibreArrays columns(matrix, 0), rows(matrix, 1);
  const LatentProblem two_modes{
      {columns.get_index(), rows.get_index()}, matrix.values, {threshold, threshold}};
  const convex::Solution expected = solve_from_zero(executor, two_modes).summary;
  CHECK(expected.status == convex::SolverStatus::converged);
  for (const FibreIndex& mode : two_modes.modes) {
    LatentProblem one_mode{{mode}, matrix.values, {threshold}};
    const LatentSolution solution = solve_from_zero(executor, one_mode);
    CHECK(std::abs(solution.summary.objective / expected.objective - 1) < 1e-4);
    CHECK(solution.is_estimate == (mode.length > 500));
    one_mode.thresholds[0] /= 10;
    const auto refit = refit_latent(executor, one_mode, solution.components.factors, 1e-3, 5);
    CHECK(refit.factors[0].norm() > solution.components.factors[0].norm());
  }
}

void test_rejected_rank_growth_ends_solve(const SparseMatrix& matrix) {
  cpu::CpuExecutor executor(2);
  const FibreArrays columns(matrix, 0);
  int call_count = 0;
  const auto reject_growth = [&](const std::vector<Index>& ranks, double byte_count) {
    CHECK(ranks[0] > 0 && byte_count > 0);
    ++call_count;
    return false;
  };
  const LatentSolution solution =
      solve_from_zero(executor, {{columns.get_index()}, matrix.values, {0.02}}, reject_growth);
  CHECK(call_count == 1);
  CHECK(solution.components.factors[0].cols() == 0);
  CHECK(solution.summary.status == convex::SolverStatus::iteration_limit);
}

void test_spectrum_matches_dense_matrix(const SparseMatrix& matrix) {
  cpu::CpuExecutor executor(2);
  Eigen::MatrixXd gram = matrix.dense.transpose() * matrix.dense;
  Eigen::VectorXd eigenvalues(gram.rows());
  decompose_symmetric(make_map(gram), make_map(eigenvalues), executor.create_scratch());
  const FibreArrays columns(matrix, 0);
  const double* values = matrix.values.data();
  const double norm = compute_spectral_norm(executor, columns.get_index(), values, 1e-8);
  CHECK(std::abs(norm * norm / eigenvalues[0] - 1) < 1e-7);
  const Eigen::MatrixXd vectors = compute_leading_vectors(executor, columns.get_index(), values, 9);
  CHECK(std::abs((matrix.dense.transpose() * vectors.col(0)).norm() / norm - 1) < 1e-3);
}

void test_variational_bayes_estimates_noise(const SparseMatrix& matrix, Index rank) {
  cpu::CpuExecutor executor(2);
  const Shape shape = {matrix.dense.rows(), matrix.dense.cols()};
  const auto data =
      factor::FactorData::from_entries(executor, shape, matrix.coords.data(), matrix.values, false);
  factor::cp::Posterior posterior{.noise = 0.01};
  for (const Index length : shape) {
    fill_random(make_map(posterior.means.emplace_back(rank + 1, length)), length);
    posterior.variances.push_back(Eigen::MatrixXd::Zero(rank + 1, length));
  }
  std::vector<double> variance_weights(40, 1);
  std::fill_n(variance_weights.begin(), 8, 0.1);
  factor::cp::refine_posterior(executor, data, posterior, variance_weights);
  const double expected_deviation = kNoiseAmplitude / std::sqrt(3.0);
  CHECK(std::abs(data.scale_factor * std::sqrt(posterior.noise) / expected_deviation - 1) < 0.2);
}

}  // namespace

int main() {
  const SparseMatrix small(40, 30, 0.5), tall(520, 70, 0.5);
  test_objective_is_independent_of_modes(small, 0.02);
  test_objective_is_independent_of_modes(tall, 1);
  test_rejected_rank_growth_ends_solve(small);
  test_spectrum_matches_dense_matrix(small);
  test_spectrum_matches_dense_matrix(tall);
  for (const Index rank : {6, 7}) test_variational_bayes_estimates_noise(small, rank);
}
