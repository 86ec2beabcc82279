"""Centering and scaling of dense and sparse data before models are fitted."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._validation.arrays import Array
from .options import STANDARDIZATION
from .slices import compute_slice_means, get_other_modes
from .stacking import compute_rms


@dataclass(frozen=True, eq=False)
class Standardizer:
    """The map ``data = offset + scale_factor * slice_scales * standardized`` of a dense tensor.

    `scale_factor` is a power of two that keeps squares in range. `offset` and `slice_scales` are
    scalars, or arrays that broadcast against the data.
    """

    offset: float | Array = 0.0
    scale_factor: float = 1.0
    slice_scales: float | Array = 1.0

    def transform(self, data: Array) -> Array:
        """Return the standardized `data` in the same dtype. The result may alias `data`."""
        divisor = self.slice_scales * self.scale_factor
        if np.any(self.offset):
            data = (data - self.offset).astype(data.dtype, copy=False)
        if np.all(divisor == 1):
            return data
        scaled: Array = data / np.asarray(divisor)
        return scaled.astype(data.dtype, copy=False)

    def inverse_transform(self, standardized: Array) -> Array:
        """Return `standardized` in the units of the data. The result may alias the argument."""
        multiplier = np.asarray(self.slice_scales * self.scale_factor)
        if np.any(multiplier != 1):
            standardized = standardized * multiplier
        return standardized + np.asarray(self.offset) if np.any(self.offset) else standardized

    def drop_scale_factor(self) -> Standardizer:
        """Return a copy with `scale_factor` 1, under which `lam` is in the units of the data."""
        return replace(self, scale_factor=1.0)

    def replace_scales(self, slice_scales: Array) -> Standardizer:
        """Return a copy that divides by `slice_scales` alone, which are in data units."""
        return replace(self, scale_factor=1.0, slice_scales=slice_scales)


@dataclass(frozen=True, eq=False)
class SparseStandardizer:
    """The map ``data = center + scale * standardized`` of COO entries.

    `centers` and `scales` have one element for each slice of `mode`, or one if `mode` is None.
    """

    mode: int | None
    centers: Array
    scales: Array

    def get_variable_indices(self, coords: Array) -> Array | int:
        """Return the index into `centers` and `scales` of each row of `coords`."""
        return 0 if self.mode is None else coords[:, self.mode]

    def transform(self, coords: Array, values: Array) -> Array:
        """Return the standardized `values` of the entries at `coords`, in float64."""
        variables = self.get_variable_indices(coords)
        return np.asarray((values.astype(float) - self.centers[variables]) / self.scales[variables])

    def inverse_transform(self, coords: Array, values: Array) -> Array:
        """Return the standardized `values` at `coords` in the units of the data."""
        variables = self.get_variable_indices(coords)
        return np.asarray(self.centers[variables] + self.scales[variables] * values)


def compute_scale_factor(magnitude: float) -> float:
    """Return the largest power of two up to `magnitude`, or 1 if no scaling is needed."""
    limit = STANDARDIZATION.max_unscaled_magnitude
    if magnitude == 0 or 1 / limit < magnitude < limit:
        return 1.0
    return math.ldexp(1, math.frexp(magnitude)[1] - 1)


def fit_global_standardizer(data: Array) -> Standardizer:
    """Return one scale factor for `data`, and an offset if the mean dominates the variation."""
    values = data[~np.isnan(data)] if np.isnan(data.min()) else data
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == maximum:
        return Standardizer(minimum)
    scale_factor = compute_scale_factor(max(-minimum, maximum))
    values = values / scale_factor if scale_factor != 1 else values
    mean, z_score = float(values.mean(dtype=float)), STANDARDIZATION.min_offset_z_score
    # The standard deviation is at least the range over sqrt(2 n), which often saves computing it.
    value_range = maximum / scale_factor - minimum / scale_factor
    is_mean_negligible = abs(mean) * math.sqrt(2 * values.size) < z_score * value_range
    if is_mean_negligible or abs(mean) < z_score * values.std(dtype=float):
        return Standardizer(0.0, scale_factor)
    return Standardizer(mean * scale_factor, compute_scale_factor(maximum - minimum))


def _has_few_slices(length: int, entry_count: int) -> bool:
    """Return whether the extremes of a mode's slices can be told from chance."""
    max_length = entry_count / length / STANDARDIZATION.min_entries_per_variable
    return length <= min(STANDARDIZATION.max_variable_count, max_length)


def _select_variable_mode(
    slice_moments: Iterable[tuple[int, Array, Array]], entry_count: int, is_required: bool
) -> tuple[int, Array, Array] | None:
    """Return the (mode, means, scales) of the shortest mode whose slices differ in units, if any.

    `slice_moments` yields a mode with the means and standard deviations of its slices. With
    `is_required`, the mode is selected unless all of its slices are constant. The few entries in
    a slice of a longer mode can all belong to one variable, so that mode may seem to differ too.
    """
    for mode, means, deviations in sorted(slice_moments, key=lambda moments: moments[1].size):
        is_varying = deviations > 1e-12 * np.abs(means)
        if not is_varying.any():
            continue
        varying_deviations = deviations[is_varying]
        min_deviation, median_deviation = varying_deviations.min(), np.median(varying_deviations)
        # Among many slices of one kind, the extremes lie far apart by chance.
        levels = (0, 1) if _has_few_slices(means.size, entry_count) else (0.1, 0.9)
        low, high = np.quantile(varying_deviations, levels)
        mean_range = np.ptp(np.quantile(means[is_varying], levels))
        score = max(
            high / low / STANDARDIZATION.min_deviation_ratio,
            mean_range / median_deviation / STANDARDIZATION.min_mean_distance,
        )
        if score > 1 or is_required:
            return mode, means, np.where(is_varying, deviations, min_deviation)
    return None


def _compute_slice_moments(tensor: Array, mode: int) -> tuple[int, Array, Array]:
    observed_mask = ~np.isnan(tensor)
    means = compute_slice_means(np.where(observed_mask, tensor, 0), observed_mask, mode)
    squares = np.square(np.where(observed_mask, tensor - means, 0))
    return mode, means, np.sqrt(compute_slice_means(squares, observed_mask, mode))


def _sample_slices(tensor: Array, mode: int) -> Array:
    """Return all slices of `mode`, at a random subset of the longest other mode if it is large."""
    other_mode = max(get_other_modes(tensor.ndim, mode), key=tensor.shape.__getitem__)
    sample_size = max(STANDARDIZATION.sample_size, 100 * tensor.shape[mode])
    count = max(tensor.shape[other_mode] * sample_size // tensor.size, 10)
    indices = np.random.default_rng(0).permutation(tensor.shape[other_mode])[:count]
    return tensor.take(np.sort(indices), other_mode)


def fit_variable_standardizer(data: Array, mode: int | None) -> tuple[Standardizer, int | None]:
    """Standardize each slice of `mode`, or of a mode whose slices have different units.

    Returns the standardizer and that mode, or the global standardizer and None.
    """
    standardizer = fit_global_standardizer(data)
    if mode is None:
        max_length = data.size / STANDARDIZATION.min_entries_per_variable
        modes = [k for k, length in enumerate(data.shape) if 1 < length <= max_length]
        samples = ((standardizer.transform(_sample_slices(data, k)), k) for k in modes)
        moments = itertools.starmap(_compute_slice_moments, samples)
        if (selected := _select_variable_mode(moments, data.size, False)) is None:
            return standardizer, None
        mode = selected[0]
    all_moments = [_compute_slice_moments(standardizer.transform(data), mode)]
    if (selected := _select_variable_mode(all_moments, data.size, True)) is None:
        return standardizer, None
    (_, means, scales), scale_factor = selected, standardizer.scale_factor
    offsets = standardizer.offset + scale_factor * means
    return Standardizer(offsets, 1.0, scale_factor * scales), mode


def fit_sparse_standardizer(
    coords: Array, values: Array, shape: tuple[int, ...], mode: int | None
) -> SparseStandardizer:
    """Standardize each slice of `mode`, or of a mode whose slices have different units.

    Without such a mode, the result subtracts the mean, and keeps squares in range.
    """
    values = values.astype(float)
    center = float(values[0] + np.mean(values - values[0]))
    spread = compute_rms(values - center)
    center *= abs(center) > STANDARDIZATION.min_sparse_offset_z_score * spread
    scale_factor = compute_rms(values) or 1
    values /= scale_factor

    def compute_moments(k: int) -> tuple[int, Array, Array]:
        length, indices = shape[k], coords[:, k]
        counts = np.maximum(np.bincount(indices, minlength=length), 1)
        means = np.bincount(indices, values, length) / counts
        squares = np.bincount(indices, np.square(values - means[indices]), length)
        is_reliable = counts >= STANDARDIZATION.min_entries_per_variable
        return k, means, np.sqrt(squares / counts) * is_reliable

    short_modes = [k for k, n in enumerate(shape) if n > 1 and _has_few_slices(n, len(values))]
    moments = map(compute_moments, short_modes if mode is None else [mode])
    if (selected := _select_variable_mode(moments, len(values), mode is not None)) is None:
        return SparseStandardizer(
            None, np.array([center]), np.array([compute_scale_factor(spread)])
        )
    mode, means, scales = selected
    return SparseStandardizer(mode, scale_factor * means, scale_factor * scales)
