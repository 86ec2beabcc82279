// The leading eigenpairs of G = X X' in the orthogonal complement of a subspace, for a sparse
// unfolding X.
#pragma once

#include "convex/sparse/fibre_index.hpp"

namespace schatten::convex::sparse {

struct DeflatedEigenpairs {
  Eigen::MatrixXd vectors;  // orthonormal, and orthogonal to the subspace
  Eigen::VectorXd values;   // their Rayleigh quotients, descending
  /// The largest eigenvalue of G on the whole space, or an upper estimate of it if `is_estimate`.
  double max_eigenvalue = 0;
  bool is_estimate = false;

  double get_leading_value() const { return values.size() > 0 ? values[0] : 0; }
};

struct EigenRequirements {
  Index vector_count;  // the maximum number of eigenpairs
  double threshold;    // eigenvalues that are certainly below it need no accuracy
  double tolerance;    // of `max_eigenvalue`, relative to the larger of it and `threshold`
  /// Whether to iterate until a random start would have revealed any eigenvalue above `threshold`,
  /// and to reach `tolerance` even far above it. Otherwise `max_eigenvalue` is a rough estimate.
  bool is_for_certificate;
  std::uint64_t seed = 0;
};

/// The subspace that the eigensolver excludes. It may have dimension 0.
struct DeflationSubspace {
  Eigen::MatrixXd basis;       // U, with orthonormal columns
  Eigen::MatrixXd gram_image;  // G U
};

/// Decomposes G if the mode is short. Otherwise runs LOBPCG from random vectors and the columns of
/// `initial_vectors`, of which there may be none.
DeflatedEigenpairs compute_deflated_eigenpairs(Executor& executor, const FibreIndex& fibres,
                                               const double* x, const DeflationSubspace& subspace,
                                               const TallMatrix& initial_vectors,
                                               const EigenRequirements& requirements);

}  // namespace schatten::convex::sparse
