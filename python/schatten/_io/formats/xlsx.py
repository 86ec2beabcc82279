"""Long tables and plain matrices in Excel workbooks, through openpyxl."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._interop.tables import Aggregate, Columns
from ..._runtime.optional_imports import require_extra
from ..source import Source

with require_extra("files"):
    import openpyxl
    import pyarrow as pa
    from openpyxl.cell.read_only import EMPTY_CELL

    from ..table_layouts import (
        ColumnSelection,
        ColumnUpdates,
        LongLayout,
        MatrixLayout,
    )
    from ..table_source import TableSource, as_long_table, as_plain_matrix
    from .cell_grid import MAX_PREVIEW_LINE_COUNT, CellGrid, Previews
    from .csv_values import TextOptions, is_number
    from .text_matrix import describe_text_row, find_matrix, parse_matrix
    from .text_table import find_header, parse_long_table
    from .xlsx_archive import save_workbook
    from .xlsx_cells import format_cell, set_cell_value

_MAX_SHEET_SHAPE = (2**20, 2**14)  # Excel's limits on rows and columns.


@dataclasses.dataclass(frozen=True)
class _Worksheet:
    """One sheet of a workbook that is stored in memory."""

    workbook_data: bytes
    name: str

    def iterate_rows(self, *, data_only: bool = True) -> Iterator[Sequence[Any]]:
        """Yield the cells of each row, with cached values if `data_only` and otherwise formulas."""
        with _open_workbook(self.workbook_data, read_only=True, data_only=data_only) as workbook:
            sheet = workbook[self.name]
            sheet.reset_dimensions()  # Some programs declare a range that omits cells.
            yield from sheet.iter_rows()


def _open_workbook(data: bytes, **options: bool) -> contextlib.closing[Any]:
    return contextlib.closing(openpyxl.load_workbook(io.BytesIO(data), **options))


def _create_grid(rows: Iterable[Sequence[Any]], options: TextOptions) -> CellGrid:
    text_rows = [[format_cell(cell.value, options) for cell in row] for row in rows]
    columns = itertools.zip_longest(*text_rows, fillvalue="")
    table = pa.table({str(i): pa.array(column, pa.string()) for i, column in enumerate(columns)})
    return CellGrid(table, np.arange(1, len(text_rows) + 1), "row")


def _select_sheet(
    path: Path, variable: str | None, selection: ColumnSelection, options: TextOptions
) -> tuple[_Worksheet, Previews]:
    """Return the sheet named `variable`, or else the only one with the requested kind of data."""
    data, previews = path.read_bytes(), {}
    with _open_workbook(data, read_only=True, data_only=True) as workbook:
        sheet_names = [sheet.title for sheet in workbook.worksheets]
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()
            if variable in (None, sheet.title):
                rows = itertools.islice(sheet.iter_rows(), MAX_PREVIEW_LINE_COUNT)
                if preview := _create_grid(rows, options).to_preview():
                    previews[sheet.title] = {"": preview}

    def compute_score(preview: Previews) -> tuple[int, bool]:
        numeric_row_count = sum(any(map(is_number, row.cells)) for row in preview[""])
        return find_header(preview, selection.names).match_count, numeric_row_count > 1

    scores = {name: compute_score(preview) for name, preview in previews.items()}
    candidates = [name for name, score in scores.items() if score == max(scores.values())]
    if len(candidates) == 1:
        return _Worksheet(data, candidates[0]), previews[candidates[0]]
    if candidates:
        raise ValueError(f"several sheets contain data; set variable to one of {candidates}")
    if variable is None:
        raise ValueError("it contains no data")
    raise ValueError(f"variable={variable!r} must name a nonempty sheet among {sheet_names}")


def _reject_uncached_formulas(
    sheet: _Worksheet, rows: list[Sequence[Any]], first_row_number: int, columns: Container[int]
) -> None:
    """Raise for a formula without a cached value in `columns`, which would appear to be empty."""
    empty_cells = {
        cell.coordinate
        for row in rows[first_row_number - 1 :]
        for i, cell in enumerate(row)
        if cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n" and i in columns
    }
    for row in sheet.iterate_rows(data_only=False) if empty_cells else ():
        for cell in row:
            if cell.data_type == "f" and cell.coordinate in empty_cells:
                raise ValueError(
                    f"cell {cell.coordinate} has a formula without a cached value; "
                    "open and save the workbook in a spreadsheet application to calculate it"
                )


def _reject_error_values(rows: list[Sequence[Any]], key_columns: Container[int]) -> None:
    for row in rows:
        for i, cell in enumerate(row):
            if cell.data_type == "e" and i in key_columns:
                raise ValueError(f"cell {cell.coordinate} is a key, but has the error {cell.value}")


class WorkbookSource(TableSource):
    """A worksheet whose workbook is copied with its other cells, sheets and styles."""

    def __init__(self, layout: LongLayout | MatrixLayout, sheet: _Worksheet) -> None:
        super().__init__(layout)
        self._sheet = sheet

    def write(self, path: Path, updates: ColumnUpdates) -> None:
        with _open_workbook(self._sheet.workbook_data, rich_text=True) as workbook:
            sheet = workbook[self._sheet.name]
            self._replace_used_formulas(sheet)
            edits = (array.tolist() for array in self.layout.find_cell_edits(updates))
            for row_number, column_index, number in zip(*edits, strict=True):
                set_cell_value(sheet.cell(row_number, column_index + 1), number)
            for worksheet in workbook.worksheets:
                for cell in itertools.chain.from_iterable(worksheet.iter_rows()):
                    if isinstance(cell.value, float):  # Preserves all 17 digits.
                        set_cell_value(cell, cell.value)
            save_workbook(workbook, path)

    def _replace_used_formulas(self, sheet: Any) -> None:
        """Replace formulas among the keys and values by their cached values.

        openpyxl saves a formula without its cached value, so the copy could not be read otherwise.
        """
        row_numbers, column_indices = self.layout.get_used_cells()
        cells = (sheet.cell(r, i + 1) for r in row_numbers.tolist() for i in column_indices)
        if formula_cells := [cell for cell in cells if cell.data_type == "f"]:
            rows = list(self._sheet.iterate_rows())
            for cell in formula_cells:
                set_cell_value(cell, rows[cell.row - 1][cell.column - 1].value)


def read_column_names(
    path: Path, *, variable: str | None = None, missing: Sequence[float | str] = (), **_: Any
) -> list[str] | None:
    """Return the names in the header, or None for a plain matrix."""
    options = TextOptions(missing, None, None)
    previews = _select_sheet(path, variable, ColumnSelection([], [], None), options)[1]
    return None if find_matrix(previews, options) else find_header(previews, []).names


def read(
    path: Path,
    *,
    variable: str | None = None,
    keys: Columns | None = None,
    values: Columns | None = None,
    aggregate: Aggregate = None,
    missing: Sequence[float | str] = (),
    decimal: str | None = None,
    date_format: str | None = None,
) -> Source:
    """Read a long table, or a plain matrix if neither `keys` nor `values` is given."""
    selection = ColumnSelection.from_arguments(keys, values, aggregate)
    options = TextOptions(missing, decimal, date_format)
    sheet, previews = _select_sheet(path, variable, selection, options)
    rows = list(sheet.iterate_rows())
    layout: LongLayout | MatrixLayout
    if not selection.is_empty:
        header = find_header(previews, selection.names)
        indices = selection.find_column_indices(header.names)
        _reject_uncached_formulas(sheet, rows, header.line_number, set(indices.values()))
        _reject_error_values(rows[header.line_number :], {indices[key] for key in selection.keys})
        # Cells to the right of the header are notes, since a worksheet has no shifted cells.
        grid = _create_grid((row[: len(header.names)] for row in rows), options)
        grid = grid.slice_rows(header.line_number - 1)
        layout = parse_long_table(lambda _: grid, header, selection, options)[0]
    elif origin := find_matrix(previews, options):
        grid = _create_grid(rows, options)
        _reject_uncached_formulas(sheet, rows, 1, range(grid.table.num_columns))
        layout = parse_matrix(grid.slice_rows(origin.line_number - 1), origin, options)[0]
    else:
        raise ValueError(describe_text_row(previews, options, "row"))
    return Source(None, variable=sheet.name, rows=WorkbookSource(layout, sheet))


def write(path: Path, value: Any, *, variable: str = "tensor") -> None:
    """Write an unlabelled matrix as it is, and any other value as a long table."""
    rows: Iterable[Iterable[Any]]
    if (matrix := as_plain_matrix(value)) is not None:
        shape = matrix.shape
        # Empty cells at the border would not be part of the matrix when it is read.
        rows = (["NaN" if np.isnan(number) else number for number in row] for row in matrix)
    else:
        table = as_long_table(value)
        shape = (len(table) + 1, table.shape[1])
        rows = itertools.chain([table.columns], table.itertuples(index=False, name=None))
    if np.greater(shape, _MAX_SHEET_SHAPE).any():
        raise ValueError(
            f"the table has shape {shape}, and a worksheet is limited to {_MAX_SHEET_SHAPE}; "
            "use .csv or .parquet"
        )
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = variable
    for row_number, row in enumerate(rows, 1):
        for column_number, cell_value in enumerate(row, 1):
            set_cell_value(sheet.cell(row_number, column_number), cell_value)
    save_workbook(workbook, path)
