#include "convex/newton/minimizer.hpp"

#include "convex/newton/options.hpp"

namespace schatten::convex::newton {
namespace {

constexpr MinimizerOptions kOptions;
constexpr ContinuationOptions kContinuationOptions;

}  // namespace

Minimizer::Minimizer(Executor& executor, const DenoisingProblem& problem, Iterate& iterate,
                     IterationHistory& history, double tolerance, double initial_lam)
    : executor_(executor),
      problem_(problem),
      iterate_(iterate),
      history_(history),
      tolerance_(tolerance),
      relative_objective_error_(kOptions.min_objective_error +
                                kOptions.objective_roundoff_count *
                                    get_unit_roundoff(problem.data.scalar_type())),
      stage_lam_(initial_lam),
      target_gap_(tolerance) {}

void Minimizer::minimize(const Point& initial_point, Solution& solution) {
  evaluate_point(initial_point);
  while (true) {
    iterate_.compute_residual();
    const bool is_last = is_last_iteration();
    const ObjectiveBounds bounds = evaluate_duality_gap(is_last);
    if (is_last || bounds.gap() <= target_gap_) break;
    record_iteration(bounds);

    std::vector<Tangent> tangents = iterate_.compute_tangents();
    iterate_.compute_direction(stage_lam_, tangents);
    if (is_stage_converged()) {
      start_next_stage(tangents);
    } else {
      search_line(tangents);
    }
  }
  finalize_solution(solution);
}

void Minimizer::evaluate_point(const Point& point) {
  objective_ = iterate_.evaluate_point(point, stage_lam_,
                                       kOptions.eigenvalue_tolerance_fraction * target_gap_);
}

bool Minimizer::is_last_iteration() const {
  return history_.remaining_iterations() == 1 || step_length_ < kOptions.min_step_length ||
         stalled_iterations_ >= kOptions.max_stalled_iterations;
}

ObjectiveBounds Minimizer::evaluate_duality_gap(bool is_last) {
  const bool may_terminate = is_last || previous_gap_ < kOptions.final_step_gap_ratio * target_gap_;
  iterate_.compute_spectra(stage_lam_, may_terminate ? Accuracy::certificate : Accuracy::estimate);
  const ObjectiveBounds bounds = iterate_.compute_bounds(Accuracy::estimate);
  target_gap_ = bounds.get_target_gap(tolerance_);
  if (!(bounds.gap() <= target_gap_) || iterate_.has_certificate_spectra()) return bounds;
  iterate_.compute_spectra(stage_lam_, Accuracy::certificate);
  return iterate_.compute_bounds(Accuracy::estimate);
}

void Minimizer::record_iteration(const ObjectiveBounds& bounds) {
  if (iterate_.has_certificate_spectra()) {
    history_.add_certificate(bounds);
  } else {
    history_.add_estimate(bounds.gap());
  }
  previous_gap_ = bounds.gap();
  const double progress =
      stage_lam_ > problem_.lam ? iterate_.compute_threshold_ratio(stage_lam_) - 1 : bounds.gap();
  if (progress < best_progress_ / 2) {
    best_progress_ = progress;
    stalled_iterations_ = 0;
  } else {
    ++stalled_iterations_;
  }
}

bool Minimizer::is_stage_converged() const {
  return stage_lam_ > problem_.lam && iterate_.compute_threshold_ratio(stage_lam_) <=
                                          kContinuationOptions.max_stage_threshold_ratio;
}

void Minimizer::start_next_stage(const std::vector<Tangent>& tangents) {
  const double next_lam = select_max(problem_.lam, stage_lam_ / kContinuationOptions.stage_ratio);
  Point point = retract_steps(executor_, tangents, 1, problem_.compute_thresholds(next_lam));
  rescale_eigenvalues(point, stage_lam_ / next_lam);
  stage_lam_ = next_lam;
  best_progress_ = kInfinity;
  evaluate_point(point);
}

void Minimizer::search_line(const std::vector<Tangent>& tangents) {
  const double max_objective = objective_ * (1 + relative_objective_error_);
  const std::vector<double> thresholds = problem_.compute_thresholds(stage_lam_);
  step_length_ = select_min(1.0, 2 * step_length_);
  for (; step_length_ >= kOptions.min_step_length; step_length_ /= 2) {
    evaluate_point(retract_steps(executor_, tangents, step_length_, thresholds));
    if (objective_ <= max_objective) return;
  }
  evaluate_point(retract_steps(executor_, tangents, 0, thresholds));
}

void Minimizer::finalize_solution(Solution& solution) {
  const ObjectiveBounds bounds = iterate_.compute_bounds(Accuracy::certificate);
  history_.add_certificate(bounds);
  // The target is stricter than the tolerance. While iterations remain, missing it is reported as a
  // stall, so that another method continues.
  const bool is_at_limit = history_.remaining_iterations() == 0;
  SolverStatus status = is_at_limit ? SolverStatus::iteration_limit : SolverStatus::stalled;
  if (bounds.gap() <= (is_at_limit ? tolerance_ : target_gap_)) status = SolverStatus::converged;
  history_.finalize_solution(bounds, status, solution);
}

}  // namespace schatten::convex::newton
