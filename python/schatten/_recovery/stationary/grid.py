"""Maps a problem to a regular grid with the axes (independent, *channels, *ordered), and back."""

import math
from dataclasses import dataclass

import numpy as np

from ..._model_selection.slices import sum_modes
from ..._validation.arrays import Array
from ..candidates.base import FitProblem
from .tiling import Tiles


@dataclass(frozen=True)
class GridOptions:
    """Which modes get a covariance, and how finely uneven coordinates are resolved."""

    observations_per_covariance_entry: float = 4
    """With fewer, the trailing principal components of a mode fit only the sampling errors."""
    max_channel_mode_length: int = 256
    """Slices. The sample from which the model is learned supports no larger covariance."""
    max_channel_count: int = 1024
    """Entries at one point of the grid. Every tile holds all of them."""
    max_growth: float = 4
    """Of the entry count, by the empty slices that make uneven coordinates regular."""
    max_step_ratio: float = 32
    """To the median step. Slices that far apart are nearly independent at any distance."""
    padding: int = 4
    """Empty slices at each end of an ordered mode. Without them the cosines force a zero slope
    there, which on a small, smooth field raises the error by up to 40%."""
    max_padded_size: int = 2**15
    """Entries. In a larger grid the ends matter too little to justify the added iterations."""


_OPTIONS = GridOptions()


def _compute_positions(coordinates: Array, max_growth: float) -> Array:
    """Return increasing indices that are nearly proportional to `coordinates`."""
    steps = np.diff(coordinates)
    if not len(steps):
        return np.zeros(1, int)
    steps = np.minimum(steps, _OPTIONS.max_step_ratio * np.median(steps))
    unit = max(steps.min(), steps.mean() / max_growth)
    return np.append(0, np.maximum(np.rint(steps / unit), 1).cumsum()).astype(int)


def _locate_slices(problem: FitProblem) -> dict[int, Array]:
    """Return, for each ordered mode, the slice at each grid index, or -1 if there is none."""
    coordinates = dict(sorted(problem.coordinates.items()))
    uneven_count = sum(
        _compute_positions(c, _OPTIONS.max_growth)[-1] > 1.25 * len(c) for c in coordinates.values()
    )
    slices, size = {}, float(problem.values.size)
    for k, mode_coordinates in coordinates.items():
        positions = _compute_positions(
            mode_coordinates, _OPTIONS.max_growth ** (1 / max(uneven_count, 1))
        )
        slices[k] = np.full(positions[-1] + 1, -1)
        slices[k][positions] = np.arange(len(positions))
        size *= len(slices[k]) / len(positions)
    paddings = {k: min(_OPTIONS.padding, len(indices) // 4) for k, indices in slices.items()}
    size *= math.prod(1 + 2 * paddings[k] / len(slices[k]) for k in slices)
    if size > _OPTIONS.max_padded_size:
        return slices
    return {k: np.pad(indices, paddings[k], constant_values=-1) for k, indices in slices.items()}


def _choose_channel_modes(problem: FitProblem) -> list[int]:
    shape, modes = problem.values.shape, list[int]()
    max_length = math.sqrt(problem.observed_count / _OPTIONS.observations_per_covariance_entry)
    for k in sorted(set(range(len(shape))) - set(problem.coordinates), key=shape.__getitem__):
        if (
            1 < shape[k] <= min(max_length, _OPTIONS.max_channel_mode_length)
            and shape[k] * math.prod(shape[j] for j in modes) <= _OPTIONS.max_channel_count
        ):
            modes.append(k)
    return modes


@dataclass(frozen=True)
class Grid:
    """The role of each mode, and the means by which the entries are centred."""

    shape: tuple[int, ...]
    """Of the problem."""
    channel_modes: list[int]
    """The unordered modes whose slices are correlated. The others' slices are independent."""
    slices: dict[int, Array]
    """For each ordered mode, the slice at each grid index, or -1 if there is none."""
    means: Array
    """Over the ordered modes, which have length 1."""

    @classmethod
    def from_problem(cls, problem: FitProblem, guess: Array) -> Grid:
        """Return the grid of `problem`. `guess` gives the mean where no entry is observed."""
        modes, values = tuple(sorted(problem.coordinates)), problem.values
        counts = sum_modes(~problem.missing_mask, modes, int)
        means = sum_modes(np.where(problem.missing_mask, 0, values), modes, float)
        means /= np.maximum(counts, 1)
        if not counts.all():
            means = np.where(counts > 0, means, guess.mean(modes, keepdims=True))
        channel_modes, slices = _choose_channel_modes(problem), _locate_slices(problem)
        return cls(values.shape, channel_modes, slices, means.astype(values.dtype))

    def _list_modes(self) -> list[int]:
        """Return the modes in the order of the grid's axes."""
        modelled = [*self.channel_modes, *self.slices]
        return [k for k in range(len(self.shape)) if k not in modelled] + modelled

    def _order_axes(self, tensor: Array) -> Array:
        array = tensor.transpose(self._list_modes())
        return array.reshape(-1, *array.shape[-len(self.channel_modes) - len(self.slices) :])

    def get_tile_means(self, tiles: Tiles) -> Array:
        """Return the means, shaped to broadcast against `tiles`."""
        return np.asarray(self._order_axes(self.means)[tiles.cells[:, 0]])

    def arrange(self, tensor: Array, fill_value: float) -> Array:
        """Return `tensor` on the grid, with `fill_value` between the slices; a view if possible."""
        array = self._order_axes(tensor)
        for axis, slices in enumerate(self.slices.values(), -len(self.slices)):
            if slices.min() < 0:
                array = array.take(slices, axis)
                np.moveaxis(array, axis, 0)[slices < 0] = fill_value
        return array

    def restore(self, array: Array) -> Array:
        """Invert `arrange`. The result is in C order, and may alias `array`."""
        for axis, slices in enumerate(self.slices.values(), -len(self.slices)):
            array = array.compress(slices >= 0, axis) if slices.min() < 0 else array
        modes = self._list_modes()
        array = array.reshape([self.shape[k] for k in modes]).transpose(*np.argsort(modes))
        return np.ascontiguousarray(array)
