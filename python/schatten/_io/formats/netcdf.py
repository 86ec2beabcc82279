"""NetCDF 3 and 4 files, through netCDF4 and xarray."""

import math
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ..._runtime.optional_imports import require_extra
from ..source import Source
from .cf_reader import Hierarchy
from .cf_values import Variable, find_default_fill
from .cf_writer import build_groups, convert_attributes

with require_extra("files"):
    import netCDF4
    import xarray as xr

_LIBRARY_LOCK = threading.Lock()  # the NetCDF C library is not thread-safe
_PROBE_BLOCK_SIZE = 2**20  # bytes; also an upper bound on the metadata of a typical file


def read(path: Path, *, variable: str | None = None) -> Source:
    # An absolute path cannot be mistaken for the URL of a data server.
    with _LIBRARY_LOCK, netCDF4.Dataset(path.absolute()) as root:
        if root.data_model.startswith("NETCDF3"):
            _validate_classic_size(path, root)
        groups = {group.path: _open_group(group) for group in _walk_groups(root)}
        return Hierarchy(groups, has_default_fill=True).read_variable(variable)


def _walk_groups(group: netCDF4.Dataset) -> Iterator[netCDF4.Dataset]:
    yield group
    for child in group.groups.values():
        yield from _walk_groups(child)


def _open_group(group: netCDF4.Dataset) -> xr.Dataset:
    """Return the undecoded variables of `group`, which are read on demand."""
    store = xr.backends.NetCDF4DataStore(group)  # type: ignore[no-untyped-call]
    # xarray warns of a repeated dim, as in a covariance matrix, and requires distinct names.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dataset = xr.open_dataset(store, decode_cf=False, create_default_indexes=False)
    for variable in dataset.variables.values():
        if len(set(dims := variable.dims)) < len(dims):
            variable.dims = [f"{dim}_{k}" if dim in dims[:k] else dim for k, dim in enumerate(dims)]
    return dataset


def _validate_classic_size(path: Path, root: netCDF4.Dataset) -> None:
    """Reject a truncated NetCDF 3 file, whose absent part the C library would read as zeros."""
    variables = list(root.variables.values())
    sizes = [math.prod(variable.shape) * variable.dtype.itemsize for variable in variables]
    if sum(sizes) > path.stat().st_size:
        shape = variables[sizes.index(max(sizes))].shape
        raise ValueError(f"the file is truncated: the header declares shape {shape}")
    if root.data_model == "NETCDF3_64BIT_DATA":  # which SciPy does not read
        return
    with path.open("rb") as file:
        try:
            scipy.io.netcdf_file(file, mmap=True).close()  # maps each variable at its offset
        except ValueError as error:
            raise ValueError(f"the file is truncated: {error}") from error


def write(path: Path, value: Any, *, variable: str | None = None) -> None:
    groups = build_groups(value, variable)
    for dataset in groups.values():
        dataset.attrs = convert_attributes(dataset.attrs)
        for item in dataset.variables.values():
            item.attrs = convert_attributes(item.attrs)
            _avoid_default_fill(item)
    with _LIBRARY_LOCK:
        try:
            for group, dataset in groups.items():
                mode: Any = "w" if group == "/" else "a"
                dataset.to_netcdf(path, mode, group=group, engine="netcdf4", auto_complex=True)
        except (RuntimeError, OSError) as error:
            _probe_capacity(path, groups)
            raise ValueError(f"cannot write {path.name}: {error}") from error


def _avoid_default_fill(variable: Variable) -> None:
    """Encode integers so that none equals the default fill value, which readers would mask."""
    dtype = variable.dtype
    if dtype.kind not in "iu" or "_FillValue" in variable.attrs:
        return
    if not find_default_fill(variable.values).any():
        return
    if dtype.itemsize < 8 and "_Unsigned" not in variable.attrs:
        variable.encoding["dtype"] = np.dtype(f"i{2 * dtype.itemsize}")
    else:
        raise ValueError(
            f"the tensor contains NetCDF's fill value for {dtype}; convert it to float"
        )


def _probe_capacity(path: Path, groups: Mapping[str, xr.Dataset]) -> None:
    """Raise the system's error if `path` cannot grow to the size of `groups`.

    The C library reports a full disk or a file size limit only as "HDF error".
    """
    size = sum(dataset.nbytes for dataset in groups.values())
    try:
        with path.open("ab") as file:
            for _ in range(size // _PROBE_BLOCK_SIZE + 2):
                file.write(bytes(_PROBE_BLOCK_SIZE))
    finally:
        os.truncate(path, 0)  # frees the space although the library keeps the file open
