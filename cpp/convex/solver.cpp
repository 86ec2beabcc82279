#include "convex/solver.hpp"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/error_format.hpp"
#include "convex/data_fit_factory.hpp"
#include "convex/lambda_max.hpp"
#include "convex/problem/penalty_factory.hpp"

namespace schatten::convex {
namespace {

struct DispatchOptions {
  /// The smallest tolerances that still hold after a solution is rotated back and rounded.
  double min_rotated_float32_tolerance = 3e-5, min_rotated_float64_tolerance = 1e-12;
  /// The fraction of the tolerance that errors in the basis of a compressed mode may take.
  double compression_tolerance_fraction = 1e-3;
  /// A solution is a useful warm start for data whose magnitude is within this factor.
  double max_warm_start_magnitude_ratio = 4;
};

constexpr DispatchOptions kOptions;

bool can_share_warm_start(const Observations& a, const Observations& b) {
  const auto [smaller, larger] =
      std::minmax(a.statistics().max_abs_value, b.statistics().max_abs_value);
  return a.shape() == b.shape() && a.order() == b.order() &&
         larger <= kOptions.max_warm_start_magnitude_ratio * smaller;
}

/// Returns the latent components of `solution`, which is stored in `order`, as an initial point.
/// `storage` owns their memory.
InitialPoint create_initial_point(Executor& executor, Solution solution, const ModeOrder& order,
                                  std::vector<Tensor>& storage) {
  InitialPoint start;
  for (int mode = 0; mode < solution.tensor.shape().mode_count(); ++mode) {
    storage.push_back(solution.build_component(executor, mode));
    start.components.push_back(StridedView(storage.back()).transpose_modes(invert_order(order)));
  }
  return start;
}

}  // namespace

void Solver::set_problem(Executor& executor, const Problem& problem) {
  Observations observations(executor, problem);
  if (observations_ &&
      (problem.linear_operator || !can_share_warm_start(*observations_, observations)))
    reset_history();
  admm_.notify_data_changed();
  problem_ = problem;
  observations_ = std::move(observations);
  lambda_max_lower_bound_ = 0;
  compression_ = nullptr;
  split_problem_ = split::SplitProblem::is_required(problem)
                       ? std::make_unique<split::SplitProblem>(executor, *observations_, problem_)
                       : nullptr;
  can_use_homotopy_ =
      split_problem_ && GradientHomotopy::is_applicable(problem, *observations_, *split_problem_);
  if (problem.alpha < kInfinity && !allows_zero()) {
    throw std::invalid_argument("with alpha=" + format_number(problem.alpha) +
                                ", bounds must contain 0 at every entry");
  }
}

bool Solver::allows_zero() const {
  return split_problem_ ? split_problem_->allows_zero : observations_->statistics().allows_zero;
}

std::vector<std::pair<int, Index>> Solver::get_empty_slices() const {
  std::vector<std::pair<int, Index>> slices;
  for (const auto [position, index] : observations_->statistics().empty_slices) {
    slices.emplace_back(observations_->order()[position], index);
  }
  std::ranges::sort(slices);
  return slices;
}

double Solver::compute_lambda_max(Executor& executor) {
  lambda_max_lower_bound_ =
      LambdaMax(executor, problem_, *observations_, split_problem_.get()).compute_value(executor);
  return lambda_max_lower_bound_;
}

bool Solver::is_rotation_invariant() const {
  return is_unweighted_least_squares(*observations_, problem_.loss) && !problem_.linear_operator &&
         !problem_.norm.tubal;
}

bool Solver::is_newton_applicable(double lam) const {
  const Norm& norm = problem_.norm;
  return lam > 0 && is_rotation_invariant() && norm.family == NormFamily::latent && norm.p == 1 &&
         norm.q == 1 && problem_.alpha == kInfinity;
}

// Newton's method and compression certify the solution in a rotated basis, and rotating it back
// adds rounding errors. A tolerance near the data's precision therefore requires ADMM, which
// certifies the arrays that it returns.
bool Solver::is_rotation_error_below_tolerance() const {
  return options_.tol >= (observations_->scalar_type() == ScalarType::float32
                              ? kOptions.min_rotated_float32_tolerance
                              : kOptions.min_rotated_float64_tolerance);
}

Solution Solver::solve(Executor& executor, double lam, const InitialPoint& start) {
  if (options_.method == SolverMethod::newton && !is_newton_applicable(lam)) {
    throw std::invalid_argument(
        "solver='newton' needs the latent norm with p = q = 1, the squared loss and lam > 0, "
        "without missing entries, entry_weights, bounds, alpha or operator; use solver='auto'");
  }
  Solution solution;
  try {
    solution = dispatch_solve(executor, lam, start);
  } catch (...) {
    reset_history();  // the state may be partially updated
    throw;
  }
  solution.order = split_problem_ ? split_problem_->order : observations_->order();
  return solution;
}

Solution Solver::dispatch_solve(Executor& executor, double lam, const InitialPoint& start) {
  const bool use_newton = options_.method != SolverMethod::admm && is_newton_applicable(lam);
  const bool is_tall = ModeCompression::find_tall_position(observations_->shape()).has_value();
  if (is_tall && lam > 0 && is_rotation_invariant() && is_rotation_error_below_tolerance() &&
      (use_newton || start.components.empty())) {
    return solve_compressed(executor, lam);
  }
  // Newton's method detects a zero solution itself, unless the square of lam might overflow.
  const double max_data_norm =
      observations_->statistics().max_abs_value * std::sqrt(observations_->shape().global_size());
  if (!use_newton || is_tall || lam * std::ranges::min(problem_.norm.weights) >= max_data_norm) {
    if (auto solution = find_zero_solution(executor, lam)) return std::move(*solution);
  }
  return solve_iteratively(executor, lam, start, use_newton && !is_tall);
}

std::optional<Solution> Solver::find_zero_solution(Executor& executor, double lam) {
  const ObservationStatistics& statistics = observations_->statistics();
  const bool has_unpenalized_directions =
      problem_.norm.has_differences() || (split_problem_ && split_problem_->intercept_direction);
  if (!allows_zero() || has_unpenalized_directions || lam < lambda_max_lower_bound_) return {};
  if (lam == 0 && statistics.max_abs_value > 0) return {};
  if (lam == 0) validate_exact_fit(executor, *observations_, problem_.loss);
  LambdaMax lambda_max(executor, problem_, *observations_, split_problem_.get());
  lambda_max_lower_bound_ = lambda_max.compute_lower_bound(executor, lam);
  if (lam < lambda_max_lower_bound_) return {};
  lambda_max_lower_bound_ = lambda_max.compute_value(executor);
  if (lam < lambda_max_lower_bound_) return {};
  return lambda_max.create_zero_solution(executor, options_.certificate);
}

Solution Solver::solve_compressed(Executor& executor, double lam) {
  if (!compression_) {
    const int position = *ModeCompression::find_tall_position(observations_->shape());
    compression_ = std::make_shared<ModeCompression>(
        executor, *observations_, position, kOptions.compression_tolerance_fraction * options_.tol);
    const Problem compressed_problem{.data = compression_->get_compressed_data(),
                                     .norm = problem_.norm,
                                     .alpha = problem_.alpha};
    compressed_solver_ = std::make_unique<Solver>(options_);
    compressed_solver_->set_problem(executor, compressed_problem);
  }
  compressed_solver_->options_ = options_;
  Solution solution = compressed_solver_->solve(executor, lam);
  const auto expand = [compression = compression_, order = solution.order](
                          Executor& caller_executor, const Tensor& x) {
    return compression->expand_tensor(caller_executor, x, order);
  };
  solution.tensor = expand(executor, solution.tensor);
  if (solution.dual_point) solution.dual_point = expand(executor, solution.dual_point);
  for (Tensor& block : solution.dual_blocks) block = expand(executor, block);
  if (solution.build_component) {
    solution.build_component = [expand, build_compressed = solution.build_component](
                                   Executor& caller_executor, int mode) {
      return expand(caller_executor, build_compressed(caller_executor, mode));
    };
  }
  return solution;
}

InitialPoint Solver::run_homotopy(Executor& executor, const DataFit& data_fit) {
  const auto& split_fit = static_cast<const split::SplitDataFit&>(data_fit);
  if (!homotopy_) {
    homotopy_ = std::make_unique<GradientHomotopy>(executor, problem_,
                                                   *split_problem_->operator_system, split_fit);
  }
  const InitialPoint point = homotopy_->advance(executor, split_fit, options_.tol);
  can_use_homotopy_ = homotopy_->has_converged();
  return point;
}

Solution Solver::solve_iteratively(Executor& executor, double lam, const InitialPoint& start,
                                   bool use_newton) {
  const auto owned_data_fit =
      create_data_fit(executor, problem_, *observations_, split_problem_.get(), lam);
  const DataFit& data_fit = *owned_data_fit;
  const Penalty penalty = create_penalty(problem_.norm, problem_.alpha / data_fit.scale_factor(),
                                         data_fit.shape(), data_fit.properties().order);
  IterationHistory history(options_, data_fit.objective_scale_factor());
  if (can_use_homotopy_ && start.components.empty()) {
    const InitialPoint point = run_homotopy(executor, data_fit);
    return admm_.solve(executor, penalty, data_fit, point, options_, history);
  }
  if (!use_newton) return admm_.solve(executor, penalty, data_fit, start, options_, history);
  Solution solution = newton_.solve(executor, penalty, data_fit, start, options_, history);
  if (!solution.tensor) return admm_.solve(executor, penalty, data_fit, start, options_, history);
  if ((solution.status == SolverStatus::converged && is_rotation_error_below_tolerance()) ||
      history.remaining_iterations() == 0) {
    return solution;
  }
  std::vector<Tensor> components;
  const InitialPoint newton_point = create_initial_point(executor, std::exchange(solution, {}),
                                                         observations_->order(), components);
  return admm_.solve(executor, penalty, data_fit, newton_point, options_, history);
}

}  // namespace schatten::convex
