// The search for the patches that are nearest to each reference patch.
#pragma once

#include "backend/cpu/patches/tiles.hpp"

namespace schatten::backend::cpu::patches {

/// Fills `tile.patch_offsets`. The arguments are those of `PatchKernels::match_patches`.
void match_tile(const Tiling& tiling, const Tensor& guide, Index channel_count,
                const StridedView& target_mask, Tile& tile, Scratch scratch);

}  // namespace schatten::backend::cpu::patches
