#include "base/aligned_memory.hpp"

#include <algorithm>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace schatten {

namespace {

// One page fault on a huge page replaces 512 on small pages, and mode 0 strides across many pages.
constexpr std::size_t kHugePageSize = 2 << 20;

}  // namespace

std::shared_ptr<void> allocate_aligned(Index bytes) {
  const auto size = static_cast<std::size_t>(std::max<Index>(bytes, 1));
  const std::size_t alignment = size < kHugePageSize ? kCacheLineSize : kHugePageSize;
  // Aligned manually: glibc reuses freed blocks for unaligned requests, whereas aligned ones
  // fragment its heap or, if large, each call mmap.
  std::size_t capacity = size + alignment;
  void* memory = ::operator new(capacity);
  const std::shared_ptr<void> owner(memory, [](void* pointer) { ::operator delete(pointer); });
  std::align(alignment, size, memory, capacity);
#ifdef __linux__
  if (alignment == kHugePageSize) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {owner, memory};
}

}  // namespace schatten
