#include "convex/problem/observations.hpp"

#include <cmath>
#include <stdexcept>

#include "backend/kernels/admm_kernels.hpp"
#include "base/error_format.hpp"

namespace schatten::convex {
namespace {

void validate_complex_options(const Problem& problem) {
  if (problem.lower) {
    throw std::invalid_argument("bounds requires real data, because complex numbers have no order");
  }
  if (loss::get_traits(loss::make_loss(problem.loss)).degree > 0) return;
  throw std::invalid_argument("loss='" + problem.loss.name +
                              "' requires real data; for complex data it must be 'squared', "
                              "'absolute' or 'huber'");
}

backend::ObservationArrays arrange_arrays(const Problem& problem, const ModeOrder& order) {
  const bool is_complex = problem.data.shape().is_complex();
  if (is_complex) validate_complex_options(problem);
  const auto arrange = [&](const StridedView& view) {
    return (is_complex ? view.broadcast_to_complex() : view).transpose_modes(order);
  };
  const bool has_data_bounds = !problem.linear_operator;
  return {.values = problem.data.transpose_modes(order),
          .mask = arrange(problem.mask),
          .weights = arrange(problem.entry_weights),
          .lower = has_data_bounds ? arrange(problem.lower) : StridedView(),
          .upper = has_data_bounds ? arrange(problem.upper) : StridedView()};
}

}  // namespace

Observations::Observations(Executor& executor, const Problem& problem)
    : order_(problem.data.get_storage_order()), arrays_(arrange_arrays(problem, order_)) {
  const backend::ObservationSummary summary = validate_values(executor, problem.loss);
  arrays_.max_weight = summary.max_weight;
  arrays_.is_complete = summary.observed_count == shape().global_size();
  statistics_ = {.observed_count = summary.observed_count,
                 .max_abs_value = select_max(summary.max_abs_value, summary.max_bound_distance),
                 .max_weight = summary.max_weight,
                 .allows_zero = summary.max_bound_distance == 0};
  if (is_complete() || problem.linear_operator) return;
  statistics_.empty_slices = executor.admm().find_empty_slices(arrays_);
}

backend::ObservationSummary Observations::validate_values(Executor& executor,
                                                          const loss::LossSpec& spec) const {
  const loss::LossTraits traits = loss::get_traits(loss::make_loss(spec));
  const backend::ValueRange range{
      select_max(traits.min_value, std::numeric_limits<double>::lowest()),
      select_min(traits.max_value, std::numeric_limits<double>::max())};
  const backend::ObservationSummary summary =
      executor.admm().summarize_observations(arrays_, range);
  if (summary.out_of_range_count > 0) {
    const backend::InvalidEntry entry = find_invalid_entry(executor, {.range = range});
    if (std::isinf(entry.value)) {
      reject_entry(entry, "observed entries must be finite (NaN marks a missing entry)");
    }
    reject_entry(entry, "the " + spec.name + " loss requires values from " +
                            format_number(traits.min_value) + " to " +
                            format_number(traits.max_value));
  }
  if (summary.observed_count == 0) {
    throw std::invalid_argument("data has no observed entry: from index " +
                                format_index(0, shape(), order_) +
                                " on, every entry is NaN, is masked or has weight 0");
  }
  return summary;
}

void Observations::require_within_bounds(Executor& executor) const {
  if (!has_bounds() || executor.admm().count_bound_violations(arrays_) == 0) return;
  const backend::InvalidEntry entry = find_invalid_entry(executor, {.check_bounds = true});
  reject_entry(entry, "lam=0 fits observed entries exactly, so each must be within its bounds, " +
                          format_number(entry.lower) + " to " + format_number(entry.upper));
}

backend::InvalidEntry Observations::find_invalid_entry(
    Executor& executor, const backend::ValidityCriterion& criterion) const {
  const auto entry = executor.admm().find_invalid_entry(arrays_, criterion, order_);
  if (!entry) shape().wait_for_remote_error();
  return *entry;
}

void Observations::reject_entry(const backend::InvalidEntry& entry,
                                const std::string& constraint) const {
  throw std::invalid_argument("data has " + format_number(entry.value) + " at index " +
                              format_index(entry.offset, shape(), order_) + "; " + constraint);
}

}  // namespace schatten::convex
