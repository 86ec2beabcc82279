// The tuning constants of the sparse latent solver. F is the objective of `Iterate`.
#pragma once

#include "base/scalar_type.hpp"

namespace schatten::convex::sparse {

/// With thresholds far below the spectrum of the residual, sampling noise would add many spurious
/// columns. So the thresholds decrease in stages.
struct ContinuationOptions {
  /// A stage's thresholds, as a fraction of the smaller of the previous thresholds and the
  /// largest singular value that they left outside the factors.
  double stage_ratio = 0.3;
  /// A stage ends when that singular value is at most this multiple of its threshold,
  double max_stage_threshold_ratio = 1.2;
  /// or after this many rounds.
  int max_stage_rounds = 6;
};

/// A round is an optimality check, a rank update, and some L-BFGS iterations.
struct RoundOptions {
  /// L-BFGS iterations in a round while ranks or thresholds change, and once they are stable.
  Index max_coarse_iterations = 6, max_fine_iterations = 25;
  /// A coarse round ends when the gradient norm falls to this fraction of its initial value.
  double coarse_gradient_ratio = 0.1;
  /// A fine round assumes that the duality gap is proportional to the gradient norm, and aims at
  /// this fraction of the target gap.
  double target_gap_fraction = 0.3;
  /// Every round ends at this gradient ratio, so that the ranks are checked before more work.
  double min_gradient_ratio = 0.01;
  /// The relative error allowed in a squared spectral norm, as a fraction of the target gap.
  double eigenvalue_tolerance_fraction = 0.3;
  /// If the solver must stop above the target, the duality gap divided by this replaces the target
  /// in that tolerance: more accuracy would not change the reported gap.
  double final_gap_divisor = 10;
  /// A round makes progress if it lowers the objective, or the smallest duality gap to this
  /// fraction of its value.
  double progress_gap_ratio = 0.9;
  /// The solver stalls after this many consecutive rounds without progress.
  int max_stalled_rounds = 6;
};

struct RankUpdateOptions {
  /// The number of step lengths tried before the factors are left unchanged, and their ratio.
  int max_trials = 4;
  double step_length_ratio = 0.25;
  /// The tolerance of the regression, as a fraction of the decrease in F that is still expected.
  double regression_tolerance_fraction = 1e-3;
};

struct RegressionOptions {
  /// The tolerance of the first regression, as a fraction of the squared norm of the data.
  double initial_tolerance_fraction = 1e-7;
  /// The limit on conjugate gradient iterations in one solve, over all restarts.
  int max_iterations = 400;
  /// The parts of the sources in the null space of the factors can grow without bound. When the
  /// squared preconditioned gradient norm is below this fraction of their squared norm, rounding
  /// errors dominate it, and the iteration restarts with a sweep that removes them.
  double restart_threshold = 1e-9;
  /// The relative error of a fitted value, in unit roundoffs.
  double roundoff_count = 16;
  /// The true error of F may exceed the estimate that the tolerance bounds by this factor.
  double error_safety_factor = 10;
};

struct LbfgsOptions {
  /// The number of correction pairs. Each costs two copies of the factors.
  std::size_t history_size = 12;
  /// The tolerance of the regression, as a fraction of the decrease in F that a step predicts.
  double regression_tolerance_fraction = 2e-2;
  /// The constant of the Armijo condition.
  double sufficient_decrease = 1e-4;
  /// The number of step lengths tried, and bounds on the interpolated ratio between them.
  int max_line_search_trials = 12;
  double min_step_contraction = 0.1, max_step_contraction = 0.5;
};

struct PreconditionerOptions {
  /// A lower bound on the curvature within a factor's column space, as a multiple of the squared
  /// threshold. It limits the step of a column that the data barely support.
  double min_curvature = 0.1;
  /// If the regression of another mode leaves more than this fraction of the squared change in the
  /// fit, the coupling between the two modes is ignored.
  double negligible_coupling_fraction = 0.1;
  /// A lower bound on that fraction, which is a difference of nearly equal numbers.
  double min_unexplained_fraction = 1e-14;
};

struct EigensolverOptions {
  /// Up to this mode length, a dense eigendecomposition costs no more than a few iterations.
  Index max_dense_length = 500;
  /// In a cluster of eigenvalues, the largest lies about two residual norms above a Ritz value.
  /// The upper estimate adds this many.
  double residual_norm_count = 2.5;
  /// A random block has a component of at least this multiple of 1 / sqrt(n) along any given unit
  /// vector, except with probability below 1e-6.
  double min_initial_overlap = 1e-2;
  /// The residual norm is uninformative before `min_iterations`. The limits are for a search that
  /// only guides the solver, and for one that a certificate relies on.
  int min_iterations = 3, max_estimate_iterations = 10, max_certificate_iterations = 300;
  /// Initial vectors that are always random, since a guess may be orthogonal to a new eigenvector.
  Index random_vector_count = 3;
  /// Below this eigenvalue of the Gram matrix of unit columns, QR orthonormalizes them instead.
  double min_gram_eigenvalue = 1e-10;
};

struct FibreRidgeOptions {
  /// The cache of factorizations holds one vector register (64 bytes) per entry, and at least this
  /// many, which is 64 MiB.
  Index min_cache_capacity = 1 << 20;
};

}  // namespace schatten::convex::sparse
