#include "gaussian/kriging.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "base/scale_factor.hpp"
#include "gaussian/missing_entry_solver.hpp"

namespace schatten::gaussian {
namespace {

// Sweeps over the variances in the initial bases. Kriging needs fewer, as its rounds continue them.
constexpr int kWienerSweeps = 10, kInitialSweeps = 4;
// Complete data need only a low floor, as there are no imputed values for the bases to preserve.
constexpr double kWienerFloorRatio = 0.1;

/// Scales `x` to mean square 1, and returns the factor that undoes the scaling.
double normalize_tensor(Executor& executor, const Tensor& x) {
  const double scale_factor =
      compute_scale_factor(executor.vector().compute_max_abs(StridedView(x)));
  backend::scale_tensor(executor, x, 1 / scale_factor);
  const double squared_norm = executor.vector().compute_squared_norm(x);
  const double rms = squared_norm > 0 ? std::sqrt(squared_norm / x.shape().global_size()) : 1;
  backend::scale_tensor(executor, x, 1 / rms);
  return scale_factor * rms;
}

double compute_holdout_error(Executor& executor, const KrigingProblem& problem, const Tensor& x,
                             double scale) {
  const Eigen::VectorXd errors = executor.gaussian().gather_entries(x, problem.holdout_indices) -
                                 problem.holdout_values / scale;
  return errors.norm() / std::sqrt(errors.size());
}

/// The missing entries of a problem.
struct MissingPattern {
  Tensor entry_types;
  double entry_fraction, fibre_fraction;  // of all entries; the first excludes the second
};

MissingPattern find_missing_pattern(Executor& executor, const KrigingProblem& problem) {
  const Tensor types = backend::copy_tensor(executor, problem.missing_mask, ScalarType::float32);
  const double missing_count = executor.vector().compute_squared_norm(types);
  double fibre_entry_count = 0;
  if (problem.fibre_mode) {
    const Tensor fibres = backend::copy_tensor(executor, problem.fibre_mask, ScalarType::float32);
    fibre_entry_count = executor.vector().compute_squared_norm(fibres);
    executor.vector().combine_tensors(types, 1, types, 1, fibres);
  }
  return {types, (missing_count - fibre_entry_count) / types.size(),
          fibre_entry_count / types.size()};
}

/// Alternates between the covariances and the missing entries of `x`, which is the scaled data.
class KrigingIteration {
 public:
  KrigingIteration(Executor& executor, const KrigingProblem& problem, const KrigingOptions& options,
                   const Tensor& x, const KrigingState& state)
      : executor_(executor),
        options_(options),
        is_noise_known_(problem.sigma > 0),
        x_(x),
        scale_(state.scale),
        pattern_(find_missing_pattern(executor, problem)),
        white_variance_(state.white_variance),
        model_(executor, x, state.covariance, problem.fibre_mode.value_or(0)),
        solver_(executor, model_, pattern_.entry_types, problem.fibre_mode.has_value(), x) {
    std::tie(core_, workspace_) = solver_.get_workspace();
  }

  /// Fits the model to the initial estimate, as if that were complete data.
  void initialize_model(double floor_ratio) {
    model_.transform_to_core(x_, core_);
    for (int sweep = 0; sweep < kInitialSweeps; ++sweep) model_.update_variances(core_);
    update_parameters(floor_ratio);
  }

  /// Updates the model from the last solve.
  void update_model(double floor_ratio) {
    model_.transform_to_core(x_, core_);
    model_.convert_to_complete_data(core_, pattern_.entry_fraction, pattern_.fibre_fraction);
    update_parameters(floor_ratio);
  }

  /// Solves with `noise_factor` times the model's noise variance.
  void solve_missing_entries(double noise_factor = 1) {
    model_.scale_noise(noise_factor);
    solver_.solve({options_.max_solver_iterations, options_.solver_tolerance});
    model_.scale_noise(1 / noise_factor);
  }

  /// Writes the last solve to `result`, reusing its tensor.
  void store_result(double floor_ratio, KrigingResult& result) {
    if (!result.signal) result.signal = executor_.allocate_tensor(x_.shape(), x_.scalar_type());
    solver_.extract_signal(result.signal);
    backend::scale_tensor(executor_, result.signal, scale_);
    result.state = {model_.covariance(), scale_, floor_ratio, white_variance_};
  }

  /// A tensor whose entries are not needed between solves.
  const Tensor& workspace() const { return workspace_; }

 private:
  void update_parameters(double floor_ratio) {
    model_.update_covariances(core_, floor_ratio, workspace_);
    // Missing entries raise the equivalent noise by at least the inverse of the observed fraction.
    const double observed_fraction = 1 - pattern_.entry_fraction - pattern_.fibre_fraction;
    white_variance_ = observed_fraction * model_.estimate_white_variance(core_);
    if (is_noise_known_) return;
    model_.update_noise_variance(core_, options_.min_noise_fraction * white_variance_);
  }

  Executor& executor_;
  KrigingOptions options_;
  bool is_noise_known_;
  Tensor x_;
  double scale_;
  MissingPattern pattern_;
  double white_variance_;  // of the data
  KroneckerModel model_;
  MissingEntrySolver solver_;
  Tensor core_, workspace_;
};

}  // namespace

KrigingResult apply_wiener_filter(Executor& executor, const StridedView& data,
                                  const std::vector<bool>& correlated, double sigma,
                                  const ModeOrder& order) {
  const Tensor x = backend::copy_tensor(executor, data, data.scalar_type());
  const double scale = normalize_tensor(executor, x);
  KroneckerModel model(
      executor, x, initialize_covariance(executor, x, correlated, std::pow(sigma / scale, 2)), 0);
  model.sort_modes(order);
  model.transform_to_core(x, x);
  for (int sweep = 0; sweep < kWienerSweeps; ++sweep) {
    model.update_variances(x);
    if (sigma == 0) model.update_noise_variance(x, 0);
  }
  // The singular vectors of one mode are disturbed by signal that has low rank only in other modes.
  // One likelihood step removes most of that; more steps mainly fit noise.
  model.update_covariances(x, kWienerFloorRatio,
                           executor.allocate_tensor(x.shape(), x.scalar_type()));
  const double white_variance = model.estimate_white_variance(x);
  model.apply_wiener_gain(x);
  model.transform_from_core(x, x);
  backend::scale_tensor(executor, x, scale);
  return {x, {model.covariance(), scale, 0, white_variance}};
}

KrigingResult fit_kriging(Executor& executor, const KrigingProblem& problem,
                          const KrigingOptions& options) {
  const Tensor& x = problem.start;
  const double scale = normalize_tensor(executor, x);
  const double start_error = compute_holdout_error(executor, problem, x, scale);
  const double sigma = problem.sigma > 0 ? problem.sigma / scale
                                         : std::sqrt(options.initial_noise_fraction) * start_error;
  KrigingIteration iteration(
      executor, problem, options, x,
      {initialize_covariance(executor, x, problem.correlated, sigma * sigma), scale});
  KrigingResult result;
  double floor_ratio = options.initial_floor_ratio, best_error = kInfinity;
  bool is_floor_lowered = false;
  iteration.initialize_model(floor_ratio);
  for (int round = 0; round < options.max_rounds; ++round) {
    if (round > 0) iteration.update_model(floor_ratio);
    iteration.solve_missing_entries();
    const double error = compute_holdout_error(executor, problem, x, scale);
    const double gain = 1 - error / best_error;
    if (round == 0 || gain > 0) {
      best_error = error;
      iteration.store_result(floor_ratio, result);
    }
    if (is_floor_lowered && !(gain >= options.min_gain)) break;
    is_floor_lowered |= !(gain >= options.floor_decay_gain);
    if (is_floor_lowered) floor_ratio *= options.floor_decay;
  }
  return result;
}

KrigingResult refit_kriging(Executor& executor, const KrigingProblem& problem,
                            const KrigingOptions& options, const KrigingState& state) {
  backend::scale_tensor(executor, problem.start, 1 / state.scale);
  const double floor_ratio =
      state.floor_ratio > 0 ? state.floor_ratio : options.initial_floor_ratio;
  KrigingIteration iteration(executor, problem, options, problem.start, state);
  for (int round = 0; round < options.refit_rounds; ++round) {
    iteration.solve_missing_entries();
    // The floor decays to its final value, since a low one would preserve the previous imputation.
    const double decay = std::pow(options.floor_decay, options.refit_rounds - 1 - round);
    iteration.update_model(select_min(floor_ratio / decay, options.initial_floor_ratio));
  }
  iteration.solve_missing_entries(options.final_noise_factor);
  KrigingResult result{.signal = iteration.workspace()};
  iteration.store_result(floor_ratio, result);
  return result;
}

}  // namespace schatten::gaussian
