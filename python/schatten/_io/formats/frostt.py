"""Sparse tensors in FROSTT's .tns format: each line has the indices of an entry and its value."""

import contextlib
import io
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._tensor.sparse_tensor import SparseTensor
from ..._validation.arrays import Array, as_float_array
from ..compressed_files import open_compressed
from ..source import Source, as_writable_array
from .frostt_header import MAX_HEADER_LINE_COUNT, Header, format_comment, parse_header

_WRITE_CHUNK_LINE_COUNT = 2**16
_MAX_INDEX = 2**53 - 1  # Indices are parsed as float64, since np.savetxt writes them as floats.
_SIZE_HEADER_HINT = "start the file with a line with the number of modes and one with their lengths"


@contextlib.contextmanager
def _open_text(path: Path) -> Iterator[IO[str]]:
    with open_compressed(path, "r") as file, io.TextIOWrapper(file, "utf-8-sig") as text:
        yield text


def _iterate_rows(file: IO[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each line that is neither blank nor a comment."""
    for line_number, line in enumerate(file, 1):
        fields = line.partition("#")[0].split()
        if fields and not fields[0].startswith("%"):
            yield line_number, fields


def read(path: Path, *, absent: Any = "zero") -> Source:
    """Read a SparseTensor, or an array from Tensor Toolbox's dense format."""
    with _open_text(path) as file:
        first_line = file.readline()
        file.seek(0)
        rows = list(itertools.islice(_iterate_rows(file), MAX_HEADER_LINE_COUNT + 1))
    header = parse_header(first_line, [fields for _, fields in rows])
    if len(rows) > header.line_count:
        first_line_number, first_fields = rows[header.line_count]
        entries = _read_numbers(path, first_line_number)
    elif header.shape and header.entry_count == 0:
        first_fields, entries = [], np.empty((0, len(header.shape) + 1))
    else:
        raise ValueError("it lists no entry")
    if header.is_dense:
        return Source(_reshape_dense_values(entries, header))
    _validate_entry_count(path, header, len(entries))
    indices, values = _split_entries(entries, header)
    coords = _convert_indices(indices, header)
    shape = header.shape or tuple(int(column.max()) + 1 for column in coords.T)
    absent = header.absent or absent
    tensor = SparseTensor(coords, values, shape, absent)
    if header.shape is None and first_fields[-1].isdecimal():
        _reject_ambiguous_entries(indices, values, tensor.nnz)
    return Source(tensor, missing_coords=coords[np.isnan(values)])


def _read_numbers(path: Path, first_line_number: int) -> Array:
    try:
        return np.loadtxt(path, skiprows=first_line_number - 1, ndmin=2, encoding="utf-8-sig")
    except ValueError:
        # NumPy counts rows and not lines, and rejects comments that start with "%".
        with _open_text(path) as file:
            rows = (row for row in _iterate_rows(file) if row[0] >= first_line_number)
            return np.loadtxt(_validate_rows(rows), ndmin=2)


def _validate_rows(rows: Iterator[tuple[int, list[str]]]) -> Iterator[str]:
    first_line_number, first_fields = first_row = next(rows)
    for line_number, fields in itertools.chain([first_row], rows):
        if len(fields) != len(first_fields):
            raise ValueError(
                f"line {line_number} has {len(fields)} fields, "
                f"and line {first_line_number} has {len(first_fields)}"
            )
        for field in fields:
            try:
                float(field)
            except ValueError:
                raise ValueError(f"{field[:40]!r} in line {line_number} is not a number") from None
        yield " ".join(fields)


def _reshape_dense_values(values: Array, header: Header) -> Array:
    shape = header.shape or ()
    if values.size != math.prod(shape):
        raise ValueError(
            f"it has {values.size:,} values, and its shape {shape} requires {math.prod(shape):,}"
        )
    return values.ravel().reshape(shape, order="F")


def _ends_with_partial_line(path: Path) -> bool:
    if path.suffix.lower() != ".tns":  # A decompressor detects truncation by itself.
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b"\r\n"


def _validate_entry_count(path: Path, header: Header, entry_count: int) -> None:
    if header.entry_count is None:
        return
    # `save` ends every line. A user may append entries to its file without updating the comment.
    is_saved = header.absent is not None
    if entry_count < header.entry_count or (is_saved and _ends_with_partial_line(path)):
        raise ValueError(
            f"it is truncated: it ends at entry {entry_count:,} of the {header.entry_count:,} "
            "that its header declares"
        )
    if entry_count > header.entry_count and not is_saved:
        raise ValueError(
            f"it has {entry_count:,} entries, and its header declares {header.entry_count:,}"
        )


def _split_entries(entries: Array, header: Header) -> tuple[Array, Array]:
    """Return the indices and the values, which are ones if the file has no value column."""
    field_count = entries.shape[1]
    mode_count = len(header.shape) if header.shape else max(field_count - 1, 1)
    if header.shape and field_count == mode_count:
        return entries, np.ones(len(entries))
    if field_count != mode_count + 1:
        raise ValueError(
            f"each entry has {field_count} fields; it must have {mode_count} indices and a value"
        )
    return entries[:, :-1], entries[:, -1]


def _reject_indices(indices: Array, is_invalid: Array, requirement: str) -> None:
    if is_invalid.any():
        row, mode = np.unravel_index(np.argmax(is_invalid), is_invalid.shape)
        raise ValueError(
            f"entry {row + 1} has the index {indices[row, mode]:.17g} in mode {mode}; {requirement}"
        )


def _convert_indices(indices: Array, header: Header) -> Array:
    """Return 0-based coordinates. The file's indices count from 1 unless they contain 0."""
    is_valid = (indices >= 0) & (indices <= _MAX_INDEX) & (indices == np.floor(indices))
    _reject_indices(indices, ~is_valid, "each must be an integer from 0 to 2^53 - 1")
    coords, is_zero = indices.astype(np.int64), indices == 0
    index_base = int(not is_zero.any()) if header.index_base is None else header.index_base
    if index_base == 1:
        coords -= 1
    if header.shape:
        _reject_indices(
            indices,
            (coords < 0) | (coords >= header.shape),
            f"it is outside the declared shape {header.shape} with indices from {index_base}",
        )
    elif index_base == 0 and not is_zero.any(axis=0).all():
        _reject_indices(
            indices,
            is_zero,
            "another mode has no index 0, so the indices may count from 0 or 1. "
            f"If all count from 0, {_SIZE_HEADER_HINT}",
        )
    return coords


def _reject_ambiguous_entries(indices: Array, values: Array, distinct_count: int) -> None:
    """Raise if an integer last column may not hold values, in a file without a header."""
    if 1 < values[0] == len(values) - 1 and (indices[0] >= indices.max(axis=0)).all():
        raise ValueError(
            "the first line may be an entry, or the shape and the number of entries; write its "
            f"value with a decimal point if it is an entry, or else {_SIZE_HEADER_HINT}"
        )
    if distinct_count < len(values) and ((values >= 0) & (values == np.floor(values))).all():
        order = np.lexsort(indices.T[::-1])
        is_duplicate = (np.diff(indices[order], axis=0) == 0).all(axis=1)
        first, second = order[np.argmax(is_duplicate) :][:2] + 1
        raise ValueError(
            f"entries {first} and {second} repeat their indices, so the last column may hold "
            f"indices and not values; {_SIZE_HEADER_HINT}"
        )


def write(path: Path, value: Any) -> None:
    """Write a SparseTensor, or the observed entries of an array, with indices from 1."""
    if not isinstance(value, SparseTensor):
        array = as_float_array(as_writable_array(value), "the tensor")
        is_observed = ~np.isnan(array)
        value = SparseTensor(np.argwhere(is_observed), array[is_observed], array.shape, "missing")
    line_format = "%d " * value.ndim + "%s\n"
    with open_compressed(path, "w") as file:
        file.write(format_comment(value.shape, value.absent, value.nnz).encode())
        for start in range(0, value.nnz, _WRITE_CHUNK_LINE_COUNT):
            chunk = slice(start, start + _WRITE_CHUNK_LINE_COUNT)
            fields = (*(value.coords[chunk] + 1).T.tolist(), value.values[chunk].tolist())
            file.write("".join(map(line_format.__mod__, zip(*fields, strict=True))).encode())
