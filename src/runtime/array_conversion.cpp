#include "runtime/array_conversion.hpp"

#include <pybind11/complex.h>

namespace schatten::python {
namespace {

// This reference is never released, because static destructors run after Python has exited. A split
// tensor derives from a DistributedArray, whose module sets the factory.
py::handle distributed_array_factory;

ElementType get_element_type(const py::array& array) {
  if (array.dtype().equal(py::dtype::of<double>())) return ElementType::float64;
  if (array.dtype().equal(py::dtype::of<float>())) return ElementType::float32;
  if (array.dtype().equal(py::dtype::of<bool>())) return ElementType::boolean;
  if (array.dtype().equal(py::dtype::of<std::complex<double>>())) return ElementType::float64;
  if (array.dtype().equal(py::dtype::of<std::complex<float>>())) return ElementType::float32;
  throw py::type_error(
      "array.dtype=" + std::string(py::str(array.dtype())) +
      ": it must be bool, float32, float64, complex64 or complex128, in native byte order");
}

py::dtype get_complex_dtype(ScalarType scalar_type) {
  return dispatch_scalar_type(scalar_type,
                              []<class T>(T) { return py::dtype::of<std::complex<T>>(); });
}

}  // namespace

py::dtype get_dtype(ScalarType scalar_type) {
  return dispatch_scalar_type(scalar_type, []<class T>(T) { return py::dtype::of<T>(); });
}

StridedView make_strided_view(py::handle array) {
  if (array.is_none()) return {};
  const bool is_split = !py::isinstance<py::array>(array);
  const auto local = is_split ? array.attr("local").cast<py::array>() : array.cast<py::array>();
  PartitionedShape shape(local.shape(), local.shape() + local.ndim());
  if (is_split) {
    shape = PartitionedShape(array.attr("shape").cast<Shape>(),
                             array.attr("_communicator").cast<std::shared_ptr<Communicator>>(),
                             array.attr("axis").cast<int>());
  }
  Shape strides(local.strides(), local.strides() + local.ndim());
  const Field field = local.dtype().kind() == 'c' ? Field::complex : Field::real;
  for (Index& stride : strides) stride /= local.itemsize() / get_part_count(field);
  if (field == Field::complex) {
    shape = shape.to_complex();
    strides.push_back(1);
  }
  return {local.data(), get_element_type(local), std::move(shape), std::move(strides)};
}

std::vector<StridedView> make_strided_views(const std::vector<py::object>& arrays) {
  std::vector<StridedView> views;
  for (const py::object& array : arrays) views.push_back(make_strided_view(array));
  return views;
}

py::object make_array(const Tensor& tensor, const ModeOrder& order) {
  const StridedView view = StridedView(tensor).transpose_modes(invert_order(order));
  Shape strides = view.strides();
  for (Index& stride : strides) stride *= get_scalar_size(tensor.scalar_type());
  const py::capsule owner(new Tensor(tensor),
                          [](void* pointer) { delete static_cast<Tensor*>(pointer); });
  const PartitionedShape& shape = view.shape();
  Shape lengths = shape.get_local_shape();
  lengths.resize(shape.mode_count());
  strides.resize(shape.mode_count());
  py::array local((shape.is_complex() ? get_complex_dtype : get_dtype)(tensor.scalar_type()),
                  lengths, strides, tensor.address(), owner);
  if (!shape.is_split()) return local;
  return distributed_array_factory(local, shape[shape.split_mode()], shape.split_mode(),
                                   std::const_pointer_cast<Communicator>(shape.communicator()));
}

void set_distributed_array_factory(py::function factory) {
  distributed_array_factory = factory.release();
}

}  // namespace schatten::python
