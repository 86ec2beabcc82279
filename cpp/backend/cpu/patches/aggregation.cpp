#include "backend/cpu/patches/aggregation.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/patches/group_filter.hpp"

namespace schatten::backend::cpu::patches {
namespace {

/// The relative weight of the ends of a patch in each mode, which suppresses its outline.
constexpr float kEdgeWeight = 0.45f;
/// Keeps the weights and the squared entries of a Gram matrix within the range of float32.
constexpr float kMinVariance = 1e-12f;

float compute_taper(Index position, Index length) {
  const float distance = length > 3 ? 2.0f * position / (length - 1) - 1 : 0;
  return 1 - (1 - kEdgeWeight) * distance * distance;
}

/// Moves patches between a tile and the rows of a matrix, in runs of up to `kWidth` entries.
class PatchLayout {
 public:
  PatchLayout(const PatchGeometry& geometry, const Tile& tile, Index channel_count)
      : group_size_(geometry.group_size) {
    const PatchExtents& shape = geometry.patch_shape;
    for (Index c = 0; c < channel_count; ++c) {
      for_each_position(shape, kWidth, [&](const PatchExtents& index) {
        Run& run = runs_.emplace_back(c * tile.size() + flatten_index(index, tile.shape),
                                      c * count_entries(shape) + flatten_index(index, shape));
        for (Index j = 0; j < select_min(kWidth, shape[3] - index[3]); ++j) {
          run.tapers[j] = compute_taper(index[3] + j, shape[3]);
          for (int k = 0; k < 3; ++k) run.tapers[j] *= compute_taper(index[k], shape[k]);
          entry_offsets_.push_back(run.tile_offset + j);
        }
      });
    }
  }

  /// Copies the patches at `offsets` to the rows of `matrix`, and zeros its padding.
  void gather_group(const float* entries, const std::int32_t* offsets, float* matrix) const {
    run_vectorized(
        [=, size = std::ssize(entry_offsets_), runs = std::span(runs_), n = group_size_] {
          for (Index i = 0; i < n; ++i) {
            const float* patch = entries + offsets[i];
            float* row = matrix + i * pad_to_width(size);
            // The excess of each store is overwritten by the next.
            for (const Run& run : runs)
              *as_floats(row + run.column) = *as_floats(patch + run.tile_offset);
            *as_floats(row + size) = Floats{};
          }
        });
  }

  void add_group(const float* matrix, const float* patch_weights, const std::int32_t* offsets,
                 TileSums& sums) const {
    run_vectorized([=, values = sums.weighted_values.data(), weights = sums.weights.data(),
                    stride = pad_to_width(std::ssize(entry_offsets_)), runs = std::span(runs_),
                    n = group_size_] {
      for (Index i = 0; i < n; ++i) {
        const Index offset = offsets[i];
        const float weight = patch_weights[i], *row = matrix + i * stride;
        for (const Run& run : runs) {
          const Index first = offset + run.tile_offset;
          const Floats products = weight * *as_floats(run.tapers), x = *as_floats(row + run.column);
          *as_floats(values + first) += products * x;
          *as_floats(weights + first) += products;
        }
      }
    });
  }

  /// Returns the mean of one entry of each patch, at positions that are spread over the patch.
  float sample_mean(const float* entries, const std::int32_t* offsets) const {
    float sum = 0;
    for (Index i = 0; i < group_size_; ++i)
      sum += entries[offsets[i] + entry_offsets_[i * entry_offsets_.size() / group_size_]];
    return sum / group_size_;
  }

 private:
  struct Run {
    Index tile_offset, column;
    float tapers[kWidth] = {};  // 0 beyond the patch
  };

  Index group_size_;
  std::vector<Run> runs_;
  std::vector<Index> entry_offsets_;
};

}  // namespace

void filter_tile(const Tiling& tiling, const Tile& tile, const GroupFilter& filter, Range channels,
                 TileSums& sums, Scratch scratch) {
  const Index size = channels.count * tile.size(), group_size = tiling.geometry.group_size;
  const bool is_wiener = filter.kind == GroupFilterKind::wiener;
  float* noisy = tile.load_entries(StridedView(filter.noisy), channels, scratch);
  const float* pilot = is_wiener || filter.pilot_input_weight != 0
                           ? tile.load_entries(StridedView(filter.pilot), channels, scratch)
                           : nullptr;
  if (pilot && !is_wiener) {
    for_each_index(size, [=, weight = float(filter.pilot_input_weight)](Index i) {
      noisy[i] += weight * (pilot[i] - noisy[i]);
    });
  }
  const float* variances =
      filter.variances ? tile.load_entries(filter.variances, channels, scratch) : nullptr;
  sums.weighted_values.assign(size + kWidth, 0);
  sums.weights.assign(size + kWidth, 0);
  const PatchLayout layout(tiling.geometry, tile, channels.count);
  GroupFilterWorkspace workspace(tiling.geometry, channels.count, scratch);
  for (std::size_t first = 0; first < tile.patch_offsets.size(); first += group_size) {
    const std::int32_t* offsets = &tile.patch_offsets[first];
    const float variance = select_max<float>(
        filter.variance_scale * (variances ? layout.sample_mean(variances, offsets) : 1),
        kMinVariance);
    layout.gather_group(noisy, offsets, workspace.noisy());
    if (is_wiener) {
      layout.gather_group(pilot, offsets, workspace.pilot());
      workspace.apply_wiener_filter(variance);
    } else {
      workspace.apply_spectral_filter(variance, filter);
    }
    layout.add_group(workspace.noisy(), workspace.weights(), offsets, sums);
  }
}

}  // namespace schatten::backend::cpu::patches
