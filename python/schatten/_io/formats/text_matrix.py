"""Finds a plain matrix of numbers in a grid of cells, and rejects labels that resemble data."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._validation.arrays import Array
from ..table_layouts import MatrixLayout, format_selection_hint
from .cell_grid import WHITESPACE, CellGrid, Cells, PreviewRow, Previews, find_blank_cells
from .csv_values import TextOptions, is_number, parse_numbers
from .text_table import find_header

# A comma comes last because it may be the decimal mark under any other separator.
_SEPARATOR_PRECEDENCE = ("", ";", "\t", "|", WHITESPACE, ",")
_DEFAULT_NAME_PREFIXES = ("V", "X", "Var")  # R and MATLAB number unnamed columns V1, V2, ...
# Shorter runs of consecutive integers, such as 1 2 3, are common in data, unless they start at 0.
_MIN_LABEL_RUN_LENGTH = 5


class MatrixOrigin(NamedTuple):
    separator: str
    line_number: int
    has_default_header: bool = False
    has_row_labels: bool = False


def find_matrix(previews: Previews, options: TextOptions) -> MatrixOrigin | None:
    """Return where the matrix starts, or None if the file has a header or no row of numbers."""
    missing_texts = set(options.missing_texts)

    def is_value(cell: str) -> bool:
        return cell.lower() in missing_texts or is_number(cell)

    def compute_score(separator: str) -> tuple[int, int]:
        lengths = [len(row.cells) for row in previews[separator] if all(map(is_value, row.cells))]
        return sum(length > 1 for length in lengths), len(lengths)

    separators = [separator for separator in _SEPARATOR_PRECEDENCE if separator in previews]
    for separator in separators:
        if origin := _find_default_header(separator, previews[separator]):
            return origin
    separator = max(separators, key=compute_score)
    rows = previews[separator]
    start = next((i for i, row in enumerate(rows) if all(map(is_value, row.cells))), None)
    if start is None:
        return None
    if any(_is_header(row.cells, rows[start:]) for row in rows[:start]):
        return None
    # A row with a malformed number is data, to be reported, and not a title.
    while start and _is_mostly_numeric(rows[start - 1].cells):
        start -= 1
    return MatrixOrigin(separator, rows[start].line_number)


def _is_mostly_numeric(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


def _is_counter(cells: list[str], start: int, prefix: str = "") -> bool:
    return all(cell == f"{prefix}{i}" for i, cell in enumerate(cells, start))


def _is_header(cells: list[str], data_rows: list[PreviewRow]) -> bool:
    """Return whether a row above `data_rows` labels their columns, as opposed to being a title."""
    column_count = max(len(row.cells) for row in data_rows)
    if len(cells) == column_count - 1:  # R omits the header cell above its row numbers.
        return len(cells) > 1 and _is_counter([row.cells[0] for row in data_rows], 1)
    return len(cells) == column_count and sum(map(bool, cells)) >= min(2, column_count)


def _find_default_header(separator: str, rows: list[PreviewRow]) -> MatrixOrigin | None:
    """Detect the header that R, MATLAB or pandas writes for a matrix without column names."""
    if len(rows) < 2:
        return None
    (_, header), *data_rows = rows
    has_empty_corner = not header[0]
    names = header[has_empty_corner:]
    if len(names) < 2:
        return None
    if any(_is_counter(names, 1, prefix) for prefix in _DEFAULT_NAME_PREFIXES):
        has_row_labels = has_empty_corner or any(len(row.cells) > len(names) for row in data_rows)
        return MatrixOrigin(separator, data_rows[0].line_number, True, has_row_labels)
    if has_empty_corner and _is_counter(names, 0):
        row_labels = [row.cells[0] for row in data_rows]
        if _is_counter(row_labels, 0) or not any(map(is_number, row_labels)):
            return MatrixOrigin(separator, data_rows[0].line_number, True, True)
    return None


def describe_text_row(previews: Previews, options: TextOptions, line_term: str) -> str:
    """Return the error message for a file in which `find_matrix` finds no matrix."""
    header = find_header(previews, [])
    names = (name for name in header.names if name.lower() not in options.missing_texts)
    text = next((name for name in names if not is_number(name)), "")
    return (
        f"{line_term} {header.line_number} has the text {text[:40]!r}, so this is not a plain "
        f"matrix of numbers; {format_selection_hint(header.names)}"
    )


def parse_matrix(
    grid: CellGrid, origin: MatrixOrigin, options: TextOptions
) -> tuple[MatrixLayout, str]:
    """Parse `grid`, which starts at `origin`. Return the matrix and its decimal mark."""
    start, stop = _find_column_range(grid)
    if origin.has_default_header:
        start = int(origin.has_row_labels)
    elif start and origin.line_number == 1 and origin.separator.strip():
        warnings.warn(
            f"the matrix starts in column {start + 1}, since the columns before it are empty; "
            "write NaN in them if they hold missing entries",
            stacklevel=2,
        )
    grid = _select_matrix_rows(grid, stop)
    row_count, columns = len(grid), grid.table.columns[start:stop]
    cells = Cells.from_arrow(
        pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string()),
        lambda i: f"{grid.describe_row(i % row_count)}, column {start + i // row_count + 1}",
    )
    (numbers,), decimal = parse_numbers([cells], options)
    matrix = numbers.reshape(len(columns), row_count).T.copy()
    if not origin.has_default_header:
        first_row = [cell.strip() for cell in grid.get_row(0)[start:stop]]
        _reject_empty_corner(matrix, first_row, grid.describe_row(0))
        _reject_counter(matrix, first_row, grid.describe_row(0), "column")
        first_column = [cell.strip() for cell in columns[0].to_pylist()]
        _reject_counter(matrix.T, first_column, f"column {start + 1}", "row")
    return MatrixLayout(matrix, grid.line_numbers, start), decimal


def _find_column_range(grid: CellGrid) -> tuple[int, int]:
    """Return the range of column indices without the blank columns at either side."""
    columns = grid.table.columns
    indices = range(len(columns))
    first, last = (
        next(i for i in order if not find_blank_cells(columns[i]).all())
        for order in (indices, reversed(indices))
    )
    return first, last + 1


def _select_matrix_rows(grid: CellGrid, column_count: int) -> CellGrid:
    """Drop blank lines and trailing empty rows, and require `column_count` cells in the rest."""
    is_blank, is_short = grid.find_blank_rows(), grid.find_short_rows(column_count)
    if (is_malformed := is_short & ~is_blank).any():
        short_row, full_row = int(np.argmax(is_malformed)), int(np.argmax(~is_short))
        raise ValueError(
            f"{grid.describe_row(short_row)} has {len(grid.get_row(short_row))} cells, "
            f"and {grid.describe_row(full_row)} has {len(grid.get_row(full_row))}"
        )
    is_empty_row = is_blank & ~is_short & (column_count > 1)
    is_empty_row[np.flatnonzero(~is_blank)[-1] :] = False
    if is_empty_row.any():
        warnings.warn(
            f"{grid.describe_row(int(np.argmax(is_empty_row)))} has only empty cells; "
            "it is read as a matrix row of missing entries",
            stacklevel=2,
        )
    return grid.select_rows(~is_blank | is_empty_row)


def _reject_empty_corner(matrix: Array, first_row: list[str], location: str) -> None:
    """Raise if the first cell is empty, and the rest of its row or column resembles labels."""
    if first_row[0] or min(matrix.shape) < 3:
        return
    is_sorted = [(np.diff(labels) > 0).all() for labels in (matrix[0, 1:], matrix[1:, 0])]
    is_long = [length > _MIN_LABEL_RUN_LENGTH for length in reversed(matrix.shape)]
    if all(is_sorted) or np.logical_and(is_sorted, is_long).any():
        raise ValueError(
            f"{location} starts with an empty cell and may be a header above an index column; "
            "set keys and values, or write NaN in that cell if it is a missing entry"
        )


def _reject_counter(matrix: Array, first_row: list[str], location: str, axis_name: str) -> None:
    """Raise if `first_row` has consecutive integers and the other rows have mostly fractions.

    If they have mostly integers too, warn only about a row that counts from 0, as pandas does.
    """
    if min(matrix.shape) < 2 or not re.fullmatch("[0-9]{1,9}", first_row[0]):
        return
    start = int(first_row[0])
    if not _is_counter(first_row, start) or (start and len(first_row) < _MIN_LABEL_RUN_LENGTH):
        return
    description = (
        f"{location} counts from {start} to {first_row[-1]} and may hold {axis_name} labels"
    )
    observed = matrix[1:][np.isfinite(matrix[1:])]
    if 2 * np.count_nonzero(observed % 1) > len(observed):
        raise ValueError(
            f"{description}; remove it, or write one of its numbers with decimals if it is data"
        )
    if start == 0 and len(first_row) > 2 and matrix[1, 0] != len(first_row):
        warnings.warn(f"{description}; it is read as data", stacklevel=2)
