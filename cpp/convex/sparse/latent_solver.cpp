#include "convex/sparse/latent_solver.hpp"

#include <cmath>

#include "backend/cpu/vector_lanes.hpp"
#include "convex/problem/history.hpp"
#include "convex/sparse/entry_vector.hpp"
#include "convex/sparse/lbfgs.hpp"
#include "convex/sparse/optimality_check.hpp"

namespace schatten::convex::sparse {
namespace {

constexpr RoundOptions kRoundOptions;
constexpr ContinuationOptions kContinuationOptions;
constexpr RankUpdateOptions kRankUpdateOptions;

std::vector<Index> get_ranks(const Factors& factors) {
  std::vector<Index> ranks;
  for (const Eigen::MatrixXd& factor : factors) ranks.push_back(factor.cols());
  return ranks;
}

double estimate_peak_bytes(const Factors& factors) {
  double byte_count = 0;
  for (const Eigen::MatrixXd& factor : factors) byte_count += sizeof(double) * factor.size();
  return (kLbfgsFactorCopies + kOptimalityCheckFactorCopies) * byte_count;
}

Iterate create_iterate(Executor& executor, const LatentProblem& problem, Factors factors) {
  Iterate iterate{problem.modes, problem.thresholds, std::move(factors),
                  Regression(problem.modes, problem.data)};
  const double squared_norm =
      compute_squared_norm(executor, std::ssize(problem.data), problem.data.data());
  iterate.solve_regression(executor, RegressionOptions().initial_tolerance_fraction * squared_norm);
  return iterate;
}

/// Moves the factors out of `iterate`.
LatentComponents extract_components(Iterate& iterate, Index entry_count) {
  LatentComponents components{std::move(iterate.factors)};
  for (int k = 0; k < std::ssize(components.factors); ++k) {
    components.sources.emplace_back(Eigen::Map<const Eigen::VectorXd>(
        iterate.regression.get_source(k), components.factors[k].cols() > 0 ? entry_count : 0));
  }
  return components;
}

DeflatedEigenpairs compute_leading_eigenpairs(Executor& executor, const FibreIndex& fibres,
                                              const double* x, Index count, double tolerance) {
  const Eigen::MatrixXd empty(fibres.length, 0);
  const EigenRequirements requirements{
      .vector_count = cpu::count_lane_blocks(count) * cpu::kLaneCount,
      .threshold = 0,
      .tolerance = tolerance,
      .is_for_certificate = true};
  return compute_deflated_eigenpairs(executor, fibres, x, {empty, empty}, empty, requirements);
}

class LatentMinimizer {
 public:
  LatentMinimizer(Executor& executor, const LatentProblem& problem, Factors initial_factors,
                  const SolverOptions& options, const RankGrowthCallback& may_grow)
      : executor_(executor),
        problem_(problem),
        options_(options),
        may_grow_(may_grow),
        history_(options, problem.scale_factor),
        iterate_(create_iterate(executor, problem, std::move(initial_factors))),
        check_(problem.data, problem.thresholds) {}

  LatentSolution minimize() {
    while (true) {
      estimate_bounds();
      record_progress();
      if (check_termination()) return finalize_solution();
      update_thresholds();
      const std::vector<Index> previous_ranks = get_ranks(iterate_.factors);
      is_growth_rejected_ = !update_ranks();
      if (is_growth_rejected_) continue;
      run_lbfgs_round(get_ranks(iterate_.factors) == previous_ranks && threshold_scale_ == 1);
    }
  }

 private:
  double get_gap() const { return check_.get_bounds().gap(); }
  double get_target_gap() const { return check_.get_bounds().get_target_gap(options_.tol); }
  bool is_stalled() const { return stalled_rounds_ >= kRoundOptions.max_stalled_rounds; }

  void estimate_bounds() {
    check_.estimate_bounds(executor_, iterate_,
                           kRoundOptions.eigenvalue_tolerance_fraction * get_target_gap());
  }

  void record_progress() {
    const double objective = check_.get_bounds().objective;
    const bool has_progressed =
        get_gap() < kRoundOptions.progress_gap_ratio * best_gap_ ||
        objective < best_objective_ - iterate_.regression.get_rounding_error() ||
        threshold_scale_ > 1;
    stalled_rounds_ = has_progressed ? 0 : stalled_rounds_ + 1;
    best_gap_ = select_min(best_gap_, get_gap());
    if (objective < best_objective_) best_factors_ = iterate_.factors;
    best_objective_ = select_min(best_objective_, objective);
  }

  /// Records the iteration, with a certificate if it may be the last. Returns whether it is.
  bool check_termination() {
    const bool must_stop =
        history_.remaining_iterations() <= 1 || is_stalled() || is_growth_rejected_;
    if (must_stop && get_gap() > options_.tol) restore_best_factors();
    if (!(must_stop || get_gap() <= get_target_gap())) {
      history_.add_estimate(get_gap());
      return false;
    }
    const double gap = select_max(get_target_gap(), get_gap() / kRoundOptions.final_gap_divisor);
    check_.certify_bounds(executor_, iterate_, kRoundOptions.eigenvalue_tolerance_fraction * gap);
    history_.add_certificate(check_.get_bounds());
    return must_stop || get_gap() <= get_target_gap();
  }

  /// With a very large offset in the data, rounding errors in the regression can increase the
  /// objective.
  void restore_best_factors() {
    if (check_.get_bounds().objective <= (1 + options_.tol) * best_objective_) return;
    iterate_.regression = Regression(problem_.modes, problem_.data);
    iterate_.factors = best_factors_;
    iterate_.solve_regression(executor_, kRankUpdateOptions.regression_tolerance_fraction *
                                             options_.tol * best_objective_);
    estimate_bounds();
  }

  /// Starts the next continuation stage if the current one has ended.
  void update_thresholds() {
    const double ratio = check_.compute_max_threshold_ratio();
    if (ratio > kContinuationOptions.max_stage_threshold_ratio * threshold_scale_ &&
        ++stage_rounds_ < kContinuationOptions.max_stage_rounds) {
      return;
    }
    threshold_scale_ =
        select_max(1.0, kContinuationOptions.stage_ratio * select_min(threshold_scale_, ratio));
    stage_rounds_ = 0;
    for (std::size_t k = 0; k < problem_.modes.size(); ++k) {
      iterate_.thresholds[k] = threshold_scale_ * problem_.thresholds[k];
    }
  }

  /// Takes the longest proposed step that does not increase F, if there is one. Returns false,
  /// without a change, if `may_grow_` rejects the proposed ranks.
  bool update_ranks() {
    const double initial_objective = iterate_.compute_objective();
    const double fraction = kRankUpdateOptions.regression_tolerance_fraction;
    const double tolerance =
        fraction * select_min(expected_decrease_, fraction * initial_objective);
    // All are proposed first, because a trial overwrites the residual that they depend on.
    std::vector<Factors> trials;
    for (int trial = 0; trial < kRankUpdateOptions.max_trials; ++trial) {
      const double step_length = std::pow(kRankUpdateOptions.step_length_ratio, trial);
      trials.push_back(check_.propose_factors(executor_, iterate_, step_length));
    }
    if (may_grow_ && !may_grow_(get_ranks(trials[0]), estimate_peak_bytes(trials[0]))) return false;
    trials.push_back(iterate_.factors);
    for (Factors& trial : trials) {
      iterate_.factors = std::move(trial);
      iterate_.solve_regression(executor_, tolerance);
      const double max_objective = initial_objective + iterate_.estimate_objective_error(tolerance);
      if (iterate_.compute_objective() <= max_objective) break;
    }
    return true;
  }

  /// `is_fine` means that the ranks are stable and the thresholds are final.
  void run_lbfgs_round(bool is_fine) {
    const double target_ratio =
        select_max(is_fine ? kRoundOptions.target_gap_fraction * get_target_gap() / get_gap()
                           : kRoundOptions.coarse_gradient_ratio,
                   kRoundOptions.min_gradient_ratio);
    Index remaining_iterations = select_min(
        is_fine ? kRoundOptions.max_fine_iterations : kRoundOptions.max_coarse_iterations,
        history_.remaining_iterations() - 1);
    expected_decrease_ = run_lbfgs(executor_, iterate_, [&](double gradient_ratio) {
      if (gradient_ratio <= target_ratio || remaining_iterations-- <= 0) return false;
      history_.add_estimate(select_min(gradient_ratio, 1.0) * get_gap());
      return true;
    });
  }

  LatentSolution finalize_solution() {
    const Index entry_count = std::ssize(problem_.data);
    LatentSolution solution{.components = extract_components(iterate_, entry_count),
                            .is_estimate = check_.is_estimate()};
    SolverStatus status = is_stalled() ? SolverStatus::stalled : SolverStatus::iteration_limit;
    if (get_gap() <= options_.tol) status = SolverStatus::converged;
    history_.finalize_solution(check_.get_bounds(), status, solution.summary);
    if (options_.certificate) {
      const Eigen::Map<const Eigen::VectorXd> residual(iterate_.regression.get_residual(),
                                                       entry_count);
      solution.dual_point = check_.get_dual_scale() * residual;
    }
    return solution;
  }

  Executor& executor_;
  const LatentProblem& problem_;
  const SolverOptions& options_;
  const RankGrowthCallback& may_grow_;
  IterationHistory history_;
  Iterate iterate_;
  OptimalityCheck check_;
  Factors best_factors_ = iterate_.factors;
  double best_objective_ = kInfinity, best_gap_ = kInfinity;
  double threshold_scale_ = kInfinity;    // the iterate's thresholds divided by the problem's
  double expected_decrease_ = kInfinity;  // of F, as estimated by the last round
  int stage_rounds_ = 0, stalled_rounds_ = 0;
  bool is_growth_rejected_ = false;
};

}  // namespace

LatentSolution solve_latent(Executor& executor, const LatentProblem& problem,
                            Factors initial_factors, const SolverOptions& options,
                            const RankGrowthCallback& may_grow) {
  return LatentMinimizer(executor, problem, std::move(initial_factors), options, may_grow)
      .minimize();
}

LatentComponents refit_latent(Executor& executor, const LatentProblem& problem,
                              Factors initial_factors, double tol, Index max_iter) {
  Iterate iterate = create_iterate(executor, problem, std::move(initial_factors));
  const Index entry_count = std::ssize(problem.data);
  double previous_objective = kInfinity;
  int small_decrease_count = 0;
  run_lbfgs(executor, iterate, [&](double) {
    const double squared_error =
        compute_squared_norm(executor, entry_count, iterate.regression.get_residual());
    const double objective = iterate.compute_objective();
    const double decrease = std::exchange(previous_objective, objective) - objective;
    small_decrease_count = decrease <= tol * squared_error / 2 ? small_decrease_count + 1 : 0;
    return small_decrease_count < 2 && max_iter-- > 0;
  });
  Eigen::MatrixXd basis;
  for (Eigen::MatrixXd& factor : iterate.factors) orthogonalize_columns(executor, factor, basis);
  return extract_components(iterate, entry_count);
}

double compute_spectral_norm(Executor& executor, const FibreIndex& fibres, const double* x,
                             double tolerance) {
  return std::sqrt(compute_leading_eigenpairs(executor, fibres, x, 1, tolerance).max_eigenvalue);
}

Eigen::MatrixXd compute_leading_vectors(Executor& executor, const FibreIndex& fibres,
                                        const double* x, Index count) {
  const Eigen::MatrixXd vectors =
      compute_leading_eigenpairs(executor, fibres, x, count, /*tolerance=*/1).vectors;
  return vectors.leftCols(select_min(count, vectors.cols()));
}

}  // namespace schatten::convex::sparse
