"""NumPy's .npy files, which are read as memory maps."""

import math
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ..._validation.arrays import as_numeric_array
from ..atomic_write import open_output_file
from ..source import Source, as_writable_array


def read_header(file: IO[bytes], file_size: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape and dtype, after checking that `file_size` bytes can hold the array."""
    if npy_format.read_magic(file) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(file)
    expected_size, data_size = math.prod(shape) * dtype.itemsize, file_size - file.tell()
    if expected_size > data_size and not dtype.hasobject:
        raise ValueError(
            f"the file is truncated: the header declares shape {shape}, or {expected_size:,} "
            f"bytes, and {data_size:,} bytes follow it"
        )
    return shape, dtype


def read(path: Path) -> Source:
    with path.open("rb") as file:
        _, dtype = read_header(file, path.stat().st_size)
    as_numeric_array(np.empty(0, dtype), "the array")
    return Source(np.load(path, mmap_mode="r"))


def write(path: Path, value: Any) -> None:
    with open_output_file(path) as file:
        np.save(file, as_writable_array(value, allow_complex=True))
