"""Impulses that replace an entry by one fixed value, as salt-and-pepper noise does.

A residual reveals such an impulse only where the signal is far from that value. The value itself
reveals it everywhere.
"""

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._validation.arrays import Array
from .shapes import sum_neighbourhoods

_MIN_COUNT = 20  # outliers with one value; fewer can be equal by chance
_MIN_OUTLIER_SHARE = 0.03  # of all outliers that have the value
_MIN_OUTLIER_RATE = 0.15  # among the entries with such values; black is no outlier in a dark area
_MAX_DENSITY = 0.6  # of the value around an impulse; a denser area is a saturated signal


def find_stuck_entries(
    values: Array, outlier_mask: Array, ordered_modes: tuple[int, ...]
) -> Array | None:
    """Return True for the scattered entries whose value is typical of outliers, or None.

    Only an image has them. In a table, a frequent value such as 0 is a measurement.
    """
    if len(ordered_modes) < 2 or len(outliers := values[outlier_mask]) < _MIN_COUNT:
        return None
    levels, counts = np.unique(sample := sample_observed(outliers), return_counts=True)
    levels = levels[counts >= max(_MIN_COUNT, _MIN_OUTLIER_SHARE * len(sample))]
    masks = [values == level for level in levels]
    outlier_count = sum(np.count_nonzero(mask & outlier_mask) for mask in masks)
    if outlier_count <= _MIN_OUTLIER_RATE * sum(map(np.count_nonzero, masks)):
        return None
    modes = ordered_modes[:2]
    for mask in masks:
        mask &= sum_neighbourhoods(mask.astype(np.uint8), modes * 2) <= _MAX_DENSITY * 3**4
    return np.asarray(np.any(masks, 0))
