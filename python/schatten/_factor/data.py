"""The data of a factor model, validated and converted for the core."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import FactorData as NativeFactorData
from .._model_selection.holdout import DEFAULT_HOLDOUT_FRACTION, select_holdout_indices
from .._runtime.memory import require_memory
from .._runtime.warnings import warn_on_empty_slices
from .._tensor.algebra import fold, unfold
from .._tensor.sparse_tensor import SparseTensor, as_sparse
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import (
    Array,
    as_float_array,
    as_observations,
    as_unmasked_array,
    is_contiguous,
    validate_entries,
)
from .._validation.scalars import validate_shape

_MAX_MODE_LENGTH = 2**31 - 1  # Eigen passes matrix dimensions to BLAS as unchecked 32-bit integers.


class HoldoutSplit(NamedTuple):
    """Training data, and the entries that were held out from them."""

    training_data: FactorData
    coords: Array
    values: Array


class FactorData:
    """A dense or sparse tensor with its counterpart in the core.

    `source` is the array or the SparseTensor. `native` holds it divided by `scale_factor`, and
    `has_missing` and `observed_count` describe its observed entries. With `allow_complex`, an
    array may be complex.
    """

    def __init__(
        self,
        data: TensorLike,
        mask: ArrayLike | None,
        thread_count: int,
        *,
        allow_complex: bool = False,
    ) -> None:
        self.thread_count = thread_count
        self.source: Array | SparseTensor
        if (sparse := as_sparse(data)) is None:
            self.source, self._mask = as_observations(data, mask, allow_complex=allow_complex)  # type: ignore[arg-type]
            self.dtype = self.source.dtype
            self.native = _convert_dense(self.source, self._mask, thread_count)
        else:
            if mask is not None:
                raise ValueError(
                    "mask must be None when data is sparse, because data.absent defines the "
                    "missing entries"
                )
            self.source, self.dtype = sparse, sparse.values.dtype
            self.native = _convert_sparse(sparse, thread_count)
        self.shape: tuple[int, ...] = self.source.shape
        self.is_complex: bool = self.dtype.kind == "c"
        self.scale_factor = self.native.scale_factor
        self.has_missing, self.observed_count = self.native.has_missing, self.native.observed_count

    def set_entry_weights(self, weights: Array) -> None:
        """Weight the observed entries in CP fits, by positive `weights` with the shape of dense
        data, or one for each stored entry of sparse data."""
        require_memory(
            2 * _estimate_coo_bytes(self.observed_count, len(self.shape)), "weighting the entries"
        )
        if isinstance(self.source, SparseTensor):
            coords = self.source.coords.astype(np.uint32, order="C")
            self.native.set_sparse_weights(coords, weights, self.thread_count)
        else:
            self.native.set_dense_weights(weights, self.thread_count)

    def get_dense_source(self) -> Array:
        """Return `source`, which must be an array."""
        assert not isinstance(self.source, SparseTensor)
        return self.source

    def compute_observed_mask(self) -> Array:
        """Return a new boolean array that is True at the observed entries of dense data."""
        is_number: Array = ~np.isnan(self.get_dense_source())
        return is_number if self._mask is None else is_number & self._mask

    def convert_model_array(self, array: Array, name: str) -> Array:
        """Return the float64 or complex128 `array` of a model as complex if the data are."""
        if array.dtype.kind == "c" and not self.is_complex:
            raise ValueError(
                f"{name} is complex, but data has dtype {self.dtype}; convert data to complex"
            )
        return array.astype(complex) if self.is_complex else array

    def pack_factor(self, factor: Array) -> Array:
        """Convert a `factor` of shape (length, rank) to the transposed real matrix of the core."""
        return (np.ascontiguousarray(factor, complex).view(float) if self.is_complex else factor).T

    def unpack_factor(self, rows: Array) -> Array:
        """Invert `pack_factor`."""
        return np.ascontiguousarray(rows.T).view(complex) if self.is_complex else rows.T

    def estimate_scaled_norm(self) -> float:
        """Extrapolate the Frobenius norm of `native` from the observed entries to all entries."""
        return math.sqrt(self.native.squared_norm * math.prod(self.shape) / self.observed_count)

    def compute_relative_error(self, squared_error: float) -> float:
        """Convert a `squared_error` on the scale of `native` to a relative error."""
        squared_norm = self.native.squared_norm
        return math.sqrt(squared_error / squared_norm) if squared_norm > 0 else 0.0

    def estimate_cp_bytes(self, rank: int) -> float:
        """Estimate the workspace of CP: factors, and sorted entries or partial contractions."""
        order, size = len(self.shape), math.prod(self.shape)
        rank *= 4 if self.is_complex else 1  # Both the rows and the partial results double.
        factor_bytes = 8.0 * rank * (6 * sum(self.shape) + (order + 4) * rank)
        if isinstance(self.source, SparseTensor):
            return factor_bytes
        if self.has_missing:
            return factor_bytes + _estimate_coo_bytes(self.observed_count, order)
        leading_sizes = (math.prod(self.shape[:k]) for k in range(1, order))
        return factor_bytes + 16.0 * rank * min(n + size // n for n in leading_sizes)

    def find_empty_slices(self) -> list[tuple[int, int]]:
        """Return the slices without an observed entry, as (mode, index)."""
        return self._empty_slices

    @functools.cached_property
    def _empty_slices(self) -> list[tuple[int, int]]:
        return self.native.find_empty_slices()

    def fill_empty_rows(self, factors: list[Array], modes: Iterable[int]) -> list[int]:
        """In the `factors` of `modes`, replace the rows of the slices without an observed entry by
        the mean of the other rows. Return the modes that have such rows."""
        if not self.find_empty_slices():
            return []
        slices = np.array(self.find_empty_slices())
        filled_modes = [mode for mode in modes if mode in slices[:, 0]]
        for mode in filled_modes:
            is_empty = np.isin(np.arange(self.shape[mode]), slices[slices[:, 0] == mode, 1])
            factors[mode] = np.where(
                is_empty[:, None], factors[mode][~is_empty].mean(axis=0), factors[mode]
            )
        return filled_modes

    def fill_empty_core_slices(self, core: Array, modes: Iterable[int]) -> Array:
        """Apply `fill_empty_rows` to the slices of `core` along `modes`, whose factors are the
        identity."""
        for mode in {mode for mode, _ in self.find_empty_slices()}.intersection(modes):
            unfoldings = [unfold(core, mode)] * core.ndim
            self.fill_empty_rows(unfoldings, [mode])
            core = fold(unfoldings[mode], mode, core.shape)
        return core

    def warn_on_empty_slices(self) -> None:
        """Emit an EmptySliceWarning if a slice has no observed entry."""
        warn_on_empty_slices(self.find_empty_slices(), "the data do not determine the model there")

    def split_holdout(self, rng: np.random.Generator) -> HoldoutSplit:
        """Hold out a random DEFAULT_HOLDOUT_FRACTION of the observed entries."""
        indices = select_holdout_indices(self.observed_count, DEFAULT_HOLDOUT_FRACTION, rng)
        source = self.source
        if isinstance(source, SparseTensor):
            training_tensor = SparseTensor(
                np.delete(source.coords, indices, 0), np.delete(source.values, indices), self.shape
            )
            training_data = FactorData(training_tensor, None, self.thread_count)
            return HoldoutSplit(training_data, source.coords[indices], source.values[indices])
        training_mask = self.compute_observed_mask()
        coords = np.unravel_index(np.flatnonzero(training_mask)[indices], self.shape)
        training_mask[coords] = False
        training_data = FactorData(source, training_mask, self.thread_count, allow_complex=True)
        return HoldoutSplit(training_data, np.column_stack(coords), source[coords])


def _validate_lengths(shape: tuple[int, ...]) -> None:
    if max(shape) > _MAX_MODE_LENGTH:
        raise ValueError(f"data has shape {shape}; no mode may exceed {_MAX_MODE_LENGTH}")
    validate_shape(shape, "data.shape")


def _estimate_coo_bytes(entry_count: int, order: int) -> float:
    return entry_count * (order + 1) * (4.0 * order + 4)


def _convert_dense(array: Array, mask: Array | None, thread_count: int) -> NativeFactorData:
    _validate_lengths(array.shape)
    if mask is not None or not is_contiguous(array):
        require_memory(array.nbytes + array.size, "a copy of data")
    return NativeFactorData.from_array(array, mask, thread_count)


def _convert_sparse(sparse: SparseTensor, thread_count: int) -> NativeFactorData:
    if sparse.absent == "missing" and sparse.nnz == 0:
        raise ValueError("data has no observed entry: data.nnz=0 and data.absent='missing'")
    _validate_lengths(sparse.shape)
    byte_count = _estimate_coo_bytes(sparse.nnz, sparse.ndim) + 16 * sum(sparse.shape)
    require_memory(byte_count, "sorting the entries")
    coords, absent_is_zero = sparse.coords.astype(np.uint32, order="C"), sparse.absent == "zero"
    return NativeFactorData.from_entries(
        sparse.shape, coords, sparse.values, absent_is_zero, thread_count
    )


def as_finite_array(value: ArrayLike, name: str, ndim: int) -> Array:
    """Convert a factor, core or weight vector with `ndim` modes to finite float64 or complex128."""
    array = as_unmasked_array(value, name, allow_complex=True)
    array = as_float_array(array, name, np.complex128 if array.dtype.kind == "c" else np.float64)
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; it must have {ndim} nonempty modes")
    validate_entries(array, np.isfinite(array), name, "every entry must be finite")
    return array
