// The tuning constants of Newton's method. They affect its speed, not the accuracy that the
// certificate proves.
#pragma once

#include "base/scalar_type.hpp"

namespace schatten::convex::newton {

/// A small lam makes the objective ill-conditioned and far from quadratic, so the solver decreases
/// lam in stages. Here lam_max is the smallest lam whose solution is zero.
struct ContinuationOptions {
  /// The lam of the first stage, as a fraction of lam_max.
  double initial_lam_fraction = 1e-2;
  /// The ratio between the lam of consecutive stages.
  double stage_ratio = 10;
  /// A stage ends when no singular value of the residual exceeds this multiple of its threshold.
  double max_stage_threshold_ratio = 1.05;
  /// Below this fraction of lam_max rounding errors dominate, and the solver declines the problem.
  double min_lam_fraction = 1e-10;
};

struct InitializationOptions {
  /// The error allowed in the singular values of the data, as a fraction of the threshold. They
  /// only initialize eigenvalues that are then fitted.
  double singular_value_tolerance = 0.05;
  /// Singular values of a given component below this fraction of the largest are rounding errors.
  double min_relative_singular_value = 1e-6;
  /// The previous solution is a warm start if its lam is less than this multiple of the new lam,
  /// which is two stages.
  double max_warm_start_lam_ratio = 100;
};

struct MinimizerOptions {
  /// The tolerance of the eigenvalue fit, as a fraction of the target duality gap.
  double eigenvalue_tolerance_fraction = 0.1;
  /// One step usually reaches the target from a duality gap below this multiple of it, so the next
  /// spectra are computed with the accuracy of a certificate at once.
  double final_step_gap_ratio = 15;
  /// The line search fails below this fraction of the Newton step.
  double min_step_length = 1.0 / 64;
  /// The solver stalls after this many iterations that do not halve its progress measure.
  int max_stalled_iterations = 12;
  /// The line search accepts a relative increase in the objective of the first value plus the
  /// second times the unit roundoff of the data, which is the error of its evaluation.
  double min_objective_error = 1e-12, objective_roundoff_count = 8;
};

struct IterateOptions {
  /// The spectra of the residual are computed down to this fraction of the threshold, because its
  /// leading singular values cluster at the threshold on both sides.
  double spectrum_threshold_fraction = 0.99;
  /// The workspace is freed before pooling, to limit peak memory, unless pooling shortens some mode
  /// by more than this factor.
  Index min_pooling_factor = 4;
};

struct EigenvalueFitOptions {
  /// Limits on projected Newton steps, and on step lengths tried for each. The fit converges
  /// quadratically, so they are reached only when rounding errors exceed the tolerance.
  int max_iterations = 30, max_line_search_trials = 20;
  /// Added to the unit diagonal of the scaled Hessian, which is singular when two modes have full
  /// rank.
  double damping = 1e-8;
  /// The relative increase in the objective that the line search attributes to rounding.
  double objective_error = 1e-13;
};

struct DirectionOptions {
  /// The stopping rule of conjugate gradients. An inexact direction suffices, because each of their
  /// iterations costs several passes over the tensor.
  int max_iterations = 20;
  double relative_tolerance = 0.1;
  /// The relative increase of the diagonal of the Hessian in the eigenvalues, which is singular
  /// when two modes have full rank.
  double damping = 1e-8;
  /// Hessian products use float32 below this eigenvalue. Their terms cancel to about the reciprocal
  /// of the largest eigenvalue, so larger ones need float64.
  double max_float32_eigenvalue = 1e4;
};

struct TangentOptions {
  /// A null direction becomes a candidate for the range of D_k if its squared singular value in the
  /// residual exceeds this fraction of the squared threshold. It is below 1 because the step may
  /// raise that value.
  double candidate_threshold_fraction = 0.98;
  /// Eigenvalues of a Gram matrix below this fraction of the largest are rounding errors.
  double min_relative_gram_eigenvalue = 1e-14;
};

}  // namespace schatten::convex::newton
