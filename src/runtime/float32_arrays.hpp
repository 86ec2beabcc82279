// Views of the arrays of the models that work in single precision.
#pragma once

#include "runtime/array_conversion.hpp"

namespace schatten::python {

inline Tensor view_float32_tensor(const py::array& array) {
  const Tensor tensor = make_strided_view(array).as_tensor();
  if (!tensor || !py::isinstance<py::array_t<float>>(array))
    throw py::type_error("the tensor must be a C-contiguous float32 array");
  return tensor;
}

/// Returns a view of `array` that is broadcast to the shape of `tensor`.
inline StridedView view_broadcast(py::handle array, const py::array& tensor) {
  return make_strided_view(
      py::module_::import("numpy").attr("broadcast_to")(array, tensor.attr("shape")));
}

}  // namespace schatten::python
