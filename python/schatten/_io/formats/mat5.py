"""Finds the arrays in MAT-files of versions 4 to 7, through SciPy."""

import errno
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque

from ..._validation.arrays import as_numeric_array
from ..source import require_array_memory
from .mat5_validation import CONTAINER_CLASSES, VariableHeader, read_variable_headers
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


def find_arrays(path: Path, variable: str | None, is_version_4: bool) -> Iterator[MatArray]:
    """Yield the arrays. A container that cannot hold `variable` is not read."""
    headers = _read_version_4_headers(path) if is_version_4 else read_variable_headers(path)
    root_name = variable and re.split(r"[.({]", variable)[0]
    for name, header in headers.items():
        if header.class_name in (*CLASS_DTYPES, "sparse"):
            yield MatArray(name, header.shape, functools.partial(_read_array, path, name, header))
        elif header.class_name in CONTAINER_CLASSES and (
            root_name == name or root_name not in headers
        ):
            yield from _walk_container(name, _load_variable(path, name, header))


def _read_version_4_headers(path: Path) -> dict[str, VariableHeader]:
    try:
        variables = scipy.io.whosmat(str(path))
    except OSError as error:
        if error.errno != errno.EINVAL:  # which a seek past the largest file offset gives
            raise
        raise ValueError("the file is corrupt: an array declares an impossible size") from None
    # Version 4 has no class but double, and its listing does not show complex arrays.
    return {name: VariableHeader(shape, kind, True) for name, shape, kind in variables}


def _load_variable(path: Path, name: str, header: VariableHeader) -> Any:
    # MATLAB stores whole numbers in the smallest type that holds them. `mat_dtype` restores their
    # class, but would discard imaginary parts.
    options = {"spmatrix": False, "mat_dtype": not header.has_complex}
    return scipy.io.loadmat(str(path), variable_names=[name], **options)[name]


def _read_array(path: Path, name: str, header: VariableHeader) -> Any:
    if header.class_name not in ("sparse", "logical"):  # a logical array may be sparse too
        require_array_memory(header.shape)
    value = _convert_value(_load_variable(path, name, header))
    if isinstance(value, np.ndarray) and header.class_name in CLASS_DTYPES:
        return cast_to_class(value, header.class_name)
    return value


def _walk_container(name: str, value: Any) -> Iterator[MatArray]:
    read = functools.partial(_convert_value, value)
    if scipy.sparse.issparse(value):
        yield MatArray(name, value.shape, read)
    elif not isinstance(value, np.ndarray) or isinstance(value, MatlabFunction | MatlabOpaque):
        return
    elif isinstance(value, MatlabObject) and value.classname in TOOLBOX_CLASSES:
        yield MatArray(name, TOOLBOX_SHAPE, read)
    elif value.dtype.names:
        for index, element in enumerate(np.asarray(value).ravel("F")):
            element_name = format_element_name(name, index, value.size)
            for field in value.dtype.names:
                yield from _walk_container(f"{element_name}.{field}", element[field])
    elif value.dtype == object:
        for index, element in enumerate(value.ravel("F")):
            yield from _walk_container(f"{name}{{{index + 1}}}", element)
    elif value.dtype.kind in "biufc" and value.size:
        yield MatArray(name, value.shape, read)


def _convert_value(value: Any) -> Any:
    if isinstance(value, MatlabObject):
        fields = {name: _convert_value(value[0, 0][name]) for name in value.dtype.names or ()}
        return convert_toolbox_object(str(value.classname), fields)
    if scipy.sparse.issparse(value):
        return convert_sparse_matrix(value)
    if value.dtype == object:
        return [_convert_value(element) for element in value.ravel("F")]
    array = as_numeric_array(value, "the array")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
