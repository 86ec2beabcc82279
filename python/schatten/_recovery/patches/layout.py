"""The modes that patches span, and the sizes that follow from their lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array

MAX_SPATIAL_MODE_COUNT = 4
_VECTOR_WIDTH = 8  # the core compares this many adjacent patches at once


@dataclass(frozen=True)
class LayoutOptions:
    """The limits of a layout, and the size of its search window."""

    min_pixel_count: int = 1000
    """Entries of a channel. With fewer, a patch has too few similar ones."""
    max_channel_count: int = 512
    """It bounds the time of their eigendecomposition."""
    thin_search_shape: tuple[int, int] = (15, 64)
    """Patches that are compared with a thin one: slices of its thin mode, and in each of them."""


_OPTIONS = LayoutOptions()


class PatchSizes(NamedTuple):
    """Counts that hold for any number of modes."""

    pixel_count: float
    """Of a patch."""
    overlap: float
    """Reference patches that cover a pixel."""
    search_size: int
    """Patches that are compared with a reference patch."""
    group_size: int


class PatchGeometry(NamedTuple):
    """The argument of the core. Each shape has `MAX_SPATIAL_MODE_COUNT` lengths."""

    patch_shape: list[int]
    strides: list[int]
    search_shape: list[int]
    group_size: int


def divide_size(size: float, limits: Sequence[int]) -> list[int]:
    """Return nearly equal lengths within `limits`, whose product is about `size`."""
    lengths = list(limits)
    for position, k in enumerate(np.argsort(limits, kind="stable").tolist()):
        lengths[k] = max(min(limits[k], round(size ** (1 / (len(limits) - position)))), 1)
        size /= lengths[k]
    return lengths


@dataclass(frozen=True)
class PatchLayout:
    """Patches are boxes in `spatial_modes`. A *pixel* is an index of those modes."""

    spatial_modes: tuple[int, ...]
    is_thin: bool = False
    """Whether a patch lies in one slice of the first spatial mode, as in one frame of a video. The
    search then follows its motion through that mode."""

    def get_spatial_shape(self, shape: Sequence[int]) -> list[int]:
        return [shape[k] for k in self.spatial_modes]

    def count_channels(self, shape: Sequence[int]) -> int:
        return math.prod(shape) // math.prod(self.get_spatial_shape(shape))

    def is_applicable(self, shape: Sequence[int]) -> bool:
        pixel_count = math.prod(self.get_spatial_shape(shape))
        return (
            pixel_count >= _OPTIONS.min_pixel_count
            and min(self.get_spatial_shape(shape)) > 1
            and self.count_channels(shape) <= _OPTIONS.max_channel_count
        )

    def get_channel_modes(self, mode_count: int) -> tuple[int, ...]:
        return get_other_modes(mode_count, *self.spatial_modes)

    def flatten_channels(self, tensor: Array) -> Array:
        """Return `tensor` with the spatial modes first, and all channels in one last mode."""
        moved = tensor.transpose(*self.spatial_modes, *self.get_channel_modes(tensor.ndim))
        return moved.reshape(*self.get_spatial_shape(tensor.shape), -1)

    def restore_channels(self, flattened: Array, shape: Sequence[int]) -> Array:
        """Invert `flatten_channels` for a tensor of `shape`. The result may be a view."""
        modes = [*self.spatial_modes, *self.get_channel_modes(len(shape))]
        return flattened.reshape([shape[k] for k in modes]).transpose(*np.argsort(modes))

    def create_geometry(self, shape: Sequence[int], sizes: PatchSizes) -> PatchGeometry:
        """Return the lengths that come nearest to `sizes` in a tensor of `shape`."""
        thin_count, lengths = int(self.is_thin), self.get_spatial_shape(shape)
        sides = divide_size(sizes.pixel_count, [n // 2 for n in lengths[thin_count:]])
        strides = [math.ceil(side / sizes.overlap ** (1 / len(sides)) - 0.25) for side in sides]
        limits = [n - side + 1 for n, side in zip(lengths[thin_count:], sides, strict=True)]
        thin_length, search_size = (
            _OPTIONS.thin_search_shape if self.is_thin else (1, sizes.search_size)
        )
        window = divide_size(search_size, limits)
        window[-1] = math.ceil(window[-1] / _VECTOR_WIDTH) * _VECTOR_WIDTH
        shapes = (pad_modes(part) for part in (sides, strides, [thin_length] * thin_count + window))
        return PatchGeometry(next(shapes), next(shapes), next(shapes), sizes.group_size)


def pad_modes(lengths: Sequence[int]) -> list[int]:
    """Return `lengths` after as many ones as the core needs."""
    return [1] * (MAX_SPATIAL_MODE_COUNT - len(lengths)) + list(lengths)
