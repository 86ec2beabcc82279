"""Images other than TIFF, through Pillow and imagecodecs: (frames,) rows, columns (, channels)."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array
from ..annotated_array import annotate_array, get_metadata
from ..atomic_write import open_output_file
from ..source import Source, as_writable_array, require_array_memory
from .pixels import (
    CHANNEL,
    COLUMN,
    FRAME,
    ORIENTATION_TAG,
    ROW,
    apply_orientation,
    is_profile_applicable,
    quantize_pixels,
)

with require_extra("files"):
    import imagecodecs
    import xarray as xr
    from PIL import Image, ImageSequence

_PNG_BIT_DEPTH_OFFSET = 24  # in the IHDR chunk, which is always first
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "F")
_ENCODER_OPTIONS: dict[str, dict[str, Any]] = {
    # Pillow's defaults, quality 75 with halved colour resolution, would undo a denoising.
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
}


def read(path: Path) -> Source:
    with Image.open(path) as image:
        image.verify()  # compares the checksums of a PNG, and leaves `image` unusable
    with Image.open(path) as image:
        # The further images of an MPO, a camera's JPEG, are previews or depth maps.
        frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        require_array_memory((frame_count, image.height, image.width), len(image.getbands()))
        exif = image.getexif()
        orientation = exif.pop(ORIENTATION_TAG, None)
        attrs = _read_attributes(image, exif)
        if image.format == "PNG" and _read_png_bit_depth(path) == 16:
            pixels = _decode_16_bit_png(path, frame_count)
        else:
            pixels = _decode_frames(image, frame_count)
    pixels = apply_orientation(pixels, orientation, row_axis=int(frame_count > 1))
    dims = [FRAME] * (frame_count > 1) + [ROW, COLUMN, CHANNEL]
    has_alpha = pixels.ndim == len(dims) and pixels.shape[-1] in (2, 4)
    pixel_type = pixels.dtype if pixels.dtype in (bool, np.uint16) else None
    if attrs or has_alpha or frame_count > 1:
        pixels = annotate_array(xr.DataArray(pixels, dims=dims[: pixels.ndim], attrs=attrs))
    return Source(pixels, pixel_type=pixel_type)


def _read_attributes(image: Image.Image, exif: Image.Exif) -> dict[str, Any]:
    blocks = {"icc_profile": image.info.get("icc_profile"), "exif": exif and exif.tobytes()}
    attrs = {name: np.frombuffer(block, np.uint8) for name, block in blocks.items() if block}
    if "dpi" in image.info and image.format != "BMP":  # a BMP always has a nominal resolution
        return attrs | {"dpi": np.array(image.info["dpi"], float)}
    return attrs


def _read_png_bit_depth(path: Path) -> int:
    with path.open("rb") as file:
        return file.read(_PNG_BIT_DEPTH_OFFSET + 1)[-1]


def _decode_16_bit_png(path: Path, frame_count: int) -> Array:
    """Decode with libpng, because Pillow reduces 16-bit colour to 8 bits."""
    decode: Any = imagecodecs.apng_decode if frame_count > 1 else imagecodecs.png_decode
    return np.asarray(decode(path.read_bytes()))


def _decode_frames(image: Image.Image, frame_count: int) -> Array:
    """Return grey or RGB values, with an alpha channel if the image has transparency."""
    mode = image.mode if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        mode = "LA" if mode in _GREY_MODES else "RGBA"
    sequence = ImageSequence.Iterator(image)
    frames = [np.array(sequence[index].convert(mode)) for index in range(frame_count)]
    pixels = np.stack(frames) if frame_count > 1 else frames[0]
    if mode == "1":
        return pixels.view(np.uint8) != 0  # Pillow stores True as 255
    return pixels.astype(np.uint16) if image.format == "PPM" and mode == "I" else pixels


def write(path: Path, value: Any, *, pixel_type: DTypeLike | None = None) -> None:
    array, metadata = as_writable_array(value), get_metadata(value)
    file_format = Image.registered_extensions()[path.suffix.lower()]
    has_frames = metadata is not None and array.ndim > 2 and metadata.dims[0] == FRAME
    channel_count = _validate_shape(array.shape, file_format, has_frames)
    if pixel_type is None:
        pixel_type = np.uint8
        if array.dtype.newbyteorder("=") == np.uint16:
            pixel_type = np.uint16
        elif array.dtype == bool:
            pixel_type = bool
    pixels = quantize_pixels(array, pixel_type)
    if pixels.dtype == bool and (file_format not in ("PNG", "BMP") or pixels.ndim > 2):
        pixels = quantize_pixels(pixels, np.uint8)
    is_16_bit = pixels.dtype == np.uint16
    if is_16_bit and file_format != "PNG" and (file_format, channel_count) != ("PPM", 1):
        raise ValueError(f"{file_format} cannot store these 16-bit pixels; use .png or .tif")
    with open_output_file(path) as file:
        # Pillow merges equal frames, and has no mode for 16-bit pixels with several channels.
        if has_frames:
            frames = pixels.reshape(*pixels.shape[:3], channel_count).copy()
            file.write(imagecodecs.apng_encode(frames))
        elif is_16_bit and channel_count > 1:
            file.write(imagecodecs.png_encode(pixels.copy()))
        else:
            options = _get_metadata_options(metadata, is_colour=channel_count > 2)
            options |= _ENCODER_OPTIONS.get(file_format, {})
            Image.fromarray(pixels).save(file, file_format, **options)


def _validate_shape(shape: tuple[int, ...], file_format: str, has_frames: bool) -> int:
    """Return the number of channels, or raise ValueError if the format cannot store `shape`."""
    if has_frames and file_format != "PNG":
        raise ValueError(f"{file_format} cannot store {shape[0]} frames; use .png or .tif")
    frame_shape = shape[1:] if has_frames else shape
    if len(frame_shape) == 2:
        return 1
    if len(frame_shape) != 3 or not 2 <= shape[-1] <= 4:
        raise ValueError(f"shape {shape} is not (rows, columns, 2 to 4 channels); use .tif")
    if shape[-1] != 3 and file_format not in ("PNG", "WEBP"):
        raise ValueError(f"{file_format} cannot store the alpha channel of shape {shape}; use .png")
    return shape[-1]


def _get_metadata_options(metadata: xr.DataArray | None, is_colour: bool) -> dict[str, Any]:
    attrs = {} if metadata is None else metadata.attrs
    options: dict[str, Any] = {"dpi": tuple(attrs["dpi"])} if "dpi" in attrs else {}
    if "exif" in attrs:
        options["exif"] = np.asarray(attrs["exif"], np.uint8).tobytes()
    profile = np.asarray(attrs.get("icc_profile", ()), np.uint8).tobytes()
    if is_profile_applicable(profile, is_colour):
        options["icc_profile"] = profile
    return options
