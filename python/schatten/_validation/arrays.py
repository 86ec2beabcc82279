"""Conversion of array arguments to the arrays that the core accepts, without a copy if possible.

Every function accepts the containers of `containers.split_mask`, and none discards a mask.
Complex numbers raise TypeError, unless a function is called with `allow_complex`.
"""

from typing import Any, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.memory import require_memory
from .._runtime.optional_imports import is_instance
from .containers import Array as Array
from .containers import ValuesAndMask, split_mask

type Bounds = tuple[ArrayLike | None, ArrayLike | None]

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def is_native_float_array(value: object) -> TypeGuard[Array]:
    """Return whether `value` is a plain, aligned float32 or float64 array in native byte order."""
    return type(value) is np.ndarray and value.dtype in _FLOAT_DTYPES and value.flags.aligned


def is_contiguous(array: Array) -> bool:
    """Return whether `array` is contiguous under some permutation of its modes."""
    return bool(
        array.flags.forc or array.transpose(np.argsort(array.strides).tolist()).flags.f_contiguous
    )


def _split_numbers(value: ArrayLike, name: str, allow_complex: bool = False) -> ValuesAndMask:
    """Return the result of `split_mask`, after checking that the values are numbers."""
    if type(value) is not np.ndarray and is_instance(
        value, "schatten.distributed", "DistributedArray"
    ):
        return cast(Array, value), None
    array, missing_mask = split_mask(value, name)
    if array.dtype.kind not in ("biufc" if allow_complex else "biuf"):
        is_opaque = array.dtype == object and array.ndim == 0
        found = f"type {type(value).__name__}" if is_opaque else f"dtype {array.dtype}"
        expected = "complex or real numbers" if allow_complex else "real numbers"
        raise TypeError(f"{name} has {found}; it must be a dense array of {expected}")
    return array, missing_mask


def fill_masked(array: Array, missing_mask: Array | None, fill_value: float, name: str) -> Array:
    """Return a float copy of `array` with `fill_value` under the mask, or `array` if it is None."""
    if missing_mask is None:
        return array
    dtype = get_float_type(array)
    require_memory(array.size * np.dtype(dtype).itemsize, f"converting {name}")
    filled = array.astype(dtype)
    np.copyto(filled, fill_value, where=missing_mask)
    return filled


def as_real_array(value: ArrayLike, name: str) -> Array:
    """Convert `value` to a real array of its own dtype, or to floats with NaN if it is masked."""
    return fill_masked(*_split_numbers(value, name), np.nan, name)


def as_numeric_array(value: ArrayLike, name: str) -> Array:
    """Convert `value` as `as_real_array` does, but accept complex numbers."""
    return fill_masked(*_split_numbers(value, name, allow_complex=True), np.nan, name)


def as_unmasked_array(value: ArrayLike, name: str, *, allow_complex: bool = False) -> Array:
    """Convert `value` to an array of its own dtype. Raise ValueError for a masked entry."""
    array, missing_mask = _split_numbers(value, name, allow_complex)
    if missing_mask is not None:
        location = f" at index {find_first_index(missing_mask)}" if array.ndim else ""
        raise ValueError(f"{name} is masked{location}; this call needs every entry")
    return array


def get_float_type(array: Array) -> type[np.inexact[Any]]:
    """Return float32 or complex64 for an `array` of that type in either byte order. For any other,
    return float64, or complex128 if it is complex."""
    if array.dtype.kind == "c":
        return np.complex64 if array.itemsize == 8 else np.complex128
    return np.float32 if array.dtype.kind == "f" and array.itemsize == 4 else np.float64


def as_float_array(array: Array, name: str, dtype: type[np.inexact[Any]] | None = None) -> Array:
    """Convert `array` to an aligned array of `dtype`, by default ``get_float_type(array)``."""
    dtype = dtype or get_float_type(array)
    if array.dtype == dtype and array.flags.aligned:
        return array
    require_memory(array.size * np.dtype(dtype).itemsize, f"converting {name}")
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def as_complex_array(array: Array, name: str) -> Array:
    """Convert `array` to complex64 if it has single precision, and otherwise to complex128."""
    return as_float_array(array, name, np.result_type(get_float_type(array), np.complex64).type)


def _as_float_tensor(array: Array, name: str) -> Array:
    if array.ndim < 2 or array.size == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; a tensor needs at least 2 modes, none of them empty"
        )
    return as_float_array(array, name)


def as_tensor(value: ArrayLike, name: str, *, allow_complex: bool = False) -> Array:
    """Convert `value` to a tensor of `get_float_type`, for a call that accepts no masked entry."""
    if is_native_float_array(value) and value.ndim > 1 and value.size:
        return value
    return _as_float_tensor(as_unmasked_array(value, name, allow_complex=allow_complex), name)


def as_observations(
    value: ArrayLike, mask: ArrayLike | None, *, allow_complex: bool = False
) -> tuple[Array, Array | None]:
    """Return the data as a float tensor, and a mask that is True at the observed entries.

    The returned mask combines `mask` with that of the container `value`, and is None if there is
    neither. It does not account for NaN, which also marks a missing entry.
    """
    array, missing_mask = _split_numbers(value, "data", allow_complex)
    data = _as_float_tensor(array, "data")
    observed_mask = None if mask is None else as_mask(mask, data.shape)
    if missing_mask is None:
        return data, observed_mask
    return data, ~missing_mask if observed_mask is None else ~missing_mask & observed_mask


def as_mask(value: ArrayLike, shape: tuple[int, ...], name: str = "mask") -> Array:
    """Convert the `mask` argument to booleans of `shape`. Its masked entries become False."""
    mask = fill_masked(*_split_numbers(value, name), 0, name)
    if mask.dtype != bool:
        validate_entries(
            mask, (mask == 0) | (mask == 1), name, "it must contain only True/False or 1/0"
        )
        mask = mask != 0
    return broadcast_argument(mask, shape, name)


def broadcast_argument(array: Array, shape: tuple[int, ...], name: str) -> Array:
    """Return a read-only view of `array` with the data's `shape`, or raise ValueError."""
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which does not broadcast to the data's {shape}"
        ) from None


def find_first_index(flags: Array) -> tuple[int, ...]:
    """Return the index of the first True entry of `flags` in C order."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), flags.shape))


def validate_entries(array: Array, is_valid: Array, name: str, rule: str) -> None:
    """Raise a ValueError with `rule` and the first entry of `array` where `is_valid` is False."""
    if not (is_valid.all() if isinstance(is_valid, np.ndarray) else np.all(is_valid)):
        index = find_first_index(np.logical_not(is_valid))
        entry = f" has {array[index]:g} at index {index}" if index else f"={array[index]:g}"
        raise ValueError(f"{name}{entry}; {rule}")


def as_entry_weights(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Convert `entry_weights` to nonnegative floats of `shape`. A masked weight becomes 0."""
    name = "entry_weights"
    weights = as_float_array(fill_masked(*_split_numbers(value, name), 0, name), name)
    is_valid = (weights >= 0) & (weights < np.inf)
    validate_entries(weights, is_valid, name, "each must be finite and at least 0")
    return broadcast_argument(weights, shape, name)


def _as_bound(value: ArrayLike | None, name: str, unbounded: float, data: Array) -> Array:
    """Convert one bound to the dtype of `data`. None and masked entries become `unbounded`."""
    array, missing_mask = _split_numbers(unbounded if value is None else value, name)
    bound = as_float_array(
        fill_masked(array, missing_mask, unbounded, name), name, get_float_type(data)
    )
    is_valid = ~np.isnan(bound) & (bound != -unbounded)
    validate_entries(bound, is_valid, name, f"it must be a number or {unbounded}")
    broadcast_argument(bound, data.shape, name)
    return bound


def as_bounds(bounds: Bounds, data: Array) -> tuple[Array, Array]:
    """Return both bounds in the shape and dtype of `data`, so that a result can equal them."""
    try:
        given_lower, given_upper = bounds
    except TypeError, ValueError:
        raise TypeError(f"bounds={bounds!r}: it must be a pair (lower, upper)") from None
    lower, upper = np.broadcast_arrays(
        _as_bound(given_lower, "bounds[0]", -np.inf, data),
        _as_bound(given_upper, "bounds[1]", np.inf, data),
    )
    validate_entries(
        lower, lower <= upper, "bounds[0]", "the bounds cross: it must not exceed bounds[1]"
    )
    return np.broadcast_to(lower, data.shape), np.broadcast_to(upper, data.shape)


def as_coordinates(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Convert `value` to int64 indices of shape (entry_count, len(shape)), all within `shape`."""
    coords = as_unmasked_array(value, "coords")
    if coords.dtype.kind not in "iu" and coords.size:
        raise TypeError(f"coords has dtype {coords.dtype}; it must contain integers")
    if coords.ndim != 2 or coords.shape[1] != len(shape):
        raise ValueError(f"coords has shape {coords.shape}; it must be (entries, {len(shape)})")
    indices = coords.astype(np.int64, copy=False)
    # A negative index is at least 2**63 when unsigned, so one maximum checks both limits.
    columns = indices.view(np.uint64).T
    if indices.size and any(column.max() >= n for column, n in zip(columns, shape, strict=True)):
        is_inside = (coords >= 0) & (coords < shape)
        validate_entries(coords, is_inside, "coords", f"it is outside the shape {shape}")
    return indices
