"""A smooth model of whitened data, fitted without the slice factors of the ordered modes.

Those factors keep a signal's ranks, but not its smoothness.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..._model_selection.slices import get_other_modes
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True, eq=False)
class UnscaledCandidate(Candidate):
    """The state of a fit is the fit of `candidate`."""

    candidate: Candidate
    factors: Mapping[int, tuple[Array, Array]]
    """For each ordered mode that was scaled, the coordinates and the factors of its slices."""
    name = "a smooth model of unscaled slices"
    is_local = True

    def is_applicable(self, problem: FitProblem) -> bool:
        return self.candidate.is_applicable(problem)

    def estimate_cost(self, problem: FitProblem) -> float:
        return self.candidate.estimate_cost(problem)

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        unscaled, scales = self._unscale(problem)
        fit = self.candidate.fit(unscaled, guess * scales)
        return fit and Fit(fit.tensor / scales, f"{fit.description} without scaling", state=fit)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        unscaled, scales = self._unscale(problem)
        fit = self.candidate.refit(unscaled, previous.state)
        return dataclasses.replace(previous, tensor=fit.tensor / scales, state=fit)

    def _unscale(self, problem: FitProblem) -> tuple[FitProblem, Array]:
        """Return `problem`, which may be a crop, times its factors, and their outer product."""
        values, holdout = problem.values, problem.holdout
        scales = np.ones((1,) * values.ndim)
        for k, (coordinates, factors) in self.factors.items():
            factors = np.interp(problem.coordinates[k], coordinates, factors)
            scales = scales * np.expand_dims(factors, get_other_modes(values.ndim, k))
        scales = (scales / compute_rms(scales)).astype(values.dtype)
        if holdout is not None:
            multipliers = np.broadcast_to(scales, values.shape).flat[holdout.indices]
            holdout = dataclasses.replace(holdout, values=holdout.values * multipliers)
        return dataclasses.replace(problem, values=values * scales, holdout=holdout), scales


def add_unscaled_candidates(
    candidates: Sequence[Candidate], problem: FitProblem, scales: float | Array
) -> list[Candidate]:
    """Return `candidates`, and each local one again if `scales` vary along an ordered mode."""
    factors = {
        k: (problem.coordinates[k], np.mean(scales, get_other_modes(np.ndim(scales), k)))
        for k, length in enumerate(np.shape(scales))
        if length > 1 and k in problem.coordinates
    }
    return [
        *candidates,
        *(UnscaledCandidate(c, factors) for c in candidates if c.is_local and factors),
    ]
