#include "convex/problem/entrywise_data_fit.hpp"

#include <cmath>
#include <stdexcept>

#include "backend/kernels/admm_kernels.hpp"
#include "base/scale_factor.hpp"

namespace schatten::convex {
namespace {

/// Data whose magnitude is within this factor of 1 are not scaled, which saves a pass over the
/// result.
constexpr double kMaxUnscaledMagnitude = 0x1p14;

double choose_scale_factor(const Observations& observations, int loss_degree) {
  if (loss_degree == 0) return 1;
  const double factor = compute_scale_factor(observations.statistics().max_abs_value);
  return factor < kMaxUnscaledMagnitude && factor > 1 / kMaxUnscaledMagnitude ? 1 : factor;
}

}  // namespace

bool is_unweighted_least_squares(const Observations& observations, const loss::LossSpec& spec) {
  return spec.name == "squared" && observations.is_complete() && !observations.has_weights() &&
         !observations.has_bounds();
}

void validate_exact_fit(Executor& executor, const Observations& observations,
                        const loss::LossSpec& spec) {
  if (loss::get_traits(loss::make_loss(spec)).degree == 0) {
    throw std::invalid_argument("lam=0 is not allowed with the " + spec.name +
                                " loss, whose minimum may lie at infinity; lam must be positive");
  }
  observations.require_within_bounds(executor);
}

EntrywiseDataFit::EntrywiseDataFit(Executor& executor, const Observations& observations,
                                   const loss::LossSpec& spec, double lam, bool clears_empty_slices)
    : observations_(observations), clears_empty_slices_(clears_empty_slices) {
  const bool is_exact_fit = lam == 0;
  if (is_exact_fit) validate_exact_fit(executor, observations, spec);
  const int degree = loss::get_traits(loss::make_loss(spec)).degree;
  const double factor = choose_scale_factor(observations, degree);
  const double max_weight = observations.statistics().max_weight;
  term_ = {.arrays = &observations.arrays(),
           .loss = is_exact_fit ? loss::Exact{} : loss::make_loss(spec, factor),
           .value_scale = 1 / factor,
           .weight_scale = is_exact_fit ? 1 / max_weight : (degree == 2 ? factor : 1) / lam};
  const loss::LossTraits traits = loss::get_traits(term_.loss);
  properties_ = {
      .shape = observations.shape(),
      .order = observations.order(),
      .scalar_type = observations.scalar_type(),
      .scale_factor = factor,
      .dual_scale_factor = is_exact_fit ? 1 : lam,
      .lam = is_exact_fit ? 0 : 1 / (term_.weight_scale * max_weight),
      .is_exact_fit = is_exact_fit,
      .is_unweighted_denoising = lam > 0 && is_unweighted_least_squares(observations, spec),
      .is_smooth = traits.is_smooth,
      .is_quadratic = traits.degree == 2,
      .has_bounds = observations.has_bounds(),
      .allows_zero = observations.statistics().allows_zero};
}

backend::LossAtZero EntrywiseDataFit::evaluate_at_zero(Executor& executor,
                                                       const Tensor& negative_gradient) const {
  return executor.admm().evaluate_loss_gradient(term_, negative_gradient);
}

EstimateMoments EntrywiseDataFit::compute_initial_moments(Executor& executor) const {
  const backend::MinimizerSums sums = executor.admm().sum_entry_minimizers(term_);
  const double count = select_max(sums.count, 1.0), mean = sums.sum / count;
  return {mean, std::sqrt(select_max(sums.squared_sum / count - mean * mean, 0.0))};
}

void EntrywiseDataFit::initialize_state(Executor& executor, const backend::ColdStart& start) const {
  executor.admm().initialize_admm_state(term_, start);
  clear_empty_slices(executor, start.states);
}

void EntrywiseDataFit::load_state(Executor& executor, const backend::InitialIterate& start) const {
  executor.admm().load_admm_state(term_, start);
}

backend::AdmmUpdateResult EntrywiseDataFit::update_state(Executor& executor,
                                                         const backend::AdmmIterate& iterate,
                                                         const backend::AdmmUpdate& update) const {
  return executor.admm().update_admm_state(term_, iterate, update);
}

double EntrywiseDataFit::extract_primal_dual(
    Executor& executor, const backend::AdmmIterate& iterate,
    const backend::PrimalDualExtraction& extraction) const {
  const double dual_sum_error = executor.admm().extract_primal_dual(term_, iterate, extraction);
  clear_empty_slices(executor, extraction.components);
  return dual_sum_error;
}

backend::DataFitBounds EntrywiseDataFit::evaluate_bounds(Executor& executor,
                                                         const backend::PrimalPoint& primal,
                                                         const Tensor& dual_point,
                                                         double dual_scale) const {
  return executor.admm().evaluate_bounds(term_, primal, dual_point, dual_scale);
}

void EntrywiseDataFit::assemble_solution(Executor& executor, const backend::PrimalPoint& primal,
                                         const Tensor& out) const {
  executor.admm().assemble_solution(term_, primal, scale_factor(), out);
}

void EntrywiseDataFit::clear_empty_slices(Executor& executor,
                                          std::span<const Tensor> tensors) const {
  if (!clears_empty_slices_ || !properties_.allows_zero) return;
  for (const Tensor& tensor : tensors) {
    executor.admm().clear_slices(tensor, observations_.statistics().empty_slices);
  }
}

}  // namespace schatten::convex
