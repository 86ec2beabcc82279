// Aligned allocation of host memory.
#pragma once

#include <memory>

#include "base/scalar_type.hpp"

namespace schatten {

/// Bytes in a cache line, which is also the size of the widest vector register.
inline constexpr Index kCacheLineSize = 64;

/// Returns uninitialized memory that is aligned to a cache line, or to a huge page if it is large.
std::shared_ptr<void> allocate_aligned(Index bytes);

}  // namespace schatten
