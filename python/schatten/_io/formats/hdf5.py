"""HDF5 data sets, through h5py, with the attribute conventions of NetCDF."""

import contextlib
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_numeric_array
from ..annotated_array import AnnotatedArray, annotate_array
from ..atomic_write import open_output_file
from ..source import (
    DEFAULT_VARIABLE,
    Source,
    as_writable_array,
    choose_variable,
    combine_complex_parts,
    is_complex_record,
    require_array_memory,
)
from . import netcdf
from .cf_reader import GLOBAL_PREFIX, REFERENCE_ATTRIBUTES, parse_references
from .cf_values import Variable, decode_values, update_range_attributes
from .cf_writer import convert_attributes

with require_extra("files"):
    import h5py
    import xarray as xr

# Attributes that describe the layout of the file, and not the data.
_STRUCTURAL_ATTRIBUTES = {
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates", *REFERENCE_ATTRIBUTES),
}


class DecodedDataset:
    """An HDF5 data set whose slices are read with fill values and packing applied."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype

    def read_variable(self, index: Any = ()) -> Variable:
        values = as_numeric_array(combine_complex_parts(self.dataset[index]), "the array")
        dims = [f"dim_{mode}" for mode in range(values.ndim)]
        variable = xr.Variable(dims, values, _read_attributes(self.dataset))
        return decode_values(variable, has_default_fill=_is_netcdf(self.dataset))

    def __getitem__(self, index: Any) -> Array:
        return self.read_variable(index).values


def _is_netcdf(dataset: h5py.Dataset) -> bool:
    """Return whether the NetCDF library defined `dataset`, and it was not added by another."""
    has_dims = "DIMENSION_LIST" in dataset.attrs and all(len(dim) for dim in dataset.dims)
    return has_dims and all("_Netcdf4Dimid" in dim[0].attrs for dim in dataset.dims)


def _read_attributes(item: Any) -> dict[str, Any]:
    """Return the attributes that are numbers or text."""
    attrs = {}
    for name in item.attrs.keys() - _STRUCTURAL_ATTRIBUTES:
        dtype = item.attrs.get_id(name).dtype
        is_text = h5py.check_string_dtype(dtype) is not None
        if not (is_text or dtype.kind in "biuf") or isinstance(item.attrs[name], h5py.Empty):
            continue
        attrs[name] = item.attrs[name]
        if is_text:
            texts = [
                text.decode(errors="replace") if isinstance(text, bytes) else str(text)
                for text in np.ravel(attrs[name])
            ]
            attrs[name] = texts[0] if len(texts) == 1 else texts
    return attrs


@contextlib.contextmanager
def open_dataset(path: Path, variable: str | None) -> Iterator[tuple[DecodedDataset, str]]:
    """Yield the data set, which is not read yet, and its name."""
    shapes, auxiliary = {}, set()

    def add_dataset(name: str, item: Any) -> None:
        if not (isinstance(item, h5py.Dataset) and item.shape):
            return
        if item.dtype.kind not in "biufc" and not is_complex_record(item.dtype):
            return
        shapes[name] = item.shape
        if item.is_scale:
            auxiliary.add(name)
        for attribute in item.attrs.keys() & REFERENCE_ATTRIBUTES:
            text = item.attrs[attribute]
            attrs = {attribute: text.decode("latin-1") if isinstance(text, bytes) else text}
            auxiliary.update(
                posixpath.normpath(posixpath.join(item.parent.name, target)).lstrip("/")
                for target in parse_references(attrs, attribute)
            )

    with h5py.File(path, "r") as file:
        file.visititems(add_dataset)
        variable = variable and variable.lstrip("/")
        if variable and variable in file:  # `visititems` skips links
            add_dataset(variable, file[variable])
        name = choose_variable(shapes, variable, auxiliary)
        yield DecodedDataset(file[name]), name


def read(path: Path, *, variable: str | None = None) -> Source:
    with open_dataset(path, variable) as (decoded, name):
        require_array_memory(decoded.shape, decoded.dtype.itemsize)
        if not _is_netcdf(decoded.dataset):
            array = _read_labelled_array(decoded)
            has_metadata = array.attrs or array.coords
            return Source(annotate_array(array) if has_metadata else array.values, name)
    array = netcdf.read(path, variable=name).data
    array.encoding["is_netcdf"] = True
    return Source(annotate_array(array), name)


def _read_labelled_array(decoded: DecodedDataset) -> xr.DataArray:
    """Return the values with their attributes and their dimension scales."""
    array = xr.DataArray(decoded.read_variable())
    for name, value in _read_attributes(decoded.dataset.file).items():
        array.attrs[f"{GLOBAL_PREFIX}{name}"] = value
    for mode, dim in enumerate(decoded.dataset.dims):
        if len(dim) and dim[0].shape == (array.shape[mode],) and dim[0].dtype.kind in "iuf":
            scale, name = DecodedDataset(dim[0]).read_variable(), posixpath.basename(dim[0].name)
            if name not in array.dims:
                array = array.rename({array.dims[mode]: name})
                array = array.assign_coords({name: (name, scale.values, scale.attrs)})
    return array


def write(path: Path, value: Any, *, variable: str = DEFAULT_VARIABLE) -> None:
    metadata = value.metadata if isinstance(value, AnnotatedArray) else None
    if metadata is not None and metadata.encoding.get("is_netcdf"):
        netcdf.write(path, value, variable=variable)
        return
    with open_output_file(path) as output, h5py.File(output, "w") as file:
        values = as_writable_array(value, allow_complex=True)
        # Tracking the order of attributes also lifts their size limit of 64 KiB.
        dataset = file.create_dataset(variable, data=values, track_order=metadata is not None)
        if metadata is not None:
            _write_metadata(dataset, metadata, values)


def _write_metadata(dataset: h5py.Dataset, metadata: xr.DataArray, values: Array) -> None:
    for name, item in convert_attributes(update_range_attributes(metadata.attrs, values)).items():
        owner = dataset.file if str(name).startswith(GLOBAL_PREFIX) else dataset
        owner.attrs[str(name).removeprefix(GLOBAL_PREFIX)] = item
    for mode, dim in enumerate(metadata.dims):
        if dim in metadata.coords and metadata[dim].dtype.kind in "iuf":
            scale = dataset.parent.create_dataset(dim, data=metadata[dim].values)
            scale.attrs.update(convert_attributes(metadata[dim].attrs))
            scale.make_scale(dim)
            dataset.dims[mode].attach_scale(scale)
