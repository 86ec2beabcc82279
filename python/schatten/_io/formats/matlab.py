"""MATLAB files of any version: selects the array to read, and the version to write."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import scipy.io
import scipy.sparse
from scipy.io.matlab import matfile_version

from ..._validation.scalars import validate_choice
from ..atomic_write import open_output_file
from ..source import (
    DEFAULT_VARIABLE,
    Source,
    as_writable_array,
    cast_for_storage,
    choose_variable,
    is_tensor_shape,
)
from . import mat5
from .mat_values import CLASS_DTYPES, MatArray, create_toolbox_object, find_stacks

_NAME = r"[A-Za-z][A-Za-z0-9_]{0,62}"
_VARIABLE_PATTERN = re.compile(rf"{_NAME}(\.{_NAME})*")
_MAX_VERSION_5_SIZE = 2**31 - 2**10  # bytes of a variable, less an allowance for its header


def read(path: Path, *, variable: str | None = None) -> Source:
    major_version = matfile_version(str(path))[0]  # 0, 1 and 2 denote versions 4, 5 and 7.3
    if major_version < 2:
        arrays = list(mat5.find_arrays(path, variable, is_version_4=major_version == 0))
        return _read_selected_array(arrays, variable)
    from . import mat73  # requires the extra "files"

    with mat73.open_arrays(path) as arrays:
        return _read_selected_array(arrays, variable)


def _read_selected_array(arrays: Sequence[MatArray], variable: str | None) -> Source:
    stacks = list(find_stacks(arrays))
    by_name = {array.name: array for array in [*stacks, *arrays]}
    shapes = {name: array.shape for name, array in by_name.items()}
    nested = {array.name for array in arrays if not array.name.isidentifier()}
    top_level_sizes = [
        math.prod(array.shape)
        for array in arrays
        if array.name not in nested and is_tensor_shape(array.shape)
    ]
    # A struct beside a larger tensor holds parameters, and does not make the choice ambiguous.
    max_size = max(top_level_sizes, default=0)
    auxiliary = {name for name in nested if math.prod(shapes[name]) <= max_size}
    name = choose_variable(shapes, variable, auxiliary | {stack.name for stack in stacks})
    return Source(by_name[name].read(), name)


def write(
    path: Path, value: Any, *, variable: str = DEFAULT_VARIABLE, mat_version: str | None = None
) -> None:
    if not _VARIABLE_PATTERN.fullmatch(variable):
        raise ValueError(f"variable={variable!r} is not a MATLAB name, such as 'x' or 'run.frames'")
    version = mat_version and validate_choice(mat_version, "mat_version", ("5", "7.3"))
    names = variable.split(".")
    stored: Any = create_toolbox_object(value)
    if stored is not None and version == "7.3":
        raise ValueError("mat_version='7.3': Tensor Toolbox objects require mat_version='5'")
    if scipy.sparse.issparse(value) and value.ndim == 2 and version != "7.3":
        stored = value
    if stored is None:
        stored = cast_for_storage(
            as_writable_array(value, allow_complex=True), list(CLASS_DTYPES.values())
        )
        if version == "7.3" or (version is None and stored.nbytes > _MAX_VERSION_5_SIZE):
            from . import mat73

            mat73.write_array(path, stored, names)
            return
        if stored.nbytes > _MAX_VERSION_5_SIZE:
            raise ValueError(f"mat_version='5' cannot store {stored.nbytes:,} bytes; use '7.3'")
    for name in reversed(names):
        stored = {name: stored}
    with open_output_file(path) as file:
        scipy.io.savemat(file, stored, long_field_names=True)
