"""Splits delimited text into cells with Arrow, and locates those cells in the original bytes.

Arrow accepts unbalanced quotes, takes a quote after padding literally, and reports neither line
numbers nor byte offsets. `DelimitedText` supplies these around it.
"""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..._validation.arrays import Array
from .cell_grid import MAX_PREVIEW_LINE_COUNT, WHITESPACE, CellGrid, Previews

_SEPARATORS = (",", ";", "\t", "|", WHITESPACE)
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_MAX_PREVIEW_BYTES = 2**17  # Bounds the cost of trying every separator on a very wide matrix.
# Arrow requires each row to fit in one block, and allocates an array for each block and column.
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 2**20, 2**30, 2**12


def find_line_offset(data: bytes, line_number: int) -> int:
    """Return the byte offset at which a line, counted from 1, starts, or else `len(data)`."""
    if line_number == 1:
        return 0
    line_break = next(itertools.islice(_LINE_BREAK.finditer(data), line_number - 2, None), None)
    return line_break.end() if line_break else len(data)


def _count_line_breaks(data: bytes) -> int:
    return len(_LINE_BREAK.findall(data))


def parse_previews(data: bytes) -> Previews:
    """Parse the leading lines of `data` with each separator that occurs in them."""
    first_character = re.search(rb"\S", data)
    start = first_character.start() if first_character else len(data)
    line_number = _count_line_breaks(data[:start]) + 1
    end = find_line_offset(data, line_number + MAX_PREVIEW_LINE_COUNT)
    if line_break := _LINE_BREAK.search(data, start + _MAX_PREVIEW_BYTES, end):
        end = line_break.end()
    head = data[:end] + b"\n"
    return {
        separator: DelimitedText(head, separator, is_strict=False).parse_cells().to_preview()
        for separator in _SEPARATORS
        if separator in (",", WHITESPACE) or separator.encode() in head
    }


@dataclasses.dataclass
class _QuoteIrregularities:
    """The exceptions to the rule that quotes enclose entire cells on a single line."""

    literal_offsets: list[int] = dataclasses.field(default_factory=list)
    """The quotes that neither open nor close a cell, as in `5" disk`."""
    ignored_offsets: list[int] = dataclasses.field(default_factory=list)
    """The bytes to hide from Arrow, such as the padding before an opening quote."""
    has_multiline_cells: bool = False


class DelimitedText:
    """UTF-8 text with a known separator.

    Parameters
    ----------
    first_line_number
        The line of `data` at which parsing starts, counted from 1.
    is_strict
        Whether an unbalanced quote raises a ValueError. Otherwise it is ignored.
    """

    def __init__(
        self, data: bytes, separator: str, first_line_number: int = 1, *, is_strict: bool = True
    ) -> None:
        self.separator, self._first_line_number = separator, first_line_number
        self._offset = find_line_offset(data, first_line_number)
        self._data = data[self._offset :]
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._delimiters = (b" \t" if separator == WHITESPACE else separator.encode()) + b"\r\n"
        self._irregularities = self._scan_quotes(is_strict)

    def parse_cells(self, column_count: int = 0, column_indices: Collection[int] = ()) -> CellGrid:
        """Parse every row. Both parameters are optional, and only save time.

        Parameters
        ----------
        column_count
            The expected number of cells in a row.
        column_indices
            The columns that the caller requires. The other columns may be null, unless a row is
            blank in the required columns or does not have `column_count` cells.
        """
        buffer = self._create_buffer()
        try:
            grid = self._parse_buffer(buffer, column_count or self._count_columns(), column_indices)
        except pa.ArrowInvalid:  # A row has more cells than expected.
            return self._parse_buffer(buffer, self._count_columns())
        if column_indices and (grid.find_blank_rows() | grid.find_short_rows(column_count)).any():
            return self._parse_buffer(buffer, column_count)
        return grid

    def find_cell_spans(self, line_numbers: Array, column_indices: Array) -> tuple[Array, Array]:
        """Return the start and end offsets in `data` of the given cells, without their padding."""
        all_starts, all_ends = self._cell_spans
        row_starts = self._line_starts[line_numbers - self._first_line_number]
        cell_indices = np.searchsorted(all_starts, row_starts) + column_indices
        starts, ends = all_starts[cell_indices], all_ends[cell_indices]
        for offsets, step in ((ends, -1), (starts, 1)):
            active = np.arange(len(offsets))
            while len(active := active[starts[active] < ends[active]]):
                active = active[self._bytes[offsets[active] + min(step, 0)] == ord(" ")]
                offsets[active] += step
        return self._offset + starts, self._offset + ends

    def _create_buffer(self) -> pa.Buffer:
        """Return the input for Arrow, without the empty lines at the end."""
        buffer = pa.py_buffer(self._normalize_bytes())
        end = len(buffer)
        while end > 1 and buffer[end - 1] in b"\r\n" and buffer[end - 2] in b"\r\n":
            end -= 1
        return buffer[:end]

    def _parse_buffer(
        self, buffer: pa.Buffer, column_count: int, column_indices: Collection[int] = ()
    ) -> CellGrid:
        names = list(map(str, range(column_count)))
        # The last column reveals short rows.
        included_names = {str(i) for i in (*column_indices, column_count - 1)}
        block_size = max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * column_count)
        table = csv.read_csv(
            buffer,
            csv.ReadOptions(column_names=names, block_size=min(block_size, _MAX_BLOCK_BYTES)),
            csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self._irregularities.has_multiline_cells,
                ignore_empty_lines=False,
                pad_short_rows=True,
            ),
            csv.ConvertOptions(
                default_column_type=pa.string(),
                include_columns=list(included_names) if column_indices else [],
                check_utf8=False,
            ),
        )
        if column_indices:
            nulls = pa.nulls(len(table), pa.string())
            table = pa.table({n: table[n] if n in included_names else nulls for n in names})
        if self._irregularities.has_multiline_cells:
            line_indices = np.flatnonzero(self._is_unquoted(self._line_starts))[: len(table)]
        else:
            line_indices = np.arange(len(table))
        return CellGrid(table, self._first_line_number + line_indices)

    def _scan_quotes(self, is_strict: bool) -> _QuoteIrregularities:
        data, irregularities = self._data, _QuoteIrregularities()
        content = b"[^%s]" % re.escape(self._delimiters)
        regular_cells = re.compile(rb'(?:[^"]*+(?<!%s)"[^"\r\n]*+"(?!%s))*+' % (content, content))
        quoted_cell = re.compile(rb'"(?:[^"]++|"")*+" *?(?!%s)' % content)
        offset = 0
        while (offset := data.find(b'"', offset)) >= 0:
            if (match := regular_cells.match(data, offset)) and match.end() > offset:
                offset = match.end()
                continue
            cell_start = offset
            while self.separator != WHITESPACE and data[cell_start - 1 : cell_start] == b" ":
                cell_start -= 1
            if cell_start == 0 or data[cell_start - 1] in self._delimiters:
                if match := quoted_cell.match(data, offset):
                    irregularities.ignored_offsets += range(cell_start, offset)
                    irregularities.has_multiline_cells |= bool(_LINE_BREAK.search(match[0]))
                    offset = match.end()
                    continue
                if is_strict:
                    line_number = self._first_line_number + _count_line_breaks(data[:offset])
                    raise ValueError(
                        f"line {line_number} is not valid CSV: a quoted cell has no closing quote "
                        "before a separator or a line end"
                    )
                irregularities.ignored_offsets += range(offset, self._skip_quotes(offset))
            irregularities.literal_offsets += range(offset, offset := self._skip_quotes(offset))
        return irregularities

    def _skip_quotes(self, offset: int) -> int:
        while self._data[offset : offset + 1] == b'"':
            offset += 1
        return offset

    def _normalize_bytes(self) -> bytes | Array:
        """Return the text without ignored bytes, and with one byte for each separator."""
        ignored_offsets = self._irregularities.ignored_offsets
        if self.separator != WHITESPACE:
            return np.delete(self._bytes, ignored_offsets) if ignored_offsets else self._data
        is_kept = ~self._find_unquoted(b" \t")
        is_kept[ignored_offsets] = False
        cell_starts = self._cell_spans[0]
        first_cells = self._find_first_cells()
        separator_offsets = np.delete(cell_starts, first_cells[first_cells < len(cell_starts)]) - 1
        is_kept[separator_offsets] = True
        normalized = self._bytes.copy()
        normalized[separator_offsets] = ord(WHITESPACE)
        # Deleting the blanks between CR and LF would merge two line breaks into one.
        is_lone_return = (self._bytes[:-1] == ord("\r")) & (self._bytes[1:] != ord("\n"))
        normalized[:-1][is_lone_return] = ord("\n")
        return normalized[is_kept]

    def _count_columns(self) -> int:
        """Return an upper bound on the number of cells in a row."""
        cell_counts = np.diff(self._find_first_cells(), append=len(self._cell_spans[0]))
        return int(cell_counts.max(initial=1))

    def _find_first_cells(self) -> Array:
        """Return the index into `_cell_spans` of the first cell of each row."""
        row_starts = self._line_starts[self._is_unquoted(self._line_starts)]
        return np.searchsorted(self._cell_spans[0], row_starts)

    def _is_unquoted(self, offsets: Array) -> Array:
        is_unquoted: Array = np.searchsorted(self._quote_offsets, offsets) % 2 == 0
        return is_unquoted

    def _find_unquoted(self, characters: bytes) -> Array:
        """Return a mask of the bytes that are among `characters` and outside quoted cells."""
        mask: Array = functools.reduce(np.logical_or, (self._bytes == code for code in characters))
        if len(self._quote_offsets):
            offsets = np.flatnonzero(mask)
            mask[offsets] = self._is_unquoted(offsets)
        return mask

    @functools.cached_property
    def _quote_offsets(self) -> Array:
        is_quote = self._bytes == ord('"')
        is_quote[self._irregularities.literal_offsets] = False
        return np.flatnonzero(is_quote)

    @functools.cached_property
    def _line_starts(self) -> Array:
        is_line_end = self._bytes == ord("\n")
        is_line_end[:-1] |= (self._bytes[:-1] == ord("\r")) & ~is_line_end[1:]
        return np.append(0, np.flatnonzero(is_line_end) + 1)

    @functools.cached_property
    def _cell_spans(self) -> tuple[Array, Array]:
        """The start and end offsets of all cells. An empty span may lie between CR and LF."""
        is_delimiter = self._find_unquoted(self._delimiters)
        if self.separator == WHITESPACE:
            edges = np.flatnonzero(np.diff(is_delimiter, prepend=True, append=True))
            return edges[::2].copy(), edges[1::2]
        offsets = np.flatnonzero(is_delimiter)
        return np.append(0, offsets + 1), np.append(offsets, len(self._bytes))
