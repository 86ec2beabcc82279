"""A low-rank fit that outliers do not influence: truncated HOSVDs of reweighted data."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._core import compute_gram_matrix, compute_mode_product
from ..._model_selection.noise_level import get_full_ranks
from ..._validation.arrays import Array
from ..tucker_fit import count_tucker_parameters
from .scale import compute_typical_scale, estimate_peak_factors, estimate_robust_scale
from .shapes import Outliers, find_outliers


@dataclass(frozen=True)
class LowRankStartOptions:
    """The schedule of the iteration."""

    max_iterations: int = 60
    """It bounds the time. Exact data with few outliers need about 12."""
    settled_scale_ratio: float = 0.97
    """Of consecutive residual scales. Above it the residual is noise."""
    converging_scale_ratio: float = 0.7
    """The same ratio. Below it a new direction would fit an error that is already vanishing."""
    min_scale_ratio: float = 0.35
    """The least such ratio. A faster decrease would mark the fibres that converge slowly, because
    many of their entries are imputed, and no later iteration could correct them."""
    max_step: float = 1.5
    """Limits the factor on the residual that makes up for missing entries; 2 would diverge."""
    max_influence: float = 2
    """Residual scales. It bounds the effect of the outliers that are not yet marked."""
    max_huber_influence: float = 4
    """The same in a fit with a Huber phase, whose peaks rise by this much in an iteration."""
    huber_iteration_count: int = 6
    """First iterations, in which large residuals are clipped rather than left out. Until then the
    peaks of a heavy-tailed signal look like outliers, and the fit could not learn them."""
    max_huber_score: float = 50
    """Beyond it an entry is left out at once, since gross outliers of one sign would add a bias."""
    edge_margin: float = 1.1
    """Noise edges. A residual that contains signal is not quite white."""
    min_entering_ratio: float = 0.5
    """Of a new direction's singular value to the largest new one. Strong directions enter first,
    so that outliers are marked before a weak direction can fit them."""
    max_parameter_fraction: float = 0.35
    """Parameters per observed entry. A larger model reproduces the outliers."""
    max_unclear_fraction: float = 0.01
    """Of an exact fit's outliers that are small enough to be its own errors."""
    min_rank_growth: float = 1.1
    """Of the sum of the ranks in one iteration, which justifies another."""


_OPTIONS = LowRankStartOptions()
EXACT_SCALE_RATIO = 30
"""The largest error of an exact fit, in multiples of the resolution."""


@dataclass(frozen=True)
class StartProblem:
    """Data of moderate magnitude with NaN at the missing entries, and the rule for outliers."""

    values: Array
    threshold: float
    resolution: float
    """The scale of rounding errors."""
    min_scale: float
    """The least scale of a residual: `resolution`, the known noise level, or half a count."""
    thread_count: int

    def score_residual(
        self, signal: Array, min_scale: float = 0, leverage: float = 0
    ) -> tuple[Array, Array]:
        """Return the residual in units of its scale, with 0 for NaN, and that scale.

        `leverage` is the fraction of its own value that a fit to an entry reproduces.
        """
        scores = self.values - signal
        min_scale = max(min_scale, self.min_scale) * (1 - leverage)
        scale = estimate_robust_scale(scores, min_scale) / (1 - leverage)
        scores /= scale
        np.copyto(scores, 0, where=np.isnan(scores))
        return scores, scale

    def is_exact(self, fit: RobustFit) -> bool:
        """Return whether `fit` has only rounding errors, and outliers far beyond those."""
        if fit.ranks is None or compute_typical_scale(fit.scale) > 2 * self.resolution:
            return False
        errors = np.abs(self.values - fit.signal) / self.resolution
        is_unclear = (errors > EXACT_SCALE_RATIO) & (errors < EXACT_SCALE_RATIO**2)
        count = np.count_nonzero(errors > EXACT_SCALE_RATIO)
        return bool(np.count_nonzero(is_unclear) <= _OPTIONS.max_unclear_fraction * count)


@dataclass(frozen=True)
class RobustFit:
    """A first estimate of the signal, with its outliers."""

    signal: Array
    scale: Array
    """Of the residual. It broadcasts against `signal`."""
    outliers: Outliers
    ranks: tuple[int, ...] | None = None
    """Of `signal`, if it is a low-rank fit."""
    background_mode: int | None = None
    """The only mode with low rank, if the outliers may form regions."""


def _find_leading_basis(
    core: Array, mode: int, noise: float, rank: int, max_rank: int, thread_count: int
) -> Array:
    """Return the left singular vectors of an unfolding that exceed the edge of `noise`.

    `rank` directions are established. At least one and at most `max_rank` are returned.
    """
    length = core.shape[mode]
    other_length = core.size // length
    if is_tall := length > other_length:
        core, mode = np.moveaxis(core, mode, 0).reshape(length, -1), 1
    squares, vectors = np.linalg.eigh(
        compute_gram_matrix(np.ascontiguousarray(core), mode, thread_count)
    )
    values = np.sqrt(squares[::-1].clip(0))
    edge = _OPTIONS.edge_margin * noise * (math.sqrt(length) + math.sqrt(other_length))
    edge = max(edge, 2 * math.sqrt(np.finfo(core.dtype).eps) * values[0])
    if rank < len(values):
        edge = max(edge, _OPTIONS.min_entering_ratio * values[rank])
    basis = vectors[:, -min(max(int(np.count_nonzero(values > edge)), 1), max_rank) :]
    return np.ascontiguousarray(np.linalg.qr(core @ basis)[0] if is_tall else basis)


def _truncate_tensor(
    tensor: Array,
    noise: float,
    ranks: dict[int, int],
    thread_count: int,
    max_ranks: Mapping[int, int],
) -> tuple[Array, dict[int, int]]:
    """Return the truncated HOSVD of `tensor` in the modes of `ranks`, and its ranks."""
    core, bases = tensor, {}
    for k in sorted(ranks, key=tensor.shape.__getitem__):
        bases[k] = _find_leading_basis(core, k, noise, ranks[k], max_ranks[k], thread_count)
        core = compute_mode_product(core, bases[k].T, k, thread_count)
    for k in reversed(bases):
        core = compute_mode_product(core, bases[k], k, thread_count)
    return core, {k: basis.shape[1] for k, basis in bases.items()}


def _complete_ranks(ranks: Mapping[int, int], tensor: Array) -> tuple[int, ...]:
    return tuple(ranks.get(k, full_rank) for k, full_rank in enumerate(get_full_ranks(tensor)))


class _LowRankIteration:
    """Adds the clipped residual of the inliers to the signal, and truncates the sum."""

    def __init__(self, problem: StartProblem, max_ranks: Mapping[int, int], signal: Array) -> None:
        self._problem, self._max_ranks, self.signal = problem, max_ranks, signal
        self._observed_count = int(np.count_nonzero(~np.isnan(problem.values)))
        self._step = min(signal.size / self._observed_count, _OPTIONS.max_step)
        self.ranks, self.leverage = dict.fromkeys(max_ranks, 0), 0.0

    def update_signal(
        self, influence: Array, whitened: Array, scale: Array, may_grow: bool
    ) -> None:
        """Add `influence` to the `whitened` signal, both in units of `scale`, and overwrite it."""
        influence *= self._step
        noise = math.sqrt(np.vdot(influence, influence) / influence.size)
        influence += whitened
        truncate = functools.partial(
            _truncate_tensor, influence, noise, self.ranks, self._problem.thread_count
        )
        signal, ranks = truncate(self._max_ranks if may_grow else self.ranks)
        parameter_count = count_tucker_parameters(signal.shape, _complete_ranks(ranks, signal))
        fraction = parameter_count / self._observed_count
        if fraction > _OPTIONS.max_parameter_fraction and ranks != self.ranks:
            self._max_ranks = {k: max(rank, 1) for k, rank in self.ranks.items()}
            signal, ranks = truncate(self._max_ranks)
        else:
            self.leverage = min(fraction, _OPTIONS.max_parameter_fraction)
        signal *= scale
        self.signal, self.ranks = signal, ranks


def fit_low_rank_start(
    problem: StartProblem,
    max_ranks: Mapping[int, int],
    signal: Array,
    *,
    min_scale: float = 0,
    has_huber_phase: bool = False,
    has_regions: bool = False,
) -> RobustFit:
    """Improve `signal` to a tensor that has at most `max_ranks` in their modes.

    Each iteration keeps the directions that exceed the noise edge of the clipped residual. That
    edge falls as the fit improves. `min_scale` bounds the first residual's scale. Without
    `has_huber_phase`, outliers are left out from the start.
    """
    state, threshold = _LowRankIteration(problem, max_ranks, signal), problem.threshold
    huber_count = _OPTIONS.huber_iteration_count * has_huber_phase
    level, is_growing = math.inf, True
    for index in range(_OPTIONS.max_iterations + 1):
        scores, scale = problem.score_residual(state.signal, min_scale, state.leverage)
        whitened = state.signal / scale
        factors = None if has_regions else estimate_peak_factors(scores, np.abs(whitened))
        if factors is not None:
            scores /= factors
        outliers = find_outliers(scores, state.signal, threshold, has_regions)
        previous_level, level = level, compute_typical_scale(scale)
        ratio = level / previous_level
        is_settled = ratio > _OPTIONS.settled_scale_ratio and not is_growing and index > huber_count
        if is_settled or level <= 1.01 * problem.resolution or index == _OPTIONS.max_iterations:
            break
        if index < huber_count:
            outliers = Outliers(np.abs(scores) > _OPTIONS.max_huber_score, outliers.line_mask)
        limit = _OPTIONS.max_huber_influence if has_huber_phase else _OPTIONS.max_influence
        np.clip(scores, -limit, limit, out=scores)
        scores *= ~outliers.merge_masks()
        # The scale may fall faster if that can mark no further entry.
        largest_ratio = float(max(scores.max(), -scores.min())) / threshold
        min_scale = level * min(_OPTIONS.min_scale_ratio, largest_ratio)
        if factors is not None:
            scores *= factors
        is_converging = index > 0 and ratio < _OPTIONS.converging_scale_ratio
        max_rank_sum = _OPTIONS.min_rank_growth * sum(state.ranks.values())
        state.update_signal(scores, whitened, scale, may_grow=not is_converging)
        is_growing = is_converging or sum(state.ranks.values()) > max_rank_sum
    scale = scale if factors is None else scale * factors
    return RobustFit(state.signal, scale, outliers, _complete_ranks(state.ranks, state.signal))
