// The matrix P = shift * I + sum_k weights[k] D_k' D_k, where D_k takes the forward differences
// along one stored mode. The list of modes may be empty.
#pragma once

#include "backend/kernels/split_kernels.hpp"
#include "convex/problem/mode_transform.hpp"

namespace schatten::convex::split {

class DifferenceSystem {
 public:
  DifferenceSystem(const PartitionedShape& shape, std::vector<int> positions);

  int count() const { return static_cast<int>(positions_.size()); }
  int position(int k) const { return positions_[k]; }
  /// Returns an upper bound on the spectral norm of the pseudo-inverse of any D_k.
  double get_pseudo_inverse_bound() const;

  /// Sets `out` to P x. It uses `differences`, which has a tensor of the shape of each D_k x.
  void apply(Executor& executor, const Tensor& x, std::span<const Tensor> differences,
             const Tensor& out) const;
  /// Sets `out` to the solution of (P + extra_shift * I) out = x. If that matrix is singular, `x`
  /// must be in its range. `out` may be `x`.
  void solve(Executor& executor, const Tensor& x, double extra_shift, const Tensor& out) const;
  /// Projects the float64 `x` onto the null space of all D_k.
  void project_onto_null_space(Executor& executor, const Tensor& x) const;

  double shift = 0;
  std::vector<double> weights;

 private:
  // The DCT diagonalizes every D_k' D_k but that of the longest mode, which stays tridiagonal.
  PartitionedShape shape_;
  std::vector<int> positions_;
  int longest_;  // its index in `positions_`
  ModeTransform transform_;
  std::vector<std::vector<double>> eigenvalues_;  // of each D_k' D_k
};

}  // namespace schatten::convex::split
