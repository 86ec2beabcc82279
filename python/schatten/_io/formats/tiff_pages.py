"""Assembles the pages of a TIFF file into one array of grey, RGB or band values."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_float_array, as_numeric_array
from ..source import choose_variable, require_array_memory
from . import geotiff
from .pixels import ORIENTATION_TAG, apply_orientation

with require_extra("files"):
    from PIL import Image
    from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG)
_PREVIEW_NAMES = ("thumbnail", "label", "macro", "overview")  # in whole-slide formats


@dataclasses.dataclass(frozen=True)
class DecodedImage:
    pixels: Array
    """Of shape (..., rows, columns) or, if `has_channels`, (..., rows, columns, channels)."""
    has_channels: bool
    is_rgb: bool
    keyframe: Any
    """The page that holds the tags."""

    @property
    def page_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[-3 if self.has_channels else -2 :]


def decode_image(file: TiffFile, variable: str | None) -> DecodedImage:
    """Return every page of the series numbered `variable` or, by default, of all series."""
    parts = _select_parts(file, variable)
    require_array_memory((len(parts), *parts[0].shape), parts[0].dtype.itemsize)
    images = [_decode_part(part, file) for part in parts]
    first = images[0]
    if len(images) == 1:
        pixels = first.pixels
    elif all(image.pixels.shape == first.pixels.shape for image in images):
        pixels = np.stack([image.pixels for image in images])
    else:
        pixels = np.concatenate([image.pixels.reshape(-1, *image.page_shape) for image in images])
    return dataclasses.replace(first, pixels=pixels)


def _select_parts(file: TiffFile, variable: str | None) -> list[Any]:
    """Return the series or the single pages that make up the image, in the order of the file."""
    all_series = {str(index): series for index, series in enumerate(file.series)}
    shapes = {name: series.shape for name, series in all_series.items()}
    if variable is not None or not all_series:
        selected = [all_series[choose_variable(shapes, variable)]]
    else:
        images = [series for series in all_series.values() if not _is_auxiliary(series)]
        images = images or list(all_series.values())
        selected = [
            series for series in images if series.keyframe.shape == images[0].keyframe.shape
        ]
        if len(selected) < len(images):
            listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            warnings.warn(
                f"{file.filename} has pages of different sizes, and only those of shape "
                f"{images[0].keyframe.shape} are read; set variable to one of: {listing}",
                stacklevel=2,
            )
    if any(series.kind not in ("generic", "uniform") for series in selected):
        return selected
    # Without a description of the series, each page has its own palette and orientation.
    pages: Sequence[Any] = [page for series in selected for page in series.pages]
    return [page.aspage() for page in sorted(pages, key=lambda page: page.treeindex)]


def _is_auxiliary(series: Any) -> bool:
    page = series.keyframe
    return bool(page.is_reduced or page.is_mask or series.name.lower() in _PREVIEW_NAMES)


def _decode_part(part: Any, file: TiffFile) -> DecodedImage:
    """Decode a series or a page."""
    page = part.keyframe
    stored = as_numeric_array(part.asarray(), "the image")
    has_channels = page.samplesperpixel > 1
    if has_channels and "S" in page.axes[:-1]:  # the samples are stored in separate planes
        stored = np.moveaxis(stored, page.axes.index("S") - len(page.axes), -1)
    tags = geotiff.read_tags(page)
    missing_mask = _find_missing(stored, page, tags, file)
    pixels, is_rgb = _convert_colours(stored, page, has_display_palette=file.is_imagej)
    has_channels = has_channels or is_rgb
    if missing_mask.any():
        if pixels.shape != stored.shape:
            missing_mask = missing_mask.reshape(*pixels.shape[:-1], -1).all(-1, keepdims=True)
        pixels = np.where(missing_mask, np.nan, as_float_array(pixels, "the image"))
    # Georeferencing refers to the stored order of the pixels.
    orientation = None if geotiff.is_georeferenced(tags) else page.tags.valueof(ORIENTATION_TAG)
    pixels = apply_orientation(pixels, orientation, row_axis=-3 if has_channels else -2)
    return DecodedImage(pixels, has_channels, is_rgb, page)


def _find_missing(stored: Array, page: Any, tags: dict[str, Any], file: TiffFile) -> Array:
    """Return the mask of the entries that the nodata tag or a transparency mask excludes."""
    missing_mask = np.zeros(stored.shape, bool)
    if geotiff.NODATA in tags:
        missing_mask = geotiff.find_nodata(stored, tags[geotiff.NODATA])
    for series in file.series:
        if series.keyframe.is_mask and series.shape == (page.imagelength, page.imagewidth):
            is_transparent = series.asarray() == 0
            missing_mask |= (
                is_transparent[..., None] if page.samplesperpixel > 1 else is_transparent
            )
    return missing_mask


def _convert_colours(stored: Array, page: Any, has_display_palette: bool) -> tuple[Array, bool]:
    """Return intensities in which 0 is black, and whether the first channels are RGB.

    ImageJ stores measurements with a palette that is only for display, and is not applied.
    """
    maximum = 2 ** int(np.max(page.bitspersample)) - 1
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if stored.dtype.kind in "bu":
            inverted = ~stored if stored.dtype == bool else maximum - stored
            if page.samplesperpixel > 1:
                inverted[..., 1:] = stored[..., 1:]  # alpha
            return inverted, False
        case PHOTOMETRIC.PALETTE if not has_display_palette:
            return _apply_palette(stored, page), True
        case PHOTOMETRIC.SEPARATED if stored.dtype.kind == "u" and page.samplesperpixel >= 4:
            rgb = (maximum - stored[..., :3]) * ((maximum - stored[..., 3:4]) / maximum)
            return np.concatenate([np.rint(rgb).astype(stored.dtype), stored[..., 4:]], -1), True
        case PHOTOMETRIC.YCBCR if page.compression in _JPEG_COMPRESSIONS:
            return stored, page.samplesperpixel >= 3  # the JPEG decoder returns RGB
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.CIELAB if page.samplesperpixel == 3 and maximum == 255:
            mode = "YCbCr" if page.photometric == PHOTOMETRIC.YCBCR else "LAB"
            image = Image.frombytes(mode, (stored.size // 3, 1), stored.tobytes())
            return np.array(image.convert("RGB")).reshape(stored.shape), True
    return stored, page.photometric == PHOTOMETRIC.RGB


def _apply_palette(stored: Array, page: Any) -> Array:
    palette = page.colormap.T
    # A palette has 16 bits. Writers expand 8-bit colours by a factor of 1, 256 or 257.
    if palette.max() < 256:
        palette = palette.astype(np.uint8)
    elif not (palette % 256).any() or not (palette % 257).any():
        palette = (palette >> 8).astype(np.uint8)
    if page.samplesperpixel == 1:
        return np.asarray(np.take(palette, stored, axis=0))
    return np.concatenate([np.take(palette, stored[..., 0], axis=0), stored[..., 1:]], -1)
