#include "backend/cpu/parallel_context.hpp"

#include <omp.h>

#include <utility>

namespace schatten::backend::cpu {
namespace {

struct SchedulingOptions {
  /// Time between calls of `poll`. It keeps Ctrl-C responsive at a negligible cost.
  std::chrono::milliseconds poll_interval{50};
  /// Flops, about ten microseconds, below which waking a worker costs more than it saves.
  double min_parallel_cost = 1e6;
  /// Flops below which BLAS starts no threads, and limiting it would cost more than the batch.
  double min_threaded_blas_cost = 4e5;
};
constexpr SchedulingOptions kOptions;

BlasHooks blas_hooks;

/// Unwinds a task because another task has thrown.
struct TaskCancelled {};

}  // namespace

void set_blas_hooks(BlasHooks hooks) { blas_hooks = hooks; }

ParallelContext::ParallelContext(int n_threads, std::function<void()> poll)
    : arenas_(select_thread_count(n_threads)),
      cursors_(arenas_.size()),
      poll_(std::move(poll)),
      next_poll_time_(std::chrono::steady_clock::now() + kOptions.poll_interval),
      should_limit_blas_(n_threads != 1) {}

ParallelContext::~ParallelContext() {
  if (saved_omp_thread_count_ == 0) return;
  omp_set_num_threads(saved_omp_thread_count_);
  if (blas_hooks.restore_threads) blas_hooks.restore_threads();
}

void ParallelContext::limit_blas_threads() {
  const int omp_thread_count = omp_get_max_threads();
  if (blas_hooks.limit_threads) blas_hooks.limit_threads();
  omp_set_num_threads(1);  // a BLAS that is built on OpenMP uses this thread-local setting
  saved_omp_thread_count_ = omp_thread_count;
}

void ParallelContext::check_cancellation() {
  if (has_failed_.load(std::memory_order_relaxed)) throw TaskCancelled{};
  if (!poll_ || std::this_thread::get_id() != owner_thread_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_time_) return;
  next_poll_time_ = now + kOptions.poll_interval;
  poll_();
}

void ParallelContext::run_batch(const TaskBatch& batch, double cost) {
  const bool is_blas_limited = saved_omp_thread_count_ > 0;
  if (should_limit_blas_ && !is_blas_limited && cost >= kOptions.min_threaded_blas_cost) {
    limit_blas_threads();
  }
  if (thread_count() > 1 && batch.task_count() > 1 && cost >= kOptions.min_parallel_cost) {
    return dispatch_tasks(batch);
  }
  for (Index task = 0; task < batch.task_count(); ++task) {
    check_cancellation();
    batch.run_task(task, create_scratch());
  }
}

void ParallelContext::dispatch_tasks(const TaskBatch& batch) {
  batch_ = batch;
  for (int i = 0; i < thread_count(); ++i) cursors_[i].next_task = get_first_task(i);
  if (!pool_) pool_ = ThreadPool::acquire_pool(thread_count());
  pool_->open_job(
      [](void* context, int thread_index) {
        static_cast<ParallelContext*>(context)->run_pending_tasks(thread_index);
      },
      this);
  run_pending_tasks(0);
  while (!pool_->close_job(kOptions.poll_interval)) {
    try {
      check_cancellation();
    } catch (...) {
      record_exception();
    }
  }
  if (has_failed_.exchange(false)) std::rethrow_exception(std::exchange(first_exception_, nullptr));
}

// Each thread starts on its own partition of the tasks, so that consecutive passes find the same
// part of a tensor in its cache. It then steals tasks from the other partitions.
void ParallelContext::run_pending_tasks(int thread_index) {
  try {
    for (int i = 0; i < thread_count(); ++i) {
      const int partition = (thread_index + i) % thread_count();
      for (Index task; (task = cursors_[partition].next_task++) < get_first_task(partition + 1);) {
        check_cancellation();
        batch_.run_task(task, Scratch(arenas_[thread_index]));
      }
    }
  } catch (...) {
    record_exception();
  }
}

void ParallelContext::record_exception() {
  if (!has_failed_.exchange(true)) first_exception_ = std::current_exception();
}

}  // namespace schatten::backend::cpu
