"""Builds the groups of a NetCDF or Zarr file from one tensor and its metadata."""

import json
import posixpath
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..annotated_array import get_metadata
from ..source import DEFAULT_VARIABLE, as_writable_array, cast_for_storage
from .cf_reader import (
    CELL_BOUNDS,
    GLOBAL_PREFIX,
    GROUP_PREFIX,
    PACKED_ENCODING,
    REFERENCE_ATTRIBUTES,
    CellBounds,
    parse_references,
)
from .cf_values import Attributes, Variable, restore_packing, update_range_attributes

with require_extra("files"):
    import cftime
    import pandas as pd
    import xarray as xr
    from xarray.coding.times import encode_cf_datetime

_STORAGE_DTYPES = ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


def build_groups(value: Any, variable: str | None) -> dict[str, xr.Dataset]:
    """Return the datasets to write, by group path, with the root first.

    The packing of the input is restored only if it represents every value exactly.
    """
    values = cast_for_storage(as_writable_array(value, allow_complex=True), _STORAGE_DTYPES)
    metadata = get_metadata(value)
    array = xr.DataArray(values) if metadata is None else metadata.copy(deep=False, data=values)
    for dim in array.dims:
        if isinstance(array.indexes.get(dim), pd.MultiIndex):
            array = array.reset_index(dim)
    array.encoding = array.encoding | array.encoding.get(PACKED_ENCODING, {})
    default_name = DEFAULT_VARIABLE if array.name is None else str(array.name)
    default_path = posixpath.join(array.encoding.get("group", "/"), default_name)
    group, name = posixpath.split(posixpath.join("/", variable or default_path))

    data = _encode_variable(array.variable, is_coordinate=False)
    if (packed := restore_packing(data, array.encoding)) is not None:
        data = packed
    global_attrs = _pop_prefixed_attributes(data.attrs, GLOBAL_PREFIX)
    group_attrs = _pop_prefixed_attributes(data.attrs, GROUP_PREFIX)
    dataset = xr.Dataset({name: data}, _encode_coordinates(array), group_attrs)
    _resolve_references(dataset)
    dataset.encoding["unlimited_dims"] = set(array.encoding.get("unlimited_dims", ())) & {
        *data.dims
    }
    if group == "/":
        return {"/": dataset.assign_attrs(global_attrs)}
    return {"/": xr.Dataset(attrs=global_attrs), group: dataset}


def _pop_prefixed_attributes(attrs: Attributes, prefix: str) -> Attributes:
    names = [name for name in attrs if str(name).startswith(prefix)]
    return {str(name).removeprefix(prefix): attrs.pop(name) for name in names}


def _encode_variable(variable: Variable, *, is_coordinate: bool) -> Variable:
    """Return a copy of `variable` with only the encoding that is valid for any values."""
    variable = _encode_times(variable)
    inherited, values = variable.encoding, variable.values
    encoding = {
        key: inherited[key]
        for key in ("zlib", "complevel", "shuffle", *REFERENCE_ATTRIBUTES)
        if inherited.get(key) and key != "coordinates" and key not in variable.attrs
    }
    if "_FillValue" not in variable.attrs:
        if is_coordinate and not pd.isna(values).any():
            encoding["_FillValue"] = None
        elif values.dtype.kind == "f":
            encoding["_FillValue"] = _choose_fill_value(inherited, values)
    attrs = update_range_attributes(variable.attrs, values)
    return xr.Variable(variable.dims, variable.data, attrs, encoding)


def _encode_times(variable: Variable) -> Variable:
    """Return dates as numbers in the units and calendar of the input, and zoned times in UTC."""
    if isinstance(variable.dtype, pd.DatetimeTZDtype):
        utc_times = pd.DatetimeIndex(variable.data).tz_convert(None)
        return xr.Variable(variable.dims, utc_times.to_numpy(), variable.attrs)
    inherited = variable.encoding
    if variable.dtype.kind not in "OM" or "since" not in inherited.get("units", ""):
        return variable
    units, calendar = inherited["units"], inherited.get("calendar", "standard")
    stored_dtype = np.dtype(inherited.get("dtype", float))
    if variable.dtype == object:  # xarray cannot encode units such as months of a 360-day year
        calendar = variable.values.flat[0].calendar
        numbers = np.asarray(cftime.date2num(variable.values, units, calendar))
    else:
        dtype = np.dtype(float) if stored_dtype.kind == "f" else None
        numbers = np.asarray(encode_cf_datetime(variable.values, units, calendar, dtype)[0])
    if not pd.isna(numbers).any() and np.array_equal(numbers.astype(stored_dtype), numbers):
        numbers = numbers.astype(stored_dtype)
    attrs = variable.attrs | {"units": units}
    if "calendar" in inherited or calendar != "standard":
        attrs["calendar"] = calendar
    return xr.Variable(variable.dims, numbers, attrs)


def _choose_fill_value(encoding: Mapping[Any, Any], values: Any) -> Any:
    """Return the fill value of the input file unless it is packed or occurs in `values`."""
    inherited = encoding.get("_FillValue", encoding.get("missing_value"))
    if inherited is None or encoding.keys() & {"scale_factor", "add_offset", "_Unsigned"}:
        return np.nan
    fill_value = np.ravel(inherited).astype(values.dtype)[0]
    return np.nan if (values == fill_value).any() else fill_value


def _encode_coordinates(array: xr.DataArray) -> dict[Hashable, Variable]:
    coords = {}
    for name, coordinate in array.coords.variables.items():
        coords[name] = _encode_variable(coordinate, is_coordinate=True)
        cell_bounds = coordinate.encoding.get(CELL_BOUNDS)
        if cell_bounds and (bounds := _select_bounds(cell_bounds, coordinate)) is not None:
            coords[name].encoding[cell_bounds.attribute] = cell_bounds.name
            coords[cell_bounds.name] = _encode_variable(bounds, is_coordinate=True)
    return coords


def _select_bounds(cell_bounds: CellBounds, coordinate: Variable) -> Variable | None:
    """Return the bounds of the cells in `coordinate`, or None if they cannot be identified."""
    original = cell_bounds.coordinate
    if original.dims == coordinate.dims and np.array_equal(original.values, coordinate.values):
        return cell_bounds.bounds
    if original.ndim != 1 or coordinate.dims not in (original.dims, ()):
        return None
    index = pd.Index(original.values)
    if not index.is_unique:
        return None
    indices = index.get_indexer(np.ravel(coordinate.values)).reshape(coordinate.shape)
    return None if (indices < 0).any() else cell_bounds.bounds.isel({original.dims[0]: indices})


def _resolve_references(dataset: xr.Dataset) -> None:
    """Remove the attributes that name a variable which is not written."""
    for variable in dataset.variables.values():
        for attribute in REFERENCE_ATTRIBUTES:
            text = variable.attrs.pop(attribute, None) or variable.encoding.pop(attribute, None)
            if not text or attribute == "coordinates":  # xarray derives it from the dataset
                continue
            text = " ".join(map(posixpath.basename, str(text).split()))
            if all(name in dataset for name in parse_references({attribute: text}, attribute)):
                # xarray omits a variable from `coordinates` if an encoding refers to it.
                is_ancillary = attribute == "ancillary_variables"
                (variable.attrs if is_ancillary else variable.encoding)[attribute] = text


def convert_attributes(attrs: Mapping[Hashable, Any]) -> Attributes:
    """Return `attrs` with JSON text for the values that NetCDF and HDF5 have no type for."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, str | bytes):
            return value
        items = np.array(value, object)
        is_text = all(isinstance(item, str) for item in items.flat)
        is_numeric = all(np.ndim(x) == 0 and np.array(x).dtype.kind in "iuf" for x in items.flat)
        if items.ndim <= 1 and (is_text or is_numeric):
            return value
        return json.dumps(items.tolist(), default=str)

    return {name: convert_value(value) for name, value in attrs.items()}
