// The fused kernels of the CP solver.
//
// The MTTKRP (matricized tensor times Khatri-Rao product) of mode m is
//
//     M[r, i_m] = sum of x[i_0, i_1, ...] * prod_{k != m} A_k[r, i_k] over all i_k with k != m.
//
// It takes two kernels. `contract_khatri_rao` reads the tensor and sums over the modes at one end.
// `contract_partial_result` turns that result into the MTTKRP of any mode at the other end.
//
// For a complex tensor the factors and the results are complex, with the parts of each entry in
// adjacent rows, so `rank` counts rows. The kernels read the tensor as a real one: the mode of its
// parts has a factor too, whose columns are 1 and i in every component.
#pragma once

#include "backend/kernels/observed_mask.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "tensor/tensor.hpp"

namespace schatten::backend {

/// One factor A_k for each mode, transposed: its shape is (rank, global length of mode k).
using FactorList = std::span<const Eigen::MatrixXd* const>;

/// The modes [first, last): a nonempty, proper prefix or suffix of the modes of a tensor.
struct ModeGroup {
  int first, last;
};

/// The index of an entry along one mode.
using Coordinate = std::uint32_t;

/// Sparse (COO) entries in host memory.
struct CooEntries {
  std::vector<Coordinate> coordinates;  // shape (entry count, order), row-major
  std::vector<double> values;           // two for each complex entry
};

class CpKernels {
 public:
  virtual ~CpKernels() = default;

  /// Sets partial[j, r] to the sum of x * prod_k A_k[r, i_k] over the modes k outside `kept_modes`,
  /// where j is the flat index of `kept_modes`. It covers only the local entries of `x`, so
  /// `partial` is a float64 tensor of shape (local entry count of `kept_modes`, rank) that is not
  /// split. Costs 2 * rank flops per entry.
  virtual void contract_khatri_rao(const Tensor& x, FactorList factors, ModeGroup kept_modes,
                                   const Tensor& partial) = 0;

  /// Sets `out`, of shape (rank, shape[mode]), to the MTTKRP of `mode`, which is in `kept_modes`.
  /// `partial` is the result of `contract_khatri_rao` for a tensor of `shape`. Costs 3 flops per
  /// entry of `partial`.
  virtual void contract_partial_result(const PartitionedShape& shape, const Tensor& partial,
                                       FactorList factors, ModeGroup kept_modes, int mode,
                                       MatrixMap out) = 0;

  /// Returns |scale * x - model|^2 for the CP model of `factors`, summed entry by entry in float64
  /// so that a small residual is accurate. The model is the product of the Khatri-Rao products of
  /// the first `leading_mode_count` modes and of the others; both groups are nonempty. For a
  /// complex `x` the second group is conjugated, and the model is the real part. Costs
  /// 2 * rank flops per entry.
  virtual double compute_cp_residual(const Tensor& x, double scale, FactorList factors,
                                     int leading_mode_count) = 0;

  /// Returns the observed local entries of `x` in C order, with their global coordinates. One pass.
  virtual CooEntries extract_observed_entries(const Tensor& x, const ObservedMask& mask) = 0;
};

}  // namespace schatten::backend
