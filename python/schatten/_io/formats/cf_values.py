"""The attribute conventions that map stored numbers to values in NetCDF, HDF5 and Zarr.

xarray applies `_FillValue`, `missing_value`, `_Unsigned` and packing. It ignores valid ranges and
default fill values, which are applied here with the result that netCDF4 gives.
"""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_float_array

with require_extra("files"):
    import netCDF4
    import xarray as xr

_FILL_ATTRIBUTES = ("_FillValue", "missing_value")
_PACKING_ATTRIBUTES = ("scale_factor", "add_offset")
_RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
VALUE_ATTRIBUTES = (*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES, *_RANGE_ATTRIBUTES, "_Unsigned")
# Fraction of the representable interval by which a rounded valid range may exceed it.
_RANGE_TOLERANCE = 0.01

type Variable = xr.Variable[Any, Any]
type Attributes = dict[Hashable, Any]


def decode_values(variable: Variable, has_default_fill: bool = False) -> Variable:
    """Return `variable` unpacked and loaded, with NaN for fill values and invalid values.

    With `has_default_fill`, NetCDF's default marks missing entries unless there is a `_FillValue`.
    The valid range is converted to unpacked units. The other applied attributes move to `encoding`.
    """
    stored = variable.values
    attrs = _parse_numeric_attributes(variable.attrs, stored.dtype)
    decoded = _apply_xarray_decoders(xr.Variable(variable.dims, stored, attrs, variable.encoding))
    invalid_mask = np.zeros(stored.shape, bool)
    if has_default_fill and "_FillValue" not in attrs:
        invalid_mask = find_default_fill(stored)
    if stored.dtype.kind != "c" and (limits := _unpack_valid_range(attrs, stored.dtype)):
        lower, upper = _get_bounds(limits)
        invalid_mask = invalid_mask | (decoded.values < lower) | (decoded.values > upper)
        decoded.attrs = _remove_attributes(decoded.attrs, _RANGE_ATTRIBUTES) | limits
    if not invalid_mask.any():
        return decoded
    values = as_float_array(decoded.values, "the array")
    return decoded.copy(data=np.where(invalid_mask, np.nan, values))


def find_default_fill(stored: Array) -> Array:
    """Return the mask of the entries that equal NetCDF's default fill value. Bytes and complex
    numbers have none."""
    if stored.itemsize == 1 or stored.dtype.kind == "c":
        return np.zeros(stored.shape, bool)
    return np.asarray(stored == stored.dtype.type(netCDF4.default_fillvals[stored.dtype.str[1:]]))


def _apply_xarray_decoders(variable: Variable) -> Variable:
    # xarray warns when `_FillValue` and `missing_value` differ, which the conventions allow.
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.conventions.decode_cf_variable(
            "variable", variable, decode_times=False, decode_timedelta=False
        ).load()


def _remove_attributes(attrs: Mapping[Hashable, Any], names: tuple[str, ...]) -> Attributes:
    return {name: value for name, value in attrs.items() if name not in names}


def _parse_numeric_attributes(attrs: Mapping[Hashable, Any], dtype: np.dtype[Any]) -> Attributes:
    """Return `attrs` with the value attributes as numbers that can be compared with the data.

    HDF5 and Zarr writers often store them as text, as arrays of one element, or in float64 for
    float32 data. Text that is not a number, such as ``missing_value = "n/a"``, is removed.
    """
    parsed = dict(attrs)
    for name in attrs.keys() & {*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES, *_RANGE_ATTRIBUTES}:
        numbers = np.asarray(parsed.pop(name))
        if numbers.dtype.kind not in "biuf":
            try:
                numbers = np.array(
                    " ".join(map(str, numbers.flat)).replace(",", " ").split(), float
                )
            except ValueError:
                continue
        if name in _PACKING_ATTRIBUTES:
            numbers = as_float_array(numbers, str(name))  # integer arithmetic could overflow
        elif dtype.kind == "f":
            with np.errstate(over="ignore"):
                numbers = numbers.astype(dtype.newbyteorder("="))
        if numbers.size == 2 or (numbers.size and name != "valid_range"):
            parsed[name] = numbers.squeeze()[()]
    return parsed


def _unpack_valid_range(attrs: Attributes, dtype: np.dtype[Any]) -> Attributes:
    """Return the attributes of the valid range in unpacked units."""
    names = ["valid_range"] if "valid_range" in attrs else attrs.keys() & _RANGE_ATTRIBUTES
    limits = {name: attrs[name] for name in names}
    if not limits or dtype.kind == "b" or _is_range_unpacked(limits, attrs, dtype):
        return limits
    limits = {name: _unpack_numbers(limit, attrs, dtype) for name, limit in limits.items()}
    if attrs.get("scale_factor", 1) < 0:
        opposite: Attributes = {"valid_min": "valid_max", "valid_max": "valid_min"}
        limits = {opposite.get(name, name): np.flip(limit) for name, limit in limits.items()}
    return limits


def _unpack_numbers(numbers: Any, attrs: Attributes, dtype: np.dtype[Any]) -> Any:
    """Decode `numbers` with the arithmetic of the data, so that a value on a limit is valid."""
    stored = np.asarray(numbers)
    with np.errstate(invalid="ignore"):
        if np.array_equal(stored.astype(dtype), stored):
            stored = stored.astype(dtype)
    names = _PACKING_ATTRIBUTES + (("_Unsigned",) if stored.dtype == dtype else ())
    packing = {name: attrs[name] for name in names if name in attrs}
    decoded = _apply_xarray_decoders(xr.Variable("limit", stored.ravel(), packing))
    return decoded.values.reshape(stored.shape)[()]


def _is_range_unpacked(limits: Attributes, attrs: Attributes, dtype: np.dtype[Any]) -> bool:
    """Return whether packed integers have a floating-point valid range in unpacked units.

    The conventions require packed units, but archives such as the NCEP reanalyses use unpacked
    ones. Comparing such a range with the stored integers would mask almost every entry.
    """
    numbers = np.hstack(list(limits.values()))
    if dtype.kind == "f" or numbers.dtype.kind != "f" or not attrs.keys() & _PACKING_ATTRIBUTES:
        return False
    extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], float)
    lower, upper = np.sort(extremes * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0))
    margin = _RANGE_TOLERANCE * (upper - lower)
    is_representable = np.all((numbers >= lower - margin) & (numbers <= upper + margin))
    return bool(is_representable or np.any(numbers != np.rint(numbers)))


def _get_bounds(attrs: Mapping[Hashable, Any]) -> tuple[Any, Any]:
    default = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
    lower, upper = attrs.get("valid_range", default)
    return lower, upper


def update_range_attributes(attrs: Mapping[Hashable, Any], values: Array) -> Attributes:
    """Return `attrs` without a valid range that would make a reader mask some of `values`.

    A range that is kept gets the dtype of `values`, as netCDF4 requires. `actual_range` is
    recomputed.
    """
    if not attrs.keys() & {*_RANGE_ATTRIBUTES, "actual_range"} or values.dtype.kind not in "iuf":
        return dict(attrs)
    parsed = _parse_numeric_attributes(attrs, values.dtype)
    updated = _remove_attributes(attrs, _RANGE_ATTRIBUTES)
    fill_values = np.hstack([parsed.get(name, []) for name in _FILL_ATTRIBUTES])
    observed = values[~(np.isnan(values) | np.isin(values, fill_values))]
    if not observed.size:
        return updated
    for name in parsed.keys() & _RANGE_ATTRIBUTES:
        with np.errstate(invalid="ignore"):
            limit = np.asarray(parsed[name]).astype(values.dtype)[()]
        lower, upper = _get_bounds({name: limit})
        if lower <= observed.min() and observed.max() <= upper:
            updated[name] = limit
    if "actual_range" in attrs and not attrs.keys() & _PACKING_ATTRIBUTES:
        updated["actual_range"] = np.array([observed.min(), observed.max()])
    return updated


def restore_packing(variable: Variable, encoding: Mapping[Any, Any]) -> Variable | None:
    """Return `variable` as the integers of the input's `encoding`, or None if that is lossy."""
    dtype = np.dtype(encoding.get("dtype", float)).newbyteorder("=")
    is_packable = dtype.kind in "iu" and variable.dtype.kind == "f" and "_Unsigned" not in encoding
    if not is_packable or variable.attrs.keys() & {*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES}:
        return None
    names = (*_FILL_ATTRIBUTES, *_PACKING_ATTRIBUTES)
    packing = {name: encoding[name] for name in names if encoding.get(name) is not None}
    fill_value = np.ravel(packing.get("_FillValue", packing.get("missing_value", 0)))[0]

    def pack_numbers(numbers: Any) -> Any:
        offsets = np.asarray(numbers, float) - packing.get("add_offset", 0)
        with np.errstate(all="ignore"):
            packed = np.rint(offsets / packing.get("scale_factor", 1))
            return np.where(np.isnan(packed), fill_value, packed).astype(dtype)

    attrs = variable.attrs | packing
    attrs |= {name: pack_numbers(attrs[name])[()] for name in attrs.keys() & _RANGE_ATTRIBUTES}
    packed = xr.Variable(variable.dims, pack_numbers(variable.values), attrs)
    if not np.array_equal(decode_values(packed).values, variable.values, equal_nan=True):
        return None
    packed.encoding = _remove_attributes(variable.encoding, _FILL_ATTRIBUTES)
    return packed
