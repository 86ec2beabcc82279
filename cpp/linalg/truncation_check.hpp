// A posteriori checks that a truncated SVD suffices for singular value thresholding.
//
// Let U hold the computed left singular vectors of X whose values S exceed the threshold, and let
// P = I - U U'. Subspace iteration cannot detect a singular vector that is orthogonal to its basis,
// so its own estimates prove nothing about P X. The result U (I - threshold / S) U' X is accurate
// if the residual of (U, S) is small and the spectral norm of P X is at most the threshold. These
// checks establish both, however U was obtained.
#pragma once

#include "backend/executor.hpp"

namespace schatten::linalg {

struct TruncationCheckOptions {
  /// Random vectors in the spectral norm test. More need fewer passes, and a pass with fewer than
  /// about 8 is limited by memory bandwidth and is no faster.
  Index probe_count = 8;
  /// Bound on the probability, over the random vectors, that the test accepts a P X whose spectral
  /// norm exceeds the threshold. Dividing it by 1e5 adds about one pass.
  double failure_probability = 1e-9;
  /// Seed of the random vectors. It differs from the seeds of `complete_basis`, which are column
  /// counts, so that the vectors are independent of U.
  std::uint64_t seed = ~std::uint64_t{0};
};
inline constexpr TruncationCheckOptions kTruncationCheckOptions;

/// The rounding error of a product with an unfolding, in unit roundoffs of the result's norm.
inline constexpr double kProductRoundoffFactor = 16;

struct TruncatedSvd {
  const Tensor& tensor;
  Unfolding unfolding;  // X
  MatrixMap basis;      // U, of shape (unfolding.rows(), rank), or its embedding
  VectorMap values;     // S, of shape (rank)
};

struct SubspaceResidual {
  /// Bound on the Frobenius error of thresholding with U and S, provided that the spectral norm of
  /// P X is at most the threshold.
  double error_bound = 0;
  /// The squared Frobenius norm of U' X.
  double captured_squared_norm = 0;
};

/// Measures the residual X X' U - U S^2, in one pass over X.
SubspaceResidual compute_subspace_residual(Executor& executor, const TruncatedSvd& svd);

/// Returns true if the spectral norm of P X is at most `threshold`, up to `failure_probability`.
/// Returns false if it is larger, or if `max_pass_count` passes over X do not suffice to decide.
bool is_remainder_below_threshold(Executor& executor, const TruncatedSvd& svd, double threshold,
                                  int max_pass_count);

}  // namespace schatten::linalg
