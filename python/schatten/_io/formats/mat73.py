"""MAT-files of version 7.3, which are HDF5 files, through h5py.

HDF5 lists the axes of MATLAB's Fortran-ordered arrays in reverse.
"""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_numeric_array
from ..atomic_write import open_output_file
from ..source import combine_complex_parts, require_array_memory
from .mat_values import (
    CLASS_DTYPES,
    TOOLBOX_CLASSES,
    TOOLBOX_SHAPE,
    MatArray,
    cast_to_class,
    convert_sparse_matrix,
    convert_toolbox_object,
    format_element_name,
)

with require_extra("files"):
    import h5py

_FILE_HEADER = b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM"
_USER_BLOCK_SIZE = 512


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[list[MatArray]]:
    """Yield the arrays, which can be read until the context ends."""
    with h5py.File(path, "r") as file:
        # The groups #refs# and #subsystem# hold the elements of cells and of opaque objects.
        names = [name for name in file if not name.startswith("#")]
        yield [array for name in names for array in _walk_item(name, file[name])]


def _get_class(item: Any) -> str:
    name = item.attrs.get("MATLAB_class", "")
    return str(name.decode() if isinstance(name, bytes) else name)


def _dereference_elements(item: Any) -> list[Any]:
    return [item.file[reference] for reference in item[()].ravel()]


def _get_sparse_shape(group: Any) -> tuple[int, int]:
    return int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1


def _walk_item(name: str, item: Any) -> Iterator[MatArray]:
    class_name, read = _get_class(item), functools.partial(_read_item, item)
    if item.attrs.get("MATLAB_empty") or class_name == "function_handle":
        return
    if "MATLAB_sparse" in item.attrs:
        yield MatArray(name, _get_sparse_shape(item), read)
    elif class_name in TOOLBOX_CLASSES:
        yield MatArray(name, TOOLBOX_SHAPE, read)
    elif isinstance(item, h5py.Group):
        for field, member in item.items():
            # Each field of a struct array is an array of references without a class.
            is_array = not _get_class(member) and getattr(member, "dtype", None) == h5py.ref_dtype
            elements = _dereference_elements(member) if is_array else [member]
            for index, element in enumerate(elements):
                element_name = format_element_name(name, index, len(elements))
                yield from _walk_item(f"{element_name}.{field}", element)
    elif class_name == "cell":
        for index, element in enumerate(_dereference_elements(item)):
            yield from _walk_item(f"{name}{{{index + 1}}}", element)
    elif class_name in CLASS_DTYPES:
        yield MatArray(name, item.shape[::-1], read)


def _read_numbers(dataset: Any) -> Array:
    require_array_memory(dataset.shape[::-1], dataset.dtype.itemsize)
    return as_numeric_array(combine_complex_parts(dataset[()]), "the array")


def _read_item(item: Any) -> Any:
    class_name = _get_class(item)
    if "MATLAB_sparse" in item.attrs:
        # A matrix of zeros has neither values nor row indices.
        values, rows, column_starts = (
            _read_numbers(item[name]) if name in item else np.empty(0)
            for name in ("data", "ir", "jc")
        )
        parts = cast_to_class(values, class_name), rows.astype(int), column_starts.astype(int)
        return convert_sparse_matrix(scipy.sparse.csc_array(parts, _get_sparse_shape(item)))
    if isinstance(item, h5py.Group):
        fields = {name: _read_item(field) for name, field in item.items()}
        return convert_toolbox_object(class_name, fields)
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if class_name == "cell":
        return [_read_item(element) for element in _dereference_elements(item)]
    if class_name not in CLASS_DTYPES:
        raise ValueError(f"the {class_name} is stored as an opaque object; save its array instead")
    return cast_to_class(_read_numbers(item), class_name).T


def write_array(path: Path, array: Array, names: list[str]) -> None:
    """Write `array` as the variable `names[0]`, nested in a struct for each further name."""
    class_name = next(name for name, dtype in CLASS_DTYPES.items() if array.real.dtype == dtype)
    if array.dtype.kind == "c":
        array = array.view([("real", array.real.dtype), ("imag", array.real.dtype)])
    stored = np.atleast_2d(array.view(np.uint8) if class_name == "logical" else array).T
    with open_output_file(path) as output:
        with h5py.File(output, "w", userblock_size=_USER_BLOCK_SIZE) as file:
            group = file
            for name in names[:-1]:
                group = group.create_group(name)
                group.attrs["MATLAB_class"] = np.bytes_("struct")
            dataset = group.create_dataset(names[-1], data=stored)
            dataset.attrs["MATLAB_class"] = np.bytes_(class_name)
            if class_name == "logical":
                dataset.attrs["MATLAB_int_decode"] = np.int32(1)
        output.seek(0)
        output.write(_FILE_HEADER)
