// Defines the module schatten._core, which _core.pyi documents. It imports nothing from the Python
// package: the package passes in the BLAS routines and its hooks when it loads.
#include "backend/cpu/thread_count.hpp"
#include "runtime/array_conversion.hpp"
#include "runtime/blas_hooks.hpp"
#include "runtime/lapack_forwarders.hpp"

namespace schatten::python {

void bind_communicator(py::module_& module);
void bind_linalg(py::module_& module);
void bind_convex(py::module_& module);
void bind_sparse(py::module_& module);
void bind_factor(py::module_& module);
void bind_gaussian(py::module_& module);
void bind_stationary(py::module_& module);
void bind_patches(py::module_& module);
void bind_function_table(py::module_& module);

PYBIND11_MODULE(_core, module) {
  install_exit_handler();
  module.def("link_lapack", link_lapack);
  module.def("set_blas_hooks", set_blas_hooks);
  module.def("set_distributed_array_factory", set_distributed_array_factory);
  module.def("set_default_thread_limit", cpu::set_default_thread_limit);
  module.def("get_default_thread_count", cpu::get_default_thread_count);
  bind_communicator(module);
  bind_linalg(module);
  bind_convex(module);
  bind_sparse(module);
  bind_factor(module);
  bind_gaussian(module);
  bind_stationary(module);
  bind_patches(module);
  bind_function_table(module);
}

}  // namespace schatten::python
