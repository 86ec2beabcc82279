"""Linear interpolation along the smoothest ordered mode."""

import numpy as np

from ..._validation.arrays import Array
from .base import Candidate, Fit, FitProblem


class InterpolationCandidate(Candidate):
    """It uses the exact coordinates, which stationary kriging rounds, and has nothing to learn."""

    name = "linear interpolation"
    is_local = True

    def is_applicable(self, problem: FitProblem) -> bool:
        return bool(problem.coordinates) and not problem.needs_signal

    def estimate_cost(self, problem: FitProblem) -> float:
        return 100 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit:
        mode, coordinates = next(iter(problem.coordinates.items()))
        tensor = problem.impute(guess)
        _interpolate_fibres(problem.missing_mask, mode, coordinates, tensor)
        return Fit(tensor, f"{self.name} along mode {mode}")

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        return self.fit(problem, previous.tensor)


def _interpolate_fibres(missing_mask: Array, mode: int, coordinates: Array, tensor: Array) -> None:
    """Interpolate `tensor` in place at `missing_mask`, except in wholly missing fibres."""
    fibres, mask = np.moveaxis(tensor, mode, -1), np.moveaxis(missing_mask, mode, -1)
    length, indices = len(coordinates), np.flatnonzero(mask & ~mask.all(-1, keepdims=True))
    positions = indices % length
    is_first = (np.diff(indices, prepend=-2) > 1) | (positions == 0)
    runs, is_last = is_first.cumsum() - 1, np.roll(is_first, -1)
    left, right = positions[is_first][runs] - 1, positions[is_last][runs] + 1
    left, right = np.where(left < 0, right, left), np.where(right == length, left, right)
    left_values, right_values = (fibres.flat[indices - positions + side] for side in (left, right))
    distances = np.where(left < right, coordinates[right] - coordinates[left], np.inf)
    fractions = (coordinates[positions] - coordinates[left]) / distances
    fibres.flat[indices] = left_values + fractions * (right_values - left_values)
