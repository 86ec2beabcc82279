"""The two ways in which a table file stores a tensor: as a long table or as a plain matrix."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._interop.table_entries import TableEntries
from .._interop.tables import Aggregate, Columns, as_name_list, to_table
from .._runtime.optional_imports import require_extra
from .._tensor.sparse_tensor import SparseTensor, is_small
from .._validation.arrays import Array

with require_extra("labels"):
    import pandas as pd
    import xarray as xr

type ColumnUpdates = dict[Hashable, Array]
"""The new values of entire columns, by column name, or by column index in a matrix."""

_ROW_DIM = "row"  # The key of a table that is read with `values` and without `keys`.


class CellEdits(NamedTuple):
    """New numbers for individual cells of a file. The arrays have equal length."""

    line_numbers: Array
    """The line, or worksheet row, on which the cell's row starts, counted from 1."""
    column_indices: Array
    numbers: Array


def normalize_column_name(name: object) -> str:
    """Remove differences in case, word separators, formula guards and comment markers."""
    return re.sub(r"[\s_-]+", " ", str(name)).lstrip("#").strip(" '").casefold()


@dataclasses.dataclass(frozen=True)
class ColumnSelection:
    """The `keys`, `values` and `aggregate` arguments of `load`."""

    keys: list[Hashable]
    values: list[Hashable]
    aggregate: Aggregate

    @classmethod
    def from_arguments(
        cls, keys: Columns | None, values: Columns | None, aggregate: Aggregate
    ) -> ColumnSelection:
        key_names, value_names = ([] if c is None else as_name_list(c) for c in (keys, values))
        return cls(key_names, value_names, aggregate)

    @property
    def names(self) -> list[Hashable]:
        return self.keys + self.values

    @property
    def is_empty(self) -> bool:
        return not self.names and self.aggregate is None

    def find_column_indices(self, header: Sequence[str]) -> dict[Hashable, int]:
        """Return the index in `header` of each key and value. An exact match takes precedence."""
        if not self.values or len(self.names) < 2:
            raise ValueError(format_selection_hint(header))
        exact_names = [name.strip() for name in header]
        normalized_names = list(map(normalize_column_name, header))
        column_indices = {}
        for name in self.names:
            normalized = normalize_column_name(name)
            matches = [i for i, other in enumerate(exact_names) if other == name]
            matches = matches or [i for i, o in enumerate(normalized_names) if o == normalized]
            if len(matches) != 1:
                raise ValueError(
                    f"{len(matches) or 'no'} columns are named {name!r} "
                    f"among {', '.join(map(repr, exact_names))}"
                )
            column_indices[name] = matches[0]
        return column_indices


def format_selection_hint(header: Sequence[str]) -> str:
    """Return the advice for a table with this header that is read without a column selection."""
    names = ", ".join(repr(name.strip()) for name in header)
    return f"set keys and values, or several values alone, to some of the table's columns: {names}"


def _find_changed_values(old_values: Array, new_values: Array) -> Array:
    is_changed: Array = (old_values != new_values) & ~(np.isnan(old_values) & np.isnan(new_values))
    return is_changed


class LongLayout:
    """A table with a header, key columns and value columns.

    Parameters
    ----------
    frame
        The parsed key and value columns, under the names in `selection`. For a text file or
        worksheet, its index holds the line numbers.
    column_indices
        The index of each of those columns in the file.
    read_all_columns
        Returns every column of the file, for output in another format.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        selection: ColumnSelection,
        column_indices: dict[Hashable, int],
        read_all_columns: Callable[[], pd.DataFrame],
    ) -> None:
        self.frame, self.column_indices = frame, column_indices
        self._read_all_columns = read_all_columns
        if not selection.keys:
            frame.insert(0, _ROW_DIM, np.arange(len(frame)))
        self.entries = TableEntries(
            frame, selection.keys or _ROW_DIM, selection.values, selection.aggregate
        )

    def to_tensor(self, max_dense_size: float) -> xr.DataArray | SparseTensor:
        entries = self.entries
        is_dense = is_small(entries.shape, entries.entry_count, max_dense_size)
        return entries.to_data_array() if is_dense else entries.to_sparse_tensor()

    def compute_updates(self, tensor: Any, only_missing: bool) -> ColumnUpdates:
        table = to_table(tensor, self.frame, only_missing=only_missing)
        names = [name for name in table if not table[name].equals(self.frame[name])]
        return {name: table[name].to_numpy() for name in names}

    def predict_updates(
        self, predict: Callable[[Array], Array], only_missing: bool
    ) -> ColumnUpdates:
        updates = {}
        for variable_index, name in enumerate(self.entries.values):
            row_indices = np.flatnonzero(self.frame[name].isna() | (not only_missing))
            if len(row_indices):
                predictions = predict(self.entries.get_coords(row_indices, variable_index))
                updates[name] = self.frame[name].to_numpy(predictions.dtype, True, np.nan)
                updates[name][row_indices] = predictions
        return updates

    def apply_updates(self, updates: ColumnUpdates) -> pd.DataFrame:
        table = self._read_all_columns()
        for name, numbers in updates.items():
            table.isetitem(self.column_indices[name], numbers)
        return table

    def find_cell_edits(self, updates: ColumnUpdates) -> CellEdits:
        names = self.entries.values
        old_values = self.frame[names].to_numpy()
        new_values = np.column_stack([updates.get(name, self.frame[name]) for name in names])
        rows, columns = np.nonzero(_find_changed_values(old_values, new_values))
        column_indices = np.array([self.column_indices[name] for name in names])
        line_numbers = self.frame.index.to_numpy()
        return CellEdits(line_numbers[rows], column_indices[columns], new_values[rows, columns])

    def get_used_cells(self) -> tuple[Array, list[int]]:
        """Return the line numbers and column indices of the keys and values."""
        return self.frame.index.to_numpy(), list(self.column_indices.values())


@dataclasses.dataclass(frozen=True)
class MatrixLayout:
    """A rectangular block of numbers. Passed to a table writer, it is written without a header."""

    matrix: Array
    line_numbers: Array
    """The line, or worksheet row, of each row of `matrix`."""
    first_column_index: int

    def to_tensor(self, max_dense_size: float) -> Array:
        return self.matrix

    def compute_updates(self, tensor: Any, only_missing: bool) -> ColumnUpdates:
        matrix = np.where(np.isnan(self.matrix) | (not only_missing), tensor, self.matrix)
        return dict(enumerate(matrix.T))

    def apply_updates(self, updates: ColumnUpdates) -> MatrixLayout:
        columns = [updates.get(i, column) for i, column in enumerate(self.matrix.T)]
        return dataclasses.replace(self, matrix=np.column_stack(columns))

    def find_cell_edits(self, updates: ColumnUpdates) -> CellEdits:
        matrix = self.apply_updates(updates).matrix
        rows, columns = np.nonzero(_find_changed_values(self.matrix, matrix))
        column_indices = self.first_column_index + columns
        return CellEdits(self.line_numbers[rows], column_indices, matrix[rows, columns])

    def get_used_cells(self) -> tuple[Array, list[int]]:
        """Return the line numbers and column indices of the matrix."""
        column_count = self.matrix.shape[1]
        return self.line_numbers, [self.first_column_index + i for i in range(column_count)]
