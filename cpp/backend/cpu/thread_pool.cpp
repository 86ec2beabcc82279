#include "backend/cpu/thread_pool.hpp"

#include <omp.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/posix_threads.hpp"

namespace schatten::backend::cpu {

/// The idle pools of a process. It is never destroyed, because calls may continue during exit.
struct ThreadPoolCache {
  std::mutex list_mutex;
  ThreadPool* first_idle_pool = nullptr;  // an intrusive list, so that a release cannot throw
  std::mutex start_mutex;  // keeps two starting pools from counting on the same resources
};

namespace {

struct ThreadPoolOptions {
  /// Busy waiting before a thread yields its core. It covers the interval between two short jobs.
  std::chrono::microseconds spin_duration{20};
  /// Idle time after which a worker sleeps. It exceeds the serial steps between a solver's passes,
  /// and Python's between two calls.
  std::chrono::milliseconds idle_timeout{2};
  /// Extra threads in the probe, as a margin for OpenMP's own allocations.
  int spare_probe_thread_count = 1;
};
constexpr ThreadPoolOptions kOptions;

// A forked child has none of its parent's workers, and may have inherited a locked mutex.
ThreadPoolCache* pool_cache = new ThreadPoolCache;
[[maybe_unused]] const bool kForkHandlerRegistered =
    register_fork_handlers({.in_child = [] { pool_cache = new ThreadPoolCache; }});

/// The stack size of OpenMP's threads in bytes, or 0 for the default. OpenMP has no query for it.
const std::size_t kWorkerStackSize = []() -> std::size_t {
  const char* value = std::getenv("OMP_STACKSIZE");
  std::size_t size = 0;
  char unit = 'k';
  if (!value || std::sscanf(value, "%zu %c", &size, &unit) < 1) return 0;
  const auto power = std::string_view("bkmg").find(static_cast<char>(std::tolower(unit)));
  return power == std::string_view::npos ? 0 : size << (10 * power);
}();

/// Spins, and then yields the core, until `predicate()` is true. Returns false after `timeout`.
template <class Predicate>
bool wait_until(Predicate predicate, std::chrono::steady_clock::duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  while (!predicate()) {
    const auto elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed > timeout) return false;
    if (elapsed > kOptions.spin_duration) std::this_thread::yield();
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int thread_count) : thread_count_(thread_count), cache_(pool_cache) {}

ThreadPool::~ThreadPool() {
  stop_workers();
  if (region_owner_.joinable()) region_owner_.join();
}

ThreadPool::Lease ThreadPool::acquire_pool(int thread_count) {
  std::unique_ptr<ThreadPool> pool;
  if (const std::lock_guard lock(pool_cache->list_mutex); pool_cache->first_idle_pool) {
    pool.reset(pool_cache->first_idle_pool);
    pool_cache->first_idle_pool = pool->next_idle_pool_;
  }
  if (pool && pool->thread_count_ == thread_count) return Lease(pool.release());
  pool.reset(new ThreadPool(thread_count));
  if (const std::error_code error = pool->start_workers()) {
    throw std::system_error(error, "n_threads=" + std::to_string(thread_count) +
                                       ": cannot start that many threads. Pass a lower n_threads, "
                                       "or raise the limit on threads or address space");
  }
  return Lease(pool.release());
}

void ThreadPool::PoolReleaser::operator()(ThreadPool* pool) const noexcept {
  if (pool->cache_ != pool_cache) return;  // leased before a fork, so it has no threads here
  const std::lock_guard lock(pool_cache->list_mutex);
  pool->next_idle_pool_ = std::exchange(pool_cache->first_idle_pool, pool);
}

void ThreadPool::open_job(void (*job)(void*, int), void* context) {
  job_ = job;
  job_context_ = context;
  is_job_open_ = true;
  ++opened_job_count_;
  if (!has_sleeping_worker_.exchange(false)) return;
  std::unique_lock(mutex_).unlock();  // waits for a worker that is about to sleep
  wake_workers_.notify_all();
}

bool ThreadPool::close_job(std::chrono::milliseconds timeout) {
  is_job_open_ = false;
  return wait_until([&] { return active_worker_count_ == 0; }, timeout);
}

// The caller blocks until the workers exist, so that it cannot allocate the memory of their stacks.
std::error_code ThreadPool::start_workers() {
  const std::lock_guard start_lock(cache_->start_mutex);
  try {
    region_owner_ = std::thread(&ThreadPool::run_parallel_region, this);
  } catch (const std::system_error& error) {
    return error.code();
  }
  std::unique_lock lock(mutex_);
  state_changed_.wait(lock, [&] { return start_result_.has_value(); });
  return *start_result_;
}

void ThreadPool::report_start(std::error_code error) {
  const std::lock_guard lock(mutex_);
  start_result_ = error;
  state_changed_.notify_all();
}

void ThreadPool::run_parallel_region() {
  // OpenMP terminates the process if it cannot start a thread.
  const int probe_count = thread_count_ - 1 + kOptions.spare_probe_thread_count;
  if (const std::error_code error = probe_thread_creation(probe_count, kWorkerStackSize)) {
    return report_start(error);
  }
#pragma omp parallel num_threads(thread_count_)
  if (omp_get_thread_num() > 0) {
    run_worker_loop(omp_get_thread_num());
    ++exited_worker_count_;
  } else {
    // This thread only sleeps. It represents the caller, so OpenMP binds workers to other cores.
    report_start({});
    std::unique_lock lock(mutex_);
    state_changed_.wait(lock, [&] { return is_stopped_.load(); });
    lock.unlock();
    // Orders the workers' accesses before the destructor, as OpenMP's closing barrier also does.
    // ThreadSanitizer cannot observe that barrier.
    while (exited_worker_count_ < omp_get_num_threads() - 1) std::this_thread::yield();
  }
}

void ThreadPool::run_worker_loop(int thread_index) {
  for (unsigned last_job = opened_job_count_; !is_stopped_; last_job = opened_job_count_) {
    if (is_job_open_) {
      // The second check follows the increment, so `close_job` waits for every worker that passes.
      ++active_worker_count_;
      if (is_job_open_) job_(job_context_, thread_index);
      --active_worker_count_;
    }
    const auto should_wake = [&] { return opened_job_count_ != last_job || is_stopped_; };
    if (wait_until(should_wake, kOptions.idle_timeout)) continue;
    std::unique_lock lock(mutex_);
    wake_workers_.wait(lock, [&] { return has_sleeping_worker_ = true, should_wake(); });
  }
}

void ThreadPool::stop_workers() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  wake_workers_.notify_all();
  state_changed_.notify_all();
}

}  // namespace schatten::backend::cpu
