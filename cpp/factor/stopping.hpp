// Termination and progress reporting for the alternating solvers.
#pragma once

#include <cmath>

#include "tensor/shape.hpp"

namespace schatten::factor {

/// Thresholds in units of the roundoff of the data's scalar type.
struct RoundoffThresholds {
  /// A relative error of at most this size is indistinguishable from an exact fit.
  double max_exact_fit_error = 4;
  /// A squared error that is computed as a difference of squared norms has six correct digits if
  /// its ratio to the data's squared norm is at least this.
  double min_accurate_squared_error = 1e6;
};

inline constexpr RoundoffThresholds kRoundoffThresholds;

struct StoppingCriteria {
  Index max_iter = 0;
  /// The solver stops after a sweep that decreases the objective by at most this fraction. With
  /// `tol` = 0 it runs `max_iter` sweeps.
  double tol = 0;
  /// Called after each sweep with the sweep count and the relative error. May be empty.
  std::function<void(Index, double)> on_sweep = {};

  /// Returns whether a sweep that changed the objective from `previous` to `current` converged.
  bool is_tolerance_reached(double previous, double current, double zero_model_objective,
                            ScalarType scalar_type) const {
    const double exact_fit_error =
        kRoundoffThresholds.max_exact_fit_error * get_unit_roundoff(scalar_type);
    return tol > 0 && (previous - current <= tol * current ||
                       current <= exact_fit_error * exact_fit_error * zero_model_objective);
  }
};

/// Returns whether `squared_error`, computed by subtraction from `squared_norm`, lost so many
/// digits that it must be summed entry by entry.
constexpr bool has_catastrophic_cancellation(double squared_error, double squared_norm,
                                             ScalarType scalar_type) {
  return squared_error < kRoundoffThresholds.min_accurate_squared_error *
                             get_unit_roundoff(scalar_type) * squared_norm;
}

inline double compute_relative_error(double squared_error, double squared_norm) {
  return squared_norm > 0 ? std::sqrt(squared_error / squared_norm) : 0;
}

}  // namespace schatten::factor
