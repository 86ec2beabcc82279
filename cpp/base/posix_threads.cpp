#include "base/posix_threads.hpp"

#if __has_include(<pthread.h>)
#include <pthread.h>

#include <memory>
#include <mutex>
#include <new>

namespace schatten {
namespace {

void* wait_for_unlock(void* mutex) {
  const std::lock_guard lock(*static_cast<std::mutex*>(mutex));
  return nullptr;
}

}  // namespace

bool register_fork_handlers(ForkHandlers handlers) {
  return pthread_atfork(handlers.before_fork, handlers.in_parent, handlers.in_child) == 0;
}

// A std::thread calls free() when it exits, for which glibc reserves a 64 MiB malloc arena. That
// would consume the address space that the probe has just found available.
std::error_code probe_thread_creation(int thread_count, std::size_t stack_size) noexcept {
  const std::unique_ptr<pthread_t[]> threads(new (std::nothrow) pthread_t[thread_count]);
  if (!threads) return std::make_error_code(std::errc::not_enough_memory);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_size > 0) pthread_attr_setstacksize(&attributes, stack_size);

  std::mutex mutex;
  int started_count = 0, error = 0;
  for (const std::lock_guard lock(mutex); started_count < thread_count; ++started_count) {
    error = pthread_create(&threads[started_count], &attributes, wait_for_unlock, &mutex);
    if (error != 0) break;
  }
  for (int i = 0; i < started_count; ++i) pthread_join(threads[i], nullptr);
  pthread_attr_destroy(&attributes);
  return {error, std::generic_category()};
}

}  // namespace schatten
#else
namespace schatten {

bool register_fork_handlers(ForkHandlers) { return true; }
std::error_code probe_thread_creation(int, std::size_t) noexcept { return {}; }

}  // namespace schatten
#endif
