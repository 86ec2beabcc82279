"""CIFTI-2 matrices: NIfTI-2 files whose header extension describes each index of each axis."""

from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array
from ..annotated_array import find_slice, get_index_name

with require_extra("files"):
    import nibabel
    import xarray as xr

cifti2: Any = nibabel.cifti2  # which has no type annotations

CIFTI_DIMS = ("row", "column", "layer")
_EXTENSION_CODE = 32


def is_cifti(header: Any) -> bool:
    return _EXTENSION_CODE in header.extensions.get_codes()


def build_image(values: Array, matrix: xr.DataArray, header: Any) -> Any:
    """Return an image of `values` with the axes of the input, selected as those of `matrix`."""
    extension = header.extensions[header.extensions.get_codes().index(_EXTENSION_CODE)]
    original = extension.get_object()
    dims = CIFTI_DIMS[: len(list(original.mapped_indices))]
    absent_dims = [dim for dim in dims if dim not in matrix.dims]
    if set(matrix.dims) - set(dims) or any(
        get_index_name(d) not in matrix.coords for d in absent_dims
    ):
        raise ValueError(
            f"the tensor has dims {matrix.dims}, and its CIFTI header describes {dims}; "
            "save np.asarray(tensor) for a file without that header"
        )
    values = np.expand_dims(values, [dims.index(dim) for dim in absent_dims])
    axes = [_select_axis(original.get_axis(k), matrix, dim) for k, dim in enumerate(dims)]
    if tuple(map(len, axes)) != values.shape:
        raise ValueError(
            f"the tensor has shape {values.shape}, and its CIFTI header describes "
            f"{tuple(map(len, axes))}"
        )
    cifti_header = cifti2.Cifti2Header.from_axes(axes)
    cifti_header.matrix.metadata = original.matrix.metadata
    return cifti2.Cifti2Image(values, cifti_header, header, dtype=values.dtype)


def _select_axis(axis: Any, matrix: xr.DataArray, dim: str) -> Any:
    if get_index_name(dim) not in matrix.coords:
        return axis
    indices = np.ravel(matrix.coords[get_index_name(dim)])
    if not isinstance(axis, cifti2.SeriesAxis):
        return axis[indices]
    start, step = find_slice(matrix, dim) or (0, 1)
    return cifti2.SeriesAxis(axis.time[start], axis.step * step, len(indices), axis.unit)
