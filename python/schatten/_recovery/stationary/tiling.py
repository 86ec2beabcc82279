"""Tiles of a grid: a bounded sample to learn from, and a cover of the entries to estimate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._model_selection.slices import choose_crop_shape
from ..._validation.arrays import Array
from .pyramid import merge_pairs


@dataclass(frozen=True)
class TilingOptions:
    """The sizes of the tiles."""

    sample_size: int = 2**17
    """Entries from which the spectrum is learned. They determine several hundred knots."""
    min_sample_points: int = 512
    """Grid points in that sample, however many channels each has."""
    sample_tile_points: int = 2**11
    """Grid points in one tile of the sample. Several tiles represent uneven data better."""
    min_sample_tile_length: int = 40
    """Steps. The reflection at the borders of a shorter tile distorts a steep spectrum."""
    min_margin: int = 8
    """Steps around the core of a tile, in which the effect of its border decays."""
    max_margin: int = 2**12
    """Steps. The sample's tiles are too short to show a correlation over a longer distance."""
    max_core_length: int = 2**14
    """Steps. A longer tile saves little overlap, and its spectrum's matrices outgrow the data."""
    max_batch_size: int = 2**21
    """Entries that are solved together, unless a hole needs more. It bounds the workspace."""


_OPTIONS = TilingOptions()


@dataclass(frozen=True)
class Tiles:
    """Boxes of equal shape on the ordered axes of a grid, each centred on a cell, its core."""

    core_shape: tuple[int, ...]
    shape: tuple[int, ...]
    cells: Array
    """For each tile, its index on the first axis and the index of its core on each ordered axis."""

    def _compute_starts(self, grid: Array) -> tuple[Array, Array]:
        """Return the first index of each core and of each tile, with a column for each axis."""
        core_starts = self.cells[:, 1:] * self.core_shape
        starts = core_starts - np.subtract(self.shape, self.core_shape) // 2
        return core_starts, starts.clip(0, np.subtract(grid.shape[-len(self.shape) :], self.shape))

    def gather(self, grid: Array) -> Array:
        """Return a copy of the tiles of `grid`, stacked along the first axis."""
        windows = sliding_window_view(grid, self.shape, range(-len(self.shape), 0))  # type: ignore[call-overload]
        channels = [slice(None)] * (grid.ndim - 1 - len(self.shape))
        starts = self._compute_starts(grid)[1]
        return np.ascontiguousarray(windows[self.cells[:, 0], *channels, *starts.T])

    def scatter_cores(self, tiles: Array, grid: Array) -> None:
        """Write the cores of `tiles` into `grid`."""
        if self.shape == self.core_shape == grid.shape[-len(self.shape) :]:
            grid[self.cells[:, 0]] = tiles
            return
        core_starts, starts = self._compute_starts(grid)
        numbers, *offsets = np.ix_(*map(range, (len(tiles), *self.core_shape)))
        lengths = grid.shape[-len(self.shape) :]
        targets = [
            np.minimum(core_starts[numbers, k] + offsets[k], n - 1) for k, n in enumerate(lengths)
        ]
        sources = [indices - starts[numbers, k] for k, indices in enumerate(targets)]
        ordered_axes = range(-len(self.shape), 0), range(1, 1 + len(self.shape))
        cores = np.moveaxis(tiles, *ordered_axes)[numbers, *sources]
        np.moveaxis(grid, *ordered_axes)[self.cells[numbers, 0], *targets] = cores


def _reduce_cells(function: np.ufunc, array: Array, cell_shape: Sequence[int]) -> Array:
    """Reduce `array` over cells of `cell_shape` on its last axes."""
    for axis, length in enumerate(cell_shape, -len(cell_shape)):
        array = function.reduceat(array, range(0, array.shape[axis], length), axis)
    return array


def choose_sample(missing_mask: Array, ordered_count: int, seed: int) -> Tiles:
    """Return tiles of bounded total size, spread over the well-observed parts of the grid."""
    lengths, channel_axes = (
        missing_mask.shape[-ordered_count:],
        range(1, missing_mask.ndim - ordered_count),
    )
    channel_count = math.prod(missing_mask.shape[axis] for axis in channel_axes)
    point_count = max(_OPTIONS.sample_size // channel_count, _OPTIONS.min_sample_points)
    shape = list(lengths)
    if math.prod(lengths) > point_count:
        preferred = max(_OPTIONS.sample_tile_points, _OPTIONS.min_sample_tile_length**ordered_count)
        shape = choose_crop_shape(lengths, min(point_count, preferred))
    counts = _reduce_cells(np.add, (~missing_mask).sum(tuple(channel_axes), np.int32), shape)
    cells = np.argwhere(counts >= counts[counts > 0].mean() / 2)
    tile_count = min(len(cells), max(round(point_count / math.prod(shape)), 1))
    # One random cell from each stratum: equal strides could stay in one column of cells.
    bounds = np.arange(tile_count + 1) * len(cells) // tile_count
    chosen = np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])
    return Tiles(tuple(shape), tuple(shape), cells[chosen])


def _measure_holes(missing_mask: Array, ordered_count: int) -> int:
    """Return the largest power of 2 that is the length of a cell with no observed entry."""
    length = 1
    while math.prod(missing_mask.shape[-ordered_count:]) > 1:
        missing_mask = merge_pairs(np.logical_and, missing_mask, range(-ordered_count, 0))
        if not missing_mask.any():
            break
        length *= 2
    return length


def cover_targets(target_mask: Array, missing_mask: Array, ordered_count: int) -> Iterator[Tiles]:
    """Yield batches of the tiles with the fewest entries whose cores cover `target_mask`."""
    from scipy.fft import next_fast_len

    lengths = np.array(target_mask.shape[-ordered_count:])
    channel_axes = tuple(range(1, target_mask.ndim - ordered_count))
    channel_count = math.prod(target_mask.shape[axis] for axis in channel_axes)
    # A hole is under three cells wide, and the margin must reach across it.
    margin = max(_OPTIONS.min_margin, 3 * _measure_holes(missing_mask, ordered_count))
    margin = min(margin, _OPTIONS.max_margin)
    cell_mask, core_length, covers = target_mask.any(channel_axes), 1, list[Tiles]()
    while not covers or core_length <= min(2 * lengths.max(), _OPTIONS.max_core_length):
        if core_length >= min(margin, lengths.max()):
            shape = tuple(
                np.minimum(next_fast_len(core_length + 2 * margin, True), lengths).tolist()
            )
            if covers and math.prod(shape) * channel_count > _OPTIONS.max_batch_size:
                break
            core_shape = tuple(np.minimum(core_length, lengths).tolist())
            covers.append(Tiles(core_shape, shape, np.argwhere(cell_mask)))
        cell_mask = merge_pairs(np.logical_or, cell_mask, range(-ordered_count, 0))
        core_length *= 2
    best = min(reversed(covers), key=lambda tiles: len(tiles.cells) * math.prod(tiles.shape))
    count = max(_OPTIONS.max_batch_size // (math.prod(best.shape) * channel_count), 1)
    for first in range(0, len(best.cells), count):
        yield Tiles(best.core_shape, best.shape, best.cells[first : first + count])
