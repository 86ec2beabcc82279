// Filters the groups of a tile, and sums the weighted patches.
#pragma once

#include "backend/cpu/patches/tiles.hpp"

namespace schatten::backend::cpu::patches {

/// Sums over the filtered patches that cover each entry of a tile's box, channel by channel.
struct TileSums {
  std::vector<float> weighted_values, weights;
};

/// Sets `sums` for the `channels` that one patch spans.
void filter_tile(const Tiling& tiling, const Tile& tile, const GroupFilter& filter, Range channels,
                 TileSums& sums, Scratch scratch);

}  // namespace schatten::backend::cpu::patches
