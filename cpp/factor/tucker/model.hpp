// The Tucker model and its mode products. Modes are in the data's storage order throughout.
// The factors of a complex model are real embeddings, whose transpose is the conjugate transpose.
#pragma once

#include "base/matrix/dense_matrix.hpp"
#include "factor/data.hpp"

namespace schatten::factor::tucker {

struct TuckerModel {
  Tensor core;
  /// Each has shape (length, rank) and orthonormal columns, or is empty for the identity.
  std::vector<Eigen::MatrixXd> factors;
};

/// Returns the modes in ascending order of `key(mode)`. Ties follow the caller's mode order, given
/// by `order`, so that the memory layout does not change the result.
template <class Key>
ModeOrder sort_modes(const ModeOrder& order, Key key) {
  ModeOrder modes = invert_order(order);
  std::ranges::stable_sort(modes, {}, key);
  return modes;
}

/// Returns the modes with a factor in the cheapest order for projection: ascending in rank /
/// length.
ModeOrder get_projection_order(const TuckerModel& model, const ModeOrder& order);

/// Returns `x` multiplied by the transposed factor of each of `modes`, in that order.
Tensor project_modes(Executor& executor, Tensor x, std::span<const int> modes,
                     const TuckerModel& model);

/// Orthonormalizes `factors`, and returns them with the least-squares core for `data.values`.
TuckerModel project_onto_factors(Executor& executor, const FactorData& data,
                                 std::vector<Eigen::MatrixXd> factors);

/// Sets `out` to the product of the core with all factors.
void reconstruct_tensor(Executor& executor, const TuckerModel& model, const Tensor& out);

}  // namespace schatten::factor::tucker
