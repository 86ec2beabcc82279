"""Lines and slices that carry no signal, as from a dead detector."""

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from ..context import RecoveryContext
from ..domain import find_domain
from ..ordered_modes import resolve_ordered_modes
from .shapes import sum_neighbourhoods

_MIN_LINE_LENGTH = 8  # observed entries; fewer can be equal by chance
_MAX_HALF_WIDTH = 2  # entries; a wider constant area is a background
# Of the other entries that have the line's value. Sparse data have constant lines by chance.
_MAX_VALUE_FREQUENCY = 0.2


def _find_thin_holes(is_constant: Array, is_varying: Array) -> Array:
    """Return the connected groups of `is_constant` that are thin and enclosed by `is_varying`."""
    from scipy import ndimage

    box = ndimage.find_objects(is_varying.astype(np.uint8))[0]  # the data without their padding
    modes, margin = tuple(range(is_varying.ndim)) * _MAX_HALF_WIDTH, _MAX_HALF_WIDTH
    dilated = sum_neighbourhoods(np.pad(is_varying[box], margin), modes)
    is_thick = sum_neighbourhoods(~dilated, modes)[(slice(margin, -margin),) * is_varying.ndim]
    candidates, holes = is_constant[box], np.zeros_like(is_constant)
    holes[box] = candidates & ~ndimage.binary_propagation(candidates & is_thick, mask=candidates)
    return holes


def _find_dead_fibres(values: Array, mode: int) -> Array | None:
    """Return True, with length 1 in `mode`, for interior fibres stuck at 0 or at an extreme."""
    low, high = np.fmin.reduce(values, mode), np.fmax.reduce(values, mode)
    is_constant, is_varying = low == high, low < high
    if not (is_constant.any() and is_varying.any()):
        return None
    is_constant &= np.count_nonzero(~np.isnan(values), mode) >= _MIN_LINE_LENGTH
    is_dead = _find_thin_holes(is_constant, is_varying)
    sample = sample_observed(np.moveaxis(values, mode, -1)[is_varying])
    levels = [0, np.nanmin(low), np.nanmax(high)]
    is_dead &= np.isin(low, [v for v in levels if np.mean(sample == v) <= _MAX_VALUE_FREQUENCY])
    return np.expand_dims(is_dead, mode) if is_dead.any() else None


def _is_interior(is_constant: Array) -> Array:
    """Return True for the slices that have a varying slice on each side."""
    return np.asarray((np.cumsum(~is_constant) > 0) & (np.cumsum(~is_constant[::-1])[::-1] > 0))


def find_dead_lines(context: RecoveryContext) -> Array | None:
    """Return True for the observed entries of the dead lines of the data, or None.

    A constant slice is dead only in an ordered mode: in another it has no position between others.
    """
    values = context.mask_excluded(context.data)
    shape = values.shape
    dead_mask = np.zeros(shape, bool)
    for mode, length in enumerate(shape):
        if length >= _MIN_LINE_LENGTH and (fibres := _find_dead_fibres(values, mode)) is not None:
            dead_mask |= fibres
    if not dead_mask.any():
        return None
    live_values = find_domain(np.where(dead_mask, np.nan, values), None)[1]
    ordered = resolve_ordered_modes(live_values, shape, context.ordered, context.seed)
    for mode in range(len(shape)):  # a dead slice includes its part of the padding
        axes = get_other_modes(len(shape), mode)
        is_constant = np.fmin.reduce(values, axes) == np.fmax.reduce(values, axes)
        is_dead = is_constant & dead_mask.any(axes) & _is_interior(is_constant)
        np.moveaxis(dead_mask, mode, 0)[is_dead] = mode in ordered
    dead_mask &= ~np.isnan(values)
    return dead_mask if dead_mask.any() else None
