// Contiguous tensors of either precision.
#pragma once

#include <cassert>
#include <memory>

#include "base/simd.hpp"
#include "tensor/partition.hpp"

namespace schatten {

/// A handle to a C-ordered array. Copies share the entries, as NumPy views do.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates entries and leaves them uninitialized.
  Tensor(PartitionedShape shape, ScalarType scalar_type);
  /// Refers to memory that the caller keeps alive.
  Tensor(PartitionedShape shape, ScalarType scalar_type, void* external_memory);

  explicit operator bool() const { return storage_ != nullptr; }
  const PartitionedShape& shape() const { return shape_; }
  int order() const { return static_cast<int>(shape_.size()); }
  /// The number of local entries, which is the global number unless the tensor is split.
  Index size() const { return shape_.get_local_entries().count; }
  ScalarType scalar_type() const { return scalar_type_; }
  void* address() const { return storage_.get(); }

  template <class T>
  T* data() const {
    assert(kScalarTypeOf<T> == scalar_type_);
    return static_cast<T*>(address());
  }

  /// Sets `to` to `scale` times the entries [offset, offset + count), converting the scalar type.
  template <class T>
  void load(Index offset, Index count, T* to, double scale = 1) const {
    dispatch_scalar_type(scalar_type_,
                         [&]<class U>(U) { convert_values(data<U>() + offset, count, to, scale); });
  }

  template <class T>
  void store(Index offset, Index count, const T* from, double scale = 1) const {
    dispatch_scalar_type(
        scalar_type_, [&]<class U>(U) { convert_values(from, count, data<U>() + offset, scale); });
  }

 private:
  PartitionedShape shape_;
  ScalarType scalar_type_ = ScalarType::float64;
  std::shared_ptr<void> storage_;
};

}  // namespace schatten
