"""The cells of a delimited text file or a worksheet as text, with their locations."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from ..._validation.arrays import Array

WHITESPACE = " "
"""The separator that stands for any run of spaces and tabs."""

MAX_PREVIEW_LINE_COUNT = 100
"""The number of leading lines that are searched for a header or the start of a matrix."""


class PreviewRow(NamedTuple):
    line_number: int
    cells: list[str]
    """Stripped of whitespace, and without trailing empty cells. At least one is nonempty."""


type Previews = Mapping[str, list[PreviewRow]]
"""The leading nonblank rows of a file, under each separator that it may have."""


@dataclasses.dataclass(frozen=True)
class Cells:
    """A sequence of cells that can be located in error messages."""

    text: pd.Series
    locate: Callable[[int], str]
    """Maps an index label of `text` to a location such as "line 2, column 'x'"."""

    @classmethod
    def from_arrow(cls, text: pa.Array | pa.ChunkedArray, locate: Callable[[int], str]) -> Cells:
        return cls(pd.Series(pd.arrays.ArrowExtensionArray(text)), locate)

    def strip(self) -> Cells:
        """Return the cells in pandas' string type, without surrounding whitespace."""
        return Cells(self.text.astype("string").str.strip(), self.locate)

    def describe_first(self, mask: pd.Series) -> str:
        """Return the text and location of the first cell for which `mask` is true."""
        index = mask.idxmax()
        return f"{self.text[index]!r} in {self.locate(index)},"


def find_blank_cells(column: pa.ChunkedArray) -> Array:
    """Return a mask of the cells that are absent, empty or whitespace."""
    mask = compute.or_(
        compute.equal(compute.binary_length(column), 0), compute.utf8_is_space(column)
    )
    is_blank: Array = mask.fill_null(True).to_numpy()
    return is_blank


@dataclasses.dataclass(frozen=True)
class CellGrid:
    """Rows of cells. A null marks a cell beyond the end of its row."""

    table: pa.Table
    line_numbers: Array
    """The line on which each row starts, counted from 1."""
    line_term: str = "line"
    """What error messages call a line: "line" in a text file, "row" in a worksheet."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def describe_row(self, row_index: int) -> str:
        return f"{self.line_term} {self.line_numbers[row_index]}"

    def get_row(self, row_index: int) -> list[str]:
        cells = (column[row_index].as_py() for column in self.table.columns)
        return [cell for cell in cells if cell is not None]

    def select_rows(self, mask: Array) -> CellGrid:
        if mask.all():
            return self
        return CellGrid(self.table.filter(mask), self.line_numbers[mask], self.line_term)

    def slice_rows(self, start: int) -> CellGrid:
        return CellGrid(self.table[start:], self.line_numbers[start:], self.line_term)

    def find_blank_rows(self, first_column_index: int = 0) -> Array:
        """Return a mask of the rows whose cells are all blank from `first_column_index` on."""
        is_blank = np.ones(len(self), bool)
        for column in self.table.columns[first_column_index:]:
            if not is_blank.any():
                break
            if column.null_count == len(self):
                continue
            candidates = column if is_blank.all() else column.filter(is_blank)
            is_blank[np.flatnonzero(is_blank)] = find_blank_cells(candidates)
        return is_blank

    def find_short_rows(self, column_count: int) -> Array:
        """Return a mask of the rows that have fewer than `column_count` cells."""
        is_short: Array = self.table.column(column_count - 1).is_null().to_numpy()
        return is_short

    def to_preview(self) -> list[PreviewRow]:
        rows = []
        columns = [column.to_pylist() for column in self.table.columns]
        for line_number, *row in zip(self.line_numbers.tolist(), *columns, strict=True):
            cells = [(cell or "").strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(PreviewRow(line_number, cells))
        return rows
