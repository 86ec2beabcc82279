// The BLAS thread count is process-wide, so overlapping calls share one limit: the first call sets
// it, and the last one removes it.
#include <mutex>
#include <schatten/schatten.hpp>
#include <stdexcept>

#include "backend/cpu/parallel_context.hpp"
#include "base/posix_threads.hpp"

namespace schatten::api {
namespace {

int (*get_thread_count)();
void (*set_thread_count)(int);
std::mutex mutex;
int active_call_count = 0, saved_thread_count = 0;

// Without these a child could inherit the mutex locked by a thread that it does not have.
[[maybe_unused]] const bool kForkHandlersRegistered =
    register_fork_handlers({.before_fork = [] { mutex.lock(); },
                            .in_parent = [] { mutex.unlock(); },
                            .in_child = [] { mutex.unlock(); }});

void limit_blas_threads() {
  const std::lock_guard lock(mutex);
  if (active_call_count++ > 0) return;
  saved_thread_count = get_thread_count();
  set_thread_count(1);
}

void restore_blas_threads() noexcept {
  const std::lock_guard lock(mutex);
  if (--active_call_count == 0) set_thread_count(saved_thread_count);
}

}  // namespace
}  // namespace schatten::api

namespace schatten {

void control_blas_threads(int (*get)(), void (*set)(int)) {
  if (!get || !set) {
    throw std::invalid_argument(std::string(get ? "set" : "get") +
                                "=nullptr: control_blas_threads requires both functions");
  }
  api::get_thread_count = get;
  api::set_thread_count = set;
  cpu::set_blas_hooks({api::limit_blas_threads, api::restore_blas_threads});
}

}  // namespace schatten
