"""The conversions of pixel values that all image formats share."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._validation.arrays import Array, validate_entries

ROW, COLUMN, CHANNEL, FRAME = "row", "column", "channel", "frame"
ORIENTATION_TAG = 274
_PROFILE_COLOUR_SPACE = slice(16, 20)  # the field of an ICC profile's header

# Estimates overshoot the pixel range near edges. Beyond this fraction of the range, the scale of
# the data is wrong.
_MAX_OVERSHOOT = 0.5
# Rounding or clipping distorts a pixel if it changes it by more than this fraction of the largest
# magnitude in the image.
_DISTORTION_THRESHOLD = 0.05
# Isolated distorted pixels are overshoot. A larger fraction of them indicates a wrong scale.
_MAX_DISTORTED_FRACTION = 0.01


def apply_orientation(pixels: Array, orientation: Any, row_axis: int) -> Array:
    """Return `pixels` upright, given the value of the TIFF or EXIF Orientation tag.

    The column axis is `row_axis + 1`.
    """
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(row_axis, row_axis + 1)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, row_axis)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, row_axis + 1)
    return np.ascontiguousarray(pixels)


def is_profile_applicable(profile: bytes, is_colour: bool) -> bool:
    """Return whether the ICC `profile` describes RGB pixels, or grey ones if not `is_colour`."""
    return profile[_PROFILE_COLOUR_SPACE] == (b"RGB " if is_colour else b"GRAY")


def quantize_pixels(array: Array, pixel_type: DTypeLike) -> Array:
    """Round `array` to `pixel_type` without rescaling.

    Clipping gives a warning. Raises ValueError if rounding and clipping distort the image.
    """
    dtype: np.dtype[Any] = np.dtype(pixel_type)
    if dtype not in (bool, np.uint8, np.uint16):
        raise ValueError(f"pixel_type={dtype}: it must be bool, uint8 or uint16")
    if array.dtype == dtype:
        return array
    maximum = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    if array.dtype == bool:
        return np.where(array, maximum, 0).astype(dtype)
    constraint = (
        f"{dtype} pixels range from 0 to {maximum}: rescale or clip the values, or save as .tif"
    )
    values = array.astype(float)
    margin = _MAX_OVERSHOOT * maximum if array.dtype.kind == "f" else 0
    is_in_range = (values >= -margin) & (values <= maximum + margin)
    validate_entries(array, is_in_range, "the image", constraint)
    rounded = np.rint(values)
    pixels: Array = rounded.clip(0, maximum)
    if dtype.kind != "b":
        if array.dtype.kind == "f" and 0 < values.max() <= 1 + _MAX_OVERSHOOT:
            raise ValueError(f"the maximum is {values.max():.3g}, which is black; {constraint}")
        _validate_distortion(values, pixels, constraint)
    if clipped_count := np.count_nonzero(pixels != rounded):
        warnings.warn(
            f"{clipped_count:,} of {array.size:,} values, which range from {values.min():.4g} to "
            f"{values.max():.4g}, are clipped to the {dtype} range of 0 to {maximum}",
            stacklevel=2,
        )
    return pixels.astype(dtype)


def _validate_distortion(values: Array, pixels: Array, constraint: str) -> None:
    threshold = _DISTORTION_THRESHOLD * np.abs(values).max()
    distorted_fraction = np.mean(np.abs(pixels - values) > threshold)
    if distorted_fraction > _MAX_DISTORTED_FRACTION:
        raise ValueError(
            f"the values range from {values.min():.4g} to {values.max():.4g}, and rounding and "
            f"clipping would distort {distorted_fraction:.0%} of them; {constraint}"
        )
