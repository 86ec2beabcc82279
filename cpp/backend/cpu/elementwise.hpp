// Elementwise passes over tensors, in chunks that fit the L1 cache.
#pragma once

#include "backend/cpu/parallel_context.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::backend::cpu {

/// Entries in one chunk. Several float64 buffers of this size fit the L1 cache together.
inline constexpr Index kChunkSize = 512;
/// Entries in one task of a pass, enough to amortize the scheduling.
inline constexpr Index kTaskEntryCount = 32 * kChunkSize;
/// The cost of one entry in a memory-bound pass, in the flops of `ParallelContext::run_tasks`.
inline constexpr double kEntryCost = 40;

/// Calls `body(offset, count, scratch, sums)` on chunks that cover [0, size), and adds up the sums.
template <class Body>
void reduce_chunks(ParallelContext& context, Index size, std::span<double> totals, Body body) {
  // Large tensors get tasks of up to a huge page, because threads that first touch the same page
  // would each zero it. Several tasks per thread remain for load balancing.
  constexpr Index kTasksPerThread = 8, kMaxTaskSizeFactor = 32;
  const Index task_size =
      kTaskEntryCount *
      clip<Index>(size / (kTaskEntryCount * kTasksPerThread * context.thread_count()), 1,
                  kMaxTaskSizeFactor);
  context.reduce_tasks(ceil_div(size, task_size), kEntryCost * size, totals,
                       [&](Index task, const Scratch& scratch, double* sums) {
                         const Index end = select_min(size, (task + 1) * task_size);
                         for (Index offset = task * task_size; offset < end; offset += kChunkSize) {
                           body(offset, select_min(kChunkSize, end - offset), Scratch(scratch),
                                sums);
                         }
                       });
}

/// Runs `reduce_chunks` on the local entries, and sums `totals` over the processes.
template <class Body>
void reduce_chunks(ParallelContext& context, const PartitionedShape& shape,
                   std::span<double> totals, Body body) {
  reduce_chunks(context, shape.get_local_entries().count, totals, body);
  shape.all_reduce_sum(totals.data(), std::ssize(totals));
}

/// Calls `body(offset, count, scratch)` on chunks that cover [0, size).
template <class Body>
void for_each_chunk(ParallelContext& context, Index size, Body body) {
  reduce_chunks(context, size, {}, [&](Index offset, Index count, const Scratch& scratch, double*) {
    body(offset, count, scratch);
  });
}

/// Calls `body(i)` for i in [0, size), vectorized. Capture by value.
template <class Body>
void for_each_element(ParallelContext& context, Index size, Body body) {
  for_each_chunk(context, size, [&](Index offset, Index count, const Scratch&) {
    for_each_index(count, [=](Index i) { body(offset + i); });
  });
}

/// Returns the sum of `term(i)` over `entries`, a count or a shape, vectorized. Capture by value.
template <class Entries, class Term>
double sum_elements(ParallelContext& context, const Entries& entries, Term term) {
  double total = 0;
  reduce_chunks(context, entries, {&total, 1},
                [&](Index offset, Index count, const Scratch&, double* sum) {
                  *sum += sum_terms(count, [=](Index i) { return term(offset + i); });
                });
  return total;
}

/// Sets `maximum` to max(maximum, value). The result does not depend on the order of the calls.
inline void update_atomic_max(std::atomic<double>& maximum, double value) {
  double expected = maximum.load(std::memory_order_relaxed);
  while (value > expected && !maximum.compare_exchange_weak(expected, value)) {
  }
}

}  // namespace schatten::backend::cpu
