#include "linalg/array_operations.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "linalg/finite_tensor.hpp"
#include "linalg/leading_vectors.hpp"

namespace schatten::linalg {
namespace {

/// A contiguous tensor in storage order, and the position of one of the caller's modes in it.
struct StoredMode {
  Tensor tensor;
  int position;
};

StoredMode make_stored_mode(Executor& executor, const StridedView& x, int mode) {
  const ModeOrder order = x.get_storage_order();
  return {backend::make_contiguous(executor, x.transpose_modes(order)), invert_order(order)[mode]};
}

}  // namespace

Tensor compute_mode_product(Executor& executor, const StridedView& x, int mode,
                            const Eigen::MatrixXd& matrix) {
  const auto [tensor, position] = make_stored_mode(executor, x, mode);
  return backend::compute_mode_product(executor, tensor, position, matrix);
}

Tensor project_out_subspace(Executor& executor, const StridedView& x, int mode,
                            const Eigen::MatrixXd& basis) {
  const auto [tensor, position] = make_stored_mode(executor, x, mode);
  return backend::project_out_subspace(executor, tensor, position, basis);
}

Eigen::MatrixXd compute_gram_matrix(Executor& executor, const StridedView& x, int mode) {
  const auto [tensor, position] = make_stored_mode(executor, x, mode);
  backend::CrossProductTask task{position, x.shape()[mode]};
  executor.mode().compute_cross_products(tensor, tensor, false, {&task, 1});
  return task.result;
}

Eigen::MatrixXd compute_leading_vectors(Executor& executor, const StridedView& x, int mode,
                                        Index count) {
  const FiniteTensor input = make_finite_tensor(executor, x, "x");
  return compute_leading_vectors(executor, input.tensor, input.get_storage_position(mode), count,
                                 nullptr);
}

double compute_frobenius_norm(Executor& executor, const StridedView& x) {
  const FiniteTensor input = make_finite_tensor(executor, x, "x");
  return input.scale_factor * std::sqrt(input.squared_norm);
}

Tensor create_random_signs(Executor& executor, const StridedView& x, std::uint64_t seed) {
  const ModeOrder order = x.get_storage_order();
  const Tensor signs = executor.allocate_tensor(permute_modes(x.shape(), order), x.scalar_type());
  executor.vector().fill_random_signs(signs, order, seed);
  return signs;
}

}  // namespace schatten::linalg
