"""Quantities that predict the error of an imputed entry of a dense tensor."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from .._validation.arrays import Array
from .slices import get_other_modes, sum_modes

# The distances at which an observed neighbour is looked for along an ordered mode.
_PROBE_DISTANCES = (1, 2, 3, 4, 5, 7, 10, 15, 22, 33, 50, 75, 125, 250, 500, 1000)
_MIN_PROXIMITY = 0.1  # beyond this inverse distance, one mode among several adds no information
_MIN_LINKED_FRACTION = 0.95  # of the holdout, for the entries with no path to be exceptions
_MAX_LINK_COUNT = 256  # slices through which paths are counted, which bounds the cost per entry


class MaskGeometry:
    """Describes how isolated entries are from the True entries of `observed_mask`.

    With `are_neighbours_linked`, the slices of an ordered mode need no common observed entries.
    """

    def __init__(
        self, observed_mask: Array, ordered_modes: Iterable[int], are_neighbours_linked: bool
    ) -> None:
        self._mask, self._ordered_modes = observed_mask, list(ordered_modes)
        order = observed_mask.ndim
        self._fibre_counts = [sum_modes(observed_mask, [k], np.int32) for k in range(order)]
        linked_modes = self._ordered_modes if are_neighbours_linked else []
        self._path_counts = {
            pair: _count_paths(
                sum_modes(observed_mask, get_other_modes(order, *pair), bool).reshape(
                    [observed_mask.shape[k] for k in pair]
                )
            )
            for pair in itertools.combinations(get_other_modes(order, *linked_modes), 2)
        }

    def compute_isolation_limits(self, isolation: Array) -> Array:
        """Return a column with the largest value of each measure, a row of `isolation`.

        Entries with no path count only if they are common: a few say nothing about all others.
        """
        maxima = isolation.max(1, keepdims=True)
        if self._path_counts:
            has_path = isolation[-1] < 0
            if has_path.mean() > _MIN_LINKED_FRACTION:
                maxima[-1] = isolation[-1, has_path].max()
        return np.asarray(maxima)

    def compute_covariates(self, coords: tuple[Array, ...]) -> tuple[list[Array], list[Array]]:
        """Return logarithmic measures of isolation, and further logarithmic covariates.

        The former grow without bound as support vanishes: the harmonic mean distance to the
        observed entries along all ordered modes, and the inverse number of paths of observed
        entries that link an entry's slices in two other modes. The latter are that distance along
        each mode, and the inverse observed count of each fibre.
        """
        flat_indices = np.ravel_multi_index(coords, self._mask.shape)
        proximities = [
            self._compute_proximities(flat_indices, coords[k], k) for k in self._ordered_modes
        ]
        isolation: list[Array] = []
        if proximities:
            isolation.append(-np.log(np.sum(proximities, 0) + 0.5 / _PROBE_DISTANCES[-1]))
        if counts := [paths[coords[j], coords[k]] for (j, k), paths in self._path_counts.items()]:
            isolation.append(-np.log(np.min(counts, 0)))
        distances = [-np.log(p + _MIN_PROXIMITY) for p in proximities if len(proximities) > 1]
        return isolation, distances + self._compute_fibre_sparsity(coords)

    def _compute_fibre_sparsity(self, coords: tuple[Array, ...]) -> list[Array]:
        """Return, for each mode, minus the logarithm of each fibre's observed count."""
        return [
            -np.log(counts[(*coords[:k], 0, *coords[k + 1 :])] + np.float32(0.5))
            for k, counts in enumerate(self._fibre_counts)
        ]

    def _compute_proximities(self, flat_indices: Array, positions: Array, mode: int) -> Array:
        """Return the sum of the inverse distances to the nearest observed entry on either side."""
        shape, total = self._mask.shape, np.zeros(len(positions), np.float32)
        for sign, room in ((-1, positions), (1, shape[mode] - 1 - positions)):
            stride, pending = sign * math.prod(shape[mode + 1 :]), np.arange(len(total))
            for distance in _PROBE_DISTANCES:
                pending = pending[room[pending] >= distance]
                is_found = self._mask.take(flat_indices[pending] + distance * stride)
                total[pending[is_found]] += 1 / distance
                pending = pending[~is_found]
        return total


def _count_paths(links: Array) -> Array:
    """Return the number of paths of length 3 from each row to each column of a bipartite graph."""
    if len(links) < links.shape[1]:
        return _count_paths(links.T).T
    matrix = links.astype(np.float32)
    columns = matrix[:, :: -(-matrix.shape[1] // _MAX_LINK_COUNT)]
    return np.asarray(columns @ (columns.T @ matrix) + np.float32(0.1))
