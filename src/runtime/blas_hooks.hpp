// Limits the BLAS thread count through Python while the core runs its own threads.
#pragma once

#include "runtime/gil.hpp"

namespace schatten::python {

/// Makes each parallel call run `limit_threads()` first and `restore_threads()` last. The second
/// must be safe to repeat, and to call after an interrupted `limit_threads()`.
void set_blas_hooks(py::function limit_threads, py::function restore_threads);

}  // namespace schatten::python
