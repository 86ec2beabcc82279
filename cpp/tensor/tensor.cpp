#include "tensor/tensor.hpp"

#include <utility>

#include "base/aligned_memory.hpp"

namespace schatten {
Tensor::Tensor(PartitionedShape shape, ScalarType scalar_type)
    : shape_(std::move(shape)),
      scalar_type_(scalar_type),
      storage_(allocate_aligned(size() * get_scalar_size(scalar_type))) {}

Tensor::Tensor(PartitionedShape shape, ScalarType scalar_type, void* external_memory)
    : shape_(std::move(shape)),
      scalar_type_(scalar_type),
      storage_(std::shared_ptr<void>(), external_memory) {}

}  // namespace schatten
