"""The search for a CP rank, by held-out error, stability and core consistency.

Held-out error alone selects too many components, because any structure in the residual, such as
the scatter in a spectrum, is predictable from the other entries.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .cp_fit import CPOptions, fit_cp
from .cp_model import CPModel
from .cp_start import InitialModel
from .data import FactorData
from .diagnostics import core_consistency, factor_match_score
from .initialization import initialize_factors
from .rank_selection import RANK_SEARCH, compute_rank_step, compute_validation_error


@dataclass(frozen=True)
class CPRankOptions:
    """Tuning constants of the search. A gain is the relative decrease of the validation error."""

    min_stability: float = 0.9
    """Factor match score between the warm-started and the independent fit of a reliable rank."""
    min_core_consistency: float = 50
    """Core consistency of a reliable rank. Excess components take it to about 0 or below."""
    min_unreliable_gain: float = 0.03
    """Gain with which a rank that is not reliable still extends the search."""
    min_final_gain: float = 0.1
    """Gain with which a rank is selected even if it is not reliable, provided that the error then
    stops decreasing. Collinear components fail both tests at their true rank."""
    max_remaining_gain: float = 0.03
    """Total gain of the higher ranks up to which the error has stopped decreasing."""
    max_unexplained_fraction: float = 0.01
    """Fraction of the variance that higher ranks may explain beyond the selected one. If no
    reliable rank meets it, the data are not trilinear, and the lowest rank that does is chosen."""
    max_unreliable_count: int = 10
    """Consecutive unreliable ranks that end the search, once they leave less than that fraction."""
    max_ranks_without_gain: int = 3
    """Consecutive ranks without a gain that end the search. One fit alone may have reached a poor
    local minimum."""
    max_rank_count: int = 40
    """Ranks that are fitted at most, which reaches rank 156."""
    tol: float = 1e-4
    """Smallest `tol` of a fit. The validation error converges before the factors."""
    max_sweeps: int = 100
    """Sweeps of a fit at most. The next rank continues from it."""
    min_imputed_density: float = 0.5
    """Observed fraction of an array from which the search imputes the other entries. Dense sweeps
    are many times faster than sweeps on the observed entries, but imputation slows as it falls."""
    max_direct_rank: int = 8
    """Rank up to which data with missing entries are fitted directly all the same. Imputing a
    missing region from a poor model adds structure that further components then fit."""
    max_imputation_count: int = 20
    """Updates of the imputed entries in one fit at most."""
    imputation_tol: float = 0.05
    """Change of the held-out entries, over their prediction error, that ends the updates."""
    max_core_size: int = 10**6
    """Entries of the largest core for which the core consistency is computed."""


_OPTIONS = CPRankOptions()


class _Trial(NamedTuple):
    model: CPModel
    error: float
    gain: float
    """Relative to the lowest error of the lower ranks."""
    is_reliable: bool


class _RankSearch:
    """Fits increasing ranks to the entries outside a holdout set."""

    def __init__(self, data: FactorData, options: CPOptions, rng: np.random.Generator) -> None:
        self._data, self._rng, self._holdout = data, rng, data.split_holdout(rng)
        self._options = replace(
            options, criteria=options.criteria.limit_sweeps(_OPTIONS.max_sweeps)
        )
        self._imputed: Array | None = None
        is_dense = data.observed_count >= _OPTIONS.min_imputed_density * math.prod(data.shape)
        if is_dense and not isinstance(data.source, SparseTensor):
            training_mask = self._holdout.training_data.compute_observed_mask()
            self._imputed = np.where(training_mask, data.source, data.source[training_mask].mean())
            self._imputed_mask = ~training_mask

    def generate_trials(self) -> Iterator[_Trial]:
        """Yield rank 1, then each rank whose parameter count is at most the observed count."""
        training_data = self._holdout.training_data
        parameters_per_component = sum(training_data.shape) - len(training_data.shape) + 1
        model, stability, lowest_error = self._fit_model(1, self._options), 1.0, math.inf
        while True:
            error = compute_validation_error(model, self._holdout)
            gain = 1 - error / lowest_error
            yield _Trial(model, error, gain, self._is_reliable(model, stability))
            rank, lowest_error = (
                model.rank + compute_rank_step(model.rank),
                min(lowest_error, error),
            )
            if (
                lowest_error < RANK_SEARCH.negligible_error
                or rank * parameters_per_component > training_data.observed_count
            ):
                return
            warm_options = replace(
                self._options, init=self._extend_model(model, rank), start_count=1
            )
            models = self._fit_model(rank, warm_options), self._fit_model(rank, self._options)
            stability = factor_match_score(*models)
            model = min(models, key=lambda fitted: fitted.relative_error)

    def _fit_model(self, rank: int, options: CPOptions) -> CPModel:
        if self._imputed is None or (self._data.has_missing and rank <= _OPTIONS.max_direct_rank):
            model = fit_cp(self._holdout.training_data, rank, options, self._rng, _OPTIONS.tol)
            if self._imputed is not None:
                np.copyto(self._imputed, replace(model).tensor, where=self._imputed_mask)
            return model
        indices = tuple(self._holdout.coords.T)
        for _ in range(_OPTIONS.max_imputation_count):
            data = FactorData(self._imputed, None, self._data.thread_count, allow_complex=True)
            model = fit_cp(data, rank, options, self._rng, _OPTIONS.tol)
            previous = self._imputed[indices]
            np.copyto(self._imputed, replace(model).tensor, where=self._imputed_mask)
            predicted = self._imputed[indices]
            change, error = (np.abs(predicted - x).mean() for x in (previous, self._holdout.values))
            if change <= _OPTIONS.imputation_tol * error:
                break
            options = replace(options, init=InitialModel.from_model(model), start_count=1)
        return model

    def _extend_model(self, model: CPModel, rank: int) -> InitialModel:
        """Append random components of about the size of the residual to `model`."""
        count = rank - model.rank
        columns = initialize_factors(self._data, count, False, self._rng)
        weight = model.relative_error * float(model.weights.max())
        factors = [np.hstack(pair) for pair in zip(model.factors, columns, strict=True)]
        return InitialModel(np.append(model.weights, np.full(count, weight)), factors, model.ridge)

    def _is_reliable(self, model: CPModel, stability: float) -> bool:
        """Return whether `model` passes the tests that are defined for its shape and rank."""
        lengths = [length for length in model.shape if length > 1]
        if model.rank == 1 or len(lengths) <= 2:  # The factors of a matrix are not unique.
            return True
        if stability < _OPTIONS.min_stability:
            return False
        source = self._data.source
        if (
            isinstance(source, SparseTensor)
            or model.rank > min(model.shape)
            or model.rank ** len(model.shape) > _OPTIONS.max_core_size
        ):
            return True
        if self._data.has_missing:
            source = np.where(self._data.compute_observed_mask(), source, replace(model).tensor)
        consistency = core_consistency(source, model, n_threads=self._data.thread_count or None)
        return consistency >= _OPTIONS.min_core_consistency


def select_cp_rank(
    data: FactorData, options: CPOptions, rng: np.random.Generator
) -> tuple[int, CPOptions]:
    """Return the selected rank, and options that start from its model."""
    if isinstance(data.source, SparseTensor) and data.source.absent == "zero":
        raise ValueError(
            "rank='auto' needs missing entries for holdout validation, but data.absent='zero'; "
            "pass an integer rank or data.to_dense()"
        )
    if data.observed_count == 1:
        return 1, options
    model = _select_trial(_collect_trials(_RankSearch(data, options, rng))).model
    return model.rank, replace(options, init=InitialModel.from_model(model))


def _collect_trials(search: _RankSearch) -> list[_Trial]:
    trials, ranks_without_gain, unreliable_count = [], 0, 0
    for trial in itertools.islice(search.generate_trials(), _OPTIONS.max_rank_count):
        trials.append(trial)
        min_gain = (
            RANK_SEARCH.min_relative_gain if trial.is_reliable else _OPTIONS.min_unreliable_gain
        )
        ranks_without_gain = 0 if trial.gain >= min_gain else ranks_without_gain + 1
        is_explained = trial.error**2 <= _OPTIONS.max_unexplained_fraction
        unreliable_count = 0 if trial.is_reliable else unreliable_count + is_explained
        if (
            ranks_without_gain == _OPTIONS.max_ranks_without_gain
            or unreliable_count == _OPTIONS.max_unreliable_count
        ):
            break
    return trials


def _select_trial(trials: list[_Trial]) -> _Trial:
    """Return the highest acceptable rank that explains nearly as much as any, or else the lowest
    rank that does."""
    lowest_error = min(trial.error for trial in trials)

    def is_acceptable(trial: _Trial) -> bool:
        if trial.is_reliable:
            return trial.gain >= RANK_SEARCH.min_relative_gain
        is_confirmed = trial is not trials[-1] or trial.error < RANK_SEARCH.negligible_error
        is_final = (1 - _OPTIONS.max_remaining_gain) * trial.error <= lowest_error
        return is_confirmed and is_final and trial.gain >= _OPTIONS.min_final_gain

    max_error = math.hypot(lowest_error, math.sqrt(_OPTIONS.max_unexplained_fraction))
    sufficient = [trial for trial in trials if trial.error <= max_error]
    return next(filter(is_acceptable, reversed(sufficient)), sufficient[0])
