// The division of the reference patches into tiles, and each tile's copy of the entries it reads.
#pragma once

#include "backend/cpu/patches/small_matrix.hpp"
#include "backend/kernels/patch_kernels.hpp"
#include "base/arena.hpp"

namespace schatten::backend::cpu::patches {

inline Index flatten_index(const PatchExtents& index, const PatchExtents& shape) {
  return ((index[0] * shape[1] + index[1]) * shape[2] + index[2]) * shape[3] + index[3];
}

/// Calls `body(index)` for each index of `shape` in C order, advancing the last mode by `step`.
template <class Body>
void for_each_position(const PatchExtents& shape, Index step, Body body) {
  for (Index a = 0; a < shape[0]; ++a)
    for (Index b = 0; b < shape[1]; ++b)
      for (Index c = 0; c < shape[2]; ++c)
        for (Index d = 0; d < shape[3]; d += step) body(PatchExtents{a, b, c, d});
}

/// A box of the tensor that holds some reference patches and all of their windows.
struct Tile {
  PatchExtents first, shape;
  /// The range of its reference patches in the grid of all of them.
  PatchExtents first_reference, reference_counts;
  /// `group_size` offsets in the box for each group, the reference patch's first.
  std::vector<std::int32_t> patch_offsets = {};

  Index size() const { return count_entries(shape); }

  /// Calls `body(tensor_offset, tile_offset)` for each row along the last mode.
  template <class Body>
  void for_each_row(const PatchExtents& tensor_shape, Body body) const {
    const Index origin = flatten_index(first, tensor_shape);
    for_each_position(shape, shape[3], [&](const PatchExtents& index) {
      body(origin + flatten_index(index, tensor_shape), flatten_index(index, shape));
    });
  }

  /// Returns the box's entries of the `channels` of `x`, then zeros for vector loads past the end.
  float* load_entries(const StridedView& x, Range channels, Scratch& scratch) const;
};

struct Tiling {
  PatchExtents shape;
  /// Its window is no larger than the tensor allows.
  PatchGeometry geometry;
  std::vector<Tile> tiles;

  /// Throws std::invalid_argument if `requested` does not suit `tensor_shape`.
  Tiling(const Shape& tensor_shape, const PatchGeometry& requested);

  /// Returns the position in `mode` of the reference patch with `index` in that mode.
  Index get_reference_position(int mode, Index index) const {
    return select_min(index * geometry.strides[mode], shape[mode] - geometry.patch_shape[mode]);
  }

  /// Returns the first position in `mode` of the window around the patch at `position`.
  Index get_window_position(int mode, Index position) const {
    const Index length = geometry.search_shape[mode];
    return clip<Index>(position - length / 2, 0,
                       shape[mode] - geometry.patch_shape[mode] + 1 - length);
  }
};

PatchExtents get_ordered_shape(const Shape& tensor_shape);

}  // namespace schatten::backend::cpu::patches
