// The fused kernels of the Newton solver.
//
// Given one vector w_k for each mode, the outer sum is the tensor
//
//     S(i_1, ..., i_K) = w_1(i_1) + ... + w_K(i_K),
//
// which is never stored. A vector that is shorter than its mode is padded with zeros. Both
// parts of a complex entry have the same S.
#pragma once

#include <Eigen/Core>
#include <array>
#include <vector>

#include "tensor/tensor.hpp"

namespace schatten::backend {

/// The nonnegative vectors w_k of an outer sum, indexed by the global indices of each mode.
using ModeWeights = std::vector<Eigen::VectorXd>;

/// An elementwise function of a tensor x and an outer sum S.
enum class OuterSumOperation {
  multiply,        // x S
  divide,          // x / (1 + S)
  divide_squared,  // x / (1 + S)^2
  reciprocal,      // 1 / (1 + S); the values of x have no effect
};

/// Sums of x G^m over entries, with G = 1 / (1 + S). Vectors and matrices have one index for each
/// element of the concatenated mode weights, which stands for the slice that the element weights.
struct MarginalSums {
  double linear_total = 0;     // of x G over the tensor
  double quadratic_total = 0;  // of x G^2 over the tensor
  Eigen::VectorXd quadratic;   // of x G^2 over each slice
  Eigen::MatrixXd cubic;       // of x G^3 over the intersection of each pair of slices
};

class NewtonKernels {
 public:
  virtual ~NewtonKernels() = default;

  /// Sets `out` to `operation` of `x` and the outer sum of `weights`, in one pass. The tensors have
  /// the same shape and scalar type, and `out` may be `x`.
  virtual void apply_outer_weights(const Tensor& x, const ModeWeights& weights,
                                   OuterSumOperation operation, const Tensor& out) = 0;

  /// Returns the sums for `x` and the outer sum of `weights`, accumulated in float64 in one pass.
  /// Needs host memory quadratic in the sum of the mode lengths.
  virtual MarginalSums compute_marginal_sums(const Tensor& x, const ModeWeights& weights) = 0;

  /// Shortens `mode` to m = out.shape()[mode] slices in one pass. The first m - 1 slices of `out`
  /// are those of f(x), and the last is the sum of the remaining slices of f(x), where f squares
  /// each entry if `square` and is the identity otherwise. The other lengths and the scalar types
  /// are equal, `mode` is not split, and the tensors do not overlap. If `mode` is that of the
  /// complex parts, `out` may be the real tensor without it.
  virtual void pool_trailing_slices(const Tensor& x, int mode, bool square, const Tensor& out) = 0;

  /// Sets `out` to the mode product of `x` with the symmetric matrix H [I 0] + [I 0]' H', or adds
  /// the product to `out` if `accumulate`. H is `half_columns`, of shape (n, width) with
  /// n = x.shape()[mode] >= width. The tensors have the same shape and scalar type and do not
  /// overlap, and `mode` is not split. For a complex `x`, H is an embedding. Costs
  /// 2 min(n, 2 width) flops per real entry.
  virtual void apply_symmetric_columns(const Tensor& x, int mode,
                                       const Eigen::MatrixXd& half_columns, bool accumulate,
                                       const Tensor& out) = 0;

  /// Returns two disjoint float32 tensors with the shape of the float64 tensor `storage`, in its
  /// memory. Their entries are unspecified, and the caller keeps `storage` alive.
  virtual std::array<Tensor, 2> create_float32_views(const Tensor& storage) = 0;
};

}  // namespace schatten::backend
