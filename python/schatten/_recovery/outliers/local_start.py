"""A robust prediction of each entry from its neighbours along the ordered modes."""

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._validation.arrays import Array
from .low_rank_start import RobustFit, StartProblem
from .shapes import find_outliers

_PASS_COUNT = 3  # each repairs the neighbours of the outliers that the last one marked


def _get_neighbours(values: Array, mode: int) -> tuple[Array, Array]:
    """Return the previous and the next entry along `mode`, reflected at the boundary."""
    widths = [(int(k == mode),) * 2 for k in range(values.ndim)]
    padded = np.moveaxis(np.pad(values, widths, "reflect"), mode, 0)
    return np.moveaxis(padded[:-2], 0, mode), np.moveaxis(padded[2:], 0, mode)


def _filter_by_median(values: Array, modes: tuple[int, ...]) -> Array:
    """Apply a median of 3 entries along each of `modes` in turn. NaN are skipped."""
    for mode in modes:
        before, after = _get_neighbours(values, mode)
        values = np.fmin(np.fmax(values, np.fmin(before, after)), np.fmax(before, after))
    return values


def _average_neighbours(inliers: Array, weights: dict[int, float], fallback: Array) -> Array:
    """Return the mean of each entry's neighbours that are not NaN, or else `fallback`."""
    is_present = ~np.isnan(inliers)
    sums, totals = np.zeros((2, *inliers.shape), inliers.dtype)
    for source, target in ((np.where(is_present, inliers, 0), sums), (is_present, totals)):
        for mode, weight in weights.items():
            target += weight * np.add(*_get_neighbours(source, mode), dtype=target.dtype)
    return np.asarray(np.divide(sums, totals, out=fallback.copy(), where=totals > 0))


def _compute_mode_weight(problem: StartProblem, mode: int) -> float:
    """Return the precision with which the neighbours along `mode` predict an entry."""
    errors = sample_observed(problem.values - np.add(*_get_neighbours(problem.values, mode)) / 2)
    return max(float(np.median(np.abs(errors))) if len(errors) else 1, problem.min_scale) ** -2


def fit_local_start(problem: StartProblem, modes: tuple[int, ...]) -> RobustFit:
    """Predict each entry from the inliers among its neighbours along the ordered `modes`."""
    weights = {k: _compute_mode_weight(problem, k) for k in modes}
    weights = {k: weight / sum(weights.values()) for k, weight in weights.items()}
    inliers = _filter_by_median(problem.values, modes)
    signal = np.where(np.isnan(inliers), np.median(sample_observed(problem.values)), inliers)
    for _ in range(_PASS_COUNT):
        signal = _average_neighbours(inliers, weights, signal)
        scores, scale = problem.score_residual(signal)
        outliers = find_outliers(scores, signal, problem.threshold)
        inliers = np.where(outliers.merge_masks(), np.nan, problem.values)
    return RobustFit(signal, scale, outliers)
