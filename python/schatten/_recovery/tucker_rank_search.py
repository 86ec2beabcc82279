"""The search for Tucker ranks: the directions whose singular values exceed those of the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._model_selection.noise_level import (
    compute_spectrum,
    count_fitted_values,
    estimate_ranks_and_noise,
    find_last_drop,
    get_full_ranks,
)
from .._model_selection.slices import get_other_modes
from .._tensor.random_matrix import estimate_sigma_from_median
from .._validation.arrays import Array
from .candidates.base import FitProblem
from .masked_tucker import MaskedTuckerFitter
from .tucker_fit import TuckerFit, count_tucker_parameters, fit_tucker


@dataclass(frozen=True)
class RankSearchOptions:
    """Limits of the rank search, and the margins of its comparisons."""

    max_rank_increases: int = 3
    """Refits without missing entries. Each exposes weaker directions than the last."""
    max_fits: int = 8
    """Fits with missing entries. It bounds the time."""
    initial_rank: int = 4
    """Of the first fit with missing entries. Each later fit adds at most this or its own rank."""
    max_parameter_fraction: float = 0.75
    """Parameters per observed entry. A larger model is slow, and fits noise and outliers."""
    max_excess_per_parameter: float = 2
    """Noise variances that a parameter may explain, beyond its own, and still be fitting noise."""
    max_error_ratio: float = 1.5
    """Holdout RMSE over the guess's, above which only a drop in a spectrum justifies more ranks."""
    min_spectral_drop: float = 2
    """Ratio of consecutive singular values that marks a rank. A smooth decay stays below it."""
    min_final_drop: float = 1.2
    """The same ratio into the noise. Below it, the noise may hide further directions."""
    clip_z_score: float = 6
    """Standard deviations, beyond any value that Gaussian noise produces."""
    noise_inflation: float = 1.2
    """Factor on the noise level. Missing entries make the noise uneven, which raises its edge."""


RANK_SEARCH = RankSearchOptions()


def fit_tucker_above_noise(problem: FitProblem) -> tuple[TuckerFit, float] | None:
    """Return a fit to data with no missing entry and the noise level, or None if no rank is low."""
    tensor, modes, thread_count = problem.values, problem.modes, problem.thread_count
    initial = estimate_ranks_and_noise(tensor, modes, thread_count, problem.sigma)
    if initial.ranks == get_full_ranks(tensor) or not any(initial.ranks[k] for k in modes):
        return None
    fit = fit_tucker(tensor, initial.ranks, thread_count)
    for _ in range(RANK_SEARCH.max_rank_increases):
        ranks = fit.estimate_projected_ranks(tensor, initial.sigma, modes)
        if ranks == fit.ranks:
            break
        fit = fit_tucker(tensor, ranks, thread_count)
    return fit, initial.sigma


def find_spectral_drops(tensor: Array, problem: FitProblem) -> list[int]:
    """Return for each mode the last rank after which the singular values fall abruptly, or 0."""
    ranks = [0] * tensor.ndim
    for k in problem.modes:
        values = compute_spectrum(tensor, k, problem.thread_count)
        values = values[: (9 * len(values)) // 10]  # those of a square unfolding end near 0
        ranks[k] = find_last_drop(values, RANK_SEARCH.min_spectral_drop)
    return ranks


@dataclass(frozen=True)
class ResidualAnalysis:
    """What a fit to a tensor with missing entries and its residual show together."""

    sigma: float
    """The noise level from the median singular values."""
    visible_ranks: tuple[int, ...]
    """The number of directions above the noise."""
    next_ranks: tuple[int, ...]
    """The same, or the full rank where a growing model's spectrum continues into the noise."""


@dataclass(frozen=True)
class ValidatedTucker:
    """A fit to a tensor with missing entries."""

    model: TuckerFit
    tensor: Array
    error: float
    """The holdout RMSE."""
    residual_sigma: float
    """The noise level if the residual is all noise."""
    analysis: ResidualAnalysis


def _compute_residual(problem: FitProblem, tensor: Array) -> Array:
    """Return the residual of `tensor`, with 0 at the missing entries and without extreme values.

    One extreme entry would add a spurious singular value to every unfolding.
    """
    residual = problem.impute(tensor) - tensor
    variance = float(np.einsum("i,i", residual.ravel(), residual.ravel())) / problem.observed_count
    limit = RANK_SEARCH.clip_z_score * math.sqrt(variance)
    return np.asarray(np.clip(residual, -limit, limit, out=residual))


def _compute_edge_ratio(squares: Array, mode: int, observed_fraction: float) -> float:
    """Return the spectral norm of noise with these `squares` over that of white noise.

    It is about the largest norm of a row of the unfolding plus that of a column.
    """
    energies = squares.sum(get_other_modes(squares.ndim, mode), dtype=float)
    row_ratio = energies.max() / (max(np.median(energies), energies.mean() / 4) or 1)
    row_length, column_length = squares.size / len(energies), len(energies)
    column_ratio = 1 / observed_fraction if column_length <= row_length else 1
    edge = math.sqrt(row_length * row_ratio) + math.sqrt(column_length * column_ratio)
    return edge / (math.sqrt(row_length) + math.sqrt(column_length))


def _analyze_residual(
    problem: FitProblem, model: TuckerFit, tensor: Array, residual: Array
) -> ResidualAnalysis:
    """Count the directions above the noise, given the `tensor` and the `residual` of `model`.

    `tensor` plus its residual over the observed fraction is an unbiased surrogate for the full
    data. Its noise falls as the model improves, which exposes weaker directions.
    """
    size, threads = tensor.size, problem.thread_count
    fraction = problem.observed_count / size
    surrogate, squares = tensor + residual / fraction, np.square(residual)
    spectra = [compute_spectrum(surrogate, k, threads) for k in range(tensor.ndim)]
    sigma = min(estimate_sigma_from_median(values, size) for values in spectra)
    ranks, next_ranks = list(model.ranks), list(model.ranks)
    for k in problem.modes:
        mode_sigma = sigma * _compute_edge_ratio(squares, k, fraction)
        ranks[k] = next_ranks[k] = count_fitted_values(spectra[k], size, mode_sigma, tensor.dtype)
        drop_rank = find_last_drop(spectra[k][: ranks[k] + 1], RANK_SEARCH.min_final_drop)
        if ranks[k] >= model.ranks[k] and drop_rank < ranks[k]:
            next_ranks[k] = len(spectra[k])
    if np.less_equal(ranks, model.ranks).all():
        strong = fit_tucker(surrogate, ranks, threads)
        inflated_sigma = RANK_SEARCH.noise_inflation * sigma
        ranks = next_ranks = list(
            strong.estimate_projected_ranks(surrogate, inflated_sigma, problem.modes)
        )
    return ResidualAnalysis(sigma * math.sqrt(fraction), tuple(ranks), tuple(next_ranks))


def _limit_ranks(
    problem: FitProblem, ranks: Sequence[int], current_ranks: Sequence[int]
) -> tuple[int, ...]:
    """Return the nearest to `ranks` that one step can reach and the observed entries can afford."""
    steps = np.subtract(ranks, current_ranks)
    for k in problem.modes:
        steps[k] = min(steps[k], max(current_ranks[k], RANK_SEARCH.initial_rank))
    max_count = RANK_SEARCH.max_parameter_fraction * problem.observed_count
    while True:
        stepped = np.maximum(current_ranks + steps, 1)
        limited = tuple(np.minimum(stepped, stepped.prod() // stepped).tolist())
        if steps.max() <= 0 or count_tucker_parameters(problem.values.shape, limited) <= max_count:
            return limited
        steps -= steps == steps.max()


def _is_sufficient(
    problem: FitProblem, model: TuckerFit, sigma: float, best: ValidatedTucker
) -> bool:
    """Return whether `best` has more parameters than `model`, which explain little but noise."""
    counts = [count_tucker_parameters(fit.shape, fit.ranks) for fit in (best.model, model)]
    extra_fraction = (counts[0] - counts[1]) / problem.observed_count
    max_ratio = 1 + RANK_SEARCH.max_excess_per_parameter * extra_fraction
    return extra_fraction > 0 and sigma**2 <= max_ratio * best.residual_sigma**2


def _has_hidden_directions(problem: FitProblem, fit: ValidatedTucker) -> bool:
    """Return whether the surrogate's noise hides even directions that `fit` shows to be strong."""
    core_sigma = fit.residual_sigma * math.sqrt(fit.tensor.size / problem.observed_count)
    is_hidden = bool(np.less(fit.analysis.visible_ranks, fit.model.ranks).any())
    return is_hidden and fit.model.exceeds_noise_margin(core_sigma, problem.modes)


def search_tucker_ranks(
    problem: FitProblem, fitter: MaskedTuckerFitter, guess: Array
) -> ValidatedTucker:
    """Fit data with a holdout at growing ranks, each time adding the directions in the residual.

    Small steps keep the errors of `guess` and of early fits from becoming directions of the model.
    """
    start, threads = guess + _compute_residual(problem, guess), problem.thread_count
    full_ranks, drop_ranks = get_full_ranks(start), find_spectral_drops(start, problem)
    max_error = RANK_SEARCH.max_error_ratio * problem.compute_holdout_error(guess)
    ranks = tuple(0 if k in problem.modes else rank for k, rank in enumerate(full_ranks))
    ranks = _limit_ranks(problem, full_ranks, ranks)
    best, tried_ranks = None, set[tuple[int, ...]]()
    while ranks not in tried_ranks and len(tried_ranks) < RANK_SEARCH.max_fits:
        tried_ranks.add(ranks)
        model = fit_tucker(start, ranks, threads, max_sweeps=0)
        model, residual_sigma = fitter.fit(fitter.anneal(model, problem.compute_holdout_error))
        error = problem.compute_holdout_error(tensor := model.expand_core())
        if (
            best
            and error >= best.error
            and not _is_sufficient(problem, model, residual_sigma, best)
        ):
            break
        residual = _compute_residual(problem, tensor)
        analysis = _analyze_residual(problem, model, tensor, residual)
        best = ValidatedTucker(model, tensor, error, residual_sigma, analysis)
        if error > max_error and np.less_equal(drop_ranks, ranks).all():
            break
        next_ranks = full_ranks if _has_hidden_directions(problem, best) else analysis.next_ranks
        start, ranks = tensor + residual, _limit_ranks(problem, next_ranks, model.ranks)
    assert best is not None
    return best
