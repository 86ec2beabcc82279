// The layout of an `ObservedMask` on the CPU, and its traversal by fibres.
#pragma once

#include "backend/kernels/observed_mask.hpp"
#include "tensor/partition.hpp"

namespace schatten::backend::cpu {

/// Returns one byte per local entry, in C order: 1 if the entry is observed, otherwise 0.
inline const std::uint8_t* get_mask_flags(const ObservedMask& mask) {
  return static_cast<const std::uint8_t*>(mask.storage.get());
}

/// Calls `body(offset, index)` for each local fibre along the last mode, in C order. `offset` is
/// the local flat index of the fibre's first entry, and `index` is that entry's global index.
template <class Body>
void for_each_last_mode_fibre(const PartitionedShape& shape, Body body) {
  std::vector<Index> index(shape.size());
  index[0] = shape.get_local_range(0).first;
  const Index size = shape.get_local_entries().count;
  for (Index offset = 0; offset < size; offset += shape.back()) {
    body(offset, index);
    for (auto k = shape.size() - 1; k-- > 0 && ++index[k] == shape[k];) index[k] = 0;
  }
}

}  // namespace schatten::backend::cpu
