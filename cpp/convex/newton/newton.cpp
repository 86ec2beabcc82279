#include "convex/newton/newton.hpp"

#include "backend/tensor_operations.hpp"
#include "convex/newton/minimizer.hpp"
#include "convex/newton/options.hpp"

namespace schatten::convex::newton {
namespace {

constexpr InitializationOptions kOptions;
constexpr ContinuationOptions kContinuationOptions;

struct InitialStage {
  Point point;
  double lam;
};

DenoisingProblem build_problem(const Penalty& penalty, const DataFit& data) {
  DenoisingProblem problem{.data = data.observations().data(),
                           .order = data.observations().order(),
                           .scale_factor = data.scale_factor(),
                           .lam = data.lam()};
  for (const PenaltyBlock& block : penalty.blocks()) {
    problem.penalized_modes.push_back({block.mode, block.position, block.unfolding, block.weight});
  }
  return problem;
}

/// Returns the singular vectors and values above `min_value`, for a mode of length `row_count`.
Eigenpairs select_singular_pairs(const linalg::ModeSvd& spectrum, double min_value, Index row_count,
                                 Field field) {
  const Index count = spectrum.count_values_above(min_value);
  if (count == 0) return {Eigen::MatrixXd(row_count * get_part_count(field), 0), {}};
  return {spectrum.basis().leftCols(count * get_part_count(field)),
          repeat_for_parts(spectrum.values().head(count), field)};
}

/// Gives each mode its single-mode solution divided by the number of modes. Returns nothing if lam
/// is too small for this method.
std::optional<InitialStage> initialize_from_data(const DenoisingProblem& problem,
                                                 Iterate& iterate) {
  const std::vector<linalg::ModeSvd> spectra = iterate.compute_data_spectra();
  const std::vector<double> weights = problem.compute_thresholds(1);
  const int mode_count = problem.get_mode_count();
  double lam_max = 0;
  for (int k = 0; k < mode_count; ++k) {
    lam_max = select_max(lam_max, spectra[k].largest_value() / weights[k]);
  }
  if (problem.lam < kContinuationOptions.min_lam_fraction * lam_max) return std::nullopt;
  const double lam = select_max(problem.lam, kContinuationOptions.initial_lam_fraction * lam_max);
  Point point(mode_count);
  for (int k = 0; k < mode_count; ++k) {
    const double threshold = lam * weights[k];
    point[k] =
        select_singular_pairs(spectra[k], threshold, problem.data.shape()[k], problem.field());
    point[k].eigenvalues = (point[k].eigenvalues.array() / threshold - 1) / mode_count;
  }
  return InitialStage{std::move(point), lam};
}

/// Uses that D_k = (W_k W_k')^(1/2) / threshold at the optimum. `components` holds the caller's
/// W_k.
InitialStage initialize_from_components(Executor& executor, const DenoisingProblem& problem,
                                        const std::vector<StridedView>& components) {
  Point point(problem.get_mode_count());
  for (const PenalizedMode& mode : problem.penalized_modes) {
    const Tensor component =
        backend::copy_tensor(executor, components[mode.caller_mode].transpose_modes(problem.order),
                             ScalarType::float64, 1 / problem.scale_factor);
    const linalg::ModeSvd spectrum =
        linalg::compute_mode_svd(executor, component, mode.unfolding, {});
    const double min_value = kOptions.min_relative_singular_value * spectrum.largest_value();
    Eigenpairs& pairs = point[mode.position];
    pairs = select_singular_pairs(spectrum, min_value, mode.unfolding.n, problem.field());
    pairs.eigenvalues /= problem.lam * mode.weight;
  }
  return {std::move(point), problem.lam};
}

/// Returns nothing if `warm_start` is empty or its lam is too far above the problem's.
std::optional<InitialStage> initialize_from_warm_start(Executor& executor,
                                                       const DenoisingProblem& problem,
                                                       const WarmStart& warm_start) {
  const double caller_lam = problem.lam * problem.scale_factor;
  const double lam_ratio = warm_start.lam * warm_start.scale_factor / caller_lam;
  if (warm_start.tangents.empty() || !(lam_ratio < kOptions.max_warm_start_lam_ratio)) {
    return std::nullopt;
  }
  Point point = retract_steps(executor, warm_start.tangents, 0,
                              problem.compute_thresholds(caller_lam / warm_start.scale_factor));
  rescale_eigenvalues(point, lam_ratio);
  return InitialStage{std::move(point), problem.lam};
}

}  // namespace

Solution NewtonSolver::solve(Executor& executor, const Penalty& penalty, const DataFit& data,
                             const InitialPoint& start, const SolverOptions& options,
                             IterationHistory& history) {
  const DenoisingProblem problem = build_problem(penalty, data);
  Iterate iterate(executor, problem);
  const WarmStart warm_start = std::exchange(warm_start_, {});
  std::optional<InitialStage> stage =
      start.components.size() > 1 ? initialize_from_components(executor, problem, start.components)
                                  : initialize_from_warm_start(executor, problem, warm_start);
  if (!stage) stage = initialize_from_data(problem, iterate);
  if (!stage) return {};

  Solution solution{.method = SolverMethod::newton};
  Minimizer minimizer(executor, problem, iterate, history, options.tol, stage->lam);
  minimizer.minimize(stage->point, solution);
  if (options.keep_state) {
    warm_start_ = {iterate.compute_tangents(), minimizer.get_stage_lam(), problem.scale_factor};
  }
  iterate.export_solution(options.certificate, solution);
  return solution;
}

}  // namespace schatten::convex::newton
