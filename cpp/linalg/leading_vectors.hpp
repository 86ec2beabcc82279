// A given number of leading left singular vectors of an unfolding.
//
// The bases of a complex tensor are real embeddings, and ranks count complex columns.
#pragma once

#include "linalg/mode_svd.hpp"

namespace schatten::linalg {

/// Returns `rank` orthonormal columns, completed with random ones if the unfolding has fewer. The
/// entry of largest magnitude in each is real and positive.
///
/// With an `initial_basis`, which may have no columns, two passes of subspace iteration replace the
/// SVD if they are cheaper. That suffices for a caller that is itself iterating.
Eigen::MatrixXd compute_leading_vectors(Executor& executor, const Tensor& x, int mode, Index rank,
                                        const Eigen::MatrixXd* initial_basis);

/// The fewest leading vectors, and at least one, whose omitted squared singular values sum to at
/// most `max_squared_error`. `discarded` is that sum.
struct TruncatedBasis {
  Eigen::MatrixXd basis;
  double discarded;
};
TruncatedBasis truncate_mode_to_error(Executor& executor, const Tensor& x, int mode,
                                      double max_squared_error);

}  // namespace schatten::linalg
