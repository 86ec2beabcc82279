"""Tuning constants of the recovery calls, each with its unit and its reason."""

from dataclasses import dataclass

PEAK_MEMORY_FACTOR = 12
"""The peak memory of a dense call beyond its input, in float64 tensors of the shape of the data.
Most fits are in float32 whatever the precision of the data, so float32 data save little.
Most calls need 7 to 9; exact data, or 90% missing entries, need up to this."""


@dataclass(frozen=True)
class ConvexStageOptions:
    """Settings of the convex problems that the recovery calls solve."""

    noise_edge_margin: float = 1.02
    """Noise edges. The largest singular value of finite noise slightly exceeds the edge."""
    tol: float = 1e-4
    """Relative duality gap of a dense `Estimate.solution`; the default of `solve`."""
    coarse_tol: float = 1e-3
    """Relative duality gap where only the ranks are used, or the data are sparse."""


@dataclass(frozen=True)
class SparseOptions:
    """Thresholds of `complete` on COO entries."""

    min_dense_fraction: float = 0.1
    """Observed fraction from which the dense candidates benefit from smoothness and correlation."""
    min_holdout_count: int = 10
    """Entries. On fewer, a model that beats the baseline does so by chance."""
    max_holdout_count: int = 100_000
    """Entries, enough to rank the candidates."""
    first_crop_size: int = 2**18
    """Entries. In a smaller crop a slice has too few of them to show a low rank."""
    min_fibre_fraction: float = 0.9
    """Observed fraction of the nonempty fibres, from which whole fibres are held out."""
    min_gain: float = 0.005
    """Relative decrease in the holdout RMSE that justifies continuing a search."""
    min_offset_gain: float = 0.03
    """Relative decrease from which the latent norm is fitted to the residual of slice offsets."""
    max_cp_searches: int = 4
    """Rank searches. On most real data CP fits differ, and their average is more accurate."""
    min_ensemble_gain: float = 0.015
    """Relative decrease from averaging that justifies another CP search."""
    min_clipping_gain: float = 1e-3
    """Relative decrease that shows that predictions leave the observed range."""
    rank_error_ratio: float = 1.05
    """Ratio of holdout RMSEs within which CP reports the ranks, since it covers every mode."""
    min_correlation: float = 0.1
    """Correlation with the holdout values below which a single-mode fit is ignored."""
    max_mixture_overlap: float = 0.6
    """Fraction of the correlation that two fits of the same component would have."""


@dataclass(frozen=True)
class SparseCPOptions:
    """Settings of variational CP on COO entries."""

    ranks: tuple[int, ...] = (6, 14, 22, 30, 46, 62)
    """Components. With an offset and a value, each count is a whole number of SIMD registers."""
    peak_memory_factor: float = 10
    """Copies of the factors: means and variances, in the core and for two fits in Python."""
    variance_weights: tuple[float, ...] = (1.0,) * 4
    """Weight of the posterior variance in each sweep between two holdout evaluations."""
    warm_up_variance_weights: tuple[float, ...] = (0.1,) * 5 + (0.4, 0.7, 1.0)
    """The same for new components, which would otherwise shrink to zero before they fit."""
    initial_variance_fraction: float = 0.3
    """Fraction of the noise variance in all new components, so that the fit changes little."""
    max_rounds: int = 60
    """Holdout evaluations at one rank. It bounds the time."""
    min_component_variance: float = 1e-3
    """Fraction of the noise variance. A weaker component has no effect and is pruned."""
    min_noise_ratio: float = 0.9
    """To the noise variance of a crop. Weak components and sampling error explain less."""
    negligible_error: float = 1e-7
    """Fraction of the data's RMS at which the fit is exact."""
    min_sigma: float = 1e-4
    """Fraction of the data's RMS, so that rounding errors do not count towards the ranks."""
    rank_margin: float = 2
    """Multiple of the mean square that a direction gets from fitting noise."""


@dataclass(frozen=True)
class SparseLatentOptions:
    """Settings of the search for lam of the latent norm on COO entries."""

    min_fibre_size: float = 3
    """Entries in a typical fibre. With fewer, a mode interpolates them and predicts nothing."""
    min_lam_ratio: float = 0.1
    """Ratio of consecutive lams, so that the previous solution is a useful warm start."""
    max_lam_ratio: float = 0.6
    """Ratio of consecutive lams, so that each step makes progress."""
    min_lam_fraction: float = 1e-3
    """Fraction of the vanishing point. The refit removes the remaining shrinkage."""
    large_gain: float = 0.1
    """Relative decrease in the holdout RMSE that justifies a step below the noise edge."""
    search_tol: float = 2e-2
    """Relative duality gap, enough to compare holdout errors."""
    search_max_iter: int = 80
    """Iterations. A lam that needs more is too small, and is rejected."""
    max_rank: int = 48
    """Columns. It bounds the time of an iteration."""
    rank_oversampling: int = 16
    """Additional columns, which the solver adds before it prunes them."""
    min_column_strength: float = 0.05
    """Fitted over remaining signal along a column. A refit would amplify a weaker column."""
    refit_lam_ratio: float = 0.2
    """Ratio of the lams of consecutive refits."""
    max_refits: int = 12
    """Refits, after which the shrinkage is negligible."""
    refit_tol: float = 2e-3
    """Relative tolerance of a refit."""
    refit_max_iter: int = 25
    """Iterations of a refit, which starts near its solution."""


CONVEX_STAGE = ConvexStageOptions()
SPARSE = SparseOptions()
SPARSE_CP = SparseCPOptions()
SPARSE_LATENT = SparseLatentOptions()
