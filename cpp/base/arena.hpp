// Temporary memory that is kept between iterations, so that loops do not allocate.
#pragma once

#include <vector>

#include "base/aligned_memory.hpp"
#include "base/simd.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace schatten {

/// One thread's stack allocator for temporary memory. It grows to its peak usage and never shrinks.
class alignas(kCacheLineSize) Arena {
 private:
  friend class Scratch;

  struct Block {
    std::shared_ptr<void> memory;
    Index bytes;
  };
  struct Position {
    std::size_t block = 0;
    Index used = 0;
  };

  void* push(Index bytes) {
    const Index padded_bytes = (bytes + kRedZoneSize + kCacheLineSize - 1) & -kCacheLineSize;
    if (top_.block == blocks_.size() || top_.used + padded_bytes > blocks_[top_.block].bytes)
      reserve_block(padded_bytes);
    char* first = get_address(top_);
    top_.used += padded_bytes;
    unpoison_region(first, bytes);
    return first;
  }
  void pop(Position to) {
    poison_region(to);
    top_ = to;
  }
  void reserve_block(Index bytes);
  char* get_address(Position position) {
    return static_cast<char*>(blocks_[position.block].memory.get()) + position.used;
  }

  // AddressSanitizer treats a block as one object, unless its unused regions are poisoned.
#ifdef __SANITIZE_ADDRESS__
  static constexpr Index kRedZoneSize = kCacheLineSize;
  static void unpoison_region(char* first, Index bytes) {
    ASAN_UNPOISON_MEMORY_REGION(first, bytes);
  }
  void poison_region(Position position) {
    for (; position.block <= top_.block && position.block < blocks_.size();
         position = {position.block + 1, 0}) {
      const Index end =
          position.block == top_.block && top_.used > 0 ? top_.used : blocks_[position.block].bytes;
      ASAN_POISON_MEMORY_REGION(get_address(position), end - position.used);
    }
  }
#else
  static constexpr Index kRedZoneSize = 0;
  static void unpoison_region(char*, Index) {}
  void poison_region(Position) {}
#endif

  std::vector<Block> blocks_;
  Position top_;
};

/// A scope on an arena, whose destructor releases the allocations made through it. Pass it by value
/// to open an inner scope, and do not allocate from the outer scope until that ends.
class Scratch {
 public:
  explicit Scratch(Arena& arena) : arena_(arena), start_(arena.top_) {}
  Scratch(const Scratch& outer) : Scratch(outer.arena_) {}
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { arena_.pop(start_); }

  /// Returns uninitialized memory for `count` values, aligned to a cache line.
  template <class T>
  T* allocate_array(Index count) {
    return static_cast<T*>(arena_.push(count * static_cast<Index>(sizeof(T))));
  }

 private:
  Arena& arena_;
  Arena::Position start_;
};

}  // namespace schatten
