// Kernels on groups of similar patches. Their tensors are float32, finite and not split. Mode 0
// holds the channels, and the other four modes are ordered; unused ones have length 1.
#pragma once

#include <array>

#include "tensor/strided_view.hpp"

namespace schatten::backend {

inline constexpr int kOrderedModeCount = 4;
/// The most patches that are compared with a reference patch.
inline constexpr Index kMaxSearchSize = 2048;

/// One value for each ordered mode.
using PatchExtents = std::array<Index, kOrderedModeCount>;

struct PatchGeometry {
  PatchExtents patch_shape;
  /// Between reference patches. At most `patch_shape`, so that they cover every entry.
  PatchExtents strides;
  /// Of the window of patch positions around a reference patch. A window that would leave the
  /// tensor is shifted into it. The last extent is fastest as a multiple of 8.
  PatchExtents search_shape;
  /// Patches in a group: 8, 16, 32 or 64, and at most the size of the window.
  Index group_size;
};

/// A handle to the positions of the patches of each group. Copies share them.
struct PatchGroups {
  /// Only the back end that matched the patches knows this layout and reads this memory.
  std::shared_ptr<const void> storage;
};

enum class GroupFilterKind {
  /// Multiplies each singular component of a centred group by a gain that rises smoothly from 0 to
  /// 1 around the largest singular value of the noise. The input is `noisy` mixed with `pilot`.
  spectral,
  /// Multiplies each coefficient of a group of `noisy` by p^2 / (p^2 + variance), where p is that
  /// of `pilot`. The basis is the DCT in the ordered modes and Haar's across the patches.
  wiener,
};

/// The arguments of `filter_groups`. All tensors and views have equal shapes.
struct GroupFilter {
  GroupFilterKind kind;
  const Tensor& noisy;
  /// A spectral filter whose two weights of it are 0 does not read it.
  const Tensor& pilot;
  /// May be `noisy` or `pilot`.
  const Tensor& out;
  /// The variance of the noise is `variance_scale`, times this view if it is not empty.
  const StridedView& variances;
  double variance_scale;
  /// If not empty, `out` equals `noisy` where this view is false.
  const StridedView& target_mask;
  /// The spectral filter's input is noisy + pilot_input_weight * (pilot - noisy).
  double pilot_input_weight = 0;
  /// The result is filtered + pilot_output_weight * (pilot - filtered).
  double pilot_output_weight = 0;
  /// Whether a patch of the spectral filter spans all channels. Otherwise each is filtered alone.
  bool joins_channels = false;
  /// Pairs of matrix products that steepen the spectral gain. With 0 it is a ridge regression's.
  int sharpening_count = 0;
  /// In noise deviations of a group's mean patch. The spectral filter drops its smaller DCT
  /// coefficients.
  double mean_threshold = 0;
};

class PatchKernels {
 public:
  virtual ~PatchKernels() = default;

  /// Returns, for each reference patch, the patches of its window that are nearest to it in the
  /// first `channel_count` channels of `guide`. If `target_mask` is not empty, a reference patch
  /// with no true entry gets no group. Costs 3 flops per compared entry.
  virtual PatchGroups match_patches(const Tensor& guide, Index channel_count,
                                    const PatchGeometry& geometry,
                                    const StridedView& target_mask) = 0;

  /// Filters each group, and sets `out` to the weighted mean of the filtered patches that cover
  /// each entry, or to `noisy` where none does. The result does not depend on the thread count.
  virtual void filter_groups(const PatchGroups& groups, const GroupFilter& filter) = 0;
};

}  // namespace schatten::backend
