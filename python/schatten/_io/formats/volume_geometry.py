"""The dims of a volume, and the update of its NIfTI header after slicing or transposition."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._validation.arrays import Array
from ..annotated_array import find_slice, get_index_name

if TYPE_CHECKING:
    from xarray import DataArray

VOLUME_DIMS = ("i", "j", "k", "t", "u", "v", "w")
SPATIAL_DIMS = VOLUME_DIMS[:3]


def restore_dims(volume: DataArray, dims: tuple[str, ...]) -> DataArray:
    """Return `volume` with the names and the order that its `dims` have in the file."""
    for dim in dims:
        coordinate = volume.coords.get(get_index_name(dim))
        if coordinate is not None and coordinate.ndim == 1 and dim not in volume.dims:
            volume = volume.rename({coordinate.dims[0]: dim})
    return volume.transpose(*dims, ..., missing_dims="ignore")


def align_volume(volume: DataArray, header: Any) -> DataArray:
    """Return `volume` in the order of the file, and update `header` in place to describe it."""
    volume = restore_dims(volume, VOLUME_DIMS)
    if not set(volume.dims) & set(SPATIAL_DIMS):
        return volume
    lengths = dict(zip(VOLUME_DIMS, header.get_data_shape(), strict=False))
    slices = [_find_spatial_slice(volume, dim, lengths.get(dim, 1)) for dim in SPATIAL_DIMS]
    absent_dims = [dim for dim in SPATIAL_DIMS if dim not in volume.dims]
    order = [0, 1, 2]
    if set(volume.dims) <= set(SPATIAL_DIMS):
        order.sort(key=lambda axis: SPATIAL_DIMS[axis] in absent_dims)
    else:  # time is the fourth axis of a NIfTI file
        volume = volume.expand_dims(absent_dims).transpose(*SPATIAL_DIMS, ...)
    # Maps the voxel indices of the output to those of the input.
    selection = np.diag([*(step for _, step in slices), 1.0])[:, [*order, 3]]
    selection[:3, 3] = [start for start, _ in slices]
    if not np.array_equal(selection, np.eye(4)):
        _transform_affines(header, selection)
        header.set_dim_info(*(x if x is None else order.index(x) for x in header.get_dim_info()))
    if (slice_axis := header.get_dim_info()[2]) is not None:
        dim = SPATIAL_DIMS[order[slice_axis]]
        if slices[order[slice_axis]] != (0, 1) or volume.sizes.get(dim, 1) != lengths.get(dim, 1):
            header["slice_code"] = header["slice_start"] = header["slice_end"] = 0
    _update_timing(volume, header)
    return volume


def _find_spatial_slice(volume: DataArray, dim: str, original_length: int) -> tuple[int, int]:
    selection = find_slice(volume, dim)
    if selection is None and volume.sizes.get(dim, original_length) != original_length:
        warnings.warn(
            f"dim {dim!r} has length {volume.sizes[dim]} instead of {original_length} and no "
            f"coordinate {get_index_name(dim)!r}, so the affine is written unchanged",
            stacklevel=2,
        )
    return selection or (0, 1)


def _transform_affines(header: Any, selection: Array) -> None:
    """Update the qform and the sform, which may refer to different spaces."""
    best_affine = header.get_best_affine()
    qform, qform_code = header.get_qform(coded=True)
    sform, sform_code = header.get_sform(coded=True)
    # Setting the qform also sets the voxel sizes, even if its code marks it as unused.
    header.set_qform((qform if qform_code else best_affine) @ selection, qform_code)
    if sform_code or not qform_code:
        header.set_sform(
            (sform if sform_code else best_affine) @ selection, sform_code or "aligned"
        )


def _update_timing(volume: DataArray, header: Any) -> None:
    indices = np.ravel(volume.coords.get(get_index_name("t"), []))
    if not len(indices):
        return
    header["toffset"] += indices[0] * header["pixdim"][4]
    steps = np.unique(np.diff(indices))
    if len(steps) == 1 and steps[0] > 0:  # other selections have no repetition time
        header["pixdim"][4] *= steps[0]
