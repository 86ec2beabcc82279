// Zero-copy conversion between NumPy arrays and the core's views and tensors.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runtime/core_call.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::python {

/// An argument that the core reads through a pointer. Other layouts and types are converted.
template <class T>
using ContiguousArray = py::array_t<T, py::array::c_style>;

py::dtype get_dtype(ScalarType scalar_type);

/// `array` must be aligned, in native byte order, and of type bool, float32, float64, complex64
/// or complex128. It may also be a DistributedArray of real slabs, or None for an empty view.
StridedView make_strided_view(py::handle array);
std::vector<StridedView> make_strided_views(const std::vector<py::object>& arrays);

/// Returns an array that shares ownership of `tensor`, which is stored in `order`, and has the
/// caller's mode order. A split tensor gives a DistributedArray.
py::object make_array(const Tensor& tensor, const ModeOrder& order);

/// Makes `make_array` wrap a split tensor by `factory(local, global_length, axis, communicator)`.
void set_distributed_array_factory(py::function factory);

}  // namespace schatten::python
