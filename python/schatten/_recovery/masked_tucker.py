"""Regularised Tucker fits to a tensor with missing entries.

A round of the fit has two steps. Ridge regression solves for each row of each factor from the
observed entries of its slice, which shrinks what they do not determine to zero. A few sweeps of
HOOI with imputation then update the core.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core import (
    FactorData,
    RidgeRoundSpec,
    decompose_tucker_with_ridge,
    estimate_tucker_imputation_error,
)
from .._validation.arrays import Array
from .candidates.base import FitProblem
from .tucker_fit import TuckerFit, count_tucker_parameters, fit_tucker


@dataclass(frozen=True)
class MaskedTuckerOptions:
    """Settings of Tucker fits with missing entries."""

    sweeps_per_round: int = 4
    """HOOI sweeps, which together cost about as much as the regressions."""
    max_rounds: int = 40
    """It bounds the time. Fits to exact data use the most, since their error keeps falling."""
    tol: float = 0.25
    """Decrease in a round, as a fraction of the squared estimation error, that ends the fit. That
    error is the noise variance times the parameter count."""
    min_overfitting: float = 2
    """Mean squared error of the holdout over that of the fitted entries, to continue annealing."""
    min_annealing_gain: float = 0.01
    """Relative decrease in the holdout RMSE in a round, to continue annealing."""
    accuracy: float = 1e-9
    """Residual RMS, as a fraction of the data's, that ends a fit to exact data in float64."""


_OPTIONS = MaskedTuckerOptions()


class MaskedTuckerFitter:
    """Fits Tucker models to the entries of `values` that are not NaN."""

    def __init__(self, values: Array, thread_count: int) -> None:
        self._data = FactorData.from_array(values, None, thread_count)
        self._thread_count = thread_count
        self._squared_norm = self._data.squared_norm * self._data.scale_factor**2
        accuracy = max(_OPTIONS.accuracy, 8 * float(np.finfo(values.dtype).eps))
        self._min_sigma = accuracy * math.sqrt(self._squared_norm / self._data.observed_count)

    def fit(self, start: TuckerFit) -> tuple[TuckerFit, float]:
        """Return the fit at the ranks of `start`, and the noise level that its residual implies.

        All exact fits have the same noise level, a little above their accuracy.
        """
        count = self._data.observed_count
        parameter_count = min(count_tucker_parameters(start.shape, start.ranks), count - 1)
        spec = RidgeRoundSpec(
            max_rounds=_OPTIONS.max_rounds,
            sweeps_per_round=_OPTIONS.sweeps_per_round,
            tol=_OPTIONS.tol * parameter_count / count,
            min_sigma=self._min_sigma,
        )
        model, squared_error = self._run_rounds(start, spec)
        return model, max(math.sqrt(squared_error / (count - parameter_count)), 2 * self._min_sigma)

    def anneal(self, model: TuckerFit, compute_error: Callable[[Array], float]) -> TuckerFit:
        """Run rounds whose noise level is the holdout RMSE, for as long as that falls.

        A model with too high ranks can fit the observed entries and leave the missing ones wrong.
        Its residual then gives too low a ridge to remove the spare directions.
        """
        error = compute_error(model.expand_core())
        for _ in range(_OPTIONS.max_rounds):
            previous_error = error
            spec = RidgeRoundSpec(
                max_rounds=1, sweeps_per_round=_OPTIONS.sweeps_per_round, sigma=error
            )
            model, squared_error = self._run_rounds(model, spec)
            error = compute_error(model.expand_core())
            is_overfitted = (
                error**2 * self._data.observed_count > _OPTIONS.min_overfitting * squared_error
            )
            if (
                not is_overfitted
                or error > (1 - _OPTIONS.min_annealing_gain) * previous_error
                or error < self._min_sigma
            ):
                break
        return model

    def estimate_imputation_error(self, model: TuckerFit, sigma: float) -> float:
        """Return the RMS error at the missing entries that the factors' uncertainty causes."""
        return estimate_tucker_imputation_error(
            self._data, model.core, model.factors, sigma, self._thread_count
        )

    def _run_rounds(self, model: TuckerFit, spec: RidgeRoundSpec) -> tuple[TuckerFit, float]:
        """Return the updated `model` and its squared error at the observed entries."""
        result = decompose_tucker_with_ridge(
            self._data, model.core, model.factors, spec, self._thread_count
        )
        squared_error = result.relative_error**2 * self._squared_norm
        return TuckerFit(result.core, result.factors, self._thread_count), squared_error


def refit_tucker(problem: FitProblem, start: TuckerFit) -> TuckerFit:
    """Fit `problem`, with or without missing entries, at the ranks of `start`."""
    if problem.has_missing:
        return MaskedTuckerFitter(problem.values, problem.thread_count).fit(start)[0]
    return fit_tucker(problem.values, start.ranks, problem.thread_count)
