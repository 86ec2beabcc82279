// The least-squares fit of a sum of components, of which component k has low rank in mode k and any
// rank in the others.
//
// With an orthonormal basis for each mode, the residual is the tensor with every basis projected
// out of its mode. So the bases are the only parameters to fit.
#pragma once

#include <map>

#include "base/matrix/dense_matrix.hpp"
#include "factor/data.hpp"

namespace schatten::factor::mixture {

/// For each of the caller's modes that has a component, orthonormal columns: shape (length, rank).
using Bases = std::map<int, Eigen::MatrixXd>;

struct MixtureSpec {
  Shape ranks;  // in the caller's mode order; 0 for a mode without a component
  /// The updates of each basis, at least 1. Without missing entries all of them run.
  Index max_sweeps = 1;
  /// With missing entries, the relative decrease in the squared error that ends the fit.
  double tol = 0;
};

struct MixtureResult {
  Tensor tensor;  // in the caller's units, stored in `FactorData::order`
  Bases bases;
};

/// Fits `data` from `bases`, which may be empty. Its missing entries are overwritten: first from
/// `start`, which is in the caller's units and mode order, and then from each fit with Nesterov's
/// momentum. Throws std::invalid_argument if no rank is positive.
MixtureResult fit_mixture(Executor& executor, FactorData& data, const StridedView& start,
                          Bases bases, const MixtureSpec& spec);

}  // namespace schatten::factor::mixture
