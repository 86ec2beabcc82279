// The tangent space at one matrix D_k of the matrices with its rank, and the retraction from it.
//
// For complex data, the matrices here are real embeddings (base/matrix/complex_embedding.hpp).
// Indices and counts refer to the embedding, in which each eigenvalue appears twice.
#pragma once

#include "convex/newton/householder_rotation.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::newton {

/// D = basis diag(eigenvalues) basis'. Columns with eigenvalue 0 come last, and are candidates for
/// the range of D in the next eigenvalue fit.
struct Eigenpairs {
  Eigen::MatrixXd basis;
  Eigen::VectorXd eigenvalues;
};

/// The matrix D_k of each stored mode.
using Point = std::vector<Eigenpairs>;

/// All matrices are in the eigenbasis of D. A tangent vector is a symmetric change of D that keeps
/// its rank to first order, and is stored as its columns at `active_indices`.
struct Tangent {
  Tangent() = default;
  /// `residual_spectrum` is the SVD of the unfolding of R in this mode. It and `eigenvalues` have
  /// each value once.
  Tangent(const HouseholderRotation& eigenbasis, const Eigen::VectorXd& eigenvalues,
          const linalg::ModeSvd& residual_spectrum, double residual_squared_norm, Field data_field,
          const Scratch& scratch);

  Index rank() const { return std::ssize(active_indices); }

  /// Returns D after `step_length` times `step`, in the data's basis. The step changes a factor of
  /// D, which keeps D positive semidefinite. Null directions whose singular value in R is near or
  /// above `threshold` are appended as candidates.
  Eigenpairs retract_step(double step_length, double threshold, const Scratch& scratch) const;

  Field field = Field::real;
  HouseholderRotation rotation;
  Index eigenvalue_count = 0;         // including the candidates
  std::vector<Index> active_indices;  // those with a positive eigenvalue
  std::vector<Index> null_indices;    // all others
  Eigen::VectorXd active_eigenvalues;
  Eigen::MatrixXd residual_gram;  // the active columns of G = R R'
  // The leading eigenpairs of G restricted to the null space, and the mean of its other
  // eigenvalues.
  Eigen::MatrixXd null_gram_eigenvectors;
  Eigen::VectorXd null_gram_eigenvalues;
  double null_gram_tail_mean = 0;
  Eigen::MatrixXd step;  // a tangent vector, initially zero
};

/// Returns the indices of the positive `eigenvalues`.
std::vector<Index> find_active_indices(const Eigen::VectorXd& eigenvalues);

/// Returns each of the repeated `values` of an embedding once.
Eigen::VectorXd remove_repeats(const Eigen::VectorXd& values, Field field);

/// Calls `Tangent::retract_step` for each mode that has a component.
Point retract_steps(Executor& executor, const std::vector<Tangent>& tangents, double step_length,
                    std::span<const double> thresholds);

/// Predicts the positive eigenvalues for a lam that is `lam_ratio` times smaller. If all K modes
/// have the eigenvalue d, they shrink a singular value by 1 + K d, which grows by `lam_ratio`.
void rescale_eigenvalues(Point& point, double lam_ratio);

}  // namespace schatten::convex::newton
