// The threads of one call. All parallelism in the core goes through this class.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <span>
#include <thread>

#include "backend/cpu/thread_count.hpp"
#include "backend/cpu/thread_pool.hpp"
#include "base/task_batch.hpp"

namespace schatten::backend::cpu {

/// Callbacks that limit BLAS to one thread during a call, because nested thread pools are very
/// slow. A context sets the limit at its first large batch. Calls come in pairs, possibly from
/// several threads at once.
struct BlasHooks {
  void (*limit_threads)() = nullptr;
  void (*restore_threads)() noexcept = nullptr;
};

void set_blas_hooks(BlasHooks hooks);

class ParallelContext {
 public:
  /// `n_threads` of 0 selects `get_default_thread_count()`, and 1 leaves the BLAS thread count
  /// unchanged. `poll` is called periodically on the constructing thread, and may throw to cancel
  /// the call.
  explicit ParallelContext(int n_threads = 0, std::function<void()> poll = {});
  ParallelContext(const ParallelContext&) = delete;
  ParallelContext& operator=(const ParallelContext&) = delete;
  ~ParallelContext();

  int thread_count() const { return static_cast<int>(arenas_.size()); }

  /// Opens a scope of temporary memory for the calling thread, outside tasks.
  Scratch create_scratch() { return Scratch(arenas_[0]); }

  /// Throws if `poll` or another task has thrown. Long tasks call it periodically.
  void check_cancellation();

  /// Calls `body(task, scratch)` for every task in [0, task_count). Thread t starts on the t-th
  /// partition of the tasks. `cost` is the estimated total in flops; a cheap batch runs on the
  /// calling thread. Rethrows the first exception of a task, and throws std::system_error if the
  /// threads cannot be started.
  template <class Body>
  void run_tasks(Index task_count, double cost, Body body) {
    run_batch(TaskBatch(task_count, body), cost);
  }
  void run_batch(const TaskBatch& batch, double cost);

  /// As `run_tasks`, where `body(task, scratch, sums)` adds to its own zeroed copy of `totals`. The
  /// copies are added in task order, so the result does not depend on timing.
  template <class Body>
  void reduce_tasks(Index task_count, double cost, std::span<double> totals, Body body) {
    const Index count = std::ssize(totals);
    Scratch outer = create_scratch();
    double* task_sums = outer.allocate_array<double>(task_count * count);
    run_tasks(task_count, cost, [&](Index task, Scratch inner) {
      double* sums = inner.allocate_array<double>(count);  // avoids false sharing
      std::fill_n(sums, count, 0.0);
      body(task, inner, sums);
      std::copy_n(sums, count, task_sums + task * count);
    });
    std::ranges::fill(totals, 0.0);
    for (Index task = 0; task < task_count; ++task) {
      for (Index i = 0; i < count; ++i) totals[i] += task_sums[task * count + i];
    }
  }

 private:
  void limit_blas_threads();
  void dispatch_tasks(const TaskBatch& batch);
  void run_pending_tasks(int thread_index);
  void record_exception();
  Index get_first_task(int partition) const {
    return ceil_div(batch_.task_count() * partition, thread_count());
  }

  struct alignas(kCacheLineSize) Cursor {
    std::atomic<Index> next_task;
  };

  std::vector<Arena> arenas_;
  std::vector<Cursor> cursors_;
  std::function<void()> poll_;
  std::chrono::steady_clock::time_point next_poll_time_;
  bool should_limit_blas_;
  int saved_omp_thread_count_ = 0;  // positive while BLAS is limited
  std::thread::id owner_thread_ = std::this_thread::get_id();

  ThreadPool::Lease pool_;  // acquired for the first parallel batch
  TaskBatch batch_;
  std::exception_ptr first_exception_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace schatten::backend::cpu

namespace schatten {

namespace cpu = backend::cpu;

}  // namespace schatten
