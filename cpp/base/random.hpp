// Counter-based pseudo-random numbers.
#pragma once

#include <cstdint>

namespace schatten {

/// Returns pseudo-random bits for `counter`, by the splitmix64 finalizer.
constexpr std::uint64_t hash_counter(std::uint64_t counter) {
  counter = (counter + 1) * 0x9e3779b97f4a7c15;
  counter = (counter ^ (counter >> 30)) * 0xbf58476d1ce4e5b9;
  counter = (counter ^ (counter >> 27)) * 0x94d049bb133111eb;
  return counter ^ (counter >> 31);
}

}  // namespace schatten
