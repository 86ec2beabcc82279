"""A background with low rank in one mode, such as time, behind outliers that form regions."""

import dataclasses

import numpy as np

from ..._core import compute_leading_vectors as compute_native_leading_vectors
from ..._model_selection.screening import sample_observed
from ..._validation.arrays import Array
from .low_rank_start import RobustFit, StartProblem, fit_low_rank_start
from .shapes import find_outliers

SLICES_PER_DIRECTION = 8
"""The least ratio of the mode's length to its rank. A higher rank follows a moving object."""
# The weight of the entries of a region that look like inliers. They decide only in the fibres
# that the regions cover entirely.
_MARGIN_WEIGHT = 0.01
_MAX_DISTANCE_RATIO = 1.5  # to the mode that changes the least, for a mode that may be the time
_REFIT_COUNT = 2  # the second has the regions of a background that is free of the first's errors
_CHUNK_SIZE = 2**20  # entries of the normal equations that are in memory at once


def _find_fibre_levels(values: Array, mode: int, threshold: float) -> Array:
    """Return the median of each fibre, or the centre of its densest third if that is far from it.

    The densest third is the background even if textured objects hide half of the fibre.
    """
    fibres = np.sort(np.moveaxis(values, mode, -1))
    counts = np.count_nonzero(~np.isnan(fibres), -1, keepdims=True)
    widths = counts // 3
    ends = np.minimum(np.arange(fibres.shape[-1]) + widths, fibres.shape[-1] - 1)
    spans = np.take_along_axis(fibres, ends, -1) - fibres
    spans[np.arange(fibres.shape[-1]) + widths >= counts] = np.inf
    firsts = spans.argmin(-1, keepdims=True)
    medians, centres = (
        np.take_along_axis(fibres, indices, -1) for indices in (counts // 2, firsts + widths // 2)
    )
    is_far = np.abs(medians - centres) > threshold * np.take_along_axis(spans, firsts, -1)
    is_far &= np.abs(medians - centres) > threshold * np.nanmedian(np.abs(medians - centres))
    return np.moveaxis(np.nan_to_num(np.where(is_far, centres, medians)), -1, mode)


def find_background_modes(
    values: Array, modes: tuple[int, ...], ordered_modes: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the long `modes`, without ordered ones that change far more than another mode."""
    distances = {}
    for k in modes:
        if values.ndim > 2 and values.shape[k] >= SLICES_PER_DIRECTION:
            differences = sample_observed(values - np.roll(values, values.shape[k] // 3, k))
            distances[k] = np.median(np.abs(differences)) if len(differences) else np.inf
    limit = _MAX_DISTANCE_RATIO * min(distances.values(), default=0)
    return tuple(k for k in distances if distances[k] <= limit or k not in ordered_modes)


def fit_background(problem: StartProblem, mode: int) -> RobustFit:
    """Fit a low rank in `mode` alone, and mark the regions that it does not explain."""
    values = problem.values
    signal = np.broadcast_to(_find_fibre_levels(values, mode, problem.threshold), values.shape)
    max_ranks = {mode: values.shape[mode] // SLICES_PER_DIRECTION}
    fit = fit_low_rank_start(problem, max_ranks, signal, has_regions=True)
    return dataclasses.replace(fit, background_mode=mode)


def _solve_fibres(fibres: Array, precisions: Array, loadings: Array) -> Array:
    """Return the posterior mean of each row of `fibres` under the prior ``loadings @ N(0, I)``."""
    rank, means = loadings.shape[1], np.empty_like(fibres)
    products = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
    row_count = max(_CHUNK_SIZE // max(rank**2, len(loadings)), 1)
    for first in range(0, len(fibres), row_count):
        rows = slice(first, first + row_count)
        matrices = (precisions[rows] @ products).reshape(-1, rank, rank) + np.eye(rank)
        targets = (precisions[rows] * np.nan_to_num(fibres[rows])) @ loadings
        means[rows] = np.linalg.solve(matrices, targets[..., None])[..., 0] @ loadings.T
    return means


def refit_background(problem: StartProblem, fit: RobustFit) -> RobustFit:
    """Solve for each fibre of the background exactly, given its leading directions.

    Imputation converges slowly in a fibre that is mostly hidden, and there the prior matters too.
    """
    mode = fit.background_mode
    assert mode is not None and fit.ranks is not None
    rank, length = fit.ranks[mode], problem.values.shape[mode]

    def unfold(tensor: Array) -> Array:
        return np.moveaxis(tensor, mode, -1).reshape(-1, length)

    for _ in range(_REFIT_COUNT):
        basis = compute_native_leading_vectors(fit.signal, mode, rank, problem.thread_count)
        loadings = basis * np.sqrt(np.mean((unfold(fit.signal) @ basis) ** 2, 0))
        weights = np.where(fit.outliers.merge_masks(), _MARGIN_WEIGHT, 1) / fit.scale**2
        weights[fit.outliers.entry_mask | np.isnan(problem.values)] = 0
        means = _solve_fibres(unfold(problem.values), unfold(weights), loadings)
        signal = np.empty_like(problem.values)
        np.moveaxis(signal, mode, -1).flat = means
        scores, scale = problem.score_residual(signal, leverage=rank / length / 2)
        outliers = find_outliers(scores, signal, problem.threshold, has_regions=True)
        fit = dataclasses.replace(fit, signal=signal, scale=scale, outliers=outliers)
    return fit
