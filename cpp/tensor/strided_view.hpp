// Read-only views of callers' arrays: any strides, including zero and negative ones.
#pragma once

#include <string>

#include "tensor/tensor.hpp"

namespace schatten {

enum class ElementType { boolean, float32, float64 };

/// A permutation of modes: position i holds the caller's mode `order[i]`.
using ModeOrder = std::vector<int>;

template <class T>
std::vector<T> permute_modes(const std::vector<T>& items, const ModeOrder& order) {
  std::vector<T> result;
  for (int mode : order) result.push_back(items[mode]);
  return result;
}

/// The mode of the complex parts stays last, and `order` may omit it.
PartitionedShape permute_modes(const PartitionedShape& partitioned_shape, const ModeOrder& order);

ModeOrder invert_order(const ModeOrder& order);
ModeOrder make_identity_order(Index mode_count);

/// Formats local entry `offset` of a tensor stored in `order` as the caller's index, "(i, j, k)".
std::string format_index(Index offset, const PartitionedShape& shape, const ModeOrder& order);

class StridedView {
 public:
  StridedView() = default;
  /// `data` points to the local entries. `strides` count scalars, not bytes.
  StridedView(const void* data, ElementType element, PartitionedShape shape, Shape strides);
  explicit StridedView(const Tensor& tensor);

  explicit operator bool() const { return data_ != nullptr; }
  const PartitionedShape& shape() const { return shape_; }
  Index size() const { return shape_.get_local_entries().count; }
  const Shape& strides() const { return strides_; }
  ScalarType scalar_type() const {
    return element_ == ElementType::float32 ? ScalarType::float32 : ScalarType::float64;
  }

  /// Returns the mode order in which this array is closest to C-contiguous. For a split array it is
  /// the same on all processes, with the split mode first. The mode of the complex parts is last.
  ModeOrder get_storage_order() const;
  /// Returns a view of the same entries with the modes in `order`. An empty view stays empty.
  /// `order` may omit the mode of the complex parts.
  StridedView transpose_modes(const ModeOrder& order) const;
  /// Returns a view with a complex shape that repeats each entry of this real view for both parts,
  /// as a mask or weights require. An empty view stays empty.
  StridedView broadcast_to_complex() const;
  /// Returns the local part of this global array, for the split of `partitioned_shape`.
  StridedView split_as(const PartitionedShape& partitioned_shape) const;
  /// Returns a tensor on the same memory, or an empty one if the entries are not C-contiguous.
  Tensor as_tensor() const;

  /// Writes `scale` times the entries [offset, offset + count), counted in C order, to `out`.
  template <class T>
  void gather(Index offset, Index count, T* out, double scale = 1) const;

 private:
  struct Axis {
    Index length, stride;
  };

  const void* data_ = nullptr;
  ElementType element_ = ElementType::float64;
  PartitionedShape shape_;
  Shape strides_;
  std::vector<Axis> axes_;  // innermost first, merged wherever the strides allow
};

}  // namespace schatten
