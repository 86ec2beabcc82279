#include "base/arena.hpp"

namespace schatten {

void Arena::reserve_block(Index bytes) {
  constexpr Index kMinBlockSize = 1 << 20;  // bytes; most calls then need a single block
  if (top_.used > 0) top_ = {top_.block + 1, 0};
  if (top_.block == blocks_.size()) blocks_.push_back({nullptr, -1});
  if (bytes <= blocks_[top_.block].bytes) return;
  const Index size = select_max(bytes, kMinBlockSize);
  blocks_[top_.block] = {allocate_aligned(size), size};
  poison_region(top_);
}

}  // namespace schatten
