"""Serialization of results as named arrays and a JSON manifest; see docs/result-format.md."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._interop.labelled_result import LabelledResult
from .._interop.labels import Labels
from .._runtime.optional_imports import is_instance, require_extra
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .._version import __version__
from .result_coordinates import has_default_indexes, split_coordinates
from .result_values import VALUE_TYPES
from .saved_names import SAVED_CLASSES

MANIFEST = "__schatten__"
SUPPORTED_VERSIONS = (1, 2)

_CLASS_BY_NAME = {saved.name: saved for saved in SAVED_CLASSES}
_CLASS_BY_TYPE = {saved.python_type: saved for saved in SAVED_CLASSES}
# NumPy restores these dtypes from the equivalent Python scalars.
_DEFAULT_SCALAR_TYPES = (np.float64, np.int64, np.bool_, np.str_)


def flatten(value: Any) -> dict[str, Array]:
    """Return the archive members that represent `value`, including the manifest."""
    encoder = _Encoder()
    root = encoder.encode(value, "")
    manifest = {"version": encoder.version, "written_by": f"schatten {__version__}", "value": root}
    return encoder.arrays | {MANIFEST: np.array(json.dumps(manifest, allow_nan=False).encode())}


def _join_path(path: str, key: object) -> str:
    return f"{path}/{key}".lstrip("/")


class _Encoder:
    """Builds the manifest's nodes, and collects the arrays that they refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.version = 1
        """The lowest format version that defines all nodes so far."""

    def encode(self, value: Any, path: str, is_label: bool = False) -> Any:
        """Return the node of `value`, whose arrays are named after `path`.

        NumPy scalars keep their dtype if `is_label`; in result fields they become Python scalars.
        """
        if isinstance(value, _DEFAULT_SCALAR_TYPES) or (
            isinstance(value, np.integer | np.floating) and not is_label
        ):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, LabelledResult):
            return self._encode_labelled(value.unlabelled, value.labels, path, path)
        if isinstance(value, SparseTensor) and value.labels is not None:
            labels = Labels.from_indexes(value.labels)
            return self._encode_labelled(value.with_labels(None), labels, path, path)
        if is_instance(value, "xarray", "DataArray"):
            labels = Labels.from_data_array(value)
            return self._encode_labelled(value.values, labels, path, path or "tensor")
        if saved := _CLASS_BY_TYPE.get(type(value)):
            fields = {key: getattr(value, attribute) for key, attribute in saved.attributes.items()}
            return {"class": saved.name, "fields": self._encode_items(fields, path, is_label)}
        if isinstance(value, np.ndarray) and not np.ma.isMA(value) and value.dtype.kind != "T":
            return self._encode_array(value, path, is_label)
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": self._encode_items(value, path, is_label)}
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            items = list(self._encode_items(dict(enumerate(value)), path, is_label).values())
            return items if isinstance(value, list) else {"tuple": items}
        return self._encode_typed_value(value, path)

    def _encode_items(self, items: Mapping[Any, Any], path: str, is_label: bool) -> dict[str, Any]:
        return {
            str(key): self.encode(item, _join_path(path, key), is_label)
            for key, item in items.items()
        }

    def _encode_array(self, array: Array, path: str, is_label: bool) -> Any:
        if array.dtype == object:
            items = self.encode(array.ravel().tolist(), path, is_label)
            return {"objects": items, "shape": array.shape}
        while path in self.arrays:  # A key that contains "/" can repeat another path.
            path += "_"
        self.arrays[path] = np.asarray(array)
        return {"array": path}

    def _encode_labelled(self, value: Any, labels: Labels, path: str, value_path: str) -> Any:
        parts, indexed_names = split_coordinates(labels.coords)
        coords = parts if has_default_indexes(parts, indexed_names) else labels.coords
        fields = vars(labels) | {"coords": coords}
        sparse_flag = {"sparse": True} if fields.pop("is_sparse") else {}
        return sparse_flag | {
            "labelled": self.encode(value, value_path),
            "labels": self.encode(fields, _join_path(path, "labels"), is_label=True),
        }

    def _encode_typed_value(self, value: Any, path: str) -> Any:
        for type_name, value_type in VALUE_TYPES.items():
            if value_type.matches(value):
                self.version = 2
                arguments = self.encode(list(value_type.split(value)), path, is_label=True)
                return {"type": type_name, "arguments": arguments}
        raise TypeError(f"{path or 'value'} has type {type(value).__name__}, which cannot be saved")


def rebuild(read_array: Callable[[str], Array]) -> Any:
    """Return the value of an archive whose member `name` is ``read_array(name)``."""
    manifest = json.loads(read_array(MANIFEST).item())
    if manifest["version"] not in SUPPORTED_VERSIONS:
        raise ValueError(
            f"it has format version {manifest['version']}, from {manifest['written_by']}; "
            f"schatten {__version__} reads versions {SUPPORTED_VERSIONS}"
        )
    return _decode_node(manifest["value"], read_array)


def _decode_node(node: Any, read_array: Callable[[str], Array]) -> Any:
    def decode(child: Any) -> Any:
        return _decode_node(child, read_array)

    match node:
        case list(items):
            return [decode(item) for item in items]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return {key: decode(item) for key, item in items.items()}
        case {"array": name}:
            return read_array(name)
        case {"objects": items, "shape": shape}:
            return np.fromiter(decode(items), object).reshape(shape)
        case {"float": text}:
            return float(text)
        case {"class": name, "fields": fields} if name in _CLASS_BY_NAME:
            saved = _CLASS_BY_NAME[name]
            return saved.python_type(**{saved.attributes[k]: decode(v) for k, v in fields.items()})
        case {"labelled": value, "labels": labels}:
            return _build_labelled(decode(value), decode(labels), "sparse" in node)
        case {"type": name, "arguments": list(arguments)} if name in VALUE_TYPES:
            return VALUE_TYPES[name].build(*decode(arguments))
        case dict():
            raise ValueError(f"its manifest has an unknown entry: {str(node)[:60]}")
    return node


def _build_labelled(value: Any, fields: dict[str, Any], is_sparse: bool) -> Any:
    with require_extra("labels"):
        import xarray as xr

    fields["coords"] = xr.Dataset(coords=fields["coords"]).coords
    labels = Labels(**fields, is_sparse=is_sparse)
    if isinstance(value, SparseTensor):
        return value.with_labels(labels.get_indexes())
    if isinstance(value, np.ndarray):
        return labels.label_tensor(value)
    return LabelledResult(value, labels)
