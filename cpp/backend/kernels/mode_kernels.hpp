// Kernels on the unfoldings of a tensor. X denotes the unfolding of the argument `x`.
//
// If X is complex, a prime denotes the conjugate transpose, every host matrix is a real embedding
// (base/matrix/complex_embedding.hpp), and each singular value is reported once.
#pragma once

#include <span>

#include "backend/mode_operator.hpp"
#include "base/matrix/subspace_iteration.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend {

struct CrossProductTask {
  int mode;
  Index width;  // the number of leading columns to compute
  Eigen::MatrixXd result = {};
};

enum class SvdAlgorithm {
  gram,           // accumulates X X', then computes its eigendecomposition
  qr,             // accumulates the triangular factor of X' by QR, then computes its SVD
  subspace_step,  // multiplies the basis by X X', then calls `advance_subspace`
};

/// One pass over an unfolding, followed by the factorization of the accumulated matrix.
struct UnfoldingSvdTask {
  const Tensor* tensor;
  Unfolding unfolding;
  SvdAlgorithm algorithm;
  ScalarType gram_scalar_type;  // of the products for `gram`; at least as wide as the tensor's
  bool compute_vectors;         // `subspace_step` always computes them
  double value_threshold;       // `subspace_step` estimates its error above this singular value
  /// Estimated flops of the whole task and of its factorization, used only for scheduling.
  double total_cost, factorization_cost;
  /// Output: the singular values, descending.
  ResizableMatrix<double>* values;
  /// Output: the left singular vectors. For `subspace_step` it is also the orthonormal input.
  ResizableMatrix<double>* basis;
  /// Output of `subspace_step`.
  SubspaceStep step = {};
};

class ModeKernels {
 public:
  virtual ~ModeKernels() = default;

  /// Sets the unfolding of `out` to `mode_operator` times X. `out` has the scalar type of `x`, and
  /// may be `x` if the operator is square. A transposed unfolding requires a square operator.
  virtual void apply_mode_operator(const Tensor& x, Unfolding unfolding,
                                   const ModeOperator& mode_operator, const Tensor& out) = 0;

  /// Sets `image` to X (X' basis). Costs 4 * basis.cols() flops per entry.
  virtual void apply_gram(const Tensor& x, Unfolding unfolding, MatrixMap basis,
                          MatrixMap image) = 0;

  /// Returns X right, for an unfolding that is not transposed.
  virtual Eigen::MatrixXd multiply_unfolding(const Tensor& x, Unfolding unfolding,
                                             MatrixMap right) = 0;

  /// Sets each task's result to the leading columns of A B', or of A B' + B A' if `symmetrize`,
  /// where A and B are unfoldings of tensors with equal shape and scalar type. Costs 2 * width
  /// flops per entry, or twice that if `symmetrize`.
  virtual void compute_cross_products(const Tensor& a, const Tensor& b, bool symmetrize,
                                      std::span<CrossProductTask> tasks) = 0;

  /// Runs all `tasks`. Accumulation and factorization are one kernel so that the factorization of
  /// one task can overlap the accumulation of another.
  virtual void decompose_unfoldings(std::span<UnfoldingSvdTask> tasks) = 0;
};

}  // namespace schatten::backend
