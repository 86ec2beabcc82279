#include "convex/admm/warm_start.hpp"

#include "backend/kernels/admm_kernels.hpp"
#include "convex/admm/initialization.hpp"
#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr WarmStartOptions kOptions;

double get_caller_lam(const DataFit& data_fit) {
  return data_fit.properties().is_exact_fit ? 0 : data_fit.dual_scale_factor();
}

/// Copies `sources` to `copies`, whose memory it reuses.
void copy_tensors(Executor& executor, std::span<const Tensor> sources, ScalarType scalar_type,
                  std::vector<Tensor>& copies) {
  copies.resize(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!copies[i] || copies[i].scalar_type() != scalar_type) {
      copies[i] = executor.allocate_tensor(sources[i].shape(), scalar_type);
    }
    executor.vector().copy_strided(copies[i], StridedView(sources[i]));
  }
}

}  // namespace

void WarmStartHistory::add_solution(Executor& executor, const DataFit& data_fit,
                                    std::span<const Tensor> components,
                                    std::span<const Tensor> duals) {
  if (has_same_data()) {
    std::swap(newest_, previous_);
  } else {
    previous_.lam = 0;
  }
  copy_tensors(executor, components, duals[0].scalar_type(), newest_.components);
  // If every component has one block, all duals are the dual point, which is stored once.
  const bool has_equal_duals =
      duals.size() == components.size() && data_fit.properties().split_states.empty();
  const std::size_t distinct_count = has_equal_duals ? 1 : duals.size();
  copy_tensors(executor, duals.first(distinct_count), duals[0].scalar_type(), newest_.duals);
  newest_.duals.resize(duals.size(), Tensor(newest_.duals[0]));
  newest_.lam = get_caller_lam(data_fit);
  newest_.scale_factor = data_fit.scale_factor();
}

void WarmStartHistory::predict_state(Executor& executor, const Penalty& penalty,
                                     const DataFit& data_fit, AdmmState& state) const {
  const double scale_ratio = newest_.scale_factor / data_fit.scale_factor();
  for (double& step : state.steps) step *= scale_ratio;
  state.apply_fixed_steps(data_fit.properties());
  const double lam_decrease = newest_.lam - get_caller_lam(data_fit);
  const double factor = is_path() ? clip(lam_decrease / (previous_.lam - newest_.lam), 0.0,
                                         kOptions.max_extrapolation_factor)
                                  : 0;
  // With only one solution, overlapped denoising extrapolates by W = Y - lam * (sum of the duals).
  const bool extrapolate_by_duals =
      !is_path() && has_same_data() && is_overlapped_denoising(penalty, data_fit);
  std::vector<backend::LinearTerm> terms;
  const bool is_split = !data_fit.properties().split_states.empty();
  for (int b = 0; b < std::ssize(state.states); ++b) {
    const auto add_term = [&](const Tensor& input, double weight) {
      terms.push_back({&state.states[b], &input, weight});
    };
    const int component = is_split ? b : penalty.block(b).component;
    add_term(newest_.components[component], (1 + factor) * scale_ratio);
    add_term(newest_.duals[b], (1 + factor) * state.steps[b]);
    if (extrapolate_by_duals) {
      for (const Tensor& dual : newest_.duals)
        add_term(dual, lam_decrease / data_fit.scale_factor());
    }
    if (factor > 0) {
      add_term(previous_.components[component], -factor * scale_ratio);
      add_term(previous_.duals[b], -factor * state.steps[b]);
    }
    // The states of one call must have equal shapes.
    if (is_split) executor.admm().assign_linear_combinations(std::exchange(terms, {}));
  }
  executor.admm().assign_linear_combinations(terms);
}

}  // namespace schatten::convex::admm
