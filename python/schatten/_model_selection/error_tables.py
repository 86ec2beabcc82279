"""The tables in which an estimate stores its error model, and intervals from their quantiles.

Errors differ from entry to entry. A multiple of one RMSE would have too little coverage in some
regions, so each entry refers to the row of a table of quantiles.
"""

from dataclasses import dataclass

import numpy as np

from .._tensor.sparse_unfolding import find_unique_indices, search_sorted_indices
from .._validation.arrays import Array
from .._validation.scalars import validate_real


@dataclass(frozen=True, eq=False)
class Calibration:
    """Error quantiles for each entry of a dense estimate."""

    row_indices: Array
    """The row of `quantiles` for each entry. Row 0 is zero and applies to observed entries."""
    quantiles: Array
    """Shape (row_count, quantile_count): absolute errors at evenly spaced levels from 0 to 1."""
    lower: Array
    """The known lower bound of the imputed entries. It broadcasts against the data."""
    upper: Array
    """The known upper bound, likewise."""


@dataclass(frozen=True, eq=False)
class SliceObservationCounts:
    """For each mode, the sorted indices of the nonempty slices and their numbers of entries."""

    slices: tuple[Array, ...]
    counts: tuple[Array, ...]

    @classmethod
    def from_coords(cls, coords: Array) -> SliceObservationCounts:
        """Count the rows of `coords`, which has shape (entry_count, mode_count)."""
        slices = tuple(map(find_unique_indices, coords.T))
        positions = map(search_sorted_indices, slices, coords.T, strict=True)
        return cls(slices, tuple(np.bincount(found[0]) for found in positions))

    def compute_min_counts(self, coords: Array) -> Array:
        """Return, for each row of `coords`, the lowest count among the slices that contain it."""
        min_counts = np.full(len(coords), np.iinfo(np.int64).max)
        for slices, counts, indices in zip(self.slices, self.counts, coords.T, strict=True):
            positions, is_found = search_sorted_indices(slices, indices)
            min_counts = np.minimum(min_counts, counts[positions] * is_found)
        return min_counts


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """Error quantiles of a sparse estimate, binned by slice observation count and by a key.

    The key of an entry is its predicted value, or its variable index if units differ.
    """

    count_edges: Array
    key_edges: Array
    quantiles: Array
    """Shape (count bins, key bins, quantile_count). The first count bin is for empty slices."""

    def find_bins(self, counts: Array, keys: Array) -> tuple[Array, Array]:
        """Return the indices into the first two axes of `quantiles`."""
        return np.searchsorted(self.count_edges, counts), np.searchsorted(self.key_edges, keys)


def compute_half_widths(quantiles: Array, level: float) -> Array:
    """Return the half-width of the interval with coverage `level` for each row of `quantiles`.

    `quantiles` is an array of absolute errors with shape (..., quantile_count).
    """
    if not 0 < validate_real(level, "level") < 1:
        raise ValueError(f"level={level}: it must be between 0 and 1, exclusive")
    levels = np.linspace(0, 1, quantiles.shape[-1])
    return np.apply_along_axis(lambda row: np.interp(level, levels, row), -1, quantiles)


def compute_rms_from_quantiles(quantiles: Array) -> Array:
    """Return the RMSE for each row of `quantiles`, an array of shape (..., quantile_count).

    The density falls between consecutive quantiles, so their geometric mean represents the range.
    """
    roots = np.sqrt(quantiles)
    geometric_means = roots[..., :-1] * roots[..., 1:]
    return np.asarray(np.hypot.reduce(geometric_means, -1) / np.sqrt(geometric_means.shape[-1]))
