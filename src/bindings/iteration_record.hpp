// The iteration record of the dense and the sparse convex solvers.
#pragma once

#include "convex/problem/problem.hpp"
#include "runtime/record_type.hpp"

namespace schatten::python {

inline RecordType iteration_record_type("IterationRecord", "iteration", "objective", "lower_bound",
                                        "gap", "estimated_gap");

inline py::object create_iteration_record(const convex::IterationRecord& record) {
  return iteration_record_type.create_record(record.iteration, record.objective, record.lower_bound,
                                             record.gap, record.estimated_gap);
}

}  // namespace schatten::python
