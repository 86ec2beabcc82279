#include "runtime/blas_hooks.hpp"

#include "backend/cpu/parallel_context.hpp"

namespace schatten::python {
namespace {

// These references are never released, because static destructors run after Python has exited.
py::handle limit_hook, restore_hook;
thread_local int nesting_depth = 0;  // exceeds 1 if a callback calls the core

int raise_deferred_error(void* error) {
  std::unique_ptr<py::error_already_set>(static_cast<py::error_already_set*>(error))->restore();
  return -1;
}

// A signal that arrived during the call is handled in the next Python code, which is the hook. Its
// exception cannot leave a destructor, so the hook is repeated and the exception is deferred.
void restore_blas_threads() noexcept {
  if (--nesting_depth > 0) return;
  const GilLock gil;
  const py::error_scope pending_error;
  try {
    restore_hook();
  } catch (const py::error_already_set& interruption) {
    try {
      restore_hook();
      Py_AddPendingCall(raise_deferred_error, new py::error_already_set(interruption));
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("restoring the BLAS thread count");
    }
  }
}

void limit_blas_threads() {
  if (nesting_depth++ > 0) return;
  const GilLock gil;
  try {
    limit_hook();
  } catch (const py::error_already_set&) {
    restore_blas_threads();
    throw;
  }
}

}  // namespace

void set_blas_hooks(py::function limit_threads, py::function restore_threads) {
  limit_hook = limit_threads.release();
  restore_hook = restore_threads.release();
  cpu::set_blas_hooks({limit_blas_threads, restore_blas_threads});
}

}  // namespace schatten::python
