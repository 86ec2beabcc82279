"""Long tables and plain matrices in delimited text files, which may be compressed."""

import codecs
import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._interop.tables import Aggregate, Columns
from ..._runtime.optional_imports import require_extra
from ..compressed_files import get_content_suffix, open_compressed
from ..source import Source
from ..table_layouts import (
    ColumnSelection,
    ColumnUpdates,
    LongLayout,
    MatrixLayout,
)
from ..table_source import TableSource, as_long_table, as_plain_matrix

with require_extra("labels"):
    import pandas as pd

    from .csv_keys import escape_formulas
    from .csv_parser import DelimitedText, parse_previews
    from .csv_patch import patch_cells
    from .csv_values import TextOptions
    from .text_matrix import describe_text_row, find_matrix, parse_matrix
    from .text_table import find_header, parse_long_table

_SEPARATOR_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}
# "#" or "%" at the start of a line or after a blank, except in error values such as #N/A or #REF!.
# A percent sign that ends a cell, as in "5 %", is a unit.
_COMMENT = re.compile(
    rb"[#%](?:(?<![^\r\n].)|(?<=[ \t]#)|(?<=[ \t]%)(?= *[A-Za-z]))"
    rb"(?!(?i:N/A)|[A-Z/0]+[!?])[^\r\n]*"
)


@dataclasses.dataclass(frozen=True)
class _TextFile:
    """The content of a text file in UTF-8, with what is needed to restore its encoding."""

    data: bytes
    byte_order_mark: bytes
    encoding: str
    suffix: str

    @classmethod
    def read(cls, path: Path, encoding: str) -> _TextFile:
        with open_compressed(path, "r") as file:
            data = file.read()
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"byte {error.start} is not {encoding} text; "
                "set encoding, for example to 'cp1252' or 'utf-16'"
            ) from None
        data = data if encoding == "utf-8" else text.encode()
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        return cls(data.removeprefix(mark), mark, encoding, get_content_suffix(path))

    def blank_comments(self) -> bytes:
        """Return `data` with comments replaced by spaces, which preserves the byte offsets."""
        return _COMMENT.sub(lambda comment: b" " * len(comment[0]), self.data)


class CsvSource(TableSource):
    """A text file whose copy differs from it only in the updated cells."""

    def __init__(
        self, layout: LongLayout | MatrixLayout, file: _TextFile, text: DelimitedText, decimal: str
    ) -> None:
        super().__init__(layout)
        self._file, self._text, self._decimal = file, text, decimal

    def write(self, path: Path, updates: ColumnUpdates) -> None:
        file, suffix, separator = self._file, get_content_suffix(path), self._text.separator
        if suffix != file.suffix and _SEPARATOR_BY_SUFFIX.get(suffix, separator) != separator:
            write(path, self.layout.apply_updates(updates))
            return
        edits = self.layout.find_cell_edits(updates)
        data = file.byte_order_mark + patch_cells(file.data, self._text, self._decimal, edits)
        with open_compressed(path, "w") as output:
            output.write(data.decode().encode(file.encoding))


def read_column_names(
    path: Path, *, encoding: str = "utf-8", missing: Sequence[float | str] = (), **_: Any
) -> list[str] | None:
    """Return the names in the header, or None for a plain matrix."""
    file = _TextFile.read(path, encoding)
    if find_matrix(parse_previews(file.blank_comments()), TextOptions(missing, None, None)):
        return None
    return find_header(parse_previews(file.data), []).names


def read(
    path: Path,
    *,
    keys: Columns | None = None,
    values: Columns | None = None,
    aggregate: Aggregate = None,
    missing: Sequence[float | str] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8",
) -> Source:
    """Read a long table, or a plain matrix if neither `keys` nor `values` is given."""
    selection = ColumnSelection.from_arguments(keys, values, aggregate)
    options = TextOptions(missing, decimal, date_format)
    file = _TextFile.read(path, encoding)
    if selection.is_empty:
        return Source(None, rows=_read_matrix(file, options))
    return Source(None, rows=_read_long_table(file, selection, options))


def _read_long_table(
    file: _TextFile, selection: ColumnSelection, options: TextOptions
) -> CsvSource:
    header = find_header(parse_previews(file.data), selection.names)
    selection.find_column_indices(header.names)  # A wrong name takes precedence over other errors.
    text = DelimitedText(file.data, header.separator, header.line_number)
    options = dataclasses.replace(options, separator=header.separator)
    read_grid = functools.partial(text.parse_cells, len(header.names))
    layout, decimal = parse_long_table(read_grid, header, selection, options)
    return CsvSource(layout, file, text, decimal)


def _read_matrix(file: _TextFile, options: TextOptions) -> CsvSource:
    data = file.blank_comments()
    previews = parse_previews(data)
    origin = find_matrix(previews, options)
    if origin is None:
        raise ValueError(
            f"{describe_text_row(previews, options, 'line')}. Start a title line with #"
        )
    text = DelimitedText(data, origin.separator, origin.line_number)
    options = dataclasses.replace(options, separator=origin.separator)
    layout, decimal = parse_matrix(text.parse_cells(), origin, options)
    return CsvSource(layout, file, text, decimal)


def write(path: Path, value: Any) -> None:
    """Write a long table. An unlabelled matrix in a .txt or .dat file has no header or keys."""
    separator = _SEPARATOR_BY_SUFFIX.get(get_content_suffix(path))
    allows_matrix = separator is None or isinstance(value, MatrixLayout)
    matrix = as_plain_matrix(value) if allows_matrix else None
    with open_compressed(path, "w") as file:
        if matrix is not None:
            # Floats have a decimal point, so that no row or column is mistaken for labels.
            table = pd.DataFrame(matrix)
            if matrix.dtype.kind != "f":
                table = table.astype(object).map(lambda number: f"{number:d}.0")
            table.to_csv(
                file, sep=separator or " ", header=False, index=False, na_rep="NaN", mode="wb"
            )
            return
        table = as_long_table(value)
        for column_index, dtype in enumerate(table.dtypes):
            if dtype.kind not in "biufmM":
                table.isetitem(column_index, escape_formulas(table.iloc[:, column_index]))
        header = escape_formulas(pd.Series(table.columns)).tolist()
        table.to_csv(file, sep=separator or "\t", header=header, index=False, mode="wb")
