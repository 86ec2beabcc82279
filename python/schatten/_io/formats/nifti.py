"""NIfTI and the other volume formats of NiBabel.

The geometry of any input is stored as a NIfTI header in the attributes of a DataArray.
"""

import contextlib
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import recfunctions

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_numeric_array
from ..annotated_array import create_index_coords
from ..source import Source, as_writable_array, cast_for_storage, require_array_memory
from . import cifti
from .pixels import CHANNEL
from .volume_geometry import SPATIAL_DIMS, VOLUME_DIMS, align_volume, restore_dims

with require_extra("files"):
    import nibabel
    import xarray as xr
    from nibabel import ecat, parrec

_HEADER, _EXTENSIONS, _MGH_PARAMETERS = "nifti_header", "nifti_extensions", "mgh_parameters"
# `nibabel.load` does not detect ECAT, and leaves the data file of PAR/REC and MGH open.
_IMAGE_CLASSES: dict[str, Any] = {
    ".v": ecat.EcatImage,
    ".mgh": nibabel.MGHImage,
    ".mgz": nibabel.MGHImage,
    ".par": parrec.PARRECImage,
    ".rec": parrec.PARRECImage,
}
_HEADER_CLASSES: dict[int, Any] = {1: nibabel.Nifti1Header, 2: nibabel.Nifti2Header}
_PAIR_NAME = re.compile(r"\.(hdr|img)(\.(gz|bz2|zst))?$", re.IGNORECASE)
_MGH_FIELDS = ("tr", "flip_angle", "te", "ti", "fov")
_NIFTI_DTYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_MGH_DTYPES = ("u1", "i2", "u2", "i4", "f4")
_MAX_NIFTI1_LENGTH = 2**15 - 1
_MAX_DEFLATE_RATIO = 1032
_READ_BLOCK_SIZE = 2**20  # bytes


def read(path: Path) -> Source:
    with _open_image(path) as image:
        _validate_size(image)
        values = np.asarray(image.dataobj)
    dims = _get_dims(image)
    if values.dtype.names:  # RGB or RGBA voxels
        values, dims = recfunctions.structured_to_unstructured(values), [*dims, CHANNEL]
    values = as_numeric_array(values, "the volume")
    coords = create_index_coords(zip(dims, values.shape, strict=True))
    return Source(xr.DataArray(values, coords, dims, attrs=_encode_header(image)))


@contextlib.contextmanager
def _open_image(path: Path) -> Iterator[Any]:
    """Yield the image, then verify the checksum of its data file if that is compressed."""
    if _is_pair(path):  # NiBabel reports an absent file of a pair as an unknown format
        pair: Any = nibabel.Nifti1Pair.filespec_to_file_map(path)
        for holder in pair.values():
            Path(holder.filename).stat()
    image_class: Any = _IMAGE_CLASSES.get(path.suffix.lower()) or type(nibabel.load(path))
    file_map = image_class.filespec_to_file_map(path)
    filename = file_map["image"].filename
    opener: Any = nibabel.openers.ImageOpener
    with opener(filename) as file:
        for holder in file_map.values():
            if holder.filename == filename:
                holder.fileobj = file.fobj
        yield image_class.from_file_map(file_map, mmap=False)
        while not file.closed and file.read(_READ_BLOCK_SIZE):
            pass


def _is_pair(path: Path) -> bool:
    return _PAIR_NAME.search(path.name) is not None


def _validate_size(image: Any) -> None:
    """Reject a header that declares more data than the file or the memory can hold."""
    shape = tuple(map(int, image.shape))
    if issubclass(image.header_class, nibabel.AnalyzeHeader):
        data_path = Path(image.file_map["image"].filename)
        ratios = {".gz": _MAX_DEFLATE_RATIO, ".bz2": math.inf, ".zst": math.inf}
        capacity = data_path.stat().st_size * ratios.get(data_path.suffix.lower(), 1)
        if math.prod(shape) * image.get_data_dtype().itemsize > capacity:
            raise ValueError(f"the file is truncated: the header declares shape {shape}")
    require_array_memory(shape)


def _get_dims(image: Any) -> list[str]:
    if isinstance(image, nibabel.Cifti2Image):
        return list(cifti.CIFTI_DIMS[: image.ndim])
    if not isinstance(image, nibabel.Minc1Image):
        return list(VOLUME_DIMS[: image.ndim])
    # MINC orders its axes freely, usually with time first. NiBabel has no public list of them.
    spatial_dims, other_dims = iter(SPATIAL_DIMS), iter(VOLUME_DIMS[3:])
    names = image.dataobj.minc_file._dim_names  # type: ignore[attr-defined]
    return [next(spatial_dims if name.endswith("space") else other_dims) for name in names]


def _encode_header(image: Any) -> dict[str, Array]:
    """Return the header as arrays, which every labelled format can store as attributes."""
    header = image.nifti_header if isinstance(image, nibabel.Cifti2Image) else image.header
    attrs = {}
    if isinstance(image, nibabel.MGHImage):
        attrs[_MGH_PARAMETERS] = np.array([header[field] for field in _MGH_FIELDS], np.float32)
    if not isinstance(header, nibabel.Nifti1Header):
        header = _convert_header(image)
    extensions = io.BytesIO()
    header.extensions.write_to(extensions, byteswap=False)
    blocks = {_HEADER: header.binaryblock, _EXTENSIONS: extensions.getvalue()}
    return attrs | {name: np.frombuffer(data, np.uint8) for name, data in blocks.items() if data}


def _convert_header(image: Any) -> Any:
    """Return a NIfTI header with the shape, affine and repetition time of `image`."""
    sizes = dict(zip(_get_dims(image), image.shape, strict=True))
    shape = [sizes[dim] for dim in VOLUME_DIMS if dim in sizes]
    header = _create_header(shape, image.affine)
    header.set_xyzt_units("mm")
    if len(shape) > 3 and not isinstance(image, nibabel.Minc1Image | ecat.EcatImage):
        header["pixdim"][4] = image.header.get_zooms()[3]
        if isinstance(image, nibabel.MGHImage):
            header.set_xyzt_units("mm", "msec")
    return header


def _create_header(shape: Any, affine: Array) -> Any:
    fits_version_1 = max(shape, default=1) <= _MAX_NIFTI1_LENGTH
    header = _HEADER_CLASSES[1 if fits_version_1 else 2]()
    header.set_data_shape(shape)
    header.set_sform(affine, "aligned")
    header.set_qform(affine, "unknown")
    return header


def _decode_header(attrs: dict[Any, Any]) -> Any:
    block, extensions = (
        np.asarray(attrs.get(name, ()), np.uint8).tobytes() for name in (_HEADER, _EXTENSIONS)
    )
    is_version_1 = len(block) == nibabel.Nifti1Header.sizeof_hdr
    header = _HEADER_CLASSES[1 if is_version_1 else 2](block)
    header.extensions = header.exts_klass.from_fileobj(
        io.BytesIO(extensions), len(extensions), False
    )
    return header


def write(path: Path, value: Any) -> None:
    name = path.name.lower()
    is_mgh = name.endswith((".mgh", ".mgz"))
    if not (isinstance(value, xr.DataArray) and _HEADER in value.attrs):
        values = as_writable_array(value, allow_complex=not is_mgh)
        header, attrs = _create_header(values.shape, np.eye(4)), {}
    else:
        header, attrs = _decode_header(value.attrs), value.attrs
        if cifti.is_cifti(header):
            if not name.endswith(".nii"):
                raise ValueError(f"cannot write {path.name}: a CIFTI file must end in .nii")
            matrix = restore_dims(value, cifti.CIFTI_DIMS)
            values = cast_for_storage(as_writable_array(matrix), _NIFTI_DTYPES)
            cifti.build_image(values, matrix, header).to_filename(path)
            return
        value = align_volume(value, header)
        values = as_writable_array(value, allow_complex=not is_mgh)
    if is_mgh:
        _build_mgh_image(values, header, attrs).to_filename(path)
        return
    values = cast_for_storage(values, _NIFTI_DTYPES)
    stored_dtype = header.get_data_dtype()
    is_colour = stored_dtype.names and value.sizes.get(CHANNEL) == len(stored_dtype.names)
    if is_colour and values.dtype == np.uint8:
        values = recfunctions.unstructured_to_structured(values, stored_dtype)
    image_class = _get_image_class(header, _is_pair(path))
    image_class(values, None, header, dtype=values.dtype).to_filename(path)


def _get_image_class(header: Any, is_pair: bool) -> Any:
    if isinstance(header, nibabel.Nifti2Header):
        return nibabel.Nifti2Pair if is_pair else nibabel.Nifti2Image
    return nibabel.Nifti1Pair if is_pair else nibabel.Nifti1Image


def _build_mgh_image(values: Array, header: Any, attrs: dict[Any, Any]) -> Any:
    if values.ndim > 4:
        raise ValueError(f"the tensor has shape {values.shape}; MGH stores at most 4 modes")
    image = _IMAGE_CLASSES[".mgh"](cast_for_storage(values, _MGH_DTYPES), header.get_best_affine())
    for field, parameter in zip(_MGH_FIELDS, attrs.get(_MGH_PARAMETERS, ()), strict=False):
        image.header[field] = parameter
    milliseconds_per_unit = {"sec": 1000, "msec": 1}.get(header.get_xyzt_units()[1])
    if values.ndim == 4 and milliseconds_per_unit:
        image.header["tr"] = header["pixdim"][4] * milliseconds_per_unit
    return image
