"""The searches for Tucker ranks, and the validation that the search for a CP rank shares."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._tensor.random_matrix import (
    count_values_above,
    count_values_above_noise,
    estimate_sigma_from_median,
)
from .._tensor.spectral import singular_values
from .._validation.arrays import Array
from .cp_model import CPModel
from .data import FactorData, HoldoutSplit
from .stopping import StoppingCriteria
from .tucker_fit import fit_tucker_at_ranks, fit_tucker_from_model, fit_tucker_to_error
from .tucker_model import TuckerModel

type Ranks = tuple[int, ...]


@dataclass(frozen=True)
class RankSearchOptions:
    """Tuning constants of the rank searches. Errors are those of `compute_validation_error`."""

    min_relative_gain: float = 0.005
    """Fraction by which a larger rank must decrease the validation error to be selected."""
    negligible_error: float = 1e-5
    """Validation error at which a fit counts as exact, so that no larger rank is needed."""
    rounding_margin: int = 4
    """Error of the predictions of an exact model, in machine epsilons of the largest value."""
    rank_step_divisor: int = 8
    """A search changes a rank by ``max(1, rank // rank_step_divisor)``, so that the number of fits
    is logarithmic in a large rank."""
    rank_growth_divisor: int = 2
    """The same for the search that meets `max_error`, which reduces the ranks afterwards."""
    tucker_tol: float = 1e-3
    """Smallest `tol` of a Tucker fit in a search. The validation error converges sooner."""


RANK_SEARCH = RankSearchOptions()


def compute_validation_error(model: CPModel | TuckerModel, holdout: HoldoutSplit) -> float:
    """Compute the RMSE on the holdout entries divided by their standard deviation.

    That ratio is independent of an offset in the data. The divisor has a lower limit, so that
    errors at the level of rounding are below `negligible_error` even for constant values.
    """
    max_abs = float(np.abs(holdout.values).max()) or 1.0
    expected = holdout.values / np.float64(max_abs)
    predicted = model.predict(holdout.coords) / np.float64(max_abs)
    rounding_error = RANK_SEARCH.rounding_margin * float(np.finfo(holdout.values.dtype).eps)
    deviation = max(float(expected.std()), rounding_error / RANK_SEARCH.negligible_error)
    return float(np.sqrt(np.mean(np.abs(predicted - expected) ** 2))) / deviation


def compute_rank_step(rank: int) -> int:
    """Return the amount by which a search changes `rank`."""
    return max(1, rank // RANK_SEARCH.rank_step_divisor)


def select_tucker_ranks(
    data: FactorData, criteria: StoppingCriteria, rng: np.random.Generator
) -> Ranks:
    """Count the singular values of each unfolding that exceed those of the noise.

    With missing entries, a model plus its residual divided by the observed fraction is an unbiased
    estimate of the complete tensor. Its noise decreases as the model improves, which reveals weaker
    directions, so the ranks are updated for as long as the validation error decreases.
    """
    if not data.has_missing:
        return _count_ranks_above_noise(data.get_dense_source(), data.thread_count)
    ranks: Ranks = (1,) * len(data.shape)
    if data.observed_count == 1:
        return ranks
    holdout = data.split_holdout(rng)
    training_data = holdout.training_data
    training_mask = training_data.compute_observed_mask()
    observed_fraction = training_data.observed_count / math.prod(data.shape)

    @functools.cache
    def fit_model(ranks: Ranks) -> TuckerModel:
        return fit_tucker_at_ranks(training_data, ranks, criteria, RANK_SEARCH.tucker_tol)

    @functools.cache
    def compute_error(ranks: Ranks) -> float:
        return compute_validation_error(fit_model(ranks), holdout)

    while True:
        fitted = replace(fit_model(ranks)).tensor  # Of a copy, so the cache keeps no dense tensor.
        residual = np.where(training_mask, data.get_dense_source(), fitted) - fitted
        next_ranks = _count_ranks_above_residual(
            fitted, residual / observed_fraction, rng, data.thread_count
        )
        if not compute_error(next_ranks) < compute_error(ranks):
            return _prune_tucker_ranks(ranks, compute_error)
        ranks = next_ranks


def _prune_tucker_ranks(ranks: Ranks, compute_error: Callable[[Ranks], float]) -> Ranks:
    """Reduce each rank while the validation error does not increase significantly.

    This removes the directions that exceeded the noise edge by chance.
    """
    best_error = compute_error(ranks)
    for mode in range(len(ranks)):
        while (rank := ranks[mode]) > 1:
            reduced_ranks = (*ranks[:mode], rank - compute_rank_step(rank), *ranks[mode + 1 :])
            error = compute_error(reduced_ranks)
            max_error = (1 + RANK_SEARCH.min_relative_gain) * best_error
            if error > max(max_error, RANK_SEARCH.negligible_error):
                break
            ranks, best_error = reduced_ranks, min(best_error, error)
    return ranks


def _count_ranks_above_noise(x: Array, thread_count: int) -> Ranks:
    """Count each unfolding's singular values above the edge of white noise; at least 1.

    The median singular value of an unfolding overestimates the noise level if it belongs to the
    signal, so the smallest estimate among the modes is used.
    """
    spectra = [singular_values(x, mode, n_threads=thread_count or None) for mode in range(x.ndim)]
    sigma = min(estimate_sigma_from_median(values, x.size) for values in spectra)
    return tuple(
        max(count_values_above_noise(values, x.size, sigma, x.dtype), 1) for values in spectra
    )


def _count_ranks_above_residual(
    fitted: Array, residual: Array, rng: np.random.Generator, thread_count: int
) -> Ranks:
    """Count the singular values of ``fitted + residual`` above heteroscedastic noise; at least 1.

    Random signs remove the structure of the residual and keep the magnitude of each entry, so the
    spectral norm of the result estimates the noise edge.
    """
    x = fitted + residual
    noise = np.where(rng.random(residual.shape) < 0.5, residual, -residual)
    ranks = []
    for mode in range(x.ndim):
        values = singular_values(x, mode, n_threads=thread_count or None)
        noise_edge = singular_values(noise, mode, n_threads=thread_count or None)[0]
        ranks.append(max(count_values_above(values, noise_edge, x.dtype), 1))
    return tuple(ranks)


def search_tucker_model(
    data: FactorData, max_error: float, criteria: StoppingCriteria
) -> TuckerModel:
    """Find a model with small ranks whose relative error is at most `max_error`.

    With missing entries, the ranks grow until the error is small enough. They are then reduced to
    those that the imputed tensor needs, if a fit with those ranks still meets `max_error`.
    """
    if not data.has_missing:
        return fit_tucker_to_error(data, max_error, criteria)
    ranks: Ranks = (1,) * len(data.shape)
    model = fit_tucker_at_ranks(data, ranks, criteria)
    while model.relative_error > max_error and ranks != data.shape:
        ranks = tuple(
            min(rank + max(1, rank // RANK_SEARCH.rank_growth_divisor), length)
            for rank, length in zip(ranks, data.shape, strict=True)
        )
        model = fit_tucker_at_ranks(data, ranks, criteria)
    imputed = np.where(data.compute_observed_mask(), data.get_dense_source(), model.tensor)
    imputed_data = FactorData(imputed, None, data.thread_count, allow_complex=True)
    reduced = fit_tucker_to_error(imputed_data, max_error, criteria)
    if reduced.core.size < model.core.size:
        reduced = fit_tucker_from_model(data, reduced.core, reduced.factors, criteria)
        if reduced.relative_error <= max_error:
            return reduced
    return model
