// Adapts each block's step size so that Z and step * D change at equal rates.
//
// A step size that is wrong by a factor of 10 costs 3 to 10 times the iterations. The best one
// differs between modes and drifts while the ranks change. The rates are measured on a fixed sample
// of entries.
#pragma once

#include "convex/problem/data_fit.hpp"

namespace schatten::convex::admm {

class StepSizeController {
 public:
  /// It also adapts the steps of the data fit's own states, which follow those of the blocks.
  StepSizeController(const DataFitProperties& properties, int block_count);

  /// Resets the gain and the schedule for a new solve.
  void reset_schedule();

  /// Returns the entries that the update of `iteration` samples, or nothing if none are due.
  std::optional<backend::StateSampling> prepare_sampling(Index iteration);

  /// After an update that sampled, changes `steps` if the imbalance is significant. No step
  /// increases beyond the larger of `max_step` and its initial value.
  void adapt_steps(Index iteration, double max_step, std::span<double> steps);

  /// Returns whether Z changed much faster than step * D between the last two samples. If that
  /// persists, no step size can correct it.
  bool is_primal_dominant() const { return is_primal_dominant_; }

 private:
  /// Squared changes between the last two samples, in the metric that the step size induces.
  struct Movement {
    double primal = 0, dual = 0;
  };

  Movement measure_movement(Index block, double step) const;
  double compute_log_change(const Movement& movement) const;
  /// Sets `log_changes_`, and returns their largest magnitude.
  double propose_changes(double max_step, std::span<const double> steps);
  /// Returns the middle of the accumulated log changes of the coupled steps.
  double compute_midrange() const;
  void adapt_gain(Index iteration);

  PartitionedShape shape_;
  std::vector<StepRule> rules_;  // for each state
  Index sample_stride_;
  std::vector<Index> sample_offsets_;
  /// Samples that belong to other processes stay zero.
  std::vector<backend::StateSample> current_samples_, previous_samples_;
  std::vector<double> log_changes_, total_log_changes_;  // for each state
  double gain_ = 0, previous_mean_change_ = 0;
  Index next_sample_iteration_ = 1;
  bool has_previous_samples_ = false, is_primal_dominant_ = false;
};

}  // namespace schatten::convex::admm
