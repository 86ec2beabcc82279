"""GIFTI surface data, through NiBabel: a matrix of vertices x maps, or of vertex coordinates."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.optional_imports import require_extra
from ..._validation.arrays import Array, as_real_array
from ..annotated_array import create_index_coords, get_index_name
from ..source import Source, as_writable_array, cast_for_storage, choose_variable
from .volume_geometry import restore_dims

with require_extra("files"):
    import nibabel
    import xarray as xr

gifti: Any = nibabel.gifti  # which has no type annotations

# The input file as XML, with a placeholder for each array that the DataArray holds.
_TEMPLATE = "gifti_template"
_INTENT, _VERTEX_COUNT = "gifti_intent", "gifti_vertex_count"
_DIMS = ("vertex", "map")
_STORAGE_DTYPES = ("u1", "i4", "f4")
_TOPOLOGY_INTENTS = ("triangle", "node_index")


def _get_intent(array: Any) -> str:
    name = str(nibabel.nifti1.intent_codes.niistring[array.intent])
    return name.removeprefix("NIFTI_INTENT_").lower()


def read(path: Path, *, variable: str | None = None) -> Source:
    image: Any = nibabel.load(path, mmap=False)
    columns: dict[str, list[Array]] = {}
    for array in image.darrays:
        columns.setdefault(_get_intent(array), []).append(
            np.reshape(array.data, (array.dims[0], -1))
        )
    shapes = {
        intent: (len(parts[0]), sum(part.shape[1] for part in parts))
        for intent, parts in columns.items()
    }
    intent = choose_variable(shapes, variable, _TOPOLOGY_INTENTS)
    values = as_real_array(np.hstack(columns[intent]), "the array")
    for array in image.darrays:
        array.encoding, array.ext_fname, array.ext_offset = "B64GZ", "", 0
        if _get_intent(array) == intent:
            array.data = np.array(array.data[:1])
            array.dims = list(array.data.shape)
    template = np.frombuffer(image.to_bytes(mode="force"), np.uint8)
    attrs = {_TEMPLATE: template, _INTENT: intent, _VERTEX_COUNT: len(values)}
    coords = create_index_coords(zip(_DIMS, values.shape, strict=True))
    return Source(xr.DataArray(values, coords, _DIMS, attrs=attrs), intent)


def write(path: Path, value: Any) -> None:
    has_template = isinstance(value, xr.DataArray) and _TEMPLATE in value.attrs
    if has_template:
        value = restore_dims(value, _DIMS)
    values = cast_for_storage(as_writable_array(value), _STORAGE_DTYPES)
    if values.ndim not in (1, 2):
        raise ValueError(f"the tensor has shape {values.shape}; GIFTI stores (vertices, maps)")
    values = values.reshape(len(values), -1)
    if has_template:
        image = _fill_template(values, value)
    else:
        image = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(column) for column in values.T])
    image.to_filename(path, mode="force")


def _fill_template(values: Array, labelled: xr.DataArray) -> Any:
    """Return the input image with `values` in place of the arrays that were read."""
    image: Any = gifti.GiftiImage.from_bytes(
        np.asarray(labelled.attrs[_TEMPLATE], np.uint8).tobytes()
    )
    placeholders = [x for x in image.darrays if _get_intent(x) == labelled.attrs[_INTENT]]
    others = [x for x in image.darrays if x not in placeholders]
    vertex_indices = labelled.coords.get(get_index_name("vertex"), np.arange(len(values)))
    if not np.array_equal(vertex_indices, np.arange(labelled.attrs[_VERTEX_COUNT])):
        others = []  # they refer to the vertices of the input
    if placeholders[0].data.size > 1:  # one matrix, such as the coordinates of the vertices
        arrays = [_replace_data(placeholders[0], values)]
    else:
        indices = np.ravel(labelled.coords.get(get_index_name("map"), np.arange(values.shape[1])))
        arrays = [
            _replace_data(placeholders[min(index, len(placeholders) - 1)], column)
            for index, column in zip(indices, values.T, strict=True)
        ]
    node_indices = [x for x in others if _get_intent(x) == "node_index"]  # must come first
    image.darrays = node_indices + arrays + [x for x in others if x not in node_indices]
    return image


def _replace_data(template: Any, values: Array) -> Any:
    array = copy.copy(template)
    array.data, array.dims = values, list(values.shape)
    array.datatype = nibabel.nifti1.data_type_codes.code[values.dtype]
    return array
