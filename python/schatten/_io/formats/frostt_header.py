"""The optional headers with which the dialects of .tns declare a shape and an entry count."""

import dataclasses
import re
from collections.abc import Sequence

# FROSTT has no header, so `save` records the shape in a comment, which other readers skip.
_SAVED_COMMENT = re.compile(
    r"# shape ([0-9 ]+); absent entries are (zero|missing)(?:; ([0-9]+) listed)?"
)
_INDEX_BASE_BY_FLAG = {"indices-start-at-zero": 0, "indices-start-at-one": 1}  # GenTen's flags

MAX_HEADER_LINE_COUNT = 4


@dataclasses.dataclass(frozen=True)
class Header:
    """What a file declares about its tensor. None stands for an undeclared field."""

    line_count: int = 0
    """The number of header lines, without blank lines and comments."""
    shape: tuple[int, ...] | None = None
    entry_count: int | None = None
    index_base: int | None = None
    absent: str | None = None
    is_dense: bool = False
    """Whether all values follow in column-major order, without indices."""


def format_comment(shape: Sequence[int], absent: str, entry_count: int) -> str:
    """Return the first line of a saved file."""
    lengths = " ".join(map(str, shape))
    return f"# shape {lengths}; absent entries are {absent}; {entry_count} listed\n"


def parse_header(first_line: str, rows: list[list[str]]) -> Header:
    """Parse the header, given the first line and the fields of the leading non-comment lines."""
    if comment := _SAVED_COMMENT.match(first_line):
        entry_count = int(comment[3]) if comment[3] else None
        return Header(0, tuple(map(int, comment[1].split())), entry_count, 1, comment[2])
    if first_line.startswith("%%MatrixMarket"):
        raise ValueError("it is a Matrix Market file; read it with scipy.io.mmread")
    if rows and rows[0][0] in ("sptensor", "tensor", "ktensor", "matrix"):
        return _parse_tensor_toolbox_header(rows)
    if header := _parse_size_header(rows):
        return header
    if len(rows) > 1 and 1 < len(rows[0]) == len(rows[1]) - 1 and _are_counts(rows[0]):
        return Header(1, tuple(map(int, rows[0])))
    return Header()


def _are_counts(fields: list[str]) -> bool:
    return all(field.isdecimal() for field in fields)


def _parse_size_header(rows: list[list[str]]) -> Header | None:
    """Parse the mode count and the shape. The entry count may follow either of them."""
    if len(rows) < 2 or len(rows[0]) > 2 or not _are_counts(rows[0] + rows[1]):
        return None
    mode_count, *entry_counts = map(int, rows[0])
    shape, next_row = tuple(map(int, rows[1])), rows[2] if len(rows) > 2 else []
    if len(shape) != mode_count or len(rows[0]) == len(shape) == len(next_row):
        return None  # In the second case all lines have equal length, so they are entries.
    if entry_counts:
        return Header(2, shape, entry_counts[0])
    if len(next_row) == 1 and _are_counts(next_row):
        return Header(3, shape, int(next_row[0]))
    return Header(2, shape)


def _parse_tensor_toolbox_header(rows: list[list[str]]) -> Header:
    kind, *flags = rows[0]
    if kind not in ("sptensor", "tensor"):
        raise ValueError(
            f"it holds a Tensor Toolbox {kind}; only sptensor and tensor are supported"
        )
    header = _parse_size_header(rows[1:3] if kind == "tensor" else rows[1:])
    if header is None or not set(flags) <= _INDEX_BASE_BY_FLAG.keys():
        raise ValueError(
            f"{' '.join(rows[0])!r} must be followed by a line with the number of modes "
            "and a line with their lengths"
        )
    return dataclasses.replace(
        header,
        line_count=header.line_count + 1,
        index_base=_INDEX_BASE_BY_FLAG[flags[0]] if flags else None,
        is_dense=kind == "tensor",
    )
