// Software prefetching. A pass that computes on one chunk at a time leaves the memory bus idle,
// unless it requests the next chunk.
#pragma once

#include "base/aligned_memory.hpp"

namespace schatten {

/// The entry count from which a tensor is unlikely to be in the cache already.
inline constexpr Index kMinPrefetchEntryCount = 1 << 21;

template <class T>
void prefetch_range([[maybe_unused]] const T* first, [[maybe_unused]] Index count) {
#ifdef __GNUC__
  constexpr Index kEntriesPerLine = kCacheLineSize / sizeof(T);
  for (Index i = 0; i < count; i += kEntriesPerLine) __builtin_prefetch(first + i, 0, 2);
#endif
}

}  // namespace schatten
