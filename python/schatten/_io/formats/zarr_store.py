"""Zarr directory and zip stores: plain arrays, and groups in xarray's convention."""

import contextlib
import posixpath
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import as_numeric_array
from ..annotated_array import annotate_array, get_metadata
from ..atomic_write import ZARR_METADATA_FILES, open_output_file
from ..source import Source, as_writable_array, choose_variable, require_array_memory
from .cf_reader import Hierarchy
from .cf_values import decode_values, update_range_attributes
from .cf_writer import build_groups

with require_extra("files"):
    import xarray as xr
    import zarr
    from zarr.errors import ZarrUserWarning
    from zarr.storage import LocalStore, MemoryStore, ZipStore


def read(path: Path, *, variable: str | None = None) -> Source:
    store: Any = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
    root_path = "" if path.is_dir() else _find_archive_root(path)
    # Zarr warns about unrelated files in a store, such as .DS_Store.
    ignore_warnings = warnings.catch_warnings(action="ignore", category=ZarrUserWarning)
    with contextlib.closing(store), ignore_warnings:
        root = zarr.open(store, mode="r", path=root_path)
        if isinstance(root, zarr.Array):
            if variable is not None:
                raise ValueError(f"variable={variable!r} does not apply to a store of one array")
            return Source(_read_plain_array(root))
        members = {"": root} | dict(root.members(max_depth=None))
        arrays = {name: item for name, item in members.items() if isinstance(item, zarr.Array)}
        groups = {name: item for name, item in members.items() if isinstance(item, zarr.Group)}
        overviews = _find_overviews(groups)
        if overviews or not all(map(_has_dimension_names, arrays.values())):
            shapes = {name: x.shape for name, x in arrays.items() if x.dtype.kind in "biufc"}
            name = choose_variable(shapes, variable and variable.lstrip("/"), overviews)
            return Source(_read_plain_array(arrays[name]), name)
        datasets = {
            f"/{name}": xr.open_zarr(
                store, group.path or None, chunks=None, decode_cf=False, consolidated=False
            )
            for name, group in groups.items()
        }
        return Hierarchy(datasets).read_variable(variable)


def _find_archive_root(path: Path) -> str:
    """Return the directory of the store in an archive, which `zip -r` makes non-empty."""
    with zipfile.ZipFile(path) as archive:
        names = map(posixpath.split, archive.namelist())
        directories = [directory for directory, name in names if name in ZARR_METADATA_FILES]
    return min(directories, key=len, default="")


def _has_dimension_names(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    if array.metadata.zarr_format == 2:
        return "_ARRAY_DIMENSIONS" in array.attrs
    return array.ndim == 0 or bool(names and all(names))


def _find_overviews(groups: Mapping[str, Any]) -> set[str]:
    """Return the paths of the reduced resolutions of OME-Zarr images."""
    return {
        posixpath.join(name, level["path"])
        for name, group in groups.items()
        for pyramid in group.attrs.get("ome", group.attrs).get("multiscales", ())
        if isinstance(pyramid, dict)
        for level in pyramid.get("datasets", ())[1:]
    }


def _read_plain_array(array: Any) -> Any:
    """Return a NumPy array. The store's `fill_value` is a default value, not a missing marker."""
    require_array_memory(array.shape, array.dtype.itemsize)
    values = as_numeric_array(array[...], "the array")
    if not array.attrs:
        return values
    dims = [f"dim_{mode}" for mode in range(values.ndim)]
    attrs = {name: value for name, value in array.attrs.items() if name != "_ARRAY_DIMENSIONS"}
    return annotate_array(xr.DataArray(decode_values(xr.Variable(dims, values, attrs))))


def write(path: Path, value: Any, *, variable: str | None = None) -> None:
    # Zarr writes from background threads, which would outlive a failure and recreate the removed
    # temporary directory. The compressed chunks are therefore collected in memory first.
    entries: dict[str, Any] = {}
    store: Any = MemoryStore(entries)
    metadata = get_metadata(value)
    if isinstance(value, xr.DataArray) or (metadata is not None and metadata.indexes):
        _write_groups(store, build_groups(value, variable))
    else:
        values = as_writable_array(value, allow_complex=True)
        attrs = {} if metadata is None else update_range_attributes(metadata.attrs, values)
        json_attrs = {
            str(name): item.tolist() if isinstance(item, np.ndarray | np.generic) else item
            for name, item in attrs.items()
        }
        zarr.create_array(store, name=variable, data=values, attributes=json_attrs)
    if path.suffix.lower() == ".zip":
        with open_output_file(path) as file, zipfile.ZipFile(file, "w") as archive:
            for key, buffer in entries.items():
                archive.writestr(key, buffer.to_bytes())
        return
    for key, buffer in entries.items():
        (path / key).parent.mkdir(parents=True, exist_ok=True)
        (path / key).write_bytes(buffer.to_bytes())


def _write_groups(store: Any, groups: Mapping[str, xr.Dataset]) -> None:
    for group, dataset in groups.items():
        for item in dataset.variables.values():
            for key in ("zlib", "complevel", "shuffle"):  # Zarr compresses with Zstandard
                item.encoding.pop(key, None)
            if item.dtype.kind == "U":  # version 3 specifies only variable-length strings
                item.encoding["dtype"] = np.dtypes.StringDType()
        # xarray looks for consolidated metadata, which Zarr warns is an extension of version 3.
        with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
            dataset.to_zarr(store, mode="a", group=group.strip("/") or None)
