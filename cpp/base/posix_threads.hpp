// Thread operations that the standard library lacks. Without POSIX threads they do nothing.
#pragma once

#include <cstddef>
#include <system_error>

namespace schatten {

/// Functions that run around every fork. Each may be null.
struct ForkHandlers {
  void (*before_fork)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

/// Registers `handlers` for the lifetime of the process, and returns whether that succeeded.
bool register_fork_handlers(ForkHandlers handlers);

/// Starts `thread_count` threads that exist at the same time, joins them, and returns the first
/// error. `stack_size` is in bytes, and 0 selects the system's default.
std::error_code probe_thread_creation(int thread_count, std::size_t stack_size) noexcept;

}  // namespace schatten
