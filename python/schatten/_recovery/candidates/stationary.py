"""Kriging and Wiener filtering with a learned stationary covariance on the ordered modes."""

import math
from dataclasses import dataclass

import numpy as np

from ..._core import get_default_thread_count
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from ..stationary.grid import Grid
from ..stationary.learning import learn_spectrum
from ..stationary.solver import MaskedSolver
from ..stationary.spectrum import Spectrum
from ..stationary.tiling import Tiles, choose_sample, cover_targets
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True)
class _Model:
    grid: Grid
    scale: float
    """The unit of the tiles: the RMS of the centred entries of the sample."""
    spectrum: Spectrum
    noise_variance: float
    """In the unit of the tiles, like `imputation_error`."""
    imputation_error: float


class StationaryCandidate(Candidate):
    """The conditional mean of a stationary Gaussian process under white noise.

    The state of a fit is the model, and the estimate on the grid.
    """

    name = "stationary kriging"
    is_local = True

    def is_applicable(self, problem: FitProblem) -> bool:
        return bool(problem.coordinates)

    def estimate_cost(self, problem: FitProblem) -> float:
        return 2000 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        model = _learn_model(problem, Grid.from_problem(problem, guess))
        return self._estimate(problem, model, None) if model else None

    def fit_fold(self, problem: FitProblem, guess: Array, previous: Fit) -> Fit:
        return self._estimate(problem, previous.state[0], None)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        model, start = previous.state
        if problem.observed_count == problem.values.size:
            model = _learn_model(problem, model.grid) or model
        return self._estimate(problem, model, start)

    def _estimate(self, problem: FitProblem, model: _Model, start: Array | None) -> Fit:
        """Return the fit to `problem`, iterating from `start`, an estimate on the grid."""
        grid, estimate = model.grid, None
        values = grid.arrange(problem.values, np.nan)
        missing_mask = _arrange_mask(grid, problem.missing_mask, True)
        target_mask = _arrange_mask(grid, problem.missing_mask | problem.needs_signal, False)
        batches = list(cover_targets(target_mask, missing_mask, len(grid.slices)))
        del missing_mask, target_mask
        for tiles in batches:
            solution = _solve_tiles(model, tiles, values, start, problem.needs_signal)
            solution = np.multiply(solution, model.scale, dtype=values.dtype)
            solution += grid.get_tile_means(tiles)
            if estimate is None:  # not earlier, so that it adds nothing to the peak of one batch
                estimate = values.copy("K")
            tiles.scatter_cores(solution, estimate)
        estimate = values if estimate is None else estimate
        modes = [str(mode) for mode in grid.slices]
        listed = (
            f"modes {', '.join(modes[:-1])} and {modes[-1]}" if modes[1:] else f"mode {modes[0]}"
        )
        sigma, tensor = math.sqrt(model.noise_variance) * model.scale, grid.restore(estimate)
        return Fit(tensor, f"{self.name} along {listed}", sigma, state=(model, estimate))


def _arrange_mask(grid: Grid, mask: Array, fill_value: bool) -> Array:
    return np.ascontiguousarray(grid.arrange(mask, fill_value))


def _solve_tiles(
    model: _Model, tiles: Tiles, values: Array, start: Array | None, needs_signal: bool
) -> Array:
    """Return the estimate on `tiles` in their unit, given `values` and `start` on the grid."""
    solution, basis = tiles.gather(values), model.spectrum.basis
    missing_mask = np.isnan(solution)
    if start is not None:
        np.copyto(solution, tiles.gather(start), where=missing_mask)
    solution -= model.grid.get_tile_means(tiles)
    solution = np.divide(solution, model.scale, out=solution).astype(np.float32, copy=False)
    precisions = 1 / model.spectrum.compute_variances(solution.shape)
    MaskedSolver(missing_mask, basis).solve(solution, basis, precisions, model.imputation_error)
    if not needs_signal:
        return solution
    return basis.apply_filter(solution, np.maximum(1 - model.noise_variance * precisions, 0))


def _learn_model(problem: FitProblem, grid: Grid) -> _Model | None:
    """Return the model of a sample of `problem`, or None if that is constant along the grid."""
    missing_mask = _arrange_mask(grid, problem.missing_mask, True)
    tiles = choose_sample(missing_mask, len(grid.slices), problem.seed)
    sample = tiles.gather(grid.arrange(problem.values, np.nan)) - grid.get_tile_means(tiles)
    if not (scale := compute_rms(sample[~np.isnan(sample)])) > np.finfo(np.float32).tiny:
        return None
    sample = (sample / scale).astype(np.float32, copy=False)
    thread_count = problem.thread_count or get_default_thread_count()
    spectrum, error = learn_spectrum(sample, len(grid.channel_modes), problem.seed, thread_count)
    if problem.sigma is None:
        return _Model(grid, scale, spectrum, spectrum.estimate_noise_variance(sample.shape), error)
    return _Model(grid, scale, spectrum, (problem.sigma / scale) ** 2, error)
