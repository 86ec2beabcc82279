"""Sparse tensors in coordinate (COO) format."""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._runtime.memory import require_memory
from .._runtime.optional_imports import require_extra
from .._validation.arrays import (
    Array,
    as_coordinates,
    as_real_array,
    get_float_type,
    validate_entries,
)
from .._validation.axis_labels import get_axes
from .._validation.containers import is_pydata_sparse
from .._validation.scalars import MAX_INDEX, validate_choice, validate_mode_lengths

if TYPE_CHECKING:
    from pandas import Index

type Absent = Literal["missing", "zero"]

# A sparse tensor is densified on demand if its shape has at most this many entries (512 MiB in
# float64), or if it stores at least this fraction of them, so that densifying adds little memory.
MAX_SMALL_ENTRY_COUNT = 2**26
_MIN_SMALL_DENSITY = 0.1


@dataclass(frozen=True, eq=False, init=False)
class SparseTensor:
    """A tensor that stores only `values` at `coords`, as read-only copies sorted by coordinate.

    Parameters
    ----------
    coords
        Integer indices of shape (entry_count, len(shape)).
    values
        Real numbers of shape (entry_count,).
    shape
        The length of each mode. The product may exceed 2^63; such a tensor can be saved and
        loaded, but the solvers reject it.
    absent
        The meaning of the entries that are not stored. With ``"missing"`` they are unobserved, NaN
        and masked values are dropped, and duplicate coordinates are rejected. With ``"zero"``
        duplicates are summed, as in SciPy.
    labels
        The unique labels of each mode's slices, by dim name and in mode order. Each is stored as a
        `pandas.Index`. Results that are fitted to the tensor keep them.
    """

    coords: Array
    values: Array
    shape: tuple[int, ...]
    absent: Absent
    labels: dict[Hashable, Index] | None = None

    def __init__(
        self,
        coords: ArrayLike,
        values: ArrayLike,
        shape: Sequence[int],
        absent: Absent = "missing",
        *,
        labels: Mapping[Any, Any] | None = None,
    ) -> None:
        lengths = validate_mode_lengths(shape)
        if max(lengths) > MAX_INDEX:
            raise ValueError(f"shape={lengths}: each length must be less than 2^63")
        validate_choice(absent, "absent", ("missing", "zero"))
        entries = _validate_coo_entries(coords, values, lengths, absent)
        indices, numbers = _sort_coo_entries(*entries, lengths, absent)
        self.__setstate__(
            {"coords": indices, "values": numbers, "shape": lengths, "absent": absent}
        )
        vars(self)["labels"] = _validate_labels(labels, lengths)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling and deep-copying do not preserve the read-only flag.
        state["coords"].flags.writeable = state["values"].flags.writeable = False
        vars(self).update(state)

    @classmethod
    def from_scipy(cls, array: Any, absent: Absent = "zero") -> SparseTensor:
        """Convert a SciPy sparse `array` of any format and number of modes."""
        if not is_scipy_sparse(array):
            raise TypeError(
                f"array has type {type(array).__name__}; it must be a SciPy sparse array"
            )
        coo = array.tocoo()
        return cls(np.column_stack(coo.coords), coo.data, coo.shape, absent)

    def with_labels(self, labels: Mapping[Any, Any] | None) -> SparseTensor:
        """Return a tensor that shares these entries, with other `labels` or with none."""
        tensor = copy.copy(self)
        vars(tensor)["labels"] = _validate_labels(labels, self.shape)
        return tensor

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return len(self.values)

    @property
    def is_small(self) -> bool:
        """Whether a call that requires a dense array densifies this tensor instead of raising."""
        return is_small(self.shape, self.nnz)

    def to_dense(self) -> Array:
        """Return the dense array, with NaN at missing entries."""
        dense = allocate_zeros(self.shape, self.values.dtype)
        if self.absent == "missing":
            dense.fill(np.nan)
        dense[tuple(self.coords.T)] = self.values
        return dense

    if not TYPE_CHECKING:  # A type checker would otherwise accept a SparseTensor as ArrayLike.

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError(
                f"this call takes an array, not a SparseTensor. {_describe_dense_size(self)}; "
                "if that fits in memory, pass .to_dense()"
            )

    def __repr__(self) -> str:
        dims = "" if self.labels is None else f", dims {tuple(self.labels)}"
        return (
            f"<SparseTensor of shape {self.shape}{dims}: {self.nnz} entries, "
            f"the rest {self.absent}>"
        )


def is_small(shape: Sequence[int], stored_count: int, size: float = MAX_SMALL_ENTRY_COUNT) -> bool:
    """Return whether `shape` has at most `size` entries, or at most 10 times `stored_count`."""
    return math.prod(shape) <= max(size, stored_count / _MIN_SMALL_DENSITY)


def is_scipy_sparse(value: object) -> bool:
    """Return whether `value` is a SciPy sparse array or matrix, without importing SciPy."""
    # Arrays of the `sparse` package also have `tocoo`, but their fill value can be nonzero.
    return hasattr(value, "tocoo") and not is_pydata_sparse(value)


def as_sparse(value: object) -> SparseTensor | None:
    """Return `value` as a SparseTensor, or None if it is dense. SciPy's absent entries are zero."""
    if is_scipy_sparse(value):
        return SparseTensor.from_scipy(value)
    return value if isinstance(value, SparseTensor) else None


def as_dense(value: ArrayLike | SparseTensor, reason: str) -> ArrayLike:
    """Densify a small sparse `value`, and return a dense one unchanged.

    For a large one, raise a ValueError that names `reason`, the feature that requires dense data.
    """
    if (sparse := as_sparse(value)) is None:
        return value  # type: ignore[return-value]
    if not sparse.is_small:
        raise ValueError(
            f"{reason} needs the dense tensor. {_describe_dense_size(sparse)}; if that fits in "
            "memory, pass .to_dense(). Sparse data are supported by cp and, for absent='missing', "
            "by complete and by solve with norm='latent'"
        )
    return sparse.to_dense()


def _describe_dense_size(sparse: SparseTensor) -> str:
    entry_count = math.prod(sparse.shape)
    gibibytes = entry_count * sparse.values.itemsize / 2**30
    return f"Shape {sparse.shape} has {entry_count:.3g} entries, which take {gibibytes:,.1f} GiB"


def allocate_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return ``np.zeros(shape, dtype)``, or raise MemoryError if it exceeds available memory."""
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, f"a tensor of shape {shape}")
    return np.zeros(shape, dtype)


def _validate_labels(
    labels: Mapping[Any, Any] | None, shape: tuple[int, ...]
) -> dict[Hashable, Index] | None:
    """Return a `pandas.Index` for each dim, which is named after it."""
    if labels is None:
        return None
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels has type {type(labels).__name__}; it must be a mapping by dim")
    with require_extra("labels"):
        import pandas as pd

    indexes = {dim: pd.Index(items, name=dim, tupleize_cols=False) for dim, items in labels.items()}
    if (lengths := tuple(map(len, indexes.values()))) != shape:
        raise ValueError(f"labels has lengths {lengths}; they must equal shape={shape}")
    for dim, index in indexes.items():
        if not index.is_unique:
            duplicate = index[index.duplicated()].tolist()[0]
            raise ValueError(f"labels[{dim!r}] repeats {duplicate!r}; each label must be unique")
    return indexes


def _validate_coo_entries(
    coords: ArrayLike, values: ArrayLike, shape: tuple[int, ...], absent: Absent
) -> tuple[Array, Array]:
    """Return int64 coordinates and finite float values, without the missing entries."""
    indices, numbers = as_coordinates(coords, shape), as_real_array(values, "values")
    if numbers.shape != (len(indices),):
        raise ValueError(
            f"values has shape {numbers.shape}; it must be ({len(indices)},), "
            "one for each row of coords"
        )
    coords_axes, values_axes = get_axes(coords), get_axes(values)
    if coords_axes and values_axes and coords_axes[0].conflicts_with(values_axes[0]):
        raise ValueError("coords and values must have the same row labels, in the same order")
    numbers = numbers.astype(get_float_type(numbers), copy=False)
    if absent == "zero":
        rule = "with absent='zero' each must be finite and not masked"
        validate_entries(numbers, np.isfinite(numbers), "values", rule)
        return indices, numbers
    rule = "each must be finite, or NaN for a missing entry"
    validate_entries(numbers, ~np.isinf(numbers), "values", rule)
    is_observed = ~np.isnan(numbers)
    return (indices, numbers) if is_observed.all() else (indices[is_observed], numbers[is_observed])


def _sort_coordinates(indices: Array, shape: tuple[int, ...], stable: bool) -> tuple[Array, Array]:
    """Return the permutation that sorts the rows of `indices` lexicographically, and a mask that
    is True at each sorted row that differs from its predecessor."""
    if math.prod(shape) > MAX_INDEX:  # Flat indices would overflow.
        order = np.lexsort(indices.T[::-1])
        return order, np.diff(indices[order], axis=0, prepend=-1).any(axis=1)
    flat_indices = np.ravel_multi_index(tuple(indices.T), shape)
    order = np.argsort(flat_indices, kind="stable" if stable else None)
    return order, np.diff(flat_indices[order], prepend=-1) != 0


def _sort_coo_entries(
    indices: Array, numbers: Array, shape: tuple[int, ...], absent: Absent
) -> tuple[Array, Array]:
    """Return sorted copies of the entries, with duplicates summed or rejected by `absent`."""
    # Only sums of duplicates depend on the order of equal keys, and a stable sort is far slower.
    order, is_first = _sort_coordinates(indices, shape, stable=absent == "zero")
    indices, numbers = indices.take(order, 0), numbers[order]
    if is_first.all():
        return indices, numbers
    if absent == "missing":
        raise ValueError(
            f"coords repeats {tuple(indices[np.argmin(is_first)].tolist())}; with "
            "absent='missing' each coordinate must be unique"
        )
    return indices[is_first], np.add.reduceat(numbers, np.flatnonzero(is_first))
