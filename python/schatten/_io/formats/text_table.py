"""Finds the header of a long table in a grid of cells, and parses its key and value columns."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..table_layouts import ColumnSelection, LongLayout, normalize_column_name
from .cell_grid import WHITESPACE, CellGrid, Cells, Previews
from .csv_keys import parse_keys
from .csv_values import TextOptions, parse_numbers

_MAX_EXCERPT_LENGTH = 60  # Characters of a malformed row that an error message shows.


class Header(NamedTuple):
    separator: str
    line_number: int
    names: list[str]
    match_count: int
    """The number of requested column names that it contains."""


def find_header(previews: Previews, requested_names: Sequence[Hashable]) -> Header:
    """Return the first row that has the most `requested_names`, and then the most text cells."""
    normalized_names = set(map(normalize_column_name, requested_names))

    def compute_score(header: Header) -> tuple[int, bool, int, int]:
        text_count = sum(any(map(str.isalpha, name)) for name in header.names)
        # Whitespace splits any title into many words, so the other separators take precedence.
        is_delimited = header.separator != WHITESPACE and text_count > 1
        return header.match_count, is_delimited, text_count, -header.line_number

    candidates = [
        Header(separator, *row, len(normalized_names & set(map(normalize_column_name, row.cells))))
        for separator, rows in previews.items()
        for row in rows
    ]
    if not candidates:
        raise ValueError("it contains no data")
    return max(candidates, key=compute_score)


def parse_long_table(
    read_grid: Callable[[Collection[int]], CellGrid],
    header: Header,
    selection: ColumnSelection,
    options: TextOptions,
) -> tuple[LongLayout, str]:
    """Return the table and its decimal mark.

    `read_grid` returns the rows from `header` on, with at least the columns of the given indices.
    """

    def read_data_rows(indices: Collection[int]) -> CellGrid:
        rows = read_grid(indices).slice_rows(1)
        return rows.select_rows(~rows.find_blank_rows())

    column_indices = selection.find_column_indices(header.names)
    grid = read_data_rows(column_indices.values())
    _validate_row_lengths(grid, header)

    def get_cells(name: Hashable) -> Cells:
        column = grid.table.column(column_indices[name])
        return Cells.from_arrow(column, lambda row: f"{grid.describe_row(row)}, column {name!r}")

    columns = {key: parse_keys(get_cells(key), options) for key in selection.keys}
    numbers, decimal = parse_numbers(list(map(get_cells, selection.values)), options)
    columns |= zip(selection.values, numbers, strict=True)
    frame = pd.DataFrame(columns, pd.Index(grid.line_numbers, name=grid.line_term), copy=False)

    def read_all_columns() -> pd.DataFrame:
        all_indices = range(len(header.names))
        table = read_data_rows(all_indices).table.select(all_indices).to_pandas()
        for name, column_index in column_indices.items():
            column = columns[name]
            if isinstance(column, pd.Categorical):
                column = column.categories.take(column.codes)
            table.isetitem(column_index, column)
        return table.set_axis(header.names, axis="columns")

    return LongLayout(frame, selection, column_indices, read_all_columns), decimal


def _validate_row_lengths(grid: CellGrid, header: Header) -> None:
    if not len(grid):
        raise ValueError("the table has a header and no rows")
    column_count = len(header.names)
    is_malformed = grid.find_short_rows(column_count) | ~grid.find_blank_rows(column_count)
    if is_malformed.any():
        row_index = int(np.argmax(is_malformed))
        cells = grid.get_row(row_index)
        excerpt = (header.separator or ",").join(cells)[:_MAX_EXCERPT_LENGTH]
        raise ValueError(
            f"{grid.describe_row(row_index)} has {len(cells)} cells, "
            f"and the header has {column_count}: {excerpt!r}"
        )
