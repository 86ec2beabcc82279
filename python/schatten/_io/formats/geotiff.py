"""The georeferencing and nodata tags of GeoTIFF, as attributes that follow slicing."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._validation.arrays import Array, as_float_array
from ..annotated_array import find_slice, get_index_name
from .pixels import CHANNEL, COLUMN, ROW

if TYPE_CHECKING:
    from xarray import DataArray

type Tag = tuple[int, str, int, Any, bool]
"""tifffile's (code, data type, count, value, whether only the first page has it)."""

NODATA = "GDAL_NODATA"
_SCALE, _TIEPOINTS, _TRANSFORMATION = "ModelPixelScale", "ModelTiepoint", "ModelTransformation"
_KEYS, _METADATA, _RPC = "GeoKeyDirectory", "GDAL_METADATA", "RPCCoefficient"
_TAG_DEFINITIONS = {
    _SCALE: (33550, "d"),
    _TIEPOINTS: (33922, "d"),
    _TRANSFORMATION: (34264, "d"),
    _KEYS: (34735, "H"),
    "GeoDoubleParams": (34736, "d"),
    "GeoAsciiParams": (34737, "s"),
    _METADATA: (42112, "s"),
    NODATA: (42113, "s"),
    _RPC: (50844, "d"),
}
_PIXEL_IS_POINT_KEY = [1025, 0, 1, 2]  # GTRasterTypeGeoKey = RasterPixelIsPoint
_STATISTICS_ITEM = re.compile(r'\s*<Item name="STATISTICS_.*?</Item>', re.DOTALL)
_BAND_ITEM = re.compile(r'\s*<Item [^>]*sample="(\d+)".*?</Item>', re.DOTALL)


def read_tags(page: Any) -> dict[str, Any]:
    """Return the GeoTIFF tags of `page` by name."""
    return {
        name: page.tags[code].value if data_type == "s" else np.ravel(page.tags[code].value)
        for name, (code, data_type) in _TAG_DEFINITIONS.items()
        if code in page.tags
    }


def is_georeferenced(attrs: dict[Any, Any]) -> bool:
    return bool(attrs.keys() & {_TIEPOINTS, _TRANSFORMATION, _RPC})


def _parse_nodata(text: str, dtype: np.dtype[Any]) -> Any:
    number = float(text.replace(",", "."))
    if dtype.kind != "f" or not np.isfinite(number):
        return number
    # The extremes of float32 are often written with too few digits, and then lie outside it.
    limit = float(np.finfo(dtype).max)
    is_extreme = np.isclose(abs(number), limit, rtol=1e-5) or abs(number) > limit
    return dtype.type(np.copysign(limit, number) if is_extreme else number)


def find_nodata(pixels: Array, text: str) -> Array:
    """Return the mask of the `pixels` that equal the value of the nodata tag `text`."""
    return np.asarray(pixels == _parse_nodata(text, pixels.dtype))


def encode_nodata(values: Array, metadata: DataArray) -> tuple[Array, str | None]:
    """Return the pixels to store, and the text of the nodata tag if one is needed.

    The nodata value and the integer dtype of the input are restored where that loses nothing.
    """
    missing_mask = np.isnan(values)
    if NODATA not in metadata.attrs:
        return values, "nan" if missing_mask.any() and is_georeferenced(metadata.attrs) else None
    encoding = {} if values.dtype.kind == "c" else metadata.encoding
    stored_dtype = np.dtype(encoding.get("dtype", values.dtype))
    nodata = _parse_nodata(metadata.attrs[NODATA], stored_dtype)
    if (values == nodata).any():
        return values, "nan" if values.dtype.kind in "fc" else None
    if missing_mask.any():
        values = np.where(missing_mask, nodata, as_float_array(values, "the image"))
    with np.errstate(all="ignore"):
        stored = values.astype(stored_dtype)
    if np.array_equal(stored, values, equal_nan=True):
        return stored, metadata.attrs[NODATA]
    return values, f"{nodata:.17g}"


def build_tags(metadata: DataArray, nodata: str | None) -> list[Tag]:
    """Return the GeoTIFF tags for an image with `metadata`, corrected for its slicing."""
    values = {name: metadata.attrs[name] for name in _TAG_DEFINITIONS if name in metadata.attrs}
    values.pop(NODATA, None)
    if is_georeferenced(values):
        values = _slice_georeferencing(values, metadata)
    if _METADATA in values:
        values[_METADATA] = _update_gdal_metadata(values[_METADATA], metadata)
    if nodata is not None:
        values[NODATA] = nodata
    tags: list[Tag] = []
    for name, value in values.items():
        code, data_type = _TAG_DEFINITIONS[name]
        if data_type == "s":
            tags.append((code, data_type, 0, value.encode(), False))
        else:
            tags.append((code, data_type, np.size(value), np.ravel(value).tolist(), False))
    return tags


def _update_gdal_metadata(text: str, metadata: DataArray) -> str:
    """Remove the statistics, which new values invalidate, and renumber the selected bands."""
    text = _STATISTICS_ITEM.sub("", text)
    if get_index_name(CHANNEL) not in metadata.coords:
        return text
    bands = np.ravel(metadata.coords[get_index_name(CHANNEL)]).tolist()

    def renumber_item(item: re.Match[str]) -> str:
        if int(item[1]) not in bands:
            return ""
        return item[0].replace(f'sample="{item[1]}"', f'sample="{bands.index(int(item[1]))}"')

    return _BAND_ITEM.sub(renumber_item, text)


def _slice_georeferencing(tags: dict[str, Any], metadata: DataArray) -> dict[str, Any]:
    slices = [find_slice(metadata, dim) for dim in (COLUMN, ROW)]
    if None in slices or not {ROW, COLUMN} <= set(metadata.dims):
        return {}  # the array is not a window of the map
    start, step = np.array(slices, float).T
    if not start.any() and (step == 1).all():
        return tags
    # Raster coordinates in the file are offset + step * (raster coordinates in the slice).
    is_point = _PIXEL_IS_POINT_KEY in np.reshape(tags.get(_KEYS, []), (-1, 4)).tolist()
    offset = start if is_point else start + (1 - step) / 2
    tags = {name: value for name, value in tags.items() if name != _RPC}
    tiepoints = np.array(tags.pop(_TIEPOINTS, []), float).reshape(-1, 6)
    if _SCALE in tags and len(tiepoints):
        scale = tags.pop(_SCALE) * np.array([1, -1, 1])  # rows run from north to south
        matrix = np.diag([*scale, 1])
        matrix[:3, 3] = tiepoints[0, 3:] - scale * tiepoints[0, :3]
    elif _TRANSFORMATION in tags:
        matrix = np.reshape(tags.pop(_TRANSFORMATION), (4, 4))
    else:  # ground control points
        tiepoints[:, :2] = (tiepoints[:, :2] - offset) / step
        return tags | ({_TIEPOINTS: tiepoints} if len(tiepoints) else {})
    selection = np.diag([*step, 1, 1])
    selection[:2, 3] = offset
    matrix = matrix @ selection
    if matrix[0, 1] or matrix[1, 0] or matrix[0, 0] < 0 or matrix[1, 1] > 0:
        return tags | {_TRANSFORMATION: matrix}
    return tags | {_SCALE: np.abs(matrix.diagonal()[:3]), _TIEPOINTS: [0, 0, 0, *matrix[:3, 3]]}
