"""The result of `complete` on COO entries."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._model_selection.error_tables import (
    ErrorTable,
    SliceObservationCounts,
    compute_half_widths,
    compute_rms_from_quantiles,
)
from ..._tensor.sparse_tensor import SparseTensor, allocate_zeros
from ..._tensor.sparse_unfolding import search_sorted_indices
from ..._validation.arrays import Array, as_coordinates
from ..estimate import Estimate, require_calibration
from .model import SparseModel

type Predictor = Callable[[Array], Array]

_CHUNK_SIZE = 2**20  # Entries of a dense array that are predicted together, to bound the memory.


@dataclass(frozen=True, eq=False, repr=False)
class SparseEstimate(Estimate):  # type: ignore[misc]  # as in `Estimate`
    """An `Estimate` in factored form, which `complete` returns for sparse data.

    `predict`, `supported`, `interval` and `entry_errors` take coordinates: an integer array of
    shape (entry_count, mode_count). `tensor` and `unsupported` are dense arrays that are computed
    on first access, and raise a MemoryError if they do not fit in memory.
    """

    def _compute_tensor(self) -> Array:
        return self._evaluate_dense(self.predict, self.observed.values.dtype)

    def _compute_unsupported(self) -> Array:
        return self._evaluate_dense(lambda coords: ~self.supported(coords), bool)

    tensor: Array = field(init=False, default=functools.cached_property(_compute_tensor))  # type: ignore[arg-type]
    unsupported: Array = field(init=False, default=functools.cached_property(_compute_unsupported))  # type: ignore[arg-type]
    outlier_scores: None = field(init=False, default=None)
    observed: SparseTensor = field(kw_only=True)
    """The observed entries."""
    model: SparseModel = field(kw_only=True)
    support: SliceObservationCounts = field(kw_only=True)
    errors: ErrorTable | None = field(kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.observed.shape

    def predict(self, coords: ArrayLike) -> Array:
        """Return the observed value, or else the imputed value, at each row of `coords`."""
        return self._look_up_or_impute(as_coordinates(coords, self.shape))[0]

    def supported(self, coords: ArrayLike) -> Array:
        """Return False for each row of `coords` that lies in a slice with no observed entry."""
        return self.support.compute_min_counts(as_coordinates(coords, self.shape)) > 0

    def interval(self, level: float = 0.95, coords: ArrayLike | None = None) -> tuple[Array, Array]:
        """Return prediction intervals.

        Parameters
        ----------
        level
            The probability that the interval of a missing entry contains its value.
        coords
            The coordinates of the entries. The default is all entries, as dense arrays.

        Returns
        -------
        lower, upper : ndarray of shape (entry_count,), or with the shape of the data
            The bounds of the intervals. At an observed entry both equal its value.
        """
        table = require_calibration(self.errors, "interval")
        bin_widths = compute_half_widths(table.quantiles, level)

        def compute_bound(sign: int, coords: Array) -> Array:
            values, half_widths = self._predict_with_errors(coords, table, bin_widths)
            bounds = self.model.clip_values(coords, values + sign * half_widths)
            return np.where(half_widths > 0, bounds, values)

        lower = self._evaluate_at(functools.partial(compute_bound, -1), coords)
        return lower, self._evaluate_at(functools.partial(compute_bound, 1), coords)

    def entry_errors(self, coords: ArrayLike | None = None) -> Array:
        """Return the expected RMSE at `coords`, or by default at all entries: 0 where observed."""
        table = require_calibration(self.errors, "entry_errors")
        bin_errors = compute_rms_from_quantiles(table.quantiles)
        return self._evaluate_at(
            lambda c: self._predict_with_errors(c, table, bin_errors)[1], coords
        )

    @functools.cached_property
    def _observed_flat_indices(self) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(self.observed.coords.T), self.shape))

    def _look_up_or_impute(self, coords: Array) -> tuple[Array, Array]:
        """Return the values at `coords`, and a mask of those that are observed."""
        flat_indices = np.ravel_multi_index(tuple(coords.T), self.shape)
        positions, observed_mask = search_sorted_indices(self._observed_flat_indices, flat_indices)
        values = self.observed.values[positions]
        values[~observed_mask] = self.model.evaluate_entries(coords[~observed_mask])
        return values, observed_mask

    def _predict_with_errors(
        self, coords: Array, table: ErrorTable, bin_errors: Array
    ) -> tuple[Array, Array]:
        """Return the values at `coords`, and their elements of `bin_errors` in data units."""
        values, observed_mask = self._look_up_or_impute(coords)
        keys, standardizer = (
            self.model.get_calibration_keys(coords, values),
            self.model.standardizer,
        )
        bins = table.find_bins(self.support.compute_min_counts(coords), keys)
        scales = standardizer.scales[standardizer.get_variable_indices(coords)]
        return values, np.where(observed_mask, 0, bin_errors[bins] * scales)

    def _evaluate_at(self, function: Predictor, coords: ArrayLike | None) -> Array:
        dtype = self.observed.values.dtype
        if coords is None:
            return self._evaluate_dense(function, dtype)
        return function(as_coordinates(coords, self.shape)).astype(dtype)

    def _evaluate_dense(self, function: Predictor, dtype: DTypeLike) -> Array:
        dense, size = allocate_zeros(self.shape, dtype), math.prod(self.shape)
        for start in range(0, size, _CHUNK_SIZE):
            flat_indices = np.arange(start, min(start + _CHUNK_SIZE, size))
            coords = np.column_stack(np.unravel_index(flat_indices, self.shape))
            dense.ravel()[flat_indices] = function(coords)
        return dense

    def __repr__(self) -> str:
        return self._format_repr(self.shape)
