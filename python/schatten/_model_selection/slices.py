"""Statistics of the slices of a dense tensor."""

import math
from collections.abc import Iterable

import numpy as np

from .._validation.arrays import Array

type _SumType = type[float] | type[np.number] | np.dtype[np.floating]
type CropIndex = tuple[Array, ...]
"""The index of a crop, as `numpy.ix_` returns it."""


def get_other_modes(mode_count: int, *modes: int) -> tuple[int, ...]:
    """Return all modes except `modes`."""
    return tuple(k for k in range(mode_count) if k not in modes)


def sum_modes(array: Array, modes: Iterable[int], dtype: _SumType) -> Array:
    """Return the sum over `modes`, which keep length 1.

    If the last mode is short, as in a colour image, this is up to 10 times faster than `numpy.sum`.
    """
    shape = list(array.shape)
    for k in sorted(modes):
        array = array.reshape(math.prod(shape[:k]), shape[k], math.prod(shape[k + 1 :]))
        array, shape[k] = np.einsum("ijk->ik", array, dtype=dtype, casting="same_kind"), 1
    return array.astype(dtype, copy=False).reshape(shape)


def sum_slices(array: Array, mode: int, dtype: _SumType) -> Array:
    """Return the sum of each slice of `mode`, as a vector."""
    return sum_modes(array, get_other_modes(array.ndim, mode), dtype).ravel()


def choose_crop_shape(shape: tuple[int, ...], size: float) -> list[int]:
    """Return lengths within `shape`, as nearly equal as possible, whose product is about `size`."""
    lengths = list(shape)
    for position, mode in enumerate(np.argsort(shape)):
        lengths[mode] = min(shape[mode], max(round(size ** (1 / (len(shape) - position))), 1))
        size /= lengths[mode]
    return lengths


def choose_crop(missing_mask: Array, size: float, centre: int) -> CropIndex:
    """Return about `size` entries around the flat index `centre`, with no empty slice."""
    shape, lengths = missing_mask.shape, np.array(choose_crop_shape(missing_mask.shape, size))
    starts = np.clip(np.unravel_index(centre, shape) - lengths // 2, 0, shape - lengths)
    ranges = [np.arange(start, start + n) for start, n in zip(starts, lengths, strict=True)]
    observed_mask = ~missing_mask[np.ix_(*ranges)]
    return np.ix_(*(r[sum_slices(observed_mask, k, bool)] for k, r in enumerate(ranges)))


def find_crop_centre(mask: Array) -> int:
    """Return the flat index of the median True entry of `mask`, mode by mode."""
    flat_index = 0
    for length in mask.shape:
        counts = sum_slices(mask, 0, int).cumsum()
        index = int(counts.searchsorted(counts[-1] / 2))
        flat_index, mask = flat_index * length + index, mask[index]
    return flat_index


def compute_slice_means(values: Array, observed_mask: Array, mode: int) -> Array:
    """Return the mean of the observed entries in each slice of `mode`, shaped to broadcast.

    `values` must be 0 where `observed_mask` is False. An empty slice has mean 0.
    """
    axes = get_other_modes(values.ndim, mode)
    counts = np.maximum(sum_modes(observed_mask, axes, int), 1)
    return np.asarray(sum_modes(values, axes, float) / counts)
