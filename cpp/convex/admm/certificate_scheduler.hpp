// Decides when to compute a certificate, how accurately to iterate, and when to stop.
//
// A certificate costs a few iterations, so the loop follows an estimate of the duality gap that
// costs nothing. Each certificate that misses the target calibrates that estimate.
#pragma once

#include <optional>

#include "convex/problem/problem.hpp"

namespace schatten::convex::admm {

class CertificateScheduler {
 public:
  CertificateScheduler(double tol, Index max_iter, double max_prox_error = kInfinity);

  /// Returns the calibrated estimate of the gap at the next iterate.
  double get_expected_gap() const { return calibration_ * predict_estimate(); }
  double target_gap() const { return target_gap_; }
  /// Returns the relative error that thresholding may have in this iteration.
  double get_prox_tolerance() const;
  /// Returns whether float32 or truncated SVDs have been found to limit the gap.
  bool requires_high_precision() const { return requires_high_precision_; }
  bool is_certificate_due(Index iteration) const;

  /// Schedules a certificate for the first iteration.
  void request_initial_certificate() { next_forced_iteration_ = 1; }
  /// Accounts for a warm start, whose residuals underestimate the gap.
  void calibrate_for_warm_start();
  /// Records an iteration's estimated gap, and whether its residual was only rounding error.
  void record_estimate(double estimate, bool is_at_roundoff);
  /// Records a certificate, and returns the final status if the solve must stop.
  std::optional<SolverStatus> check_termination(Index iteration, const ObjectiveBounds& bounds);

 private:
  double predict_estimate() const { return estimate_ * convergence_rate_; }
  /// Switches to high precision if `gap` shows no progress. Returns whether that has failed too.
  bool detect_stall(double gap);

  double tol_, target_gap_, max_prox_error_;
  Index max_iter_, next_forced_iteration_;
  double estimate_ = kInfinity, convergence_rate_ = 1, calibration_ = 1;
  bool is_at_roundoff_ = false, requires_high_precision_ = false;
  // The last certificate that made progress, and the number of certificates since.
  double best_gap_ = kInfinity, estimate_at_best_gap_ = kInfinity;
  int stalled_certificate_count_ = 0;
};

}  // namespace schatten::convex::admm
