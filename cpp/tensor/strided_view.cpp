#include "tensor/strided_view.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/prefetch.hpp"

namespace schatten {
namespace {

Shape compute_contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (auto k = shape.size(); k-- > 1;) strides[k - 1] = strides[k] * shape[k];
  return strides;
}

template <class From, class To>
void read_row(const From* from, Index stride, Index count, To* to, double scale) {
  if (stride == 1) return convert_values(from, count, to, scale);
  if (stride == 0) {
    const auto value = static_cast<To>(scale * *from);
    return for_each_index(count, [=](Index i) { to[i] = value; });
  }
  for (Index i = 0; i < count; ++i) to[i] = static_cast<To>(scale * from[i * stride]);
}

/// Returns `order` with the mode of the complex parts of `shape`, if `order` omits it.
ModeOrder append_part_mode(ModeOrder order, const PartitionedShape& shape) {
  if (shape.is_complex()) order.resize(shape.size(), shape.mode_count());
  return order;
}

}  // namespace

PartitionedShape permute_modes(const PartitionedShape& partitioned_shape, const ModeOrder& order) {
  const auto position = std::ranges::find(order, partitioned_shape.split_mode()) - order.begin();
  return {permute_modes<Index>(partitioned_shape, append_part_mode(order, partitioned_shape)),
          partitioned_shape.communicator(), static_cast<int>(position), partitioned_shape.field()};
}

ModeOrder invert_order(const ModeOrder& order) {
  ModeOrder result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

ModeOrder make_identity_order(Index mode_count) {
  ModeOrder order(mode_count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::string format_index(Index offset, const PartitionedShape& shape, const ModeOrder& order) {
  const Shape lengths = shape.get_local_shape(), strides = compute_contiguous_strides(lengths);
  std::string text;
  for (int k : invert_order(order)) {
    if (k == shape.mode_count()) continue;
    text += text.empty() ? "(" : ", ";
    text += std::to_string(shape.get_local_range(k).first + offset / strides[k] % lengths[k]);
  }
  return text + ")";
}

StridedView::StridedView(const void* data, ElementType element, PartitionedShape shape,
                         Shape strides)
    : data_(data), element_(element), shape_(std::move(shape)), strides_(std::move(strides)) {
  for (int k = static_cast<int>(shape_.size()); k-- > 0;) {
    const Index length = shape_.get_local_range(k).count;
    if (length <= 1) continue;
    if (!axes_.empty() && strides_[k] == axes_.back().length * axes_.back().stride) {
      axes_.back().length *= length;
    } else {
      axes_.push_back({length, strides_[k]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

StridedView::StridedView(const Tensor& tensor)
    : StridedView(
          tensor.address(),
          tensor.scalar_type() == ScalarType::float32 ? ElementType::float32 : ElementType::float64,
          tensor.shape(), compute_contiguous_strides(tensor.shape())) {}

ModeOrder StridedView::get_storage_order() const {
  ModeOrder order = make_identity_order(std::ssize(shape_));
  if (shape_.is_split()) {
    // C order suits slabs of the first mode, and Fortran order those of the last.
    if (shape_.split_mode() == order.back()) std::ranges::reverse(order);
    std::ranges::stable_partition(order, [&](int k) { return k == shape_.split_mode(); });
    return order;
  }
  // A mode of length 1 has no meaningful stride, and a broadcast mode is best outermost.
  const auto key = [&](int k) {
    return shape_[k] == 1 || strides_[k] == 0 ? std::numeric_limits<Index>::max()
                                              : std::abs(strides_[k]);
  };
  std::ranges::stable_sort(std::span(order).first(shape_.mode_count()), std::greater<>(), key);
  return order;
}

StridedView StridedView::transpose_modes(const ModeOrder& order) const {
  if (!data_) return {};
  return {data_, element_, permute_modes(shape_, order),
          permute_modes(strides_, append_part_mode(order, shape_))};
}

StridedView StridedView::broadcast_to_complex() const {
  if (!data_) return {};
  Shape strides = strides_;
  strides.push_back(0);
  return {data_, element_, shape_.to_complex(), std::move(strides)};
}

StridedView StridedView::split_as(const PartitionedShape& partitioned_shape) const {
  const int mode = partitioned_shape.split_mode();
  const Index bytes = element_ == ElementType::boolean ? 1 : get_scalar_size(scalar_type());
  const PartitionedShape split(shape_, partitioned_shape.communicator(), mode, shape_.field());
  const Index byte_offset = split.get_local_range(mode).first * strides_[mode] * bytes;
  return {static_cast<const char*>(data_) + byte_offset, element_, split, strides_};
}

Tensor StridedView::as_tensor() const {
  if (element_ == ElementType::boolean || axes_.size() > 1 || axes_[0].stride != 1) return {};
  return {shape_, scalar_type(), const_cast<void*>(data_)};
}

template <class T>
void StridedView::gather(Index offset, Index count, T* out, double scale) const {
  const Axis inner = axes_[0];
  while (count > 0) {
    Index position = 0, quotient = offset;
    for (const Axis& axis : axes_) {
      position += quotient % axis.length * axis.stride;
      quotient /= axis.length;
    }
    const Index length = std::min(count, inner.length - offset % inner.length);
    const auto read = [&]<class From>(From) {
      const From* from = static_cast<const From*>(data_) + position;
      read_row(from, inner.stride, length, out, scale);
      if (inner.stride != 1 || inner.length < kMinPrefetchEntryCount) return;
      prefetch_range(from + length,
                     std::min(length, inner.length - offset % inner.length - length));
    };
    if (element_ == ElementType::boolean) {
      read(std::uint8_t{});
    } else {
      dispatch_scalar_type(scalar_type(), read);
    }
    offset += length;
    out += length;
    count -= length;
  }
}

template void StridedView::gather(Index, Index, float*, double) const;
template void StridedView::gather(Index, Index, double*, double) const;

}  // namespace schatten
