// The steps of one ADMM iteration: the prox of the penalty, then the fused update.
#include <cmath>

#include "convex/admm/admm.hpp"
#include "convex/admm/initialization.hpp"
#include "convex/admm/options.hpp"
#include "linalg/svd_cost_model.hpp"

namespace schatten::convex::admm {
namespace {

constexpr IterationOptions kOptions;
constexpr PrecisionOptions kPrecisionOptions;
constexpr AndersonOptions kAndersonOptions;
constexpr GapEstimateOptions kGapOptions;

}  // namespace

void AdmmSolver::compute_penalty_prox(Context& context) {
  if (!std::exchange(context.has_current_spectra, false)) compute_spectra(context);
  if (state_->scalar_type() == ScalarType::float32 && requires_float64(context)) {
    state_->promote_to_float64(context.executor);
  }
  context.penalty.apply_prox(spectra_, state_->steps, context.constraint_scale, prox_values_,
                             context.executor.create_scratch());
  if (context.penalty.has_unfoldings()) build_prox_operators(context);
}

void AdmmSolver::compute_spectra(Context& context) {
  svd_tasks_.clear();
  for (int b = 0; b < context.penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = context.penalty.block(b);
    const double step = state_->steps[b];
    const linalg::SvdRequirements requirements{
        .value_threshold = block.get_prox_threshold({step, context.constraint_scale}),
        .absolute_error = context.scheduler.get_prox_tolerance() * step * block.weight,
        .iteration_error = kOptions.truncation_error_fraction * residual_norms_[b]};
    if (context.scheduler.requires_high_precision()) spectra_[b].require_full_svd();
    const linalg::ModeSvdTask task{&state_->states[b], block.unfolding, requirements, &spectra_[b]};
    if (context.penalty.has_unfoldings()) {
      svd_tasks_.push_back(task);
    } else {
      ranks_[b] = block.store_prox(context.executor, task, state_->stored_proxes[b]).value();
    }
  }
  linalg::compute_mode_svds(context.executor, svd_tasks_);
}

bool AdmmSolver::requires_float64(const Context& context) const {
  double roundoff_count = kPrecisionOptions.min_roundoff_count;
  for (int b = 0; b < context.penalty.n_blocks(); ++b) {
    const double threshold = state_->steps[b] * context.penalty.block(b).weight;
    roundoff_count = select_max(roundoff_count, kPrecisionOptions.roundoff_fraction *
                                                    spectra_[b].largest_value() / threshold);
  }
  const double float32_error = roundoff_count * get_unit_roundoff(ScalarType::float32);
  return context.scheduler.requires_high_precision() ||
         float32_error > context.scheduler.get_prox_tolerance();
}

void AdmmSolver::build_prox_operators(Context& context) {
  double cost = 0;
  for (const linalg::ModeSvd& spectrum : spectra_) {
    cost += 4.0 * spectrum.basis().size() * spectrum.basis().cols();
  }
  context.executor.run_host_tasks(context.penalty.n_blocks(), cost, [&](Index b, Scratch scratch) {
    const VectorMap values = spectra_[b].values(), prox_values = prox_values_[b].vector();
    const double small_value_gain = context.penalty.block(b).get_small_value_gain();
    VectorMap gains = allocate_vector(scratch, values.size());
    gains = (values.array() > 0).select(prox_values.array() / values.array(), small_value_gain);
    ranks_[b] = (prox_values.array() > 0).count();
    state_->prox_operators[b].set_gains(spectra_[b].basis(), gains, small_value_gain,
                                        state_->scalar_type(), scratch, state_->shape().field());
  });
}

void AdmmSolver::take_accelerated_step(Context& context, Index iteration) {
  Executor& executor = context.executor;
  const std::span<const Tensor> states = state_->states;
  backend::AdmmUpdate update{.relaxation = kOptions.relaxation,
                             .next_steps = next_steps_,
                             .residual_norms = residual_norms_,
                             .sampling = step_controller_->prepare_sampling(iteration)};
  if (should_accelerate(context, iteration) && anderson_.reserve_history(executor, states)) {
    update.anderson = anderson_.get_history();
  } else {
    anderson_.reset_history();
  }
  if (step_controller_->is_primal_dominant()) {
    update.displacement = extrapolation_.prepare_record(executor, iteration, states);
  } else {
    extrapolation_.reset_history();
  }

  const backend::AdmmUpdateResult result = update_state(context, update);

  if (update.anderson) anderson_.extrapolate_state(executor, result.residual_products, states);
  if (update.displacement &&
      extrapolation_.extrapolate_state(executor, result.displacement_products, states)) {
    anderson_.reset_history();
  }
  context.scheduler.record_estimate(estimate_gap(context, result.estimated_loss),
                                    is_residual_at_roundoff(context));
  if (update.sampling) {
    step_controller_->adapt_steps(iteration, compute_max_step(context), next_steps_);
  }
}

backend::AdmmUpdateResult AdmmSolver::update_state(Context& context,
                                                   const backend::AdmmUpdate& update) {
  Scratch scratch = context.executor.create_scratch();
  const backend::AdmmUpdateResult result = context.data_fit.update_state(
      context.executor, state_->prepare_iterate(context.executor, context.penalty, scratch),
      update);
  std::ranges::copy(update.next_steps, state_->steps.begin());
  return result;
}

bool AdmmSolver::should_accelerate(const Context& context, Index iteration) const {
  if (next_steps_ != state_->steps) return false;  // the fixed-point map changes in this update
  const bool is_iteration_costly =
      !context.penalty.has_unfoldings() || !context.data_fit.properties().split_states.empty();
  if (is_iteration_costly) return iteration >= kAndersonOptions.early_start_iteration;
  const Field field = state_->shape().field();
  double factorization_cost = 0;
  for (const linalg::ModeSvd& spectrum : spectra_) {
    factorization_cost += linalg::estimate_factorization_cost(
        spectrum.method(), spectrum.basis().rows() / get_part_count(field),
        spectrum.basis().cols() / get_part_count(field), field);
  }
  const double cost = kAndersonOptions.entry_cost * context.penalty.n_blocks() *
                      context.data_fit.shape().global_size();
  return iteration >= (2 * cost < factorization_cost ? kAndersonOptions.early_start_iteration
                                                     : kAndersonOptions.late_start_iteration);
}

double AdmmSolver::estimate_gap(const Context& context, double loss) const {
  double primal_error = 0, infeasibility = 0;
  for (int b = 0; b < context.penalty.n_blocks(); ++b) {
    const PenaltyBlock& block = context.penalty.block(b);
    const double row_count = block.unfolding.rows(), step = state_->steps[b];
    const double residual = residual_norms_[b];
    const double rms_singular_value = residual / std::sqrt(row_count);
    primal_error += kGapOptions.null_space_factor * block.get_norm_weight() * rms_singular_value *
                    (row_count - (prox_values_[b].vector().array() > 0).count());
    primal_error += kGapOptions.curvature_factor * residual * residual / step;
    infeasibility = select_max(infeasibility, kGapOptions.infeasibility_factor *
                                                  rms_singular_value / (step * block.weight));
  }
  for (std::size_t b = context.penalty.n_blocks(); b < residual_norms_.size(); ++b) {
    primal_error +=
        kGapOptions.curvature_factor * std::pow(residual_norms_[b], 2) / state_->steps[b];
  }
  // In overlapped denoising the sum of the duals is a dual point without any repair.
  if (is_overlapped_denoising(context.penalty, context.data_fit)) infeasibility = 0;
  const double norm = context.penalty.evaluate_norm([&](int b) { return prox_values_[b].vector(); },
                                                    context.executor.create_scratch());
  return loss + norm > 0 ? (primal_error + infeasibility * norm) / (loss + norm) : primal_error > 0;
}

double AdmmSolver::compute_max_step(const Context& context) const {
  double prox_norm = 0, min_weight = kInfinity;
  for (const auto& values : prox_values_) prox_norm = std::hypot(prox_norm, values.vector().norm());
  for (const PenaltyBlock& block : context.penalty.blocks()) {
    min_weight = select_min(min_weight, block.weight);
  }
  return kOptions.max_threshold_fraction * prox_norm / min_weight;
}

bool AdmmSolver::is_residual_at_roundoff(const Context& context) const {
  double residual_norm = 0, state_norm = 0;
  for (double norm : residual_norms_) residual_norm = std::hypot(residual_norm, norm);
  for (const linalg::ModeSvd& spectrum : spectra_) {
    state_norm = std::hypot(state_norm, spectrum.values().norm());
  }
  for (const Tensor& state : std::span(state_->states).subspan(spectra_.size())) {
    state_norm =
        std::hypot(state_norm, std::sqrt(context.executor.vector().compute_squared_norm(state)));
  }
  return residual_norm <=
         kOptions.residual_roundoff_count * get_unit_roundoff(state_->scalar_type()) * state_norm;
}

}  // namespace schatten::convex::admm
