"""NumPy's .npz archives: plain arrays, or a result with its manifest. Nothing is unpickled."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.memory import require_memory
from ..._runtime.optional_imports import is_instance
from ..._validation.arrays import Array, as_numeric_array
from .. import result_format
from ..source import DEFAULT_VARIABLE, Source, as_writable_array, choose_variable, is_result
from .npy import read_header


def read(path: Path, *, variable: str | None = None) -> Source:
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        headers = {}
        for name, member in members.items():
            with archive.open(member) as file:
                headers[name] = read_header(file, member.file_size)

        def read_array(name: str) -> Array:
            require_memory(members[name].file_size, f"the array {name!r}")
            with archive.open(members[name]) as file:
                return np.lib.format.read_array(file)

        if result_format.MANIFEST in members and variable is None:
            return Source(result_format.rebuild(read_array))
        shapes = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "biufc"}
        name = choose_variable(shapes, variable)
        return Source(as_numeric_array(read_array(name), name), name)


def write(path: Path, value: Any, *, variable: str = DEFAULT_VARIABLE) -> None:
    arrays: Mapping[str, Array]
    if is_result(value) or is_instance(value, "xarray", "DataArray"):
        arrays = result_format.flatten(value)
    else:
        arrays = {variable: as_writable_array(value, allow_complex=True)}
    # np.savez takes names as keywords, so it cannot write an array named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
