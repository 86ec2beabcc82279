"""The result type of every reader, and the steps that readers and writers share."""

import dataclasses
import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.memory import require_memory
from .._tensor.sparse_tensor import SparseTensor, as_dense, as_sparse
from .._validation.arrays import Array, as_float_array, as_numeric_array, validate_entries
from .annotated_array import copy_metadata

DEFAULT_VARIABLE = "tensor"
_MAX_LISTED_VARIABLES = 40  # keeps an error message readable for a file with thousands of arrays


@dataclasses.dataclass(frozen=True)
class Source:
    """The data of a file, and what a writer needs to store a result in the same form."""

    data: Any
    variable: str | None = None
    """The name of the array, for a format that can hold several."""
    rows: Any = None
    """The `TableSource` of a long table."""
    pixel_type: np.dtype[Any] | None = None
    """The type of an image's pixels, if it differs from the writer's default."""
    missing_coords: Array | None = None
    """The coordinates that a sparse file lists without a value, of shape (count, ndim)."""


def is_tensor_shape(shape: Sequence[int]) -> bool:
    """Return whether at least two modes are longer than 1."""
    return sum(length > 1 for length in shape) > 1


def choose_variable(
    shapes: Mapping[str, Sequence[int]], variable: str | None, auxiliary: Collection[str] = ()
) -> str:
    """Return `variable` or, if that is None, the name of the only tensor in `shapes`.

    Arrays in `auxiliary`, such as coordinates, are chosen by default only if there is no other.
    """
    if variable is not None and variable in shapes:
        return variable
    if not shapes:
        raise ValueError("the file contains no numeric array")
    names = [name for name in shapes if name not in auxiliary] or list(shapes)
    candidates = [name for name in names if is_tensor_shape(shapes[name])] or names
    if variable is None and len(candidates) == 1:
        return candidates[0]
    ordered = sorted(shapes, key=lambda name: not is_tensor_shape(shapes[name]))
    listing = [f"{name} {tuple(shapes[name])}" for name in ordered[:_MAX_LISTED_VARIABLES]]
    if len(ordered) > len(listing):
        listing.append(f"and {len(ordered) - len(listing)} more")
    cause = "the file has several arrays" if variable is None else f"the file has no {variable!r}"
    raise ValueError(f"{cause}; set variable to one of: {', '.join(listing)}")


def require_array_memory(shape: Sequence[int], itemsize: int = 8) -> None:
    """Raise MemoryError if an array of the `shape` that a header declares does not fit."""
    lengths = tuple(map(int, shape))
    require_memory(math.prod(lengths) * itemsize, f"an array of shape {lengths}")


def is_result(value: object) -> bool:
    # A labelled result overrides `__class__`, but not `type`, with the class of the result.
    return dataclasses.is_dataclass(value.__class__)


def as_writable_array(value: Any, *, allow_complex: bool = False) -> Array:
    """Return `value` as a dense array of its own dtype, or of floats with NaN under a mask.

    A writer sets `allow_complex` if its format can store complex numbers.
    """
    if sparse := as_sparse(value):
        return sparse.to_dense()
    if is_result(value):
        raise TypeError(
            f"only .npz stores a full {value.__class__.__name__}; for this format, save its .tensor"
        )
    array = as_numeric_array(value, "the tensor")
    if not allow_complex:
        require_real_dtype(array.dtype)
    return array


def require_real_dtype(dtype: np.dtype[Any]) -> None:
    """Raise TypeError for a complex `dtype`, which the format being written cannot store."""
    if dtype.kind == "c":
        raise TypeError(
            f"the tensor has dtype {dtype}, but this format stores only real numbers; use .npy, "
            ".npz, .mat, .h5, .nc, .zarr, .nii or .tif"
        )


def combine_complex_parts(array: Array) -> Array:
    """Return an array of records with a real and an imaginary field as complex, and any other
    `array` unchanged."""
    if not is_complex_record(array.dtype):
        return array
    real, imaginary = (array[name] for name in array.dtype.names or ())
    combined = np.empty(array.shape, np.result_type(real.dtype, np.complex64))
    combined.real, combined.imag = real, imaginary
    return combined


def is_complex_record(dtype: np.dtype[Any]) -> bool:
    """Return whether `dtype` has the fields by which HDF5 files represent a complex number."""
    return dtype.names in (("r", "i"), ("real", "imag"))


def cast_for_storage(array: Array, dtypes: Sequence[DTypeLike]) -> Array:
    """Return `array` in one of the `dtypes` that a format supports, with native byte order.

    The first dtype that holds every value is used. If none does, the values are rounded to the
    last dtype, a floating-point type, with a warning. Overflow raises ValueError. Complex values
    are stored as complex64 or complex128, whatever `dtypes` is.
    """
    if array.dtype.kind == "c":
        dtypes = ("c8", "c16")
    native_dtype = array.dtype.newbyteorder("=")
    if native_dtype in dtypes:
        return array.astype(native_dtype, copy=False)
    for dtype in map(np.dtype, dtypes):
        if array.dtype.kind == "f" and dtype.kind != "f":
            continue
        with np.errstate(all="ignore"):
            stored = array.astype(dtype)
            is_exact = np.array_equal(stored, array, equal_nan=True)
            if is_exact and np.array_equal(stored.astype(array.dtype), array, equal_nan=True):
                return stored
    constraint = f"this format stores {stored.dtype}, which cannot represent it"
    validate_entries(array, np.isfinite(stored) | ~np.isfinite(array), "the tensor", constraint)
    warnings.warn(
        f"the values are rounded from {array.dtype} to {stored.dtype}, the most precise type of "
        "this format",
        stacklevel=2,
    )
    return stored


def apply_missing_markers(source: Source, markers: Sequence[float | str]) -> Source:
    """Return `source` with the entries that equal one of `markers` as missing entries."""
    try:
        numbers = [float(marker) for marker in markers]
    except ValueError:
        raise ValueError(f"missing={markers}: text markers apply only to tables") from None
    data = source.data
    if isinstance(data, SparseTensor) and (data.absent == "missing" or 0 in numbers):
        observed = ~np.isin(data.values, np.array(numbers, data.values.dtype))
        missing_coords = data.coords[~observed]
        if source.missing_coords is not None:
            missing_coords = np.vstack([source.missing_coords, missing_coords])
        data = SparseTensor(data.coords[observed], data.values[observed], data.shape, "missing")
        return dataclasses.replace(source, data=data, missing_coords=missing_coords)
    if isinstance(data, SparseTensor):
        data = as_dense(data, f"missing={markers} with absent='zero'")
    array = as_float_array(as_writable_array(data, allow_complex=True), "the tensor")
    # A marker is rounded as the file's values were, which may be to fewer bits than `array` has.
    is_float = getattr(data, "dtype", array.dtype).kind in "fc"
    stored_markers = np.array(numbers, getattr(data, "dtype", None) if is_float else None)
    array = np.where(np.isin(array, stored_markers), np.nan, array)
    return dataclasses.replace(source, data=copy_metadata(array, data))
