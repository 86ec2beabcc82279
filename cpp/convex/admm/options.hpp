// The tuning constants of ADMM. They affect its speed and when it stops, never the validity of a
// certificate. "Target" is the relative duality gap at which the solve stops.
#pragma once

#include "base/scalar_type.hpp"

namespace schatten::convex::admm {

struct IterationOptions {
  /// Over-relaxation of the update, in (0, 2).
  double relaxation = 1.6;
  /// Relaxation under a concave penalty, whose prox is expansive and requires damping.
  double concave_relaxation = 0.7;
  /// The tolerance from which the accuracy of thresholding follows under a concave penalty.
  double concave_tolerance = 1e-2;
  /// The error of a truncated SVD, relative to the last residual. More makes ADMM oscillate.
  double truncation_error_fraction = 0.3;
  /// The largest threshold, relative to the norm of Z. A larger one would erase the iterate.
  double max_threshold_fraction = 0.2;
  /// A residual below this many unit roundoffs of the state is rounding error.
  double residual_roundoff_count = 20;
  /// From this iteration on, the best certified point is worth the cost of a copy.
  Index min_snapshot_iteration = 100;
  /// The last iteration whose gap is informative about the gap of the initial point.
  Index max_early_convergence_iteration = 3;
};

struct PrecisionOptions {
  /// Below this number of entries, float32 saves no time.
  Index min_float32_entry_count = 1 << 13;
  /// For a smaller target, a warm start that is in float64 stays in float64.
  double min_float32_target = 1e-5;
  /// Rounding S changes D = (S - Z) / step by about this fraction of roundoff * |S| / step.
  double roundoff_fraction = 0.3;
  /// The smallest error assumed for float32, in unit roundoffs.
  double min_roundoff_count = 30;
};

/// Factors of the estimated gap, typical of certificates on real and synthetic data.
struct GapEstimateOptions {
  /// Of the first-order increase of a nuclear norm, which arises in the null space.
  double null_space_factor = 0.3;
  /// Of the second-order increase in all other directions.
  double curvature_factor = 0.1;
  /// Of the distance by which repairing the dual point moves it outside the unit ball.
  double infeasibility_factor = 2;
};

struct InitializationOptions {
  /// The first threshold, in median singular values. The best value lies between 0.1 and 30.
  double median_multiple = 1.2;
  /// The smallest threshold, relative to a typical singular value of the centered data.
  double min_deviation_fraction = 1e-3;
  /// The same relative to the mean, which is the only scale of constant data.
  double min_mean_fraction = 1e-10;
  /// Beyond a mean of this many standard deviations, float32 cannot resolve the small values.
  double max_float32_offset = 100;
  /// The error of the first spectra, in smallest thresholds per row.
  double spectrum_error_factor = 30;
  /// Singular values below this many unit roundoffs of the largest, or below `min_resolution` times
  /// the largest, are rounding error.
  double resolution_roundoff_count = 100, min_resolution = 1e-11;
  /// If most are rounding error, this fraction of the smallest other value replaces the median.
  double low_rank_fraction = 0.1;
};

struct WarmStartOptions {
  /// The longest extrapolation along a path, in multiples of the last change of lam. A longer one
  /// amplifies the errors of the two solutions by more than it gains.
  double max_extrapolation_factor = 1;
};

struct StepSizeOptions {
  /// The number of entries on which the movement of the iterates is measured.
  Index max_sample_count = 2048;
  /// The iterations between changes are max(min_interval, iteration / interval_divisor). They
  /// increase because ADMM converges only with constant steps.
  Index min_interval = 2, interval_divisor = 8;
  /// If the product of two successive log changes exceeds this, the steps are far from balanced,
  /// and the next change follows after at most `short_interval` iterations.
  double same_sign_change_threshold = 0.5;
  Index short_interval = 3;
  /// The ratio of primal to dual movement that indicates a drift. Oscillation stays below it.
  double primal_dominance_ratio = 5;
  /// The ratio of primal to dual movement is clipped to this factor of 1.
  double max_imbalance = 10;
  /// A step is multiplied by the imbalance to the power `gain`, in [min_gain, max_gain]. The gain
  /// is multiplied by `gain_decrease` after an overshoot, and otherwise by `gain_increase`.
  double min_gain = 0.2, max_gain = 0.7, gain_decrease = 0.6, gain_increase = 1.1;
  /// A smaller log change is not worth discarding the history of Anderson acceleration.
  double min_log_change = 0.4;
  /// The step of an inactive block diverges, so it is kept within this factor of the others.
  double max_spread = 30;
  /// The smallest step, relative to the initial one. While every Z is zero the steps only decrease,
  /// and they would not recover from a smaller value.
  double min_relative_step = 1e-4;
};

struct AndersonOptions {
  /// Acceleration saves about a quarter of the iterations, and far more on slow solves. Per entry
  /// and block, it takes the time of this many flops.
  double entry_cost = 100;
  /// It starts early if that is less than half the cost of the factorizations, and otherwise late.
  Index early_start_iteration = 4, late_start_iteration = 15;
  /// With a larger history, in bytes, it is disabled.
  Index max_history_size = 256 << 20;
  /// Tikhonov regularization, relative to the squared residuals.
  double regularization = 1e-5;
  /// An extrapolation that multiplies the squared residual by more than this is rolled back.
  double max_residual_growth = 2;
};

struct LinearExtrapolationOptions {
  /// With a larger history, in bytes, it is disabled.
  Index max_history_size = 256 << 20;
  /// The step sizes are still adapting before this iteration.
  Index start_iteration = 40;
  /// Iterations between records, in which the perturbation from an extrapolation decays.
  Index interval = 12;
  /// Above these cosines between successive displacements, the state advances by 2 and by 1 times
  /// the last displacement.
  double double_step_cosine = 0.8, single_step_cosine = 0.3;
};

struct SchedulerOptions {
  /// In case the estimated gap is far too high, a certificate is forced at this iteration and then
  /// at increasing intervals of at least `min_forced_interval`.
  Index first_forced_iteration = 60, min_forced_interval = 15;
  /// Multiplies the calibrated gap: one late certificate is cheaper than two early ones.
  double gap_safety_factor = 1.4;
  /// The initial calibration after a warm start, whose remaining error converges slowly.
  double warm_start_calibration = 2;
  /// The smallest ratio of successive estimates that is assumed to hold for one more iteration.
  double min_convergence_rate = 0.4;
  /// Once tol is met, a dominant component justifies at most this many further iterations.
  Index max_extra_iterations = 1000;
  /// The relative error of thresholding is the larger of target_error_fraction * target and
  /// gap_error_fraction * gap, the latter up to `max_error`: early iterations tolerate far more.
  double target_error_fraction = 0.3, gap_error_fraction = 0.05, max_error = 1e-2;
  /// The same error in high precision, relative to the target.
  double high_precision_error_fraction = 0.01;
  /// A gap below this fraction of the best one counts as progress.
  double progress_ratio = 0.8;
  /// If the estimate decreases by these factors while the gap does not, the solve switches to high
  /// precision, and then stops as stalled.
  double high_precision_decrease = 10, stall_decrease = 1e3;
  /// The largest gap that rounding errors have been observed to cause.
  double max_stalled_gap = 1e-5;
};

struct CertificateOptions {
  /// The fraction of the target that errors in the singular values may take.
  double spectrum_error_fraction = 0.03;
  /// The fraction of the target that tightening the constraints may take, and the largest relative
  /// tightening.
  double constraint_margin_fraction = 0.3, max_constraint_margin = 0.01;
  /// The margin, in unit roundoffs, that keeps a component feasible after it is scaled and rounded.
  double feasibility_roundoff_count = 4;
  /// Entries whose loss weight exceeds this multiple of the per-entry increase in the nuclear norm
  /// are set to their observed value, even if that raises the rank.
  double exact_fit_weight_factor = 3;
};

}  // namespace schatten::convex::admm
