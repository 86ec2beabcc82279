// Calls from Python into the core, and the core's progress callbacks into Python.
#pragma once

#include <chrono>

#include "backend/cpu/cpu_executor.hpp"
#include "runtime/gil.hpp"

namespace schatten::python {

/// Returns `function(executor)`, which runs without the GIL. Ctrl-C interrupts it.
template <class Function>
auto run_without_gil(int n_threads, Function function) {
  cpu::CpuExecutor executor(n_threads, check_interruption);
  const GilRelease gil_release;
  return function(executor);
}

/// Returns a function that calls `callback(create_record(arguments...))` at most once in
/// `min_interval` seconds, because acquiring the GIL can be slow. The function is empty if
/// `callback` is None, and does not keep `callback` alive.
template <class... Arguments>
std::function<void(Arguments...)> make_throttled_callback(
    py::handle callback, double min_interval, py::object (*create_record)(Arguments...)) {
  if (callback.is_none()) return {};
  using Clock = std::chrono::steady_clock;
  return [=, last_time = Clock::now()](Arguments... arguments) mutable {
    if (std::chrono::duration<double>(Clock::now() - last_time).count() < min_interval) return;
    last_time = Clock::now();
    const GilLock gil;
    callback(create_record(arguments...));
  };
}

}  // namespace schatten::python
