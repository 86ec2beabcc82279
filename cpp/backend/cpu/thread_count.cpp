#include "backend/cpu/thread_count.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "base/posix_threads.hpp"

namespace schatten::backend::cpu {
namespace {

// Exceeds the core count of current machines. Each thread has its own stack and partial sums.
constexpr int kMaxThreadCount = 1024;

std::atomic<int> default_thread_limit = 0;

// OpenMP reads the variable only once, so a later value is not its setting.
const bool kHasOmpNumThreads = [] {
  const char* value = std::getenv("OMP_NUM_THREADS");
  return value && std::strtol(value, nullptr, 10) > 0;
}();

bool is_forked_child = false;
[[maybe_unused]] const bool kForkHandlerRegistered =
    register_fork_handlers({.in_child = [] { is_forked_child = true; }});

}  // namespace

void set_default_thread_limit(int limit) { default_thread_limit = limit; }

int get_default_thread_count() {
  if (is_forked_child || omp_in_parallel()) return 1;
  int count = omp_get_max_threads();
  if (kHasOmpNumThreads) return count;
  if (const int limit = default_thread_limit; limit > 0) count = std::min(count, limit);
  // omp_get_num_procs reads the current affinity mask with one system call. Under OMP_PROC_BIND,
  // which pins the calling thread, it instead counts the CPUs that OpenMP binds threads to.
  return count == 1 ? 1 : std::min(count, omp_get_num_procs());
}

int select_thread_count(int n_threads) {
  if (n_threads > kMaxThreadCount) {
    throw std::invalid_argument("n_threads=" + std::to_string(n_threads) + ": it must be at most " +
                                std::to_string(kMaxThreadCount));
  }
  if (n_threads <= 0) return get_default_thread_count();
  return omp_in_parallel() ? 1 : n_threads;
}

}  // namespace schatten::backend::cpu
