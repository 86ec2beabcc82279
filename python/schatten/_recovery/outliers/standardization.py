"""Centring and scaling by quantiles, which outliers of any size do not influence."""

from dataclasses import dataclass

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._model_selection.slices import get_other_modes
from ..._model_selection.standardization import Standardizer, compute_scale_factor
from ..._validation.arrays import Array
from ..noise.model import compute_separable_scales
from .scale import compute_slice_medians, compute_typical_scale


@dataclass(frozen=True)
class RobustStandardizationOptions:
    """A spread is a quantile of the distances from the median."""

    min_offset_ratio: float = 30
    """Of the median to the spread. Subtracting a smaller offset would only raise the ranks."""
    min_unit_ratio: float = 10
    """Of the spreads of two slices, from which they are scaled separately."""
    min_slice_size: int = 30
    """Observed entries from which a slice's spread is estimated."""


_OPTIONS = RobustStandardizationOptions()


def _measure_slices(values: Array, mode: int) -> tuple[Array, Array, Array]:
    """Return the median, the spread and the sample size of each slice, shaped to broadcast."""
    axes = get_other_modes(values.ndim, mode)
    medians, counts = (np.expand_dims(a, axes) for a in compute_slice_medians(values, mode))
    spreads = np.expand_dims(compute_slice_medians(np.abs(values - medians), mode)[0], axes)
    return medians, spreads, counts


def find_unit_mode(values: Array) -> int | None:
    """Return the mode whose slices differ most in spread, if they seem to have different units."""
    ratios = {}
    for mode in range(values.ndim):
        _, spreads, counts = _measure_slices(values, mode)
        if len(spreads := spreads[(spreads > 0) & (counts >= _OPTIONS.min_slice_size)]):
            ratios[mode] = float(spreads.max()) / float(spreads.min())
    best = max(ratios, key=ratios.__getitem__, default=None)
    return None if best is None or ratios[best] < _OPTIONS.min_unit_ratio else best


def fit_robust_standardizer(values: Array, mode: int | None, sigma: Array | None) -> Standardizer:
    """Return a standardizer that equalises the noise levels `sigma`, or the slices of `mode`."""
    if sigma is not None and sigma.size > 1:
        return Standardizer(
            0.0, 1.0, compute_separable_scales(sigma) * compute_typical_scale(sigma)
        )
    if mode is not None:
        medians, spreads, _ = _measure_slices(values, mode)
        spreads = np.where(spreads > 0, spreads, np.nanmax(spreads) or 1)
        has_offset = np.abs(medians) / _OPTIONS.min_offset_ratio > spreads
        return Standardizer(np.where(has_offset, medians, 0), 1.0, spreads)
    sample = sample_observed(values).astype(float)
    median = float(np.quantile(sample, 0.5, method="lower"))
    spread = float(np.quantile(np.abs(sample - median), 0.75, method="lower"))
    offset = median if abs(median) / _OPTIONS.min_offset_ratio > spread else 0.0
    magnitude = spread + abs(median - offset) or float(np.nanmax(np.abs(values - offset)))
    return Standardizer(offset, compute_scale_factor(magnitude))


def clip_extremes(values: Array, max_ratio: float) -> Array:
    """Return a copy of `values` within `max_ratio` times their typical nonzero magnitude."""
    magnitudes = np.abs(sample_observed(values))
    typical = float(np.quantile(magnitudes, 0.75, method="lower")) or float(magnitudes.max())
    limit = min(max_ratio * typical or np.inf, float(np.finfo(values.dtype).max))
    return np.asarray(np.clip(values, -limit, limit))
