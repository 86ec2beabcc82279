// Sparse (COO) entries in host memory, sorted by slice once for each mode.
#pragma once

#include "backend/executor.hpp"
#include "backend/kernels/cp_kernels.hpp"

namespace schatten::factor {

using backend::Coordinate;

/// The entries sorted by their index in one mode. Slice i has entries [offsets[i], offsets[i + 1]).
struct SliceIndex {
  std::vector<Index> offsets;
  /// The indices in the other modes: shape (entry count, order - 1), row-major.
  std::vector<Coordinate> other_coordinates;
  std::vector<double> values;   // two for each complex entry
  std::vector<double> weights;  // one for each of `values`, or empty if all are 1

  /// Returns the ascending indices of the slices that have no entry.
  std::vector<Index> find_empty_slices() const;
};

/// Returns one `SliceIndex` per mode, built by a stable counting sort. `coordinates` has shape
/// (entry count, shape.mode_count()), row-major.
std::vector<SliceIndex> build_slice_indices(Executor& executor, const PartitionedShape& shape,
                                            const Coordinate* coordinates,
                                            std::span<const double> values);

}  // namespace schatten::factor
