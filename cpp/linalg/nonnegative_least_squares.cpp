#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::linalg {
namespace {

struct PivotingOptions {
  /// Iterations without fewer infeasible variables, after which one variable is exchanged at a
  /// time.
  int max_stalled_iterations = 3;
  /// A negative gradient below this fraction of the largest right-hand side is rounding error.
  double gradient_tolerance = 1e-13;
  /// The iteration limit, which ends cycles due to rounding, is base + per_variable * n.
  Index base_iteration_limit = 20, iteration_limit_per_variable = 2;
};
constexpr PivotingOptions kOptions;

}  // namespace

void solve_cholesky(MatrixMap factor, VectorMap x) {
  const Index n = x.size();
  for (Index j = 0; j < n; ++j) {
    x[j] /= factor(j, j);
    x.tail(n - j - 1) -= x[j] * factor.col(j).tail(n - j - 1);
  }
  for (Index j = n - 1; j >= 0; --j) {
    x[j] = (x[j] - factor.col(j).tail(n - j - 1).dot(x.tail(n - j - 1))) / factor(j, j);
  }
}

bool solve_nonnegative_least_squares(MatrixMap hessian, VectorMap rhs, VectorMap x,
                                     Scratch scratch) {
  const Index n = x.size();
  if (n == 0) return true;
  bool* is_free = scratch.allocate_array<bool>(n);
  Index *free_indices = scratch.allocate_array<Index>(n),
        *infeasible = scratch.allocate_array<Index>(n);
  double *factor_entries = scratch.allocate_array<double>(n * n),
         *solution_entries = scratch.allocate_array<double>(n);
  VectorMap candidate = allocate_vector(scratch, n);
  for (Index i = 0; i < n; ++i) is_free[i] = x[i] > 0;
  const double tolerance = kOptions.gradient_tolerance * rhs.cwiseAbs().maxCoeff();

  Index min_infeasible_count = n + 1;
  int remaining_attempts = kOptions.max_stalled_iterations;
  const Index max_iterations =
      kOptions.base_iteration_limit + kOptions.iteration_limit_per_variable * n;
  for (Index iteration = 0; iteration < max_iterations; ++iteration) {
    Index free_count = 0, infeasible_count = 0;
    for (Index i = 0; i < n; ++i) {
      if (is_free[i]) free_indices[free_count++] = i;
    }
    MatrixMap factor(factor_entries, free_count, free_count);
    VectorMap solution(solution_entries, free_count);
    for (Index j = 0; j < free_count; ++j) {
      solution[j] = rhs[free_indices[j]];
      for (Index i = j; i < free_count; ++i)
        factor(i, j) = hessian(free_indices[i], free_indices[j]);
    }
    if (!lapack::potrf(free_count, factor.data())) return false;
    solve_cholesky(factor, solution);
    candidate.setZero();
    for (Index j = 0; j < free_count; ++j) candidate[free_indices[j]] = solution[j];

    for (Index i = 0; i < n; ++i) {
      if (is_free[i] ? candidate[i] < 0 : hessian.col(i).dot(candidate) < rhs[i] - tolerance)
        infeasible[infeasible_count++] = i;
    }
    if (infeasible_count == 0) break;
    remaining_attempts = infeasible_count < min_infeasible_count ? kOptions.max_stalled_iterations
                                                                 : remaining_attempts - 1;
    min_infeasible_count = select_min(min_infeasible_count, infeasible_count);
    for (Index j = remaining_attempts < 0 ? infeasible_count - 1 : 0; j < infeasible_count; ++j)
      is_free[infeasible[j]] = !is_free[infeasible[j]];
  }
  x = candidate.cwiseMax(0);
  return true;
}

}  // namespace schatten::linalg
