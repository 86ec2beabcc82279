// The input of a factor model: a dense tensor, possibly with missing entries, or sparse entries.
#pragma once

#include <complex>

#include "factor/slice_index.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::factor {

/// The caller's data equal `scale_factor` times these, and mode i here is the caller's mode
/// `order[i]`. For a split tensor the statistics are global and the entries are local. Only dense
/// data can be complex. The mode of their parts is in `shape`, but not in `order`.
struct FactorData {
  PartitionedShape shape;
  ModeOrder order;
  double scale_factor = 1;
  double weight_scale = 0;        // the mean of the caller's entry weights, or 0 if there are none
  double squared_norm = 0;        // of the observed entries, weighted
  std::complex<double> mean = 0;  // of the observed entries; defined if `has_missing()`
  Index n_observed = 0;

  /// The dense tensor, or empty for sparse data. Missing entries are initially imputed by `mean`.
  Tensor values;
  /// Empty unless the data are dense and have missing entries.
  backend::ObservedMask observed_mask;
  /// One index per mode, for sparse data, or for dense data after `index_observed_entries`.
  std::vector<SliceIndex> slice_indices;

  /// An entry is missing if it is NaN in `array` or zero in `mask`, which may be empty. The result
  /// borrows the memory of `array` if that has no missing entry, is contiguous in some mode order,
  /// and needs no scaling. Throws if an observed entry is infinite or no entry is observed.
  static FactorData from_array(Executor& executor, const StridedView& array,
                               const StridedView& mask);

  /// `coordinates` has shape (values.size(), order), row-major. Its rows must be distinct and
  /// within `shape`, and `values` must be finite.
  static FactorData from_entries(Executor& executor, const Shape& shape,
                                 const Coordinate* coordinates, std::vector<double> values,
                                 bool absent_is_zero);

  Field field() const { return shape.field(); }
  /// The number of entries, observed or not.
  Index entry_count() const { return shape.global_size() / get_part_count(field()); }
  bool has_missing() const { return n_observed < entry_count(); }
  bool has_weights() const { return weight_scale > 0; }
  ScalarType scalar_type() const { return values ? values.scalar_type() : ScalarType::float64; }

  /// Builds `slice_indices` for a dense tensor with missing entries, unless they exist.
  void index_observed_entries(Executor& executor);

  /// Indexes the observed entries of dense data, even if all are, and gives them `weights` divided
  /// by their mean. `weights` is real, has the caller's shape, and is positive at those entries.
  void set_entry_weights(Executor& executor, const StridedView& weights);
  /// The same for the entries at `coordinates`, which are those that `slice_indices` was built
  /// from. `weights` is parallel to their values.
  void set_entry_weights(Executor& executor, const Coordinate* coordinates,
                         std::vector<double> weights);

  /// Returns (caller's mode, index) for each slice that has no observed entry, in ascending order.
  std::vector<std::pair<int, Index>> find_empty_slices(Executor& executor) const;
};

}  // namespace schatten::factor
