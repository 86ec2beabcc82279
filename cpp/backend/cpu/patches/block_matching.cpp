#include "backend/cpu/patches/block_matching.hpp"

#include <algorithm>

namespace schatten::backend::cpu::patches {
namespace {

// A key is the bit pattern of a squared distance, with the candidate's index in the lowest bits.
// Keys are therefore distinct, and are ordered as integers.
constexpr std::int32_t kIndexMask = (1 << 15) - 1;
constexpr std::int32_t kPaddingKey = std::numeric_limits<std::int32_t>::max();
constexpr std::int32_t kMaxDistanceBits = (kPaddingKey & ~kIndexMask) - (kIndexMask + 1);
static_assert(kMaxSearchSize * kWidth <= kIndexMask);

/// Runs whose distances are accumulated together, which hides the latency of the additions.
constexpr Index kBatchSize = 8;

/// The offsets in a tile of the entries of a patch, and of the candidates in a window.
struct Window {
  std::vector<std::int32_t> entry_offsets;
  /// A run is up to `kWidth` candidates that are adjacent in the last mode.
  std::vector<std::int32_t> run_offsets, run_lengths;

  Window(const PatchGeometry& geometry, const Tile& tile, Index channel_count) {
    for (Index c = 0; c < channel_count; ++c) {
      for_each_position(geometry.patch_shape, 1, [&](const PatchExtents& index) {
        entry_offsets.push_back(c * tile.size() + flatten_index(index, tile.shape));
      });
    }
    for_each_position(geometry.search_shape, kWidth, [&](const PatchExtents& index) {
      run_offsets.push_back(flatten_index(index, tile.shape));
      run_lengths.push_back(select_min(kWidth, geometry.search_shape[3] - index[3]));
    });
    run_offsets.resize(ceil_div(std::ssize(run_offsets), kBatchSize) * kBatchSize);
    run_lengths.resize(run_offsets.size());
  }
};

/// Sets the key of each candidate of the window at `first`. The reference patch gets `kPaddingKey`.
void compute_keys(const Window& window, const float* reference, const float* first,
                  Integers* keys) {
  const Integers lanes = {0, 1, 2, 3, 4, 5, 6, 7};
  for (Index run = 0; run < std::ssize(window.run_offsets); run += kBatchSize) {
    Floats sums[kBatchSize] = {};
    const float* runs[kBatchSize];
    for (Index i = 0; i < kBatchSize; ++i) runs[i] = first + window.run_offsets[run + i];
    for (const Index offset : window.entry_offsets) {
#pragma GCC unroll 8
      for (Index i = 0; i < kBatchSize; ++i) {
        const Floats differences = *as_floats(runs[i] + offset) - reference[offset];
        sums[i] += differences * differences;
      }
    }
#pragma GCC unroll 8
    for (Index i = 0; i < kBatchSize; ++i) {
      Integers bits = reinterpret_cast<Integers>(sums[i]) & (kPaddingKey & ~kIndexMask);
      bits = bits < kMaxDistanceBits ? bits : kMaxDistanceBits;
      const Integers is_candidate =
          (lanes < window.run_lengths[run + i]) & (lanes != std::int32_t(reference - runs[i]));
      keys[run + i] =
          is_candidate ? bits | (lanes + std::int32_t((run + i) * kWidth)) : kPaddingKey;
    }
  }
}

Index count_keys_below(const std::int32_t* keys, Index key_count, std::int32_t limit) {
  std::int32_t count = 0;
#pragma omp simd reduction(+ : count)
  for (Index i = 0; i < key_count; ++i) count += keys[i] < limit;
  return count;
}

/// Writes the `count` least keys to `sorted` in ascending order, and overwrites `keys`.
void select_least_keys(std::int32_t* keys, Index key_count, Index count, std::int32_t* sorted) {
  // Bisection finds a limit with few keys to spare. Unlike a partial sort, it is vectorized.
  std::int32_t low = kPaddingKey, high = kPaddingKey;
#pragma omp simd reduction(min : low)
  for (Index i = 0; i < key_count; ++i) low = select_min(low, keys[i]);
  // The limit is usually within a factor 2 of the least distance, which is this many key units.
  Index step = Index{1} << 23;
  for (Index below_count = key_count; below_count > count + kWidth && high - low > 1; step *= 2) {
    step = select_min<Index>(step, kPaddingKey);
    const auto limit = std::int32_t(low + select_min<Index>(step, (high - low) / 2));
    if (const Index n = count_keys_below(keys, key_count, limit); n < count) {
      low = limit;
    } else {
      high = limit;
      below_count = n;
    }
  }
  Index kept_count = 0;
  for (Index i = 0; i < key_count; ++i) {
    const std::int32_t key = keys[kept_count] = keys[i];
    kept_count += key < high;
  }
  std::fill(keys + kept_count, keys + pad_to_width(kept_count), kPaddingKey);
  for (Index i = 0; i < kept_count; ++i)
    sorted[select_min(count_keys_below(keys, pad_to_width(kept_count), keys[i]), count)] = keys[i];
}

/// Returns the offsets in `tile` of each reference patch that needs a group, and of its window.
std::vector<std::pair<Index, Index>> list_references(const Tiling& tiling, const Tile& tile,
                                                     const StridedView& target_mask,
                                                     Scratch scratch) {
  const Index channel_count = target_mask ? target_mask.shape()[0] : 0;
  const float* flags =
      target_mask ? tile.load_entries(target_mask, {0, channel_count}, scratch) : nullptr;
  const Window window(tiling.geometry, tile, channel_count);
  std::vector<std::pair<Index, Index>> references;
  for_each_position(tile.reference_counts, 1, [&](const PatchExtents& index) {
    PatchExtents position, window_position;
    for (int k = 0; k < kOrderedModeCount; ++k) {
      const Index global = tiling.get_reference_position(k, tile.first_reference[k] + index[k]);
      position[k] = global - tile.first[k];
      window_position[k] = tiling.get_window_position(k, global) - tile.first[k];
    }
    const Index offset = flatten_index(position, tile.shape);
    const auto is_target = [&](Index entry) { return flags[offset + entry] != 0; };
    if (!flags || std::ranges::any_of(window.entry_offsets, is_target))
      references.emplace_back(offset, flatten_index(window_position, tile.shape));
  });
  return references;
}

}  // namespace

void match_tile(const Tiling& tiling, const Tensor& guide, Index channel_count,
                const StridedView& target_mask, Tile& tile, Scratch scratch) {
  const auto references = list_references(tiling, tile, target_mask, scratch);
  if (references.empty()) return;
  const Window window(tiling.geometry, tile, channel_count);
  const Index key_count = kWidth * std::ssize(window.run_offsets),
              group_size = tiling.geometry.group_size;
  const float* entries = tile.load_entries(StridedView(guide), {0, channel_count}, scratch);
  auto* keys = scratch.allocate_array<std::int32_t>(key_count);
  auto* sorted = scratch.allocate_array<std::int32_t>(group_size);
  tile.patch_offsets.resize(references.size() * group_size);
  std::int32_t* offsets = tile.patch_offsets.data();
  for (const auto& reference : references) {
    const Index offset = reference.first, window_offset = reference.second;
    run_vectorized([&] {
      compute_keys(window, entries + offset, entries + window_offset,
                   reinterpret_cast<Integers*>(keys));
      select_least_keys(keys, key_count, group_size - 1, sorted);
    });
    *offsets++ = offset;
    for (Index i = 0; i + 1 < group_size; ++i) {
      const Index candidate = sorted[i] & kIndexMask;
      *offsets++ = window_offset + window.run_offsets[candidate / kWidth] + candidate % kWidth;
    }
  }
}

}  // namespace schatten::backend::cpu::patches
