// Acquisition and release of the GIL, and cancellation of calls on Ctrl-C and at interpreter exit.
#pragma once

#include <pybind11/pybind11.h>

namespace schatten::python {

namespace py = pybind11;

/// Makes the interpreter's exit cancel and wait for all threads that are inside a `GilRelease`.
void install_exit_handler();

/// Throws after Ctrl-C, or once the interpreter has exited. Call it periodically, without the GIL.
void check_interruption();

/// Holds the GIL for its lifetime. The exit handler does not wait for the thread meanwhile, because
/// Python blocks a daemon thread forever if it requests the GIL during finalization.
class GilLock {
 public:
  GilLock();
  GilLock(const GilLock&) = delete;
  ~GilLock();

 private:
  bool was_computing_;
  PyGILState_STATE state_;
};

/// Releases the GIL for its lifetime.
class GilRelease {
 public:
  GilRelease();
  GilRelease(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* thread_state_;
};

}  // namespace schatten::python
