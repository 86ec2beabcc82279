"""TIFF and GeoTIFF files, through tifffile and imagecodecs."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array
from ..annotated_array import annotate_array, create_index_coords, get_metadata
from ..atomic_write import open_output_file
from ..source import Source, as_writable_array, cast_for_storage
from . import geotiff
from .pixels import CHANNEL, COLUMN, FRAME, ROW, is_profile_applicable, quantize_pixels
from .tiff_pages import DecodedImage, decode_image

with require_extra("files"):
    import tifffile
    import xarray as xr
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

_STORAGE_DTYPES = ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
_UNITS_PER_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}


@contextlib.contextmanager
def _raise_logged_errors() -> Iterator[None]:
    """Raise ValueError for a corrupt tag or page, which tifffile only logs and then skips."""
    thread_id, errors = threading.get_ident(), []

    def filter_record(record: logging.LogRecord) -> bool:
        if record.thread != thread_id:
            return True
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        # tifffile's complaints about the nodata tag are irrelevant, because `geotiff` parses it.
        return record.levelno < logging.ERROR and "GDAL_NODATA" not in record.getMessage()

    logger = logging.getLogger("tifffile")
    logger.addFilter(filter_record)
    try:
        yield
    finally:
        logger.removeFilter(filter_record)
        if errors:
            raise ValueError(f"the file is corrupt: {errors[0]}")


def read(path: Path, *, variable: str | None = None) -> Source:
    with _raise_logged_errors(), tifffile.TiffFile(path) as file:
        image = decode_image(file, variable)
        attrs = _read_attributes(image)
    pixels = image.pixels
    is_planar = image.has_channels and "S" in image.keyframe.axes[:-1]
    is_plain = not attrs and not is_planar and (pixels.shape[-1] == 3) == image.has_channels
    pixel_type = pixels.dtype if pixels.dtype in (bool, np.uint16) else None
    if is_plain or pixels.ndim < 2:
        return Source(pixels, pixel_type=pixel_type)
    page_dims = [ROW, COLUMN, CHANNEL][: len(image.page_shape)]
    frame_dims = [f"{FRAME}_{k}" if k else FRAME for k in range(pixels.ndim - len(page_dims))]
    coords = create_index_coords(zip(page_dims, image.page_shape, strict=True))
    array = xr.DataArray(pixels, coords, frame_dims + page_dims, attrs=attrs)
    if is_planar:  # keep the stored order of the modes, as tifffile and GDAL do
        array = array.transpose(..., CHANNEL, ROW, COLUMN)
    array.encoding = {
        "dtype": image.keyframe.dtype,
        "zlib": image.keyframe.compression != COMPRESSION.NONE,
    }
    return Source(annotate_array(array), pixel_type=pixel_type)


def _read_attributes(image: DecodedImage) -> dict[str, Any]:
    page = image.keyframe
    attrs = geotiff.read_tags(page)
    if page.iccprofile:
        attrs["icc_profile"] = np.frombuffer(page.iccprofile, np.uint8)
    if "XResolution" in page.tags and page.resolutionunit in _UNITS_PER_INCH:
        attrs["dpi"] = np.multiply(page.resolution, _UNITS_PER_INCH[page.resolutionunit])
    elif page.resolution != (1, 1):
        attrs["resolution"] = np.array(page.resolution)
    if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind not in "bu":
        attrs["photometric"] = "miniswhite"  # these values have no maximum to subtract from
    elif image.has_channels and not (image.is_rgb and image.page_shape[-1] == 3):
        attrs["photometric"] = "rgb" if image.is_rgb else "minisblack"
    if page.extrasamples:
        attrs["extrasamples"] = np.array(page.extrasamples, np.uint16)
    return attrs


def write(path: Path, value: Any, *, pixel_type: DTypeLike | None = None) -> None:
    array = as_writable_array(value, allow_complex=pixel_type is None)
    metadata = get_metadata(value)
    if array.ndim < 2:
        raise ValueError(f"the tensor has shape {array.shape}; an image has at least 2 modes")
    if pixel_type is not None:
        array = quantize_pixels(array, pixel_type)
    array = cast_for_storage(array, _STORAGE_DTYPES)
    options = _get_colour_options(array, metadata)
    if metadata is not None:
        stored, nodata = geotiff.encode_nodata(array, metadata)
        array = stored if pixel_type is None else array
        options |= _get_metadata_options(metadata, is_colour=options["photometric"] == "rgb")
        options["extratags"] = geotiff.build_tags(metadata, nodata)
    with open_output_file(path) as file:
        tifffile.imwrite(file, array, **options)


def _get_colour_options(array: Array, metadata: xr.DataArray | None) -> dict[str, Any]:
    """Return the arguments of `imwrite` that declare whether a mode holds channels."""
    attrs, dims = ({}, ()) if metadata is None else (metadata.attrs, metadata.dims)
    is_planar = dims[-3:] == (CHANNEL, ROW, COLUMN)
    channel_count = array.shape[-3 if is_planar else -1] if array.ndim > 2 else 1
    grey = "miniswhite" if attrs.get("photometric") == "miniswhite" else "minisblack"
    if ROW not in dims or COLUMN not in dims:
        return {"photometric": "rgb" if channel_count == 3 else grey}
    if not (is_planar or dims[-1] == CHANNEL) or channel_count == 1:
        return {"photometric": grey}
    is_rgb = attrs.get("photometric", "rgb") == "rgb" and channel_count >= 3
    extra_count = channel_count - (3 if is_rgb else 1)
    # Channels that come from another image format have no description, and end in alpha.
    is_alpha = "photometric" not in attrs and extra_count == 1
    extra_samples = np.ravel(attrs.get("extrasamples", [EXTRASAMPLE.UNASSALPHA] * is_alpha))
    if len(extra_samples) != extra_count:
        extra_samples = np.full(extra_count, EXTRASAMPLE.UNSPECIFIED)
    return {
        "photometric": "rgb" if is_rgb else grey,
        "planarconfig": "separate" if is_planar else "contig",
        "extrasamples": extra_samples.astype(int).tolist() or None,
    }


def _get_metadata_options(metadata: xr.DataArray, is_colour: bool) -> dict[str, Any]:
    attrs = metadata.attrs
    options: dict[str, Any] = {"compression": "zlib"} if metadata.encoding.get("zlib") else {}
    if ROW not in metadata.dims:  # other formats use the names below for other things
        return options
    for name, unit in (("dpi", RESUNIT.INCH), ("resolution", RESUNIT.NONE)):
        if name in attrs:
            options |= {"resolution": tuple(map(float, attrs[name])), "resolutionunit": unit}
    profile = np.asarray(attrs.get("icc_profile", ()), np.uint8).tobytes()
    if is_profile_applicable(profile, is_colour):
        options["iccprofile"] = profile
    return options
