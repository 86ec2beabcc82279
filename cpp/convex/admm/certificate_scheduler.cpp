#include "convex/admm/certificate_scheduler.hpp"

#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr SchedulerOptions kOptions;

}  // namespace

CertificateScheduler::CertificateScheduler(double tol, Index max_iter, double max_prox_error)
    : tol_(tol),
      target_gap_(ObjectiveBounds{1, 0, 1}.get_target_gap(tol)),
      max_prox_error_(select_min(max_prox_error, kOptions.max_error)),
      max_iter_(max_iter),
      next_forced_iteration_(kOptions.first_forced_iteration) {}

double CertificateScheduler::get_prox_tolerance() const {
  if (requires_high_precision_) return kOptions.high_precision_error_fraction * target_gap_;
  return select_max(kOptions.target_error_fraction * target_gap_,
                    select_min(kOptions.gap_error_fraction * get_expected_gap(), max_prox_error_));
}

bool CertificateScheduler::is_certificate_due(Index iteration) const {
  return get_expected_gap() <= target_gap_ || is_at_roundoff_ ||
         iteration >= select_min(next_forced_iteration_, max_iter_);
}

void CertificateScheduler::calibrate_for_warm_start() {
  calibration_ = kOptions.warm_start_calibration;
}

void CertificateScheduler::record_estimate(double estimate, bool is_at_roundoff) {
  convergence_rate_ = estimate_ > 0 && estimate_ < kInfinity
                          ? clip(estimate / estimate_, kOptions.min_convergence_rate, 1.0)
                          : 1;
  estimate_ = estimate;
  is_at_roundoff_ = is_at_roundoff;
}

bool CertificateScheduler::detect_stall(double gap) {
  if (gap < kOptions.progress_ratio * best_gap_) {
    best_gap_ = gap;
    estimate_at_best_gap_ = predict_estimate();
    stalled_certificate_count_ = 0;
    return false;
  }
  // If the iterates converge while the gap is constant, rounding errors limit the gap. If they do
  // not converge, the cause is either rounding errors or slow convergence.
  const double decrease = estimate_at_best_gap_ / predict_estimate();
  if (requires_high_precision_) {
    const bool is_limited_by_rounding =
        is_at_roundoff_ || (decrease > kOptions.stall_decrease && gap < kOptions.max_stalled_gap);
    return stalled_certificate_count_++ > 0 && is_limited_by_rounding;
  }
  if (is_at_roundoff_ || decrease > kOptions.high_precision_decrease ||
      ++stalled_certificate_count_ > 1) {
    requires_high_precision_ = true;
    stalled_certificate_count_ = 0;
  }
  return false;
}

std::optional<SolverStatus> CertificateScheduler::check_termination(Index iteration,
                                                                    const ObjectiveBounds& bounds) {
  const double gap = bounds.gap();
  target_gap_ = bounds.get_target_gap(tol_);
  if (gap <= target_gap_) return SolverStatus::converged;
  if (gap <= tol_) max_iter_ = select_min(max_iter_, iteration + kOptions.max_extra_iterations);
  if (iteration >= max_iter_) return SolverStatus::iteration_limit;
  if (detect_stall(gap)) return SolverStatus::stalled;

  const double predicted = predict_estimate();
  if (predicted > 0 && predicted < kInfinity) {
    calibration_ = kOptions.gap_safety_factor * gap / predicted;
  }
  estimate_ = predicted > 0 ? predicted : kInfinity;
  convergence_rate_ = 1;
  is_at_roundoff_ = false;
  next_forced_iteration_ = iteration + select_max(kOptions.min_forced_interval, iteration / 2);
  return std::nullopt;
}

}  // namespace schatten::convex::admm
