"""The orthonormal basis in which the covariance of a stationary process is diagonal."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..._core import filter_tiles, transform_tiles
from ..._validation.arrays import Array


def _multiply_axis(array: Array, matrix: Array, axis: int) -> Array:
    """Return the mode product of `array` with `matrix`, in C order."""
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    if math.prod(after) == 1:
        product = array.reshape(-1, array.shape[axis]) @ matrix.T
    else:
        product = matrix @ array.reshape(math.prod(before), array.shape[axis], -1)
    return np.asarray(product.reshape(*before, len(matrix), *after))


def multiply_axes(array: Array, matrices: Iterable[Array]) -> Array:
    """Return the product of `array` with one of `matrices` on each axis."""
    for axis, matrix in enumerate(matrices):
        array = _multiply_axis(array, matrix, axis)
    return array


@dataclass(frozen=True)
class Basis:
    """Principal components on the channel axes and cosines on the ordered axes.

    It acts on batches of tiles: C-ordered float32 arrays with the axes (tile, *channels, *ordered).
    """

    components: tuple[Array, ...]
    """An orthogonal matrix for each channel axis, with a component in each row."""
    thread_count: int

    @property
    def channel_axes(self) -> tuple[int, ...]:
        return tuple(range(1, 1 + len(self.components)))

    def get_ordered_axes(self, tiles: Array) -> tuple[int, ...]:
        """Return the axes of `tiles` that have cosines."""
        return tuple(range(1 + len(self.components), tiles.ndim))

    def transform(self, tiles: Array) -> Array:
        """Return the coefficients of `tiles`."""
        return transform_tiles(tiles, self.components, False, self.thread_count)

    def inverse_transform(self, coefficients: Array) -> Array:
        """Return the tiles that have these `coefficients`."""
        return transform_tiles(coefficients, self.components, True, self.thread_count)

    def apply_filter(self, tiles: Array, gains: Array) -> Array:
        """Return `tiles` with each coefficient multiplied by its gain."""
        return filter_tiles(tiles, self.components, gains, self.thread_count)
