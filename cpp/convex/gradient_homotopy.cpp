#include "convex/gradient_homotopy.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "convex/problem/penalty_factory.hpp"
#include "convex/solver.hpp"

namespace schatten::convex {
namespace {

struct HomotopyOptions {
  /// With fewer rows, a product costs less than the proximal step that saves it.
  Index min_row_count = 256;
  /// lam is this multiple of the dual norm of white noise as large as the gradient. With less, the
  /// rank of the iterates grows. It is at most `max_lam_ratio` times the previous lam.
  double noise_factor = 0.82, max_lam_ratio = 0.85;
  /// The iterations of a proximal step. Each continues from the previous one.
  Index admm_iteration_count = 10, newton_iteration_count = 2;
  /// The error of thresholding, relative to the estimated duality gap.
  double prox_error_fraction = 0.01;
  /// A step is the inverse of the last curvature, but at most that of the mean curvature, or at the
  /// final lam this multiple of it. Longer steps speed up convergence, but raise the rank.
  double max_final_step_ratio = 4;
  /// The method fails if the curvature along a step exceeds both the assumed and the mean one by
  /// this factor.
  double max_curvature_ratio = 16;
  /// It also fails if its error is not halved in this many steps at the final lam.
  int max_stalled_step_count = 60;
  /// The duality gap is typically below this multiple of the relative error in the optimality
  /// condition.
  double gap_factor = 0.8;
  /// The error that approximate products may accumulate, relative to the length of a step.
  double product_error_fraction = 0.1;
};

constexpr HomotopyOptions kOptions;

double compute_norm(Executor& executor, const Tensor& x) {
  return std::sqrt(executor.vector().compute_squared_norm(x));
}

}  // namespace

bool GradientHomotopy::is_applicable(const Problem& problem, const Observations& observations,
                                     const split::SplitProblem& split_problem) {
  const auto& system = split_problem.operator_system;
  return system && system->linear_operator().get_approximation_error() > 0 &&
         observations.shape().global_size() >= kOptions.min_row_count &&
         is_unweighted_least_squares(observations, problem.loss) && !split_problem.bounds &&
         !split_problem.intercept_direction && !problem.norm.has_differences() &&
         problem.norm.p == 1 && problem.norm.q == 1 && problem.alpha == kInfinity;
}

GradientHomotopy::GradientHomotopy(Executor& executor, const Problem& problem,
                                   split::OperatorSystem& system,
                                   const split::SplitDataFit& data_fit)
    : norm_(problem.norm),
      system_(system),
      prox_input_(executor.allocate_tensor(data_fit.shape(), ScalarType::float64)),
      step_(1 / system.linear_operator().mean_eigenvalue()) {
  const bool is_latent = norm_.family == NormFamily::latent;
  prox_solver_ = std::make_unique<Solver>(SolverOptions{
      .tol = 0,
      .max_iter = is_latent ? kOptions.newton_iteration_count : kOptions.admm_iteration_count,
      .certificate = true,
      .keep_state = is_latent});
  executor.vector().fill_random_signs(prox_input_, data_fit.properties().order, 0);
  prox_solver_->set_problem(executor, {.data = StridedView(prox_input_), .norm = norm_});
  noise_edge_ = prox_solver_->compute_lambda_max(executor);
  system.reset_solution(executor, nullptr);
  system.set_target(
      executor, backend::copy_tensor(executor, data_fit.observations().data(), ScalarType::float64,
                                     data_fit.get_value_scale()));
  system.update_gradient(executor, kInfinity);
}

GradientHomotopy::~GradientHomotopy() = default;

double GradientHomotopy::estimate_noise_norm(Executor& executor, const Tensor& x) const {
  return noise_edge_ * compute_norm(executor, x) / std::sqrt(x.size());
}

bool GradientHomotopy::take_step(Executor& executor, double max_step_ratio) {
  executor.vector().combine_tensors(prox_input_, 1, system_.solution(), step_, system_.gradient());
  prox_solver_->set_problem(executor, {.data = StridedView(prox_input_), .norm = norm_});
  InitialPoint start;
  if (prox_.tensor && norm_.family == NormFamily::overlapped) {
    start = {.components = {StridedView(prox_.tensor)}, .lam = prox_lam_};
    for (const Tensor& block : prox_.dual_blocks) start.blocks.emplace_back(block);
    start.steps = list_admm_steps(step_ * lam_);
  }
  prox_solver_->options().max_prox_error = kOptions.prox_error_fraction * error_;
  prox_ = prox_solver_->solve(executor, step_ * lam_, start);
  prox_step_ = step_, prox_lam_ = step_ * lam_;

  const split::SolutionChange change = system_.move_solution(executor, prox_.tensor);
  if (change.length > 0) {
    const double mean_curvature = system_.linear_operator().mean_eigenvalue();
    if (change.curvature > kOptions.max_curvature_ratio * select_max(1 / step_, mean_curvature))
      return false;
    system_.update_gradient(executor, kOptions.product_error_fraction * change.length);
    step_ = 1 / select_max(change.curvature, mean_curvature / max_step_ratio);
  }
  // At the optimum, the gradient is the dual point of the proximal step.
  executor.vector().combine_tensors(prox_input_, 1, system_.gradient(), -1 / prox_step_,
                                    prox_.dual_point);
  error_ = kOptions.gap_factor * estimate_noise_norm(executor, prox_input_) / lam_;
  return true;
}

// These are the step sizes with which ADMM starts a denoising problem.
std::vector<double> GradientHomotopy::list_admm_steps(double prox_lam) const {
  std::vector<double> steps;
  double total_weight = 0;
  for (const BlockRole& role : list_block_roles(norm_, kInfinity)) {
    if (!role.is_active) continue;
    steps.push_back(prox_lam / role.weight);
    total_weight += role.weight;
  }
  for (double& step : steps) step *= total_weight;
  return steps;
}

InitialPoint GradientHomotopy::advance(Executor& executor, const split::SplitDataFit& data_fit,
                                       double tol) {
  const double final_lam = data_fit.lam();
  has_converged_ = false;
  double best_error = kInfinity;
  for (int stalled_count = 0; stalled_count < kOptions.max_stalled_step_count; ++stalled_count) {
    const double noise_lam =
        kOptions.noise_factor * estimate_noise_norm(executor, system_.gradient());
    lam_ = select_max(final_lam, select_min(noise_lam, kOptions.max_lam_ratio * lam_));
    if (!take_step(executor, lam_ > final_lam ? 1 : kOptions.max_final_step_ratio)) return {};
    if (lam_ > final_lam || error_ < best_error / 2) stalled_count = 0;
    if (lam_ > final_lam) continue;
    if (stalled_count == 0) best_error = error_;
    has_converged_ = error_ <= tol;
    if (has_converged_) break;
  }
  return create_point(executor, data_fit);
}

InitialPoint GradientHomotopy::create_point(Executor& executor,
                                            const split::SplitDataFit& data_fit) {
  const double scale_factor = data_fit.scale_factor();
  InitialPoint point{.lam = prox_lam_,
                     .steps = list_admm_steps(prox_lam_ * scale_factor),
                     .is_near_solution = has_converged_};
  point.steps.push_back(data_fit.lam() * scale_factor);  // of the loss
  for (const Tensor& block : prox_.dual_blocks) point.blocks.emplace_back(block);
  storage_.clear();
  const bool is_latent = norm_.family == NormFamily::latent;
  for (int mode = 0; mode < (is_latent ? data_fit.shape().mode_count() : 1); ++mode) {
    const Tensor component = is_latent ? prox_.build_component(executor, mode) : prox_.tensor;
    storage_.push_back(
        backend::copy_tensor(executor, StridedView(component), ScalarType::float64, scale_factor));
    point.components.emplace_back(storage_.back());
  }
  // The dual point is the residual, in the units in which the blocks sum to its adjoint image.
  const Tensor residual = executor.allocate_tensor(system_.image().shape(), ScalarType::float64);
  const double scale = prox_step_ / system_.linear_operator().scale_factor();
  executor.vector().combine_tensors(residual, scale, system_.target(), -scale, system_.image());
  storage_.push_back(residual);
  point.dual_point = StridedView(residual);
  return point;
}

}  // namespace schatten::convex
