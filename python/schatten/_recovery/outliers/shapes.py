"""Groups large residuals into outliers: single entries, lines and connected regions."""

import math
from dataclasses import dataclass

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._validation.arrays import Array

NORMAL_MEDIAN_MAGNITUDE = 0.6745
"""The median absolute value of a standard normal variable."""


@dataclass(frozen=True)
class ShapeOptions:
    """The evidence that a line or a region needs."""

    min_line_length: int = 16
    """Entries. The mean of a shorter line is little more evidence than its entries are."""
    min_line_offset: float = 1
    """Noise deviations. Leaving out a line with a smaller offset loses more than it gains."""
    max_line_range: float = 2.2
    """Between the quartiles of a line's scores; 1.35 for normal noise. An error of the fit varies
    along the line."""
    max_static_step_ratio: float = 0.6
    """Of the signal's RMS step along a mode to that along the others. Below it the signal itself
    consists of offsets of that mode's lines, as the texture of a static scene does."""
    min_region_density: float = 0.4
    """The fraction of large residuals among the entries within one step of a region's entry."""
    min_region_z_score: float = 5
    """Of that fraction, against scattered outliers at the overall rate."""
    min_region_share: float = 0.1
    """Of the large residuals that lie in regions. A few clusters do not change their shape."""
    region_margin: int = 2
    """Entries around a region that are left out too, since its edge blends into the signal."""


_OPTIONS = ShapeOptions()


@dataclass(frozen=True)
class Outliers:
    """Masks in the shape of the data, which may be broadcast views. They may overlap."""

    entry_mask: Array
    """True where the residual exceeds the threshold."""
    line_mask: Array | None = None
    """True in the fibres that have an offset, if there are any."""
    region_mask: Array | None = None
    """True in and around the connected groups of large residuals, if there are any."""
    stuck_mask: Array | None = None
    """True at the impulses that their value identifies, if there are any."""

    def merge_masks(self) -> Array:
        """Return True for the entries that a fit must leave out."""
        mask = self.entry_mask
        for other_mask in (self.line_mask, self.region_mask, self.stuck_mask):
            mask = mask if other_mask is None else mask | other_mask
        return mask


def sum_neighbourhoods(values: Array, modes: tuple[int, ...]) -> Array:
    """Return the sum over the box of 3 entries in each of `modes`; for a mask, its dilation.

    Beyond the boundary the box repeats the boundary entry.
    """
    for mode in modes:
        source = np.moveaxis(values, mode, 0)
        values = values.copy()
        total = np.moveaxis(values, mode, 0)
        total[1:] += source[:-1]
        total[:-1] += source[1:]
        total[0] += source[0]
        total[-1] += source[-1]
    return values


def find_regions(entry_mask: Array) -> Array | None:
    """Return the dilated parts of `entry_mask` in which most entries are True, or None."""
    modes = tuple(k for k, length in enumerate(entry_mask.shape) if length > 1)
    box_size = 3 ** len(modes)
    counts = sum_neighbourhoods(entry_mask.astype(np.min_scalar_type(box_size)), modes)
    mean = box_size * np.count_nonzero(entry_mask) / entry_mask.size
    chance_count = mean + _OPTIONS.min_region_z_score * math.sqrt(mean * (1 - mean / box_size))
    min_count = max(_OPTIONS.min_region_density * box_size, chance_count)
    mask = counts > min(int(min_count), box_size)
    if np.count_nonzero(mask) <= _OPTIONS.min_region_share * np.count_nonzero(entry_mask):
        return None
    return sum_neighbourhoods(mask, modes * _OPTIONS.region_margin)


def _is_static(signal: Array, mode: int) -> bool:
    """Return whether `signal` changes far less along `mode` than along every other long mode."""
    steps = {
        k: np.linalg.norm(np.diff(signal, axis=k)) for k, n in enumerate(signal.shape) if n > 3
    }
    step = steps.pop(mode)
    return bool(step < _OPTIONS.max_static_step_ratio * min(steps.values(), default=0))


def find_lines(scores: Array, signal: Array, threshold: float) -> Array | None:
    """Return True in the fibres whose mean score is an outlier among those of their mode, or None.

    `scores` are the residuals of `signal` in noise deviations, and 0 at the missing entries.
    """
    clipped, line_mask = np.clip(scores, -threshold / 2, threshold / 2), None
    for mode, length in enumerate(scores.shape):
        if min(length, scores.size // length) < _OPTIONS.min_line_length:
            continue
        offsets = np.abs(clipped.mean(mode, keepdims=True))
        spread = float(np.median(sample_observed(offsets))) / NORMAL_MEDIAN_MAGNITUDE
        limit = threshold * max(spread, 1 / math.sqrt(length))
        if not (is_line := offsets > max(limit, _OPTIONS.min_line_offset)).any():
            continue
        # An offset shifts the whole line, whereas a few large residuals shift only its mean.
        fibres = np.moveaxis(scores, mode, -1)[is_line.squeeze(mode)]
        lower, upper = np.quantile(fibres, [0.25, 0.75], axis=1)
        is_line[is_line] = (np.sign(lower) * upper > 0) & (upper - lower < _OPTIONS.max_line_range)
        if is_line.any() and not _is_static(signal, mode):
            line_mask = is_line if line_mask is None else line_mask | is_line
    return None if line_mask is None else np.broadcast_to(line_mask, scores.shape)


def find_outliers(
    scores: Array, signal: Array, threshold: float, has_regions: bool = False
) -> Outliers:
    """Return the outliers among the `scores` of `signal`, with regions or else with lines."""
    entry_mask = np.abs(scores) > threshold
    if has_regions:
        return Outliers(entry_mask, region_mask=find_regions(entry_mask))
    return Outliers(entry_mask, find_lines(scores, signal, threshold))
