"""Isolated extreme entries, which are kept out of least-squares fits."""

import math
from dataclasses import dataclass

import numpy as np

from .._validation.arrays import Array


@dataclass(frozen=True)
class ScreeningOptions:
    """Deviations are distances from the median."""

    sample_size: int = 20_000
    """Entries from which a quantile or a frequency is estimated."""
    window_length: int = 33
    """Entries of each fibre with which an entry is compared."""
    min_ratio: float = 4
    """Of an outlier's deviation to the third largest of each window, and to the 90% quantile.
    The third largest allows for the outlier itself and for one more."""
    min_neighbour_count: int = 12
    """Observed entries in the windows. With fewer, `min_ratio` cubed applies."""


_OPTIONS = ScreeningOptions()


def sample_observed(values: Array) -> Array:
    """Return evenly spread observed entries of `values`, or all of them if few are observed."""
    stride = max(values.size // _OPTIONS.sample_size, 1)
    while math.gcd(stride, values.size) > 1:  # a common factor would skip whole slices
        stride += 1
    sample = np.asarray(values.flat[::stride])
    sample = sample[~np.isnan(sample)]
    return sample if 20 * len(sample) > _OPTIONS.sample_size else values[~np.isnan(values)]


def _estimate_median_and_scale(values: Array) -> tuple[float, float]:
    """Return the median, and the 90% quantile of the nonzero deviations; infinity if too few."""
    sample = sample_observed(values)
    median = float(np.quantile(sample, 0.5, method="lower"))
    deviations = np.abs(sample[sample != median] - median)
    if len(deviations) < _OPTIONS.min_neighbour_count:
        return median, math.inf
    return median, float(np.quantile(deviations, 0.9, method="lower"))


def find_gross_outliers(values: Array) -> Array:
    """Return the flat indices of entries that are far larger than the rest of all their fibres.

    A large entry of a low-rank or smooth tensor has large entries beside it in some mode.
    """
    median, scale = _estimate_median_and_scale(values)
    margin = _OPTIONS.min_ratio * scale
    indices = np.flatnonzero((values > median + margin) | (values < median - margin))
    sizes, neighbour_counts = np.abs(values.take(indices) - median), np.zeros(len(indices), int)
    references = np.full(len(indices), scale)
    for mode, length in enumerate(values.shape):
        stride, width = math.prod(values.shape[mode + 1 :]), min(length, _OPTIONS.window_length)
        coords = indices // stride % length
        first_indices = indices + stride * (
            np.clip(coords - width // 2, 0, length - width) - coords
        )
        windows = np.abs(values.take(first_indices[:, None] + stride * np.arange(width)) - median)
        neighbour_counts += np.count_nonzero(~np.isnan(windows), 1) - 1
        if width >= 3:
            references = np.maximum(references, np.sort(np.nan_to_num(windows))[:, -3])
    powers = np.where(neighbour_counts < _OPTIONS.min_neighbour_count, 3, 1)
    return np.asarray(indices[sizes / _OPTIONS.min_ratio**powers > references])


def find_sparse_gross_outliers(coords: Array, values: Array) -> Array:
    """Return the positions of COO entries that are far larger than the rest of all their slices.

    A slice varies more than a fibre, so `min_ratio` is squared.
    """
    median, scale = _estimate_median_and_scale(values)
    sizes = np.abs(values - median)
    if not (sizes / _OPTIONS.min_ratio**2 > scale).any():
        return np.zeros(0, np.intp)
    positions = np.flatnonzero(sizes > scale)
    references = np.full(len(positions), scale)
    for indices in coords[positions].T:
        order = np.lexsort((-sizes[positions], indices))
        _, starts, counts = np.unique(indices[order], return_index=True, return_counts=True)
        thirds = sizes[positions[order[starts + np.minimum(2 + counts // 100, counts - 1)]]]
        references[order] = np.maximum(references[order], (thirds * (counts > 2)).repeat(counts))
    return np.asarray(positions[sizes[positions] / _OPTIONS.min_ratio**2 > references])
