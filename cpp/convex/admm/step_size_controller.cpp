#include "convex/admm/step_size_controller.hpp"

#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr StepSizeOptions kOptions;

std::vector<StepRule> list_step_rules(const DataFitProperties& properties, int block_count) {
  std::vector<StepRule> rules(block_count, StepRule::coupled);
  for (const SplitState& state : properties.split_states) rules.push_back(state.step_rule);
  return rules;
}

}  // namespace

StepSizeController::StepSizeController(const DataFitProperties& properties, int block_count)
    : shape_(properties.shape),
      rules_(list_step_rules(properties, block_count)),
      sample_stride_(ceil_div(shape_.global_size(), kOptions.max_sample_count)),
      sample_offsets_(shape_.global_size() / sample_stride_),
      current_samples_(sample_offsets_.size() * rules_.size()),
      previous_samples_(current_samples_),
      log_changes_(rules_.size()),
      total_log_changes_(rules_.size()) {
  for (std::size_t sample = 0; sample < sample_offsets_.size(); ++sample) {
    sample_offsets_[sample] = hash_counter(sample) % sample_stride_;
  }
}

void StepSizeController::reset_schedule() {
  next_sample_iteration_ = 1;
  has_previous_samples_ = is_primal_dominant_ = false;
  gain_ = kOptions.max_gain;
  previous_mean_change_ = 0;
}

std::optional<backend::StateSampling> StepSizeController::prepare_sampling(Index iteration) {
  if (iteration < next_sample_iteration_) return std::nullopt;
  return backend::StateSampling{sample_stride_, sample_offsets_, current_samples_};
}

StepSizeController::Movement StepSizeController::measure_movement(Index block, double step) const {
  const Index sample_count = std::ssize(sample_offsets_);
  double sums[2] = {};
  for (Index i = block * sample_count; i < (block + 1) * sample_count; ++i) {
    sums[0] += std::pow(current_samples_[i].primal - previous_samples_[i].primal, 2) / step;
    sums[1] += std::pow(current_samples_[i].dual - previous_samples_[i].dual, 2) * step;
  }
  shape_.all_reduce_sum(sums, 2);
  return {sums[0], sums[1]};
}

double StepSizeController::compute_log_change(const Movement& movement) const {
  if (movement.primal + movement.dual == 0) return 0;
  const double limit = std::log(kOptions.max_imbalance);
  return gain_ * clip(std::log(movement.primal / movement.dual) / 2, -limit, limit);
}

// The mean would be lowered by inactive blocks, and with it the active blocks' steps.
double StepSizeController::compute_midrange() const {
  double min_total = kInfinity, max_total = -kInfinity;
  for (std::size_t b = 0; b < rules_.size(); ++b) {
    if (rules_[b] != StepRule::coupled) continue;
    min_total = select_min(min_total, total_log_changes_[b]);
    max_total = select_max(max_total, total_log_changes_[b]);
  }
  return (min_total + max_total) / 2;
}

double StepSizeController::propose_changes(double max_step, std::span<const double> steps) {
  Movement total;
  for (std::size_t b = 0; b < steps.size(); ++b) {
    const Movement movement = measure_movement(b, steps[b]);
    log_changes_[b] = rules_[b] == StepRule::fixed ? 0 : compute_log_change(movement);
    if (rules_[b] != StepRule::coupled) continue;
    total.primal += movement.primal;
    total.dual += movement.dual;
  }
  const double ratio = kOptions.primal_dominance_ratio;
  is_primal_dominant_ = total.primal > ratio * ratio * total.dual;
  const double center = compute_midrange() + compute_log_change(total);
  const double spread = std::log(kOptions.max_spread);
  double max_abs_change = 0;
  for (std::size_t b = 0; b < steps.size(); ++b) {
    const double accumulated = total_log_changes_[b];
    const auto clip_total = [&](double min_total, double max_total) {
      return clip(accumulated + log_changes_[b], min_total, max_total) - accumulated;
    };
    const double min_total = std::log(kOptions.min_relative_step);
    const double min_change = select_min(min_total - accumulated, 0.0);
    const double max_change = std::max({std::log(max_step / steps[b]), -accumulated, 0.0});
    log_changes_[b] =
        rules_[b] == StepRule::coupled
            ? clip(clip_total(center - spread, center + spread), min_change, max_change)
            : clip_total(min_total, -min_total);
    max_abs_change = select_max(max_abs_change, std::abs(log_changes_[b]));
  }
  return max_abs_change;
}

void StepSizeController::adapt_gain(Index iteration) {
  const double mean_change =
      std::accumulate(log_changes_.begin(), log_changes_.end(), 0.0) / log_changes_.size();
  if (!(std::abs(mean_change) > kOptions.min_log_change / 2)) return;
  // A change that reverses the previous one indicates an overshoot.
  const double product = mean_change * std::exchange(previous_mean_change_, mean_change);
  gain_ = product < 0 ? select_max(gain_ * kOptions.gain_decrease, kOptions.min_gain)
                      : select_min(gain_ * kOptions.gain_increase, kOptions.max_gain);
  if (product > kOptions.same_sign_change_threshold) {
    next_sample_iteration_ =
        select_min(next_sample_iteration_, iteration + kOptions.short_interval);
  }
}

void StepSizeController::adapt_steps(Index iteration, double max_step, std::span<double> steps) {
  next_sample_iteration_ =
      iteration + select_max(kOptions.min_interval, iteration / kOptions.interval_divisor);
  current_samples_.swap(previous_samples_);
  if (!std::exchange(has_previous_samples_, true)) return;
  if (propose_changes(max_step, steps) < kOptions.min_log_change) return;
  adapt_gain(iteration);
  for (std::size_t b = 0; b < steps.size(); ++b) {
    steps[b] *= std::exp(log_changes_[b]);
    total_log_changes_[b] += log_changes_[b];
  }
}

}  // namespace schatten::convex::admm
