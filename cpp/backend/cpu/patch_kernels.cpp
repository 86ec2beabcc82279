#include "backend/cpu/patch_kernels.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/patches/aggregation.hpp"
#include "backend/cpu/patches/block_matching.hpp"

namespace schatten::backend::cpu {
namespace {

using patches::Tile;
using patches::TileSums;
using patches::Tiling;

/// Tiles whose sums are in memory at once, for each thread. More leave the threads idle less often.
constexpr Index kTasksPerThread = 8;
/// Channels are filtered in passes of at least one, and otherwise of at most this many entries.
constexpr Index kPassSize = Index{1} << 18;
/// Roughly, in flops, for scheduling.
constexpr double kTileCost = 1e7;

struct TileTask {
  const Tile* tile;
  Range channels;
};

/// The sums of the weighted patches over the whole tensor, for the `channels` of one pass.
class PassSums {
 public:
  PassSums(ParallelContext& context, const Tiling& tiling, Range channels)
      : context_(context),
        tiling_(tiling),
        channels_(channels),
        channel_size_(count_entries(tiling.shape)),
        storage_({2, channels.count * channel_size_}, ScalarType::float32),
        values_(storage_.data<float>()),
        weights_(values_ + storage_.size() / 2) {
    for_each_element(context, storage_.size(), [x = values_](Index i) { x[i] = 0; });
  }

  /// Adds `sums` in the order of `tasks`. Each row of the tensor belongs to one thread.
  void add_tiles(std::span<const TileTask> tasks, std::span<const TileSums> sums) {
    const Index part_count = context_.thread_count(), row_length = tiling_.shape.back();
    context_.run_tasks(part_count, kTileCost, [&](Index part, const Scratch&) {
      for (std::size_t t = 0; t < tasks.size(); ++t) {
        const Tile& tile = *tasks[t].tile;
        for (Index c = 0; c < tasks[t].channels.count; ++c) {
          const Index first = (tasks[t].channels.first + c - channels_.first) * channel_size_;
          tile.for_each_row(tiling_.shape, [&](Index tensor_offset, Index tile_offset) {
            if (tensor_offset / (kRowsPerPart * row_length) % part_count != part) return;
            add_row(sums[t], c * tile.size() + tile_offset, first + tensor_offset, tile.shape[3]);
          });
        }
      }
    });
  }

  void write_means(const GroupFilter& filter) const {
    const Index size = storage_.size() / 2, first = channels_.first * channel_size_;
    const Tensor& pilot_tensor = filter.pilot_output_weight ? filter.pilot : filter.noisy;
    for_each_chunk(context_, size, [&](Index offset, Index count, Scratch scratch) {
      float* flags = scratch.allocate_array<float>(count);
      filter.target_mask ? filter.target_mask.gather(first + offset, count, flags)
                         : void(std::fill_n(flags, count, 1.0f));
      const float *noisy = filter.noisy.data<float>() + first + offset,
                  *pilot = pilot_tensor.data<float>() + first + offset, *values = values_ + offset,
                  *weights = weights_ + offset, pilot_weight = filter.pilot_output_weight;
      for_each_index(count, [=, out = filter.out.data<float>() + first + offset](Index i) {
        const float mean = values[i] / weights[i], x = noisy[i];
        const float mixed = mean + pilot_weight * (pilot[i] - mean);
        out[i] = flags[i] * weights[i] > 0 ? mixed : x;
      });
    });
  }

 private:
  static constexpr Index kRowsPerPart = 8;

  void add_row(const TileSums& sums, Index from, Index to, Index count) {
    for_each_index(count, [values = values_ + to, weights = weights_ + to,
                           a = &sums.weighted_values[from], b = &sums.weights[from]](Index i) {
      values[i] += a[i];
      weights[i] += b[i];
    });
  }

  ParallelContext& context_;
  const Tiling& tiling_;
  Range channels_;
  Index channel_size_;
  Tensor storage_;
  float *values_, *weights_;
};

}  // namespace

PatchGroups CpuPatchKernels::match_patches(const Tensor& guide, Index channel_count,
                                           const PatchGeometry& geometry,
                                           const StridedView& target_mask) {
  const auto tiling = std::make_shared<Tiling>(guide.shape(), geometry);
  const Index tile_count = std::ssize(tiling->tiles);
  context_.run_tasks(tile_count, kTileCost * tile_count, [&](Index t, const Scratch& scratch) {
    patches::match_tile(*tiling, guide, channel_count, target_mask, tiling->tiles[t], scratch);
  });
  std::erase_if(tiling->tiles, [](const Tile& tile) { return tile.patch_offsets.empty(); });
  return {tiling};
}

void CpuPatchKernels::filter_groups(const PatchGroups& groups, const GroupFilter& filter) {
  const Tiling& tiling = *static_cast<const Tiling*>(groups.storage.get());
  const Index channel_count = filter.noisy.shape()[0],
              span = filter.joins_channels ? channel_count : 1,
              pass_channel_count =
                  filter.joins_channels
                      ? channel_count
                      : select_max<Index>(kPassSize / count_entries(tiling.shape), 1);
  std::vector<TileSums> tile_sums(kTasksPerThread * context_.thread_count());
  for (Index first = 0; first < channel_count; first += pass_channel_count) {
    const Range channels = {first, select_min(pass_channel_count, channel_count - first)};
    std::vector<TileTask> tasks;
    for (const Tile& tile : tiling.tiles)
      for (Index c = 0; c < channels.count; c += span) tasks.push_back({&tile, {first + c, span}});
    PassSums sums(context_, tiling, channels);
    for (std::size_t start = 0; start < tasks.size(); start += tile_sums.size()) {
      const auto batch =
          std::span(tasks).subspan(start, select_min(tile_sums.size(), tasks.size() - start));
      context_.run_tasks(std::ssize(batch), kTileCost * batch.size(),
                         [&](Index t, const Scratch& scratch) {
                           patches::filter_tile(tiling, *batch[t].tile, filter, batch[t].channels,
                                                tile_sums[t], scratch);
                         });
      sums.add_tiles(batch, tile_sums);
    }
    sums.write_means(filter);
  }
}

}  // namespace schatten::backend::cpu
