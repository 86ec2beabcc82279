// The mode lengths of a tensor.
#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "base/scalar_type.hpp"

namespace schatten {

using Shape = std::vector<Index>;

inline Index count_entries(std::span<const Index> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), Index{1}, std::multiplies<>());
}

}  // namespace schatten
