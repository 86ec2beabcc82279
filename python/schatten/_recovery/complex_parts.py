"""The real tensor that represents complex data in the recovery calls.

The real and the imaginary parts are concatenated along one mode. A complex rank r then becomes a
real rank of at most 2r in each mode. Along a new mode the parts would also double the size of a
Tucker core, which raises the error on low-rank tensors by about 20%. A new mode is better for
a matrix with missing entries, whose factors it does not lengthen, and where concatenation would put
a discontinuity into an ordered mode.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._validation.arrays import Array


@dataclass(frozen=True)
class ComplexOptions:
    """Tuning constants of the choice of a real representation."""

    min_ordered_correlation: float = 0.2
    """Mean cosine of the phase difference between adjacent entries from which a mode counts as
    ordered. It is near 0 for unrelated slices, and near 1 for an image with little noise."""
    min_offset_ratio: float = 10
    """Modulus of the median, over the median distance from it, from which the offset is removed.
    The real calls remove one offset, but not different ones from the two parts. Removing a small
    offset would raise the rank of the signal."""


_OPTIONS = ComplexOptions()


@dataclass(frozen=True)
class PartsLayout:
    """The concatenation of the parts of a tensor with `order` modes along `mode`.

    If ``mode == order``, the parts are stacked along a new last mode.
    """

    order: int
    mode: int

    @classmethod
    def select(cls, data: Array, excluded_modes: Collection[int]) -> Self:
        """Select the shortest unordered mode of `data` outside `excluded_modes`, or a new mode.

        `data` has NaN at the entries that are not fitted.
        """
        long_modes = [k for k, length in enumerate(data.shape) if length > 1]
        modes = [k for k in long_modes if k not in excluded_modes]
        if not modes or (len(long_modes) <= 2 and np.isnan(data).any()):
            return cls(data.ndim, data.ndim)
        phases = _compute_centered_phases(data)
        modes.sort(key=data.shape.__getitem__)
        return cls(data.ndim, next((k for k in modes if not _is_ordered(phases, k)), data.ndim))

    def join_parts(self, real: Array, imaginary: Array) -> Array:
        """Return the real tensor whose halves are `real` and `imaginary`."""
        if self.mode == self.order:
            return np.stack([real, imaginary], self.mode)
        return np.concatenate([real, imaginary], self.mode)

    def split_parts(self, array: Array) -> tuple[Array, Array]:
        """Invert `join_parts`. If `array` only broadcasts along `mode`, both halves equal it."""
        array = array.reshape((1,) * (max(self.order, self.mode + 1) - array.ndim) + array.shape)
        real, imaginary = (
            np.split(array, 2, self.mode) if array.shape[self.mode] > 1 else [array] * 2
        )
        return (real[..., 0], imaginary[..., 0]) if self.mode == self.order else (real, imaginary)

    def repeat_argument(self, array: Array) -> Array:
        """Convert an `array` that broadcasts against the data to one that does for their parts."""
        array = array.reshape((1,) * (self.order - array.ndim) + array.shape)
        if self.mode == self.order:
            return array[..., None]
        return array if array.shape[self.mode] == 1 else self.join_parts(array, array)

    def combine_parts(self, array: Array) -> Array:
        """Return the complex tensor whose parts are the halves of `array`."""
        real, imaginary = self.split_parts(array)
        combined = np.empty(real.shape, np.result_type(real, np.complex64))
        combined.real, combined.imag = real, imaginary
        return combined

    def compute_moduli(self, array: Array) -> Array:
        """Return the moduli of ``combine_parts(array)``."""
        return np.asarray(np.hypot(*self.split_parts(array)))


def _center_values(values: Array) -> tuple[Array, complex]:
    """Return `values` minus the medians of their parts, and those medians."""
    median = complex(np.median(values.real), np.median(values.imag)) if values.size else 0j
    return values - median, median


def find_large_offset(data: Array) -> complex:
    """Return the median of the finite entries if it dominates their variation, and otherwise 0."""
    deviations, median = _center_values(data[np.isfinite(data)])
    is_large = median and abs(median) > _OPTIONS.min_offset_ratio * np.median(np.abs(deviations))
    return median if is_large else 0j


def _compute_centered_phases(data: Array) -> Array:
    """Return numbers of modulus 1, so that outliers have no leverage, and 0 at missing entries."""
    is_finite = np.isfinite(data)
    phases = np.zeros(data.shape, np.complex64)
    phases[is_finite] = np.sign(_center_values(data[is_finite])[0])
    return phases


def _is_ordered(phases: Array, mode: int) -> bool:
    slices = np.moveaxis(phases, mode, 0)
    products = slices[1:] * slices[:-1].conj()
    threshold = _OPTIONS.min_ordered_correlation * np.count_nonzero(products)
    return bool(products.real.sum(dtype=float) > threshold)
