"""A first estimate of the missing entries, from means over blocks of doubling size."""

from collections.abc import Iterable

import numpy as np

from ..._validation.arrays import Array


def merge_pairs(function: np.ufunc, array: Array, axes: Iterable[int]) -> Array:
    """Return `array` with each pair of adjacent slices of `axes` reduced by `function`."""
    for axis in axes:
        moved = np.moveaxis(array, axis, 0)
        merged = moved[::2].copy("K")
        function(merged[: len(moved) // 2], moved[1::2], out=merged[: len(moved) // 2])
        array = np.moveaxis(merged, 0, axis)
    return array


def _upsample_linearly(array: Array, axis: int, length: int) -> Array:
    indices = np.arange(length)
    neighbours = (indices // 2 + 2 * (indices % 2) - 1).clip(0, array.shape[axis] - 1)
    upsampled = (0.75 * array).take(indices // 2, axis)
    upsampled += (0.25 * array).take(neighbours, axis)
    return np.asarray(upsampled)


def _add_coarse_means(means: Array, sums: Array, counts: Array, axes: tuple[int, ...]) -> None:
    """Where `counts` is 0, add the means of the next coarser level. `sums` may be `means`."""
    long_axes = tuple(axis for axis in axes if sums.shape[axis] > 1)
    if counts.all() or not long_axes:
        return
    empty_mask = counts == 0
    counts = merge_pairs(np.add, counts.astype(np.float32, copy=False), long_axes)
    sums = merge_pairs(np.add, sums, long_axes)
    _add_coarse_means(coarse := sums / np.maximum(counts, 1), sums, counts, long_axes)
    del sums, counts
    for axis in reversed(long_axes):
        coarse = _upsample_linearly(coarse, axis, means.shape[axis])
    coarse *= empty_mask
    means += coarse


def impute_from_pyramid(tiles: Array, axes: tuple[int, ...]) -> None:
    """Interpolate each NaN of `tiles` along `axes` in place; 0 if there is no entry on them."""
    np.copyto(tiles, 0, where=(missing_mask := np.isnan(tiles)))
    _add_coarse_means(tiles, tiles, ~missing_mask, axes)
