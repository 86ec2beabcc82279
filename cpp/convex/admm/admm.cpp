// The main loops of ADMM, with their initialization and finalization.
#include "convex/admm/admm.hpp"

#include <cmath>

#include "convex/admm/initialization.hpp"
#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr IterationOptions kOptions;
constexpr PrecisionOptions kPrecisionOptions;

/// Infers from the `gap` at an early `iteration` whether the initial point already met `tol`.
bool is_initial_point_within_tolerance(Index iteration, double gap, double tol) {
  return iteration <= kOptions.max_early_convergence_iteration &&
         gap < tol / (iteration * iteration * iteration);
}

bool has_smallest_gap(const PrimalDualPoint& point, const std::optional<PrimalDualPoint>& best) {
  return !best || point.bounds().gap() <= best->bounds().gap();
}

bool should_take_snapshot(Index iteration, double gap, double tol) {
  return iteration >= kOptions.min_snapshot_iteration || gap <= tol;
}

}  // namespace

Solution AdmmSolver::solve(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                           const InitialPoint& start, const SolverOptions& options,
                           IterationHistory& history) {
  Context context{executor,
                  penalty,
                  data_fit,
                  {options.tol, history.remaining_iterations(), options.max_prox_error}};
  CertificateScheduler& scheduler = context.scheduler;
  PrimalDualPoint point(penalty, data_fit, options.keep_state);
  std::optional<PrimalDualPoint> best;

  initialize_state(context, start);
  for (Index iteration = 1;; ++iteration) {
    compute_penalty_prox(context);
    if (!scheduler.is_certificate_due(iteration)) {
      take_accelerated_step(context, iteration);
      history.add_estimate(scheduler.get_expected_gap());
      continue;
    }

    point.extract_from_state(executor, *state_, ranks_);
    const ObjectiveBounds bounds = point.compute_certificate(executor, scheduler.target_gap());
    history.add_certificate(bounds);
    const bool is_best = has_smallest_gap(point, best);
    if (const auto status = scheduler.check_termination(iteration, bounds)) {
      converged_at_start_ = is_initial_point_within_tolerance(iteration, bounds.gap(), options.tol);
      return finalize_solution(context, point, is_best ? point : *best, *status, options, history);
    }

    if (is_best && should_take_snapshot(iteration, bounds.gap(), options.tol)) {
      best.emplace(point.create_snapshot(executor, options.certificate));
    }
    resume_from_point(context, point);
  }
}

Tensor AdmmSolver::run_continuation(Executor& executor, const Penalty& penalty,
                                    const DataFit& data_fit, const StridedView& start,
                                    const ContinuationSchedule& schedule) {
  Context context{executor, penalty, data_fit, {kOptions.concave_tolerance, schedule.n_iter}};
  initialize_state(context, {.components = {start},
                             .steps = std::vector(penalty.n_blocks(), schedule.first_threshold)});
  const double decay =
      std::pow(schedule.last_threshold / schedule.first_threshold, 1.0 / schedule.n_iter);
  for (Index iteration = 1;; ++iteration) {
    compute_penalty_prox(context);
    if (iteration == schedule.n_iter) break;
    for (double& step : next_steps_) step *= decay;
    update_state(context, {.relaxation = kOptions.concave_relaxation,
                           .next_steps = next_steps_,
                           .residual_norms = residual_norms_});
  }
  PrimalDualPoint point(penalty, data_fit, false);
  point.extract_from_state(executor, *state_, ranks_);
  Solution solution;
  point.export_primal(executor, solution);
  return solution.tensor;
}

void AdmmSolver::initialize_state(Context& context, const InitialPoint& start) {
  const DataFit& data_fit = context.data_fit;
  const bool use_float32 =
      !data_fit.properties().requires_float64 &&
      data_fit.shape().global_size() >= kPrecisionOptions.min_float32_entry_count;
  const ScalarType scalar_type = use_float32 ? ScalarType::float32 : ScalarType::float64;
  if (!warm_start_.empty()) {
    apply_warm_start(context, scalar_type);
  } else {
    allocate_state(context, scalar_type);
    if (start.steps.size() != state_->steps.size()) {
      context.has_current_spectra =
          initialize_from_data(context.executor, context.penalty, data_fit, *state_, spectra_);
    }
  }
  if (!start.components.empty()) {
    initialize_from_point(context.executor, context.penalty, data_fit, start, *state_);
    context.has_current_spectra = false;
    if (start.is_near_solution) context.scheduler.request_initial_certificate();
  }
  scale_factor_ = data_fit.scale_factor();
  residual_norms_.assign(state_->states.size(), kInfinity);
  next_steps_ = state_->steps;
  step_controller_->reset_schedule();
  extrapolation_ = {};
  anderson_.reset_history();
}

void AdmmSolver::allocate_state(Context& context, ScalarType scalar_type) {
  const DataFitProperties& properties = context.data_fit.properties();
  const int block_count = context.penalty.n_blocks();
  state_.emplace(context.executor, context.penalty, properties, scalar_type);
  step_controller_.emplace(properties, block_count);
  spectra_.resize(block_count);
  prox_values_.resize(block_count);
  ranks_.resize(block_count);
}

void AdmmSolver::apply_warm_start(Context& context, ScalarType scalar_type) {
  if (state_->scalar_type() != scalar_type &&
      context.scheduler.target_gap() >= kPrecisionOptions.min_float32_target) {
    state_->reallocate_states(context.executor, scalar_type);
  }
  if (converged_at_start_ && warm_start_.is_path()) context.scheduler.request_initial_certificate();
  if (!converged_at_start_ && warm_start_.has_same_data() &&
      is_overlapped_denoising(context.penalty, context.data_fit)) {
    reset_denoising_steps(context);
  }
  warm_start_.predict_state(context.executor, context.penalty, context.data_fit, *state_);
  for (linalg::ModeSvd& spectrum : spectra_) {
    spectrum.values() *= scale_factor_ / context.data_fit.scale_factor();
  }
}

// Overlapped denoising has closed-form initial step sizes. The final ones of the previous solve
// suit only its last iterations, and would drift further with every solve.
void AdmmSolver::reset_denoising_steps(Context& context) {
  const Penalty& penalty = context.penalty;
  const double threshold = compute_denoising_threshold(penalty, context.data_fit);
  for (int b = 0; b < penalty.n_blocks(); ++b)
    state_->steps[b] = threshold / penalty.block(b).weight;
  step_controller_.emplace(context.data_fit.properties(), penalty.n_blocks());
  context.scheduler.calibrate_for_warm_start();
}

void AdmmSolver::resume_from_point(Context& context, PrimalDualPoint& point) {
  context.constraint_scale = point.compute_constraint_scale(context.scheduler.target_gap());
  if (point.replaces_state()) {
    state_->steps = next_steps_;
    point.restore_state(context.executor, *state_);
  }
  anderson_.reset_history();
  // A truncated SVD may be the reason that the certificate missed the target.
  for (linalg::ModeSvd& spectrum : spectra_) spectrum.require_full_svd();
}

Solution AdmmSolver::finalize_solution(Context& context, PrimalDualPoint& last,
                                       PrimalDualPoint& best, SolverStatus status,
                                       const SolverOptions& options,
                                       const IterationHistory& history) {
  Executor& executor = context.executor;
  if (options.keep_state) {
    warm_start_.add_solution(executor, context.data_fit, last.get_warm_start_primals(),
                             last.duals());
  }
  if (best.bounds().gap() <= options.tol) status = SolverStatus::converged;
  Solution solution;
  history.finalize_solution(best.bounds(), status, solution);
  solution.ranks = context.penalty.get_mode_ranks(best.ranks());
  for (double step : state_->steps) solution.steps.push_back(step * scale_factor_);
  if (options.certificate) best.export_certificate(executor, solution);
  // Releasing the state and the duals before the solution is allocated lowers the peak memory.
  if (!options.keep_state) *this = {};
  last.release_duals();
  best.export_primal(executor, solution);
  return solution;
}

}  // namespace schatten::convex::admm
