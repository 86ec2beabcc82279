"""Detection of wholly missing fibres, such as the days on which a sensor was off."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._model_selection.missing_patterns import find_correlated_modes, label_pieces
from .._model_selection.slices import sum_modes
from .._validation.arrays import Array

# Of the missing entries. Fibres that hold fewer than this do not determine the error.
_MIN_FIBRE_FRACTION = 0.1
# Of all entries. A holdout can imitate a smaller region.
_MIN_REGION_FRACTION = 0.1


class MissingFibres(NamedTuple):
    """The fibres along `mode` that have no observed entry."""

    mode: int
    mask: Array
    """True for their entries. It is a broadcast view in the shape of the data."""


def find_missing_fibres(missing_mask: Array, modes: Iterable[int]) -> MissingFibres | None:
    """Return the missing fibres of the one of `modes` that has the most beyond chance, if any."""
    missing_fraction = np.count_nonzero(missing_mask) / missing_mask.size
    fibres, largest_excess = None, _MIN_FIBRE_FRACTION * missing_fraction
    observed_mask = ~missing_mask
    for mode in modes:
        mask = ~sum_modes(observed_mask, [mode], bool)
        excess = mask.mean() - missing_fraction ** missing_mask.shape[mode]
        if excess > largest_excess:
            fibres = MissingFibres(mode, np.broadcast_to(mask, missing_mask.shape))
            largest_excess = excess
    return fibres


def find_unobserved_regions(missing_mask: Array) -> Array | None:
    """Return True in the large regions that are missing in every slice of a mode, if there are any.

    Where the rest of the mask changes from slice to slice, as clouds do, such a region is probably
    outside the problem, as land is.
    """
    missing_count = np.count_nonzero(missing_mask)
    if missing_count < _MIN_REGION_FRACTION * missing_mask.size:
        return None
    fibres = find_missing_fibres(missing_mask, range(missing_mask.ndim))
    if not fibres or np.count_nonzero(fibres.mask) > (1 - _MIN_FIBRE_FRACTION) * missing_count:
        return None
    mask = fibres.mask.take([0], fibres.mode)
    modes = find_correlated_modes(mask, mask.size)
    if not modes:
        return None
    labels = label_pieces(mask, modes)
    mask[mask] = (np.bincount(labels) >= _MIN_REGION_FRACTION * mask.size)[labels]
    return np.broadcast_to(mask, missing_mask.shape) if mask.any() else None
