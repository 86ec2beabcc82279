// The iteration records of a solve, shared by all methods that take part in it.
#pragma once

#include "convex/problem/problem.hpp"

namespace schatten::convex {

class IterationHistory {
 public:
  /// `scale_factor` converts the solvers' objective to the caller's.
  IterationHistory(const SolverOptions& options, double scale_factor)
      : options_(options), scale_factor_(scale_factor) {
    constexpr Index kMaxReservedCount = 1 << 13;
    records_.reserve(select_min(options.max_iter, kMaxReservedCount));
  }

  Index remaining_iterations() const { return options_.max_iter - std::ssize(records_); }

  void add_estimate(double gap) { append_record({.estimated_gap = gap}); }
  void add_certificate(const ObjectiveBounds& bounds) {
    append_record({scale_factor_ * bounds.objective, scale_factor_ * bounds.lower, bounds.gap(),
                   bounds.gap()});
  }

  /// Writes the final `bounds`, `status` and the records to `solution`.
  void finalize_solution(const ObjectiveBounds& bounds, SolverStatus status,
                         Solution& solution) const {
    solution.objective = scale_factor_ * bounds.objective;
    solution.lower_bound = scale_factor_ * bounds.lower;
    solution.gap = bounds.gap();
    solution.status = status;
    solution.history = records_;
  }

 private:
  void append_record(IterationRecord record) {
    record.iteration = std::ssize(records_) + 1;
    records_.push_back(record);
    if (options_.on_iteration) options_.on_iteration(record);
  }

  const SolverOptions& options_;
  double scale_factor_;
  std::vector<IterationRecord> records_;
};

}  // namespace schatten::convex
