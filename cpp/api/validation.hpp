// Validation of the public views, and their conversion to the core's types.
#pragma once

#include <schatten/schatten.hpp>
#include <span>
#include <stdexcept>

#include "base/error_format.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::api {

/// Unless `is_valid`, throws std::invalid_argument with the argument's name, value and constraint.
inline void require_argument(bool is_valid, const std::string& name, double value,
                             const std::string& constraint) {
  if (!is_valid) throw std::invalid_argument(name + "=" + format_number(value) + ": " + constraint);
}

inline void require_finite_nonnegative(const std::string& name, double value) {
  require_argument(value >= 0 && value < kInfinity, name, value,
                   "it must be finite and at least 0");
}

/// The type of each part of the real or complex type T.
template <class T>
using PartOf = decltype(std::real(std::remove_const_t<T>()));

template <class T>
inline constexpr Field kFieldOf = std::is_floating_point_v<T> ? Field::real : Field::complex;

/// Returns the strides of `view`, in elements.
template <class T>
Shape validate_strides(const View<T>& view, const std::string& name, bool is_vector = false) {
  const Index order = std::ssize(view.shape);
  if (!view.data) throw std::invalid_argument(name + ".data is null");
  require_argument(is_vector ? order == 1 : order >= 2, name + ".shape.size()", order,
                   is_vector ? "with an operator it must be 1" : "a tensor needs at least 2 modes");
  require_argument(view.strides.empty() || std::ssize(view.strides) == order,
                   name + ".strides.size()", view.strides.size(),
                   "there must be one stride for each mode, or none");
  Shape strides(order);
  Index size = 1;
  for (Index k = order; k-- > 0; size *= view.shape[k]) {
    const std::string length = name + ".shape[" + std::to_string(k) + "]";
    require_argument(view.shape[k] >= 1, length, view.shape[k], "it must be at least 1");
    require_argument(view.shape[k] <= std::numeric_limits<Index>::max() / size / 16, length,
                     view.shape[k], "the tensor's size in bytes overflows");
    strides[k] = view.strides.empty() ? size : view.strides[k];
  }
  return strides;
}

template <class T>
StridedView validate_view(const View<T>& view, const std::string& name, bool is_vector = false) {
  Shape strides = validate_strides(view, name, is_vector);
  const ElementType element =
      kScalarTypeOf<PartOf<T>> == ScalarType::float32 ? ElementType::float32 : ElementType::float64;
  if (kFieldOf<T> == Field::real) return {view.data, element, view.shape, strides};
  for (Index& stride : strides) stride *= 2;
  strides.push_back(1);
  return {view.data, element, PartitionedShape(view.shape).to_complex(), strides};
}

template <class T>
void validate_shape(const View<T>& view, const Shape& shape, const std::string& name) {
  if (view.shape == shape) return;
  std::string lengths;
  for (Index length : shape) lengths += (lengths.empty() ? "" : ", ") + std::to_string(length);
  throw std::invalid_argument(name + ".shape must be (" + lengths + ")");
}

template <class T>
Shape validate_output_strides(const View<T>& out, const Shape& shape,
                              const std::string& name = "out") {
  validate_shape(out, shape, name);
  const Shape strides = validate_strides(out, name);
  for (Index k = 0; k < std::ssize(shape); ++k) {
    require_argument(strides[k] != 0 || shape[k] == 1, name + ".strides[" + std::to_string(k) + "]",
                     0,
                     "the stride must be nonzero because " + name + ".shape[" + std::to_string(k) +
                         "]=" + std::to_string(shape[k]));
  }
  return strides;
}

/// Copies the C-ordered entries at `from` to the strided array `to`, and returns the end of `from`.
template <class T>
const T* scatter_entries(const T* from, std::span<const Index> shape, const Index* strides, T* to) {
  for (Index i = 0; i < shape[0]; ++i) {
    if (shape.size() == 1) {
      to[i * *strides] = *from++;
    } else {
      from = scatter_entries(from, shape.subspan(1), strides + 1, to + i * *strides);
    }
  }
  return from;
}

/// Copies `tensor`, which is stored in `order`, to the array `out` with the caller's `strides`.
template <class T>
void write_tensor(const Tensor& tensor, ModeOrder order, const Shape& strides, T* out) {
  order.resize(strides.size());
  scatter_entries(reinterpret_cast<const T*>(tensor.data<PartOf<T>>()),
                  std::span(tensor.shape()).first(strides.size()),
                  permute_modes(strides, order).data(), out);
}

}  // namespace schatten::api
