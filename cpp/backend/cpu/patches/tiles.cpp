#include "backend/cpu/patches/tiles.hpp"

#include <algorithm>
#include <bit>

namespace schatten::backend::cpu::patches {
namespace {

/// Groups in a tile. With more, its entries leave the L2 cache; with fewer, its margin dominates.
constexpr Index kMaxReferenceCount = 256;
/// A small tensor has smaller tiles, so that the threads finish together.
constexpr Index kMinTileCount = 16, kMinReferenceCount = 16;

void validate_geometry(const PatchExtents& shape, const PatchGeometry& geometry) {
  for (int k = 0; k < kOrderedModeCount; ++k) {
    if (geometry.strides[k] < 1 || geometry.strides[k] > geometry.patch_shape[k] ||
        geometry.patch_shape[k] > shape[k] || geometry.search_shape[k] < 1) {
      throw std::invalid_argument(
          "each mode needs 1 <= stride <= patch length <= mode length, and a search length >= 1");
    }
  }
  const Index size = geometry.group_size, window_size = count_entries(geometry.search_shape);
  if (size < kWidth || size > 8 * kWidth || !std::has_single_bit(std::size_t(size)))
    throw std::invalid_argument("group_size must be 8, 16, 32 or 64, not " + std::to_string(size));
  if (window_size < size || window_size > kMaxSearchSize) {
    throw std::invalid_argument("the search window has " + std::to_string(window_size) +
                                " positions; it must have from group_size to " +
                                std::to_string(kMaxSearchSize));
  }
}

}  // namespace

PatchExtents get_ordered_shape(const Shape& tensor_shape) {
  if (tensor_shape.size() != kOrderedModeCount + 1 || tensor_shape[0] < 1)
    throw std::invalid_argument("a tensor of patches must have channels and 4 ordered modes");
  return {tensor_shape[1], tensor_shape[2], tensor_shape[3], tensor_shape[4]};
}

float* Tile::load_entries(const StridedView& x, Range channels, Scratch& scratch) const {
  const PatchExtents tensor_shape = get_ordered_shape(x.shape());
  float* entries = scratch.allocate_array<float>(channels.count * size() + kWidth);
  for (Index c = 0; c < channels.count; ++c) {
    const Index channel_offset = (channels.first + c) * count_entries(tensor_shape);
    for_each_row(tensor_shape, [&](Index tensor_offset, Index tile_offset) {
      x.gather(channel_offset + tensor_offset, shape[3], entries + c * size() + tile_offset);
    });
  }
  std::fill_n(entries + channels.count * size(), kWidth, 0.0f);
  return entries;
}

Tiling::Tiling(const Shape& tensor_shape, const PatchGeometry& requested)
    : shape(get_ordered_shape(tensor_shape)), geometry(requested) {
  for (int k = 0; k < kOrderedModeCount; ++k) {
    geometry.search_shape[k] =
        select_min(geometry.search_shape[k], shape[k] - geometry.patch_shape[k] + 1);
  }
  validate_geometry(shape, geometry);
  PatchExtents reference_counts, tile_counts = {1, 1, 1, 1};
  for (int k = 0; k < kOrderedModeCount; ++k)
    reference_counts[k] = ceil_div(shape[k] - geometry.patch_shape[k], geometry.strides[k]) + 1;
  const Index max_count =
      clip(count_entries(reference_counts) / kMinTileCount, kMinReferenceCount, kMaxReferenceCount);
  for (PatchExtents counts = reference_counts; count_entries(counts) > max_count;) {
    const auto k = std::ranges::max_element(counts) - counts.begin();
    counts[k] = ceil_div(reference_counts[k], ++tile_counts[k]);
  }
  for_each_position(tile_counts, 1, [&](const PatchExtents& index) {
    Tile& tile = tiles.emplace_back();
    for (int k = 0; k < kOrderedModeCount; ++k) {
      const Index first = reference_counts[k] * index[k] / tile_counts[k],
                  end = reference_counts[k] * (index[k] + 1) / tile_counts[k];
      tile.first_reference[k] = first;
      tile.reference_counts[k] = end - first;
      tile.first[k] = get_window_position(k, get_reference_position(k, first));
      tile.shape[k] = get_window_position(k, get_reference_position(k, end - 1)) - tile.first[k] +
                      geometry.search_shape[k] + geometry.patch_shape[k] - 1;
    }
  });
}

}  // namespace schatten::backend::cpu::patches
