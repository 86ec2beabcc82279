// The mask of a tensor with missing entries, as the CP and Tucker kernels take it.
#pragma once

#include <memory>

#include "base/scalar_type.hpp"

namespace schatten::backend {

/// A handle to one flag per local entry of a tensor, set if the entry is observed. Copies share the
/// flags. `TuckerKernels::copy_observed_entries` creates it.
struct ObservedMask {
  /// Only the back end that created the mask knows this layout and reads this memory.
  std::shared_ptr<const void> storage;
  /// The number of observed entries in the global tensor.
  Index observed_count = 0;

  explicit operator bool() const { return storage != nullptr; }
};

}  // namespace schatten::backend
