"""Tuning constants of model selection, each with its unit and its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StandardizationOptions:
    """Thresholds that decide whether data are centered and scaled before fitting."""

    min_offset_z_score: float = 3
    """Standard deviations. A larger mean dominates every unfolding, so it is subtracted."""
    min_sparse_offset_z_score: float = 0.02
    """Standard deviations. Subtracting a smaller mean of COO entries would only raise the ranks."""
    max_unscaled_magnitude: float = 2.0**14
    """Data units. Between this value and its inverse, squares cannot overflow or underflow."""
    max_variable_count: int = 64
    """Slices. A longer mode is judged by its deciles, and only in dense data."""
    min_entries_per_variable: int = 20
    """Entries needed to estimate the standard deviation of one variable."""
    sample_size: int = 2**16
    """Entries from which the units of the slices of a large tensor are compared."""
    min_deviation_ratio: float = 100
    """Ratio of slice standard deviations that indicates different units. Sensors of one type stay
    below it."""
    min_mean_distance: float = 30
    """Standard deviations between slice means that indicate different units."""


@dataclass(frozen=True)
class NoiseLevelOptions:
    """Thresholds for estimating ranks and noise levels from singular values."""

    min_length_for_median: int = 10
    """Slices. In a shorter mode the median singular value is signal."""
    spectrum_tolerance: float = 1e-6
    """Relative accuracy of singular values; comparisons with a noise edge need no more."""
    leading_edge_margin: float = 1.5
    """Noise edges. The error of an initial guess grows with the signal and is not white."""
    min_leading_ratio: float = 0.15
    """Fraction of the largest singular value. A weaker direction may be initialization error."""
    fit_accuracy: float = 1e-6
    """Fraction of the largest singular value. A weaker direction may be convergence error."""
    reliable_noise_sample_size: int = 200
    """Residual degrees of freedom that give a usable noise estimate."""
    min_noise_sample_size: int = 30
    """Residual degrees of freedom that suffice if the estimate passes `small_sample_ratio`."""
    small_sample_ratio: float = 0.5
    """Fraction of the other estimates, low enough that sampling error cannot explain it."""


@dataclass(frozen=True)
class StackingOptions:
    """Thresholds for the weights of a stacked ensemble."""

    min_weight: float = 0.04
    """Fraction of the total weight. A smaller one does not justify refitting its candidate."""
    max_piece_fraction: float = 0.05
    """Of the holdout's squared error, for one connected piece. A piece that every candidate
    predicts badly would otherwise set the weights alone."""
    min_gain_z_score: float = 3
    """Standard errors by which an ensemble must improve on the baseline, to exclude chance."""


STANDARDIZATION = StandardizationOptions()
NOISE_LEVEL = NoiseLevelOptions()
STACKING = StackingOptions()
