"""The scale of residuals that still contain outliers and unexplained signal."""

import math
from dataclasses import dataclass

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from .shapes import NORMAL_MEDIAN_MAGNITUDE, sum_neighbourhoods


@dataclass(frozen=True)
class ScaleOptions:
    """The samples from which medians are computed, and the accuracy of a fit."""

    slice_sample_size: int = 256
    """Entries of a slice, which give its median to about 7%."""
    log_median_variance: float = 1.36
    """Of the logarithm of the median absolute value of normal variables, times their number."""
    min_relative_scale: float = 1e-8
    """Of the typical magnitude. Gram matrices in float64 resolve no smaller residual."""
    min_scale_in_epsilons: float = 100
    """The same in machine epsilons, which is the limit for float32."""
    peak_counts: tuple[int, ...] = (16, 128, 1024)
    """The sizes of the groups of largest entries in which a fit's relative error is measured."""
    peak_quantile: float = 0.4
    """Of the relative errors in such a group. It is below the median, so that outliers among a
    few entries seldom reach it."""
    min_local_variance: float = 2
    """Of the scores in a neighbourhood of about 25 entries. Noise seldom reaches it by chance."""
    local_pass_count: int = 5
    """Each pass admits larger scores, and about doubles the largest local deviation."""


_OPTIONS = ScaleOptions()


def compute_resolution(values: Array) -> float:
    """Return the scale below which a residual of `values` is rounding error."""
    epsilon = float(np.finfo(values.dtype).eps)
    magnitude = float(np.quantile(np.abs(sample_observed(values)), 0.75)) or 1
    return magnitude * max(_OPTIONS.min_relative_scale, _OPTIONS.min_scale_in_epsilons * epsilon)


def find_count_unit(values: Array) -> float:
    """Return the value of one count if `values` are counts that are often 0, and otherwise 0."""
    sample = sample_observed(values)
    if sample.min() != 0 or not sample.any() or 4 * np.count_nonzero(sample) > 3 * len(sample):
        return 0
    counts = sample / (unit := float(sample[sample > 0].min()))
    return unit if np.mean(np.abs(counts - counts.round()) < 1e-3) > 0.9 else 0


def compute_slice_medians(values: Array, mode: int) -> tuple[Array, Array]:
    """Return the median of a sample of each slice, ignoring NaN, and the size of that sample."""
    slices = np.moveaxis(values, mode, 0)
    size = slices[0].size
    stride = max(size // _OPTIONS.slice_sample_size, 1)
    while math.gcd(stride, size) > 1:
        stride += 1
    coords = np.unravel_index(np.arange(0, size, stride), slices.shape[1:])
    index: list[slice | Array] = [slice(None), *coords]
    sample = slices[tuple(index)]
    sample = np.sort(np.ascontiguousarray(sample))
    counts = np.count_nonzero(~np.isnan(sample), 1)
    return sample[np.arange(len(sample)), counts // 2], counts


def estimate_robust_scale(residual: Array, min_scale: float) -> Array:
    """Return a product of slice factors that is the standard deviation of normal residuals.

    Each factor is a median, shrunk towards the mode's mean by its sampling variance. The result
    broadcasts against `residual`, which is NaN at the missing entries.
    """
    magnitudes = np.abs(residual)
    np.maximum(magnitudes, NORMAL_MEDIAN_MAGNITUDE * min_scale, out=magnitudes)
    scale = np.ones((1,) * residual.ndim, residual.dtype)
    for mode in np.argsort(residual.shape).tolist():
        medians, counts = compute_slice_medians(magnitudes, mode)
        if not counts.any():
            continue
        logs = np.log(medians, dtype=float)
        deviations = np.nan_to_num(logs - np.nanmedian(logs))
        noise_variances = _OPTIONS.log_median_variance / np.maximum(counts, 1)
        variance = np.mean(deviations**2 - noise_variances)
        if variance > noise_variances.mean():
            factors = np.exp(deviations * variance / (variance + noise_variances))
            factors = np.expand_dims(factors, get_other_modes(residual.ndim, mode))
            magnitudes /= factors.astype(residual.dtype)
            scale = scale * factors.astype(residual.dtype)
    level = float(np.median(sample_observed(magnitudes))) / NORMAL_MEDIAN_MAGNITUDE
    return np.asarray(scale * level)


def compute_typical_scale(scale: Array) -> float:
    """Return the geometric mean of `scale`."""
    return float(np.exp(np.log(sample_observed(scale)).mean()))


def estimate_peak_factors(scores: Array, levels: Array) -> Array | None:
    """Return the factors on the scale that cover a fit's errors at its peaks, or None if all are 1.

    `levels` is the magnitude of the fit in units of the scale. The errors of an unfinished fit are
    proportional to it. If peaks were marked for them, no later iteration could correct them.
    """
    sample = sample_observed(levels)
    count = min(_OPTIONS.peak_counts[-1], levels.size // 8)
    rank = len(sample) - 1 - min(2 * count * len(sample) // levels.size, len(sample) - 1)
    indices = np.flatnonzero(levels > np.partition(sample, rank)[rank])
    indices = indices[scores.take(indices) != 0]
    indices = indices[np.argsort(-levels.take(indices))]
    ratios = np.abs(scores.take(indices)) / levels.take(indices)
    groups = [np.sort(ratios[:n]) for n in _OPTIONS.peak_counts if n <= len(ratios)]
    ratio = max((float(g[int(_OPTIONS.peak_quantile * len(g))]) for g in groups), default=0)
    ratio /= NORMAL_MEDIAN_MAGNITUDE
    return np.maximum(ratio * levels, 1) if groups and ratio * levels.flat[indices[0]] > 1 else None


def estimate_local_variances(scores: Array, modes: tuple[int, ...], threshold: float) -> Array:
    """Return the mean square of the inliers around each entry where it is significant, else 1.

    Near an edge or a fast change the residuals of any fit have every size, so the variance grows
    from pass to pass until it covers them. Outliers are separated from the other residuals, even
    if they are adjacent to each other, and stay out. `modes` are at least two ordered modes.
    """
    squares, box_modes = np.square(scores, dtype=np.float32), modes * (2 if len(modes) == 2 else 1)
    variances = np.ones_like(squares)
    for _ in range(_OPTIONS.local_pass_count):
        is_inlier = squares < threshold**2 * variances
        counts = is_inlier.astype(np.min_scalar_type(3 ** len(box_modes)))
        variances = sum_neighbourhoods(np.where(is_inlier, squares, 0), box_modes)
        variances /= np.maximum(sum_neighbourhoods(counts, box_modes), 1)
        np.copyto(variances, 1, where=variances < _OPTIONS.min_local_variance)
    return variances
