// Parallel passes over arrays that hold one value for each stored entry.
#pragma once

#include "backend/cpu/cpu_executor.hpp"
#include "backend/cpu/elementwise.hpp"

namespace schatten::convex::sparse {

/// Calls `body(i)` for each i in [0, entry_count), vectorized. `body` must capture by value.
template <class Body>
void for_each_entry(Executor& executor, Index entry_count, Body body) {
  cpu::for_each_element(cpu::get_parallel_context(executor), entry_count, body);
}

inline double compute_dot_product(Executor& executor, Index entry_count, const double* x,
                                  const double* y) {
  return cpu::sum_elements(cpu::get_parallel_context(executor), entry_count,
                           [=](Index i) { return x[i] * y[i]; });
}

inline double compute_squared_norm(Executor& executor, Index entry_count, const double* x) {
  return cpu::sum_elements(cpu::get_parallel_context(executor), entry_count,
                           [=](Index i) { return x[i] * x[i]; });
}

}  // namespace schatten::convex::sparse
