// The small-matrix steps of subspace iteration on a Gram matrix G = X X'.
//
// For complex X the matrices are embeddings, and counts refer to complex columns.
#pragma once

#include "base/matrix/dense_matrix.hpp"

namespace schatten {

/// Keeps the first `valid_column_count` columns of `basis`, fills the others with random vectors,
/// and orthonormalizes all of them.
void complete_basis(MatrixMap basis, Index valid_column_count, const Scratch& scratch,
                    Field field = Field::real);

struct SubspaceStep {
  bool succeeded = false;
  /// Heuristic estimates of the remaining error in the part of X above the threshold, and of how
  /// far above the threshold an undetected value may lie. Both assume that the basis is not
  /// orthogonal to a leading singular vector.
  double error = 0, undetected_excess = kInfinity;
};

/// Given an orthonormal `basis` Q and `image` = G Q, replaces the basis and `values` by the
/// singular pairs of the Nystrom approximation (G Q) (Q' G Q)^-1 (G Q)'. Overwrites `image`.
SubspaceStep advance_subspace(MatrixMap basis, MatrixMap image, VectorMap values, double threshold,
                              Scratch scratch, Field field = Field::real);

}  // namespace schatten
