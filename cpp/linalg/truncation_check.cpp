#include "linalg/truncation_check.hpp"

#include <cmath>
#include <numbers>

#include "base/matrix/complex_embedding.hpp"

namespace schatten::linalg {
namespace {

/// Returns r such that |u' V| < r has at most `failure_probability`, for any unit vector u and a
/// matrix V of `probe_count` columns with independent entries that are uniform on [-1, 1].
///
/// By Ball's bound on the sections of a cube, each entry of u' V has a density of at most
/// 1 / sqrt(2). So the probability is at most the volume of a ball of radius r / sqrt(2).
double compute_min_probe_overlap() {
  const double dimension = kTruncationCheckOptions.probe_count;
  const double unit_volume =
      std::pow(std::numbers::pi, dimension / 2) / std::tgamma(dimension / 2 + 1);
  return std::numbers::sqrt2 *
         std::pow(kTruncationCheckOptions.failure_probability / unit_volume, 1 / dimension);
}

/// Subtracts from `vectors` their projection on `basis`, and returns basis' vectors.
Eigen::MatrixXd project_out_basis(MatrixMap basis, Eigen::MatrixXd& vectors) {
  Eigen::MatrixXd coefficients = basis.transpose() * vectors;
  vectors.noalias() -= basis * coefficients;
  return coefficients;
}

}  // namespace

// Let H = U' X X' U and W = X' U H^(-1/2). Subtracting P X W W' from X decouples U from the
// remainder. Thresholding is nonexpansive, so that changes its result by at most the norm of
// P X W = P X X' U H^(-1/2). Using S for H^(1/2) adds at most the norm of their difference. Both
// terms are evaluated to first order in H - S^2.
SubspaceResidual compute_subspace_residual(Executor& executor, const TruncatedSvd& svd) {
  const Index rank = svd.basis.cols(), part_count = svd.unfolding.part_count();
  if (rank == 0) return {};
  Eigen::MatrixXd image(svd.basis.rows(), rank);
  executor.mode().apply_gram(svd.tensor, svd.unfolding, svd.basis, make_map(image));
  const Eigen::MatrixXd projected_gram = project_out_basis(svd.basis, image);

  const Eigen::VectorXd values = repeat_for_parts(svd.values, svd.unfolding.field);
  double coupling_error = 0, value_error = 0;  // squared Frobenius norms
  for (Index j = 0; j < rank; j += part_count) {
    const double squared_value = values[j] * values[j];
    coupling_error += image.col(j).squaredNorm() / squared_value;
    for (Index i = 0; i < rank; ++i) {
      const double difference = projected_gram(i, j) - (i == j ? squared_value : 0);
      value_error += std::pow(difference / (values[i] + values[j]), 2);
    }
  }
  return {.error_bound = std::sqrt(coupling_error) + std::sqrt(value_error),
          .captured_squared_norm = projected_gram.trace() / part_count};
}

// The Lanczos recurrence for B = P X X' P, started from a random matrix V and using the Frobenius
// inner product, yields polynomials p with |p(B) P V| = 1. If all of them so far are positive at
// t = threshold^2, they form a Sturm sequence without a root above t, and increase from there. A
// unit eigenvector u of B with an eigenvalue above t therefore has |u' V| <= 1 / p(t). The test
// accepts once that is improbably small. The argument needs no orthogonality between iterates.
// For complex X it applies to the embedding of B, with the even columns as V.
bool is_remainder_below_threshold(Executor& executor, const TruncatedSvd& svd, double threshold,
                                  int max_pass_count) {
  const Index rows = svd.basis.rows(), part_count = svd.unfolding.part_count();
  const Index probe_count = kTruncationCheckOptions.probe_count * part_count;
  Eigen::MatrixXd current(rows, probe_count), next(rows, probe_count);
  Eigen::MatrixXd previous = Eigen::MatrixXd::Zero(rows, probe_count);
  fill_random(make_map(current), kTruncationCheckOptions.seed);
  complete_embedding(make_map(current), svd.unfolding.field);
  project_out_basis(svd.basis, current);

  // `growth` is p(t) relative to the constant first polynomial.
  double off_diagonal = current.norm(), growth = 1, previous_growth = 0;
  const double required_growth = off_diagonal / std::sqrt(part_count) / compute_min_probe_overlap();
  for (int pass_count = 1; !(growth >= required_growth); ++pass_count) {
    current /= off_diagonal;
    executor.mode().apply_gram(svd.tensor, svd.unfolding, make_map(current), make_map(next));
    const double diagonal = current.cwiseProduct(next).sum();
    next -= diagonal * current + off_diagonal * previous;
    project_out_basis(svd.basis, next);
    const double unnormalized_growth =
        (threshold * threshold - diagonal) * growth - off_diagonal * previous_growth;
    if (!(unnormalized_growth > 0)) return false;
    off_diagonal = next.norm();
    previous_growth = std::exchange(growth, unnormalized_growth / off_diagonal);
    // Stop as soon as the mean rate of growth is too low to finish within `max_pass_count`.
    if (!(max_pass_count * std::log(growth) >= pass_count * std::log(required_growth))) {
      return false;
    }
    previous.swap(current);
    current.swap(next);
  }
  return true;
}

}  // namespace schatten::linalg
