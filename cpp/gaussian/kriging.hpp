// Estimates of the signal under the Kronecker model, with its covariances learned from the data.
#pragma once

#include <optional>

#include "gaussian/kronecker_model.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::gaussian {

/// What a later call needs to continue from a fit.
struct KrigingState {
  KroneckerCovariance covariance;  // of the data divided by `scale`
  double scale;
  double floor_ratio;     // as for `KroneckerModel::update_covariances`
  double white_variance;  // the estimated noise variance of the data divided by `scale`
};

struct KrigingResult {
  Tensor signal;  // the expected signal at every entry
  KrigingState state;
};

/// A round updates the covariances and then the missing entries. The caller documents its values.
struct KrigingOptions {
  int max_rounds;
  int refit_rounds;
  /// The stopping rule of conjugate gradients in a round.
  int max_solver_iterations;
  double solver_tolerance;
  /// The floor starts at `initial_floor_ratio`. It is multiplied by `floor_decay` after each round,
  /// from the first that reduces the holdout's RMSE by less than the fraction `floor_decay_gain`.
  double initial_floor_ratio;
  double floor_decay;
  double floor_decay_gain;
  /// The rounds end when one with a lowered floor reduces the RMSE by less than this fraction.
  double min_gain;
  /// The least noise variance of the model, as a fraction of `KrigingState::white_variance`.
  double min_noise_fraction;
  /// The initial value of an unknown noise variance, as a fraction of the start's holdout MSE.
  double initial_noise_fraction;
  /// The factor on the noise variance in the last solve of a refit.
  double final_noise_factor;
};

struct KrigingProblem {
  /// The data with an initial estimate at the missing entries. The tensor is in float32, whose
  /// rounding error is far below that of an imputation. It is not split, and is overwritten.
  Tensor start;
  StridedView missing_mask;
  /// True for the entries of wholly missing fibres along `fibre_mode`, which has a covariance.
  /// Without `fibre_mode` it is unused, and all entries count as missing at random.
  StridedView fibre_mask;
  std::optional<int> fibre_mode;
  /// For each mode, whether it has a covariance. Its length is at most that of a row of its
  /// unfolding.
  std::vector<bool> correlated;
  /// The standard deviation of the noise, or 0 if it is unknown.
  double sigma;
  /// Flat indices of missing entries whose values are known, and those values.
  std::vector<Index> holdout_indices;
  Eigen::VectorXd holdout_values;
};

/// Returns the expected signal in complete `data`, which may be split, in its scalar type. The
/// model starts from the singular vectors of the unfoldings, and is refined by likelihood.
/// `correlated` and `sigma` are as in `KrigingProblem`. The state's `floor_ratio` is 0.
/// `order` holds the caller's mode for each mode of `data`, so that a split changes no result.
KrigingResult apply_wiener_filter(Executor& executor, const StridedView& data,
                                  const std::vector<bool>& correlated, double sigma,
                                  const ModeOrder& order);

/// Learns the model from the observed entries, and returns the round with the least holdout error.
/// The holdout must not be empty. Allocates five tensors in the shape of the data.
KrigingResult fit_kriging(Executor& executor, const KrigingProblem& problem,
                          const KrigingOptions& options);

/// Solves for the missing entries under `state`, then runs `options.refit_rounds` rounds that end
/// at its floor, or at the initial floor if it has none. Ignores the holdout and `correlated`.
KrigingResult refit_kriging(Executor& executor, const KrigingProblem& problem,
                            const KrigingOptions& options, const KrigingState& state);

}  // namespace schatten::gaussian
