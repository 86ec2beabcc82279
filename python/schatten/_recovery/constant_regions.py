"""Large regions of one value, such as a zeroed background, which have no noise to remove."""

from dataclasses import dataclass

import numpy as np

from .._model_selection.screening import sample_observed
from .._validation.arrays import Array


@dataclass(frozen=True)
class RegionOptions:
    """What distinguishes a constant region from dead lines and from ties in discrete data."""

    min_fraction: float = 0.03
    """Of the entries, in solid parts of the region. A smaller defect is left to `robust_pca`."""
    min_width: int = 3
    """Slices that a solid part spans in each mode. Lines are thinner."""
    min_fibre_fraction: float = 0.8
    """Of the equal entries. If so many lie in whole fibres, the region consists of such fibres."""
    max_step_fraction: float = 0.1
    """Of the entries next to the region. If more are the nearest other value, as 1 is among rare
    counts, the data reach the region's value gradually, and noise explains it."""


_OPTIONS = RegionOptions()


def _reduce_to_fibres(equal_mask: Array, missing_mask: Array) -> Array:
    """Return `equal_mask` with length 1 in the modes along which it is constant."""
    for k in np.argsort(equal_mask.shape)[::-1].tolist():
        fibre_mask = (equal_mask | missing_mask).all(k, keepdims=True)
        count = np.count_nonzero(equal_mask & fibre_mask)
        if count >= _OPTIONS.min_fibre_fraction * np.count_nonzero(equal_mask):
            equal_mask = fibre_mask & equal_mask.any(k, keepdims=True)
            missing_mask = missing_mask.all(k, keepdims=True)
    if missing_mask.any():  # a missing entry belongs to the region if most of its neighbours do
        from scipy import ndimage

        votes = np.where(missing_mask, 0, 2 * equal_mask.astype(np.float32) - 1)
        equal_mask = equal_mask | (missing_mask & (ndimage.uniform_filter(votes, 3) > 1e-4))
    return equal_mask


def _is_explained_by_noise(values: Array, value: float, equal_mask: Array) -> bool:
    from scipy import ndimage

    is_adjacent = ndimage.maximum_filter(equal_mask, 3) & ~equal_mask
    distances = np.abs(values[np.broadcast_to(is_adjacent, values.shape)] - value)
    if not len(distances := distances[distances > 0]):
        return True
    return bool(np.mean(distances == distances.min()) > _OPTIONS.max_step_fraction)


def find_constant_region(values: Array) -> tuple[Array, float] | None:
    """Return a mask that broadcasts against `values`, and the value of its entries, or None."""
    levels, counts = np.unique(sample_observed(values), return_counts=True)
    if len(levels) < 2 or counts.max() < max(_OPTIONS.min_fraction * counts.sum(), 2):
        return None
    from scipy import ndimage

    value = levels[counts.argmax()]
    equal_mask = _reduce_to_fibres(values == value, np.isnan(values))
    widths = np.minimum(equal_mask.shape, _OPTIONS.min_width)
    solid_mask = ndimage.maximum_filter(ndimage.minimum_filter(equal_mask, widths), widths)
    if solid_mask.mean() < _OPTIONS.min_fraction or _is_explained_by_noise(
        values, value, equal_mask
    ):
        return None
    if equal_mask.shape == values.shape:  # single entries may equal the value by chance
        equal_mask = ndimage.binary_propagation(solid_mask & equal_mask, mask=equal_mask)
    return equal_mask, float(value)
