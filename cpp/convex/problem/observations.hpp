// A caller's data with its mask, weights and bounds, validated and in the data's storage order.
#pragma once

#include "backend/kernels/admm_observation_arguments.hpp"
#include "convex/problem/problem.hpp"

namespace schatten::convex {

struct ObservationStatistics {
  Index observed_count = 0;  // scalars with a value and a positive weight
  double max_abs_value = 0;  // of the observed values, and of the bounds that exclude zero
  double max_weight = 1;
  bool allows_zero = true;  // whether the zero tensor is within the bounds
  std::vector<backend::Slice> empty_slices;
};

class Observations {
 public:
  /// Refers to the arrays of `problem`. Throws std::invalid_argument, with the index of the first
  /// invalid entry, if a value is outside the domain of the loss or no entry is observed.
  Observations(Executor& executor, const Problem& problem);

  const ModeOrder& order() const { return order_; }
  const PartitionedShape& shape() const { return data().shape(); }
  ScalarType scalar_type() const { return data().scalar_type(); }
  const StridedView& data() const { return arrays_.values; }
  const backend::ObservationArrays& arrays() const { return arrays_; }
  const ObservationStatistics& statistics() const { return statistics_; }
  bool is_complete() const { return arrays_.is_complete; }
  bool has_weights() const { return bool(arrays_.weights); }
  bool has_bounds() const { return bool(arrays_.lower); }

  /// Throws std::invalid_argument unless every observed value is within its bounds.
  void require_within_bounds(Executor& executor) const;

 private:
  backend::ObservationSummary validate_values(Executor& executor, const loss::LossSpec& spec) const;
  /// Returns the first invalid local entry. If only other processes have one, it waits for their
  /// error instead.
  backend::InvalidEntry find_invalid_entry(Executor& executor,
                                           const backend::ValidityCriterion& criterion) const;
  [[noreturn]] void reject_entry(const backend::InvalidEntry& entry,
                                 const std::string& constraint) const;

  ModeOrder order_;
  backend::ObservationArrays arrays_;
  ObservationStatistics statistics_;
};

}  // namespace schatten::convex
