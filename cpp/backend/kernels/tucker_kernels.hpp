// The fused kernels on tensors with missing entries. The Tucker solver calls them in each sweep,
// and both factor solvers call them to prepare their data.
//
// The tensors in one call have the same shape and scalar type. Both parts of a complex entry are
// observed or both are missing, and an `ObservedMask` counts each part.
#pragma once

#include <complex>

#include "backend/kernels/observed_mask.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::backend {

struct ObservedEntrySummary {
  ObservedMask mask;
  double max_abs = 0;  // the largest absolute value of an observed entry, possibly infinite
};

/// The tensor current + momentum * (current - previous).
struct ExtrapolatedTensor {
  Tensor current, previous;
  double momentum = 0;
};

class TuckerKernels {
 public:
  virtual ~TuckerKernels() = default;

  /// Sets `out` to `x` at the observed entries and to 0 at the missing ones. An entry is missing if
  /// either of its parts is NaN in `x`, or it is zero in `input_mask`, which may be empty. `out`
  /// aliases no input. One pass.
  virtual ObservedEntrySummary copy_observed_entries(const StridedView& x,
                                                     const StridedView& input_mask,
                                                     const Tensor& out) = 0;

  /// Sets the missing entries of `x`, which must be 0, to the mean of the observed entries, and
  /// returns that mean. Two passes.
  virtual std::complex<double> impute_mean(const Tensor& x, const ObservedMask& mask) = 0;

  /// Sets `out` to `x` at the observed entries and to `model` at the missing ones. `out` may be any
  /// of the inputs. One pass.
  virtual void impute_missing(const Tensor& x, const ObservedMask& mask,
                              const ExtrapolatedTensor& model, const Tensor& out) = 0;

  /// Returns the sum of (x - model)^2 over the observed entries, accumulated in float64. An empty
  /// `mask` selects all entries. The missing entries of both tensors must be finite. One pass.
  virtual double compute_masked_error(const Tensor& x, const ObservedMask& mask,
                                      const Tensor& model) = 0;

  /// Returns, for each mode of a tensor of `shape`, the ascending indices of the slices that have
  /// no observed entry. One pass over `mask`.
  virtual std::vector<std::vector<Index>> find_empty_slices(const PartitionedShape& shape,
                                                            const ObservedMask& mask) = 0;
};

}  // namespace schatten::backend
