"""Kriging under a Gaussian model with a learned covariance for each mode, plus white noise.

With no missing entry it is the Wiener filter. The state of a fit holds the covariances.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._core import (
    apply_wiener_filter,
    run_kriging,
)
from ..._validation.arrays import Array
from ..missing_fibres import find_missing_fibres
from .base import Candidate, Fit, FitProblem, Holdout

if TYPE_CHECKING:
    from ..._core import _KrigingProblem, _KrigingResult, _KrigingState


@dataclass(frozen=True)
class KrigingOptions:
    """The schedule of the rounds, each of which updates the covariances and the missing entries."""

    max_mode_length: int = 2000
    """A longer mode gets no covariance, since its eigendecomposition would dominate the cost."""
    max_rounds: int = 20
    """The holdout usually ends the fit after 4 to 10 rounds."""
    refit_rounds: int = 8
    """The most rounds in a refit, after the solve under the previous covariances."""
    changed_fraction_per_round: float = 0.025
    """Of the observed entries. A refit runs a round for each such change in their count."""
    max_solver_iterations: int = 15
    """Conjugate gradient steps in a round. Scattered missing entries need 2 or 3."""
    solver_tolerance: float = 0.1
    """Relative to the round's first residual. The next round's model changes the residual more."""
    initial_floor_ratio: float = 1.2
    """The least eigenvalue of a covariance, in multiples of the spread due to sampling error.
    With less, the bases fit the errors of the initial estimate, which then persist."""
    floor_decay: float = 0.5
    """The factor by which that floor is lowered. Data of nearly low rank need a low one."""
    floor_decay_gain: float = 0.03
    """The relative decrease of the holdout's RMSE in a round, below which the floor is lowered."""
    min_gain: float = 0.005
    """The relative decrease below which a round with a lowered floor is the last."""
    min_noise_fraction: float = 0.5
    """Of the variance of the weakest components. The likelihood is nearly flat between noise and
    small eigenvalues, and a noise variance that has collapsed takes many rounds to recover."""
    initial_noise_fraction: float = 0.1
    """Of the initial estimate's mean squared error on the holdout, which bounds the noise variance.
    A noise variance that starts too high suppresses weak components, which recover slowly.
    With missing fibres the fraction is 1."""
    final_noise_factor: float = 2
    """On the noise variance in the last solve of an imputation. The covariances have fitted some
    of the noise, so the likelihood underestimates the variance that predicts new entries best."""
    min_variance_exponent: float = 0.5
    """Of the level in the errors' variance, for square roots: between constant and Poisson."""


_OPTIONS = KrigingOptions()
_EMPTY_HOLDOUT = Holdout(np.zeros(0, np.intp), np.zeros(0))
_TYPICAL_PRODUCT_COUNT = 80  # of mode products per mode in a fit


@dataclass(frozen=True)
class _State:
    model: _KrigingState
    missing_count: int
    """In the data from which the covariances were last learned."""


def _count_refit_rounds(problem: FitProblem, state: _State) -> int:
    if not state.missing_count:  # the Wiener filter's bases have fitted the entries since removed
        return _OPTIONS.refit_rounds
    change = abs(problem.values.size - problem.observed_count - state.missing_count)
    round_count = int(change / problem.observed_count / _OPTIONS.changed_fraction_per_round)
    return min(round_count, _OPTIONS.refit_rounds)


def _list_correlated_modes(problem: FitProblem) -> list[int]:
    """Return the modes that get a covariance. That of a tall unfolding would be singular."""
    shape = problem.values.shape
    max_length = min(_OPTIONS.max_mode_length, math.isqrt(math.prod(shape)))
    return [k for k in problem.modes if shape[k] <= max_length]


def _create_fit(
    problem: FitProblem, result: _KrigingResult, description: str, missing_count: int
) -> Fit:
    model = result["state"]
    sigma = problem.sigma or model["scale"] * math.sqrt(model["white_variance"])
    return Fit(result["signal"], description, sigma, state=_State(model, missing_count))


def _run_kriging(problem: FitProblem, guess: Array, state: _State | None, description: str) -> Fit:
    """Fit the model, or continue from `state` unless that is None or no entry is missing."""
    modes, sigma = _list_correlated_modes(problem), problem.sigma or 0
    correlated = [k in modes for k in range(problem.values.ndim)]
    if not problem.has_missing:
        result = apply_wiener_filter(problem.values, correlated, sigma, problem.thread_count)
        return _create_fit(problem, result, "Wiener filter", 0)
    fibres = find_missing_fibres(problem.missing_mask, modes)
    holdout = problem.holdout or _EMPTY_HOLDOUT
    arguments: _KrigingProblem = {
        "start": problem.impute(guess).astype(np.float32, order="C", copy=False),
        "missing_mask": problem.missing_mask,
        "fibre_mask": fibres.mask if fibres else None,
        "fibre_mode": fibres.mode if fibres else None,
        "correlated": correlated,
        "sigma": sigma,
        "holdout_indices": holdout.indices,
        "holdout_values": holdout.values,
    }
    options, model = _OPTIONS, None
    if fibres:  # the errors of the start lie in its leading directions, but are not signal
        options = dataclasses.replace(options, initial_noise_fraction=1)
    missing_count = problem.values.size - problem.observed_count
    if state:
        options = dataclasses.replace(
            options,
            refit_rounds=_count_refit_rounds(problem, state),
            final_noise_factor=1 if problem.needs_signal else options.final_noise_factor,
        )
        model = state.model
        missing_count = missing_count if options.refit_rounds else state.missing_count
    result = run_kriging(arguments, options, model, problem.thread_count)
    return _create_fit(problem, result, description, missing_count)


class KrigingCandidate(Candidate):
    """The posterior mean of the signal. It suits spectra that decay without a clear rank."""

    name = "Kronecker kriging"

    def is_applicable(self, problem: FitProblem) -> bool:
        return bool(_list_correlated_modes(problem))

    def estimate_cost(self, problem: FitProblem) -> float:
        shape = problem.values.shape
        total_length = sum(shape[k] for k in _list_correlated_modes(problem))
        return 2 * _TYPICAL_PRODUCT_COUNT * total_length * math.prod(shape)

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        return _run_kriging(problem, guess, None, self.name)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        return _run_kriging(problem, previous.tensor, previous.state, self.name)


def _estimate_variance_exponent(holdout: Holdout, guess: Array) -> float:
    """Return b such that the squared errors of `guess` grow as its level to the power b."""
    levels, errors = guess.take(holdout.indices).clip(0), np.abs(holdout.compute_errors(guess))
    is_high = levels > levels.mean()
    # Mean absolute errors, because heavy tails make the mean squares unreliable.
    means = [x[part].mean() for x in (levels, errors) for part in (is_high, ~is_high) if part.any()]
    if len(means) < 4 or min(means) == 0 or means[0] <= means[1]:
        return 0
    return 2 * math.log(means[2] / means[3]) / math.log(means[0] / means[1])


class SquareRootKrigingCandidate(KrigingCandidate):
    """Kriging of the square roots, which have a constant variance if the data are counts."""

    name = "kriging of square roots"

    def is_applicable(self, problem: FitProblem) -> bool:
        return (
            not problem.needs_signal
            and super().is_applicable(problem)
            and bool(np.fmin.reduce(problem.values, None) >= 0)
        )

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        holdout = problem.holdout
        assert holdout is not None
        if _estimate_variance_exponent(holdout, guess) < _OPTIONS.min_variance_exponent:
            return None
        root_holdout = Holdout(holdout.indices, np.sqrt(np.maximum(holdout.values, 0)))
        return self._fit_roots(dataclasses.replace(problem, holdout=root_holdout), guess, None)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        return self._fit_roots(problem, previous.tensor, previous.state)

    def _fit_roots(self, problem: FitProblem, guess: Array, state: _State | None) -> Fit:
        roots = dataclasses.replace(problem, values=np.sqrt(problem.values.clip(0)), sigma=None)
        fit = _run_kriging(roots, np.sqrt(guess.clip(0)), state, self.name)
        return Fit(np.square(fit.tensor.clip(0)), self.name, state=fit.state)
