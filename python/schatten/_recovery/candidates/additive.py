"""The baseline candidate: the overall mean plus an effect for each slice."""

import functools
import itertools

import numpy as np

from ..._model_selection.slices import get_other_modes, sum_modes, sum_slices
from ..._validation.arrays import Array
from .base import Candidate, Fit, FitProblem

_SWEEP_COUNT = 3  # the slice effects of different modes are nearly orthogonal


class AdditiveCandidate(Candidate):
    """Slice effects by backfitting, with empirical Bayes shrinkage towards 0."""

    name = "slice means"
    is_baseline = True

    def is_applicable(self, problem: FitProblem) -> bool:
        return True

    def estimate_cost(self, problem: FitProblem) -> float:
        return 50 * problem.values.size

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        return self.fit(problem, previous.tensor)

    def fit(self, problem: FitProblem, guess: Array) -> Fit:
        tensor, observed_mask = problem.values, ~problem.missing_mask
        dtype, modes, observed_count = tensor.dtype, range(tensor.ndim), problem.observed_count
        centred = np.where(observed_mask, tensor, 0)
        mean = centred.sum(dtype=float) / observed_count
        np.subtract(centred, dtype.type(mean), out=centred, where=observed_mask)
        # The sweeps need only the residual's slice sums and squared norm, not its entries.
        sums = [sum_slices(centred, k, float) for k in modes]
        squares = float(np.square(centred, out=centred).sum(dtype=float))
        del centred
        counts, crossings = [sum_slices(observed_mask, k, float) for k in modes], {}
        for j, k in itertools.combinations(modes, 2):
            crossing = sum_modes(observed_mask, get_other_modes(tensor.ndim, j, k), dtype)
            crossings[j, k] = crossing.reshape(tensor.shape[j], tensor.shape[k])
            crossings[k, j] = crossings[j, k].T
        effects = [np.zeros(length) for length in tensor.shape]
        for k in [*modes] * _SWEEP_COUNT:
            shifts = sums[k] / counts[k]
            within_squares = max(squares - shifts @ sums[k], 0)
            noise_variance = within_squares / max(observed_count - tensor.shape[k], 1) / counts[k]
            means = effects[k] + shifts
            variance = max(float(np.mean(means**2 - noise_variance)), 0)
            step = means * (variance / (variance + noise_variance) if variance else 0) - effects[k]
            squares -= step @ (2 * sums[k] - counts[k] * step)
            effects[k] += step
            for j in modes:
                sums[j] -= counts[k] * step if j == k else crossings[j, k] @ step.astype(dtype)
        effects[0] += mean
        return Fit(functools.reduce(np.add.outer, (e.astype(dtype) for e in effects)), self.name)
