"""The interface between the table formats and their callers, for reading and for writing."""

import abc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._interop.table_entries import TableEntries
from .._interop.tables import to_table
from .._runtime.optional_imports import require_extra
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .source import as_writable_array
from .table_layouts import ColumnUpdates, LongLayout, MatrixLayout

with require_extra("labels"):
    import pandas as pd
    import xarray as xr


class TableSource(abc.ABC):
    """A table that was read from a file and can be written again with updated values."""

    def __init__(self, layout: LongLayout | MatrixLayout) -> None:
        self.layout = layout

    @abc.abstractmethod
    def write(self, path: Path, updates: ColumnUpdates) -> None:
        """Write a copy of the file, in its own format, with `updates` applied."""

    @property
    def _long_layout(self) -> LongLayout:
        assert isinstance(self.layout, LongLayout), "a plain matrix is always dense"
        return self.layout

    @property
    def entries(self) -> TableEntries:
        """The entries of a long table."""
        return self._long_layout.entries

    def to_tensor(self, max_dense_size: float) -> xr.DataArray | SparseTensor | Array:
        """Return the tensor. A mostly empty one above `max_dense_size` entries is sparse."""
        return self.layout.to_tensor(max_dense_size)

    def compute_updates(self, tensor: Any, only_missing: bool) -> ColumnUpdates:
        """Return the updates that replace the values, or only missing ones, by `tensor`'s."""
        return self.layout.compute_updates(tensor, only_missing)

    def predict_updates(
        self, predict: Callable[[Array], Array], only_missing: bool
    ) -> ColumnUpdates:
        """Return the updates for a sparse result, whose `predict` maps coordinates to values."""
        return self._long_layout.predict_updates(predict, only_missing)

    def apply_updates(self, updates: ColumnUpdates) -> pd.DataFrame | MatrixLayout:
        """Return the entire table with `updates` applied, as a value for any table writer."""
        return self.layout.apply_updates(updates)


def as_plain_matrix(value: Any) -> Array | None:
    """Return `value` as an array if it is a dense matrix without labels, and otherwise None."""
    if isinstance(value, MatrixLayout):
        return value.matrix
    if isinstance(value, pd.DataFrame | xr.DataArray | SparseTensor):
        return None
    array = as_writable_array(value)
    return array if array.ndim == 2 else None


def as_long_table(value: Any) -> pd.DataFrame:
    """Return a DataFrame or tensor as a long table. Unlabelled mode k is the column "mode_k"."""
    if isinstance(value, pd.DataFrame):
        is_row_number = value.index.names == [None] and value.index.dtype.kind in "iu"
        return value.reset_index(drop=is_row_number)
    if isinstance(value, SparseTensor) and value.absent == "missing" and value.labels:
        pairs = zip(value.labels.items(), value.coords.T, strict=True)
        columns = {dim: labels[indices] for (dim, labels), indices in pairs}
        return pd.DataFrame(columns | {"value": value.values})
    if isinstance(value, SparseTensor) and value.absent == "missing" and not value.is_small:
        keys = {f"mode_{k}": indices for k, indices in enumerate(value.coords.T)}
        return pd.DataFrame(keys | {"value": value.values})
    if not isinstance(value, xr.DataArray):
        array = value.matrix if isinstance(value, MatrixLayout) else as_writable_array(value)
        value = xr.DataArray(array, dims=[f"mode_{k}" for k in range(array.ndim)])
    return to_table(value)
