#include "convex/admm/initialization.hpp"

#include <cmath>

#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr InitializationOptions kOptions;

/// Returns the fraction of a constant tensor that the component of `block` starts with. A constant
/// has equal Schatten norms in all modes, so at the optimum it is in the modes of smallest weight,
/// and ADMM would need many iterations to move it there.
double compute_mean_fraction(const Penalty& penalty, const PenaltyBlock& block) {
  const bool has_single_block_components = penalty.n_blocks() == penalty.n_components();
  if (!penalty.is_latent() || penalty.norm().q != 1 || !has_single_block_components) {
    return 1.0 / penalty.n_components();
  }
  int min_weight_count = 0;
  for (const PenaltyBlock& other : penalty.blocks()) {
    if (other.weight < block.weight) return 0;
    min_weight_count += other.weight == block.weight;
  }
  return 1.0 / min_weight_count;
}

void fill_states(Executor& executor, const Penalty& penalty, const DataFit& data_fit, double mean,
                 const AdmmState& state) {
  const double scale = 1.0 / penalty.n_components();
  std::vector<double> shifts;
  for (const PenaltyBlock& block : penalty.blocks()) {
    shifts.push_back((compute_mean_fraction(penalty, block) - scale) * mean);
  }
  data_fit.initialize_state(
      executor, {.states = state.states, .shifts = shifts, .scale = scale, .imputed_value = mean});
}

double compute_min_threshold(const PenaltyBlock& block, const EstimateMoments& moments) {
  const double magnitude = select_max(kOptions.min_deviation_fraction * moments.standard_deviation,
                                      kOptions.min_mean_fraction * std::abs(moments.mean));
  return (magnitude > 0 ? magnitude : 1) * std::sqrt(block.unfolding.cols());
}

/// Returns the median singular value, or a smaller substitute if most values are rounding error.
double compute_typical_value(VectorMap values, ScalarType scalar_type) {
  const double resolution = select_max(
      kOptions.resolution_roundoff_count * get_unit_roundoff(scalar_type), kOptions.min_resolution);
  const Index rank = (values.array() > resolution * values[0]).count();
  if (rank == 0) return 0;
  return 2 * rank > values.size() ? values[values.size() / 2]
                                  : kOptions.low_rank_fraction * values[rank - 1];
}

void choose_steps_from_spectra(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                               const EstimateMoments& moments, AdmmState& state,
                               std::span<linalg::ModeSvd> spectra) {
  std::vector<linalg::ModeSvdTask> tasks;
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = penalty.block(b);
    const double error = kOptions.spectrum_error_factor * compute_min_threshold(block, moments) *
                         block.unfolding.rows();
    block.request_spectrum(
        executor, {&state.states[b], block.unfolding, {.absolute_error = error}, &spectra[b]},
        tasks);
  }
  linalg::compute_mode_svds(executor, tasks);

  const double min_step = data_fit.properties().is_quadratic ? data_fit.lam() : 0;
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = penalty.block(b);
    double threshold = kOptions.median_multiple * penalty.n_components() *
                       compute_typical_value(spectra[b].values(), state.scalar_type());
    threshold = select_max(threshold, compute_min_threshold(block, moments));
    threshold *= std::pow(block.unfolding.rows(), 1 - 1 / penalty.norm().p);
    state.steps[b] = select_max(threshold / block.weight, min_step);
  }
}

void choose_split_steps(const Penalty& penalty, const DataFit& data_fit, AdmmState& state) {
  double inverse_sum = 0;
  for (int b = 0; b < penalty.n_blocks(); ++b) inverse_sum += 1 / state.steps[b];
  auto step = state.steps.begin() + penalty.n_blocks();
  for (const SplitState& split_state : data_fit.properties().split_states) {
    *step++ = split_state.initial_step > 0 ? split_state.initial_step
                                           : std::pow(penalty.n_components(), 2) / inverse_sum;
  }
}

std::vector<StridedView> transpose_views(std::span<const StridedView> views,
                                         const ModeOrder& order) {
  std::vector<StridedView> transposed;
  for (const StridedView& view : views) transposed.push_back(view.transpose_modes(order));
  return transposed;
}

}  // namespace

bool is_overlapped_denoising(const Penalty& penalty, const DataFit& data_fit) {
  return data_fit.properties().is_unweighted_denoising && !penalty.is_latent();
}

double compute_denoising_threshold(const Penalty& penalty, const DataFit& data_fit) {
  double total_weight = 0;
  for (const PenaltyBlock& block : penalty.blocks()) total_weight += block.weight;
  return data_fit.lam() * total_weight;
}

bool initialize_from_data(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                          AdmmState& state, std::span<linalg::ModeSvd> spectra) {
  const EstimateMoments moments = data_fit.compute_initial_moments(executor);
  if (is_overlapped_denoising(penalty, data_fit)) {
    fill_states(executor, penalty, data_fit, moments.mean, state);
    const double threshold = compute_denoising_threshold(penalty, data_fit);
    for (int b = 0; b < penalty.n_blocks(); ++b) {
      const PenaltyBlock& block = penalty.block(b);
      state.steps[b] = select_max(threshold, compute_min_threshold(block, moments)) / block.weight;
    }
    return false;
  }
  if (std::abs(moments.mean) > kOptions.max_float32_offset * moments.standard_deviation &&
      state.scalar_type() == ScalarType::float32) {
    state.reallocate_states(executor, ScalarType::float64);
  }
  fill_states(executor, penalty, data_fit, moments.mean, state);
  choose_steps_from_spectra(executor, penalty, data_fit, moments, state, spectra);
  choose_split_steps(penalty, data_fit, state);
  return penalty.has_unfoldings();
}

void initialize_from_point(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                           const InitialPoint& start, AdmmState& state) {
  const DataFitProperties& properties = data_fit.properties();
  const std::vector<StridedView> summands = transpose_views(start.components, properties.order);
  const std::vector<StridedView> duals = transpose_views(start.blocks, properties.order);
  if (start.steps.size() == state.steps.size()) {
    std::ranges::transform(start.steps, state.steps.begin(),
                           [&](double step) { return step / properties.scale_factor; });
    state.apply_fixed_steps(properties);
  }
  const bool has_mode_components = penalty.is_latent() && summands.size() > 1;
  std::vector<backend::InitialBlock> blocks;
  for (int b = 0; b < penalty.n_blocks(); ++b) {
    const int mode = penalty.block(penalty.get_leading_block(penalty.block(b).component)).mode;
    blocks.push_back(
        {.state = &state.states[b],
         .step = state.steps[b],
         .primal = has_mode_components ? &summands[mode] : nullptr,
         .dual = duals.empty() ? nullptr : &duals[b],
         .gradient_weight =
             penalty.is_latent() ? penalty.is_leading_block(b) : 1.0 / penalty.n_blocks(),
         // No entry of a feasible dual block exceeds the weight, whatever the initial point is.
         .max_abs_dual = penalty.block(b).weight});
  }
  const StridedView dual_point = start.dual_point.transpose_modes(data_fit.observations().order());
  for (std::size_t b = blocks.size(); b < state.states.size(); ++b) {
    const bool has_dual = dual_point && b == std::size_t(penalty.n_blocks());
    blocks.push_back({.state = &state.states[b],
                      .step = state.steps[b],
                      .dual = has_dual ? &dual_point : nullptr});
  }
  data_fit.load_state(executor, {.blocks = blocks,
                                 .summands = summands,
                                 .component_count = penalty.n_components(),
                                 .primal_scale = 1 / properties.scale_factor,
                                 .dual_scale = start.lam > 0 ? 1 / start.lam : 1,
                                 .use_gradient = duals.empty() && properties.is_smooth});
}

}  // namespace schatten::convex::admm
