// Stress tests of ThreadPool and ParallelContext. Tasks write to plain, non-atomic memory, so that
// ThreadSanitizer reports any missing synchronization.
#include <omp.h>

#include <stdexcept>

#include "backend/cpu/parallel_context.hpp"
#include "check.hpp"

namespace {

using namespace schatten;
using namespace std::chrono_literals;
using cpu::ParallelContext;

constexpr double kParallelCost = kInfinity;

template <class Predicate>
void wait_until(Predicate predicate) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!predicate()) {
    CHECK(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(50us);
  }
}

/// Runs one task on each thread: no task finishes before all have started.
template <class Body>
void run_on_every_thread(ParallelContext& context, Body body) {
  std::atomic<int> started_count = 0;
  context.run_tasks(context.thread_count(), kParallelCost, [&](Index task, const Scratch&) {
    ++started_count;
    wait_until([&] { return started_count == context.thread_count(); });
    body(task);
  });
}

void check_each_task_runs_once(ParallelContext& context, Index task_count) {
  std::vector<int> call_counts(task_count);
  double total = 0;
  context.reduce_tasks(task_count, kParallelCost, {&total, 1},
                       [&](Index task, Scratch scratch, double* sum) {
                         Index* value = scratch.allocate_array<Index>(1);
                         *value = task;
                         ++call_counts[task];
                         if (task % 8 == 0) std::this_thread::yield();  // lets workers take part
                         *sum += *value;
                       });
  CHECK(std::ranges::count(call_counts, 1) == task_count);
  CHECK(total == task_count * (task_count - 1) / 2);
}

void test_many_short_batches() {
  ParallelContext context(4);
  for (int batch = 0; batch < 2000; ++batch) check_each_task_runs_once(context, batch % 13);
}

void test_sleeping_workers_wake() {
  ParallelContext context(3);
  std::vector<int> call_counts(3);
  for (int batch = 0; batch < 40; ++batch) {
    std::this_thread::sleep_for(batch * 150us);  // on both sides of the idle timeout
    run_on_every_thread(context, [&](Index task) { ++call_counts[task]; });
  }
  CHECK(std::ranges::count(call_counts, 40) == 3);
}

void test_exception_propagates_and_context_stays_usable() {
  ParallelContext context(3);
  for (Index failing_task = 0; failing_task < 40; ++failing_task) {
    // Every fourth iteration all threads throw.
    const auto throw_in_task = [&](Index task) {
      if (failing_task % 4 == 3 || task == failing_task % 4) throw task;
    };
    CHECK(throws<Index>([&] { run_on_every_thread(context, throw_in_task); }));
    check_each_task_runs_once(context, 20);
  }
}

/// If `is_caller_idle`, the caller finishes its task and polls while it waits for the workers.
void test_poll_cancels_running_tasks(bool is_caller_idle) {
  const auto caller = std::this_thread::get_id();
  bool should_cancel = false;
  ParallelContext context(3, [&] {
    CHECK(std::this_thread::get_id() == caller);
    if (should_cancel) throw std::runtime_error("cancelled");
  });
  const auto run_until_cancelled = [&](Index) {
    if (std::this_thread::get_id() == caller) {
      should_cancel = true;
      if (is_caller_idle) return;
    }
    wait_until([&] { return context.check_cancellation(), false; });
  };
  CHECK(throws<std::runtime_error>([&] { run_on_every_thread(context, run_until_cancelled); }));
  should_cancel = false;
  check_each_task_runs_once(context, 20);
}

void test_changing_thread_counts() {
  for (int i = 0; i < 30; ++i) {
    ParallelContext context(1 + i / 2 % 5);  // reuses a pool once, then replaces it
    check_each_task_runs_once(context, 17);
  }
}

void test_concurrent_callers() {
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) callers.emplace_back(test_changing_thread_counts);
}

void test_default_thread_limit() {
  const int unlimited_count = cpu::get_default_thread_count();
  cpu::set_default_thread_limit(1);
  CHECK(ParallelContext().thread_count() == (std::getenv("OMP_NUM_THREADS") ? unlimited_count : 1));
  CHECK(ParallelContext(3).thread_count() == 3);
  for (int limit : {unlimited_count + 1, 0}) {
    cpu::set_default_thread_limit(limit);
    CHECK(cpu::get_default_thread_count() == unlimited_count);
  }
}

void test_openmp_setting_is_restored() {
  const int omp_thread_count = omp_get_max_threads();
  {
    ParallelContext context(2);
    check_each_task_runs_once(context, 4);
    CHECK(omp_get_max_threads() == 1);
  }
  CHECK(omp_get_max_threads() == omp_thread_count);
}

}  // namespace

int main() {
  test_many_short_batches();
  test_sleeping_workers_wake();
  test_exception_propagates_and_context_stays_usable();
  test_poll_cancels_running_tasks(false);
  test_poll_cancels_running_tasks(true);
  test_changing_thread_counts();
  test_concurrent_callers();
  test_default_thread_limit();
  test_openmp_setting_is_restored();
  CHECK(throws<std::invalid_argument>([] { ParallelContext context(1025); }));
}
