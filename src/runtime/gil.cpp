#include "runtime/gil.hpp"

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

namespace schatten::python {
namespace {

std::atomic<int> computing_thread_count = 0;
std::atomic<bool> is_exiting = false;
std::atomic<unsigned long> main_thread_id = 0;
thread_local bool is_computing = false;

/// Records whether this thread is running the core without the GIL. Returns the previous value.
bool set_computing(bool value) {
  computing_thread_count += int(value) - int(is_computing);
  return std::exchange(is_computing, value);
}

// OpenBLAS frees its buffers when the process exits, even if a call is using them.
void cancel_all_calls() {
  is_exiting = true;
  while (computing_thread_count > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void reset_after_fork() {
  main_thread_id = PyThread_get_thread_ident();
  computing_thread_count = 0;
}

}  // namespace

void install_exit_handler() {
  main_thread_id =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  Py_AtExit(cancel_all_calls);
  const py::module_ os = py::module_::import("os");
  if (!py::hasattr(os, "register_at_fork")) return;
  os.attr("register_at_fork")(py::arg("after_in_child") = py::cpp_function(reset_after_fork));
}

void check_interruption() {
  if (is_exiting) throw std::runtime_error("the call was cancelled because Python has exited");
  // Only the main thread handles signals. A daemon thread that requested the GIL here could block
  // forever while its worker threads are still running.
  if (PyThread_get_thread_ident() != main_thread_id) return;
  const GilLock gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

GilLock::GilLock() : was_computing_(set_computing(false)) {
  // After finalization, PyGILState_Ensure has no interpreter in which to create a thread state.
  while (!Py_IsInitialized() && !PyGILState_GetThisThreadState()) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
  state_ = PyGILState_Ensure();
}

GilLock::~GilLock() {
  set_computing(was_computing_);
  PyGILState_Release(state_);
}

GilRelease::GilRelease() {
  set_computing(true);
  thread_state_ = PyEval_SaveThread();
}

GilRelease::~GilRelease() {
  set_computing(false);
  PyEval_RestoreThread(thread_state_);
}

}  // namespace schatten::python
