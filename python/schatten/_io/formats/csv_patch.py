"""Replaces the numbers in some cells of delimited text, and preserves every other byte."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..._validation.arrays import Array
from ..table_layouts import CellEdits
from .csv_parser import DelimitedText


def patch_cells(data: bytes, text: DelimitedText, decimal: str, edits: CellEdits) -> bytes:
    """Return `data` with `edits` applied. `text` must have the same byte offsets as `data`."""
    if not len(edits.numbers):
        return data
    spans = np.column_stack(text.find_cell_spans(edits.line_numbers, edits.column_indices))
    order = np.argsort(spans[:, 0], kind="stable")
    offsets = np.concatenate([[0], spans[order].ravel(), [len(data)]], dtype=np.int64)
    # The segments alternate between preserved text and replaced cells.
    segments = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)
    )
    segment_indices = np.arange(len(segments))
    segment_indices[1::2] = len(segments) + order
    new_cells = _format_numbers(edits.numbers, text.separator, decimal)
    patched = pa.concat_arrays([segments, new_cells]).take(segment_indices)
    patched_list = pa.LargeListArray.from_arrays([0, len(patched)], patched)
    joined = compute.binary_join(patched_list, pa.scalar("", pa.large_string()))
    return bytes(joined[0].as_buffer())


def _format_numbers(numbers: Array, separator: str, decimal: str) -> pa.Array:
    """Return the shortest text of each number that parses to the same value."""
    cells = pa.array(numbers).cast(pa.large_string())
    if decimal == ".":
        return cells
    cells = compute.replace_substring(cells, ".", ",")
    return compute.replace_substring_regex(cells, ".*,.*", r'"\0"') if separator == "," else cells
