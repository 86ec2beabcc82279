// The variables of the sparse latent solver.
#pragma once

#include "base/matrix/dense_matrix.hpp"
#include "convex/sparse/options.hpp"
#include "convex/sparse/regression.hpp"

namespace schatten::convex::sparse {

/// The factors and their regression. The objective is
///
///     F(L) = the regression's minimum + sum_k threshold_k^2 |L_k|^2 / 2.
struct Iterate {
  std::span<const FibreIndex> modes;
  std::vector<double> thresholds;
  Factors factors;
  Regression regression;
  double regression_minimum = 0;
  /// Multiplies the tolerance of the regression, which underestimates its error by this factor. It
  /// is small when several modes represent the same large component.
  double tolerance_scale = 1;

  void solve_regression(Executor& executor, double tolerance) {
    regression_minimum = regression.solve(executor, factors, tolerance_scale * tolerance);
  }

  /// Returns F at the factors of the last `solve_regression`.
  double compute_objective() const {
    double total = regression_minimum;
    for (std::size_t k = 0; k < factors.size(); ++k) {
      total += thresholds[k] * thresholds[k] * factors[k].squaredNorm() / 2;
    }
    return total;
  }

  /// Returns the estimated absolute error of F after a regression to `tolerance`.
  double estimate_objective_error(double tolerance) const {
    return regression.get_rounding_error() + RegressionOptions().error_safety_factor * tolerance;
  }
};

/// Rotates the columns of `factor` to be orthogonal with descending norms, which preserves L L',
/// and drops negligible ones. Returns the norms, and sets `basis` to the normalized columns.
inline Eigen::VectorXd orthogonalize_columns(Executor& executor, Eigen::MatrixXd& factor,
                                             Eigen::MatrixXd& basis) {
  constexpr double kMinRelativeNorm = 1e-12;  // of the largest; smaller columns are rounding errors
  const Index rank = select_min(factor.rows(), factor.cols());
  Eigen::VectorXd norms(rank);
  basis.resize(factor.rows(), rank);
  if (rank == 0) return norms;
  Eigen::MatrixXd right_vectors(rank, factor.cols());
  lapack::gesdd(factor.rows(), factor.cols(), factor.data(), norms.data(), basis.data(),
                right_vectors.data(), executor.create_scratch());
  norms.conservativeResize((norms.array() > kMinRelativeNorm * norms[0]).count());
  basis.conservativeResize(Eigen::NoChange, norms.size());
  factor = basis * norms.asDiagonal();
  return norms;
}

}  // namespace schatten::convex::sparse
