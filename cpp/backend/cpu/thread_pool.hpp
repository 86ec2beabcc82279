// Persistent OpenMP thread pool. The caller waits only for workers that started a task.
//
// The workers stay in one OpenMP region, which a dedicated thread opens. A region around each job
// would begin and end in a barrier, which costs a time slice whenever another process uses a core.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

#include "base/aligned_memory.hpp"

namespace schatten::backend::cpu {

struct ThreadPoolCache;

class ThreadPool {
 public:
  struct PoolReleaser {
    void operator()(ThreadPool* pool) const noexcept;
  };
  /// Exclusive use of a pool. Its destructor returns the pool to the cache for the next call.
  using Lease = std::unique_ptr<ThreadPool, PoolReleaser>;

  /// Returns a pool with workers of thread index 1 to `thread_count` - 1. The caller has index 0.
  /// Throws std::system_error if the threads cannot be started.
  static Lease acquire_pool(int thread_count);

  ~ThreadPool();

  /// Each worker that wakes before `close_job` calls `job(context, thread_index)`, which must not
  /// throw. Any number of workers, including none, may do so.
  void open_job(void (*job)(void*, int), void* context);

  /// Stops workers from starting the job, and returns whether those that started it have finished
  /// within `timeout`.
  bool close_job(std::chrono::milliseconds timeout);

 private:
  explicit ThreadPool(int thread_count);

  std::error_code start_workers();
  void report_start(std::error_code error);
  void run_parallel_region();
  void run_worker_loop(int thread_index);
  void stop_workers();

  const int thread_count_;
  ThreadPoolCache* const cache_;  // of the process that started the workers
  ThreadPool* next_idle_pool_ = nullptr;
  std::thread region_owner_;
  std::optional<std::error_code> start_result_;

  void (*job_)(void*, int) = nullptr;
  void* job_context_ = nullptr;
  alignas(kCacheLineSize) std::atomic<unsigned> opened_job_count_ = 0;
  std::atomic<bool> is_job_open_ = false, has_sleeping_worker_ = false, is_stopped_ = false;
  alignas(kCacheLineSize) std::atomic<int> active_worker_count_ = 0;
  std::atomic<int> exited_worker_count_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_workers_, state_changed_;
};

}  // namespace schatten::backend::cpu
