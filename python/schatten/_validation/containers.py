"""Extraction of the values and the mask from any array container.

`numpy.asarray` discards masks, so every array argument enters the package through `split_mask`.
No container library is imported here: containers are recognized by class or by protocol.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.memory import require_memory
from .._runtime.optional_imports import is_instance
from .axis_labels import validate_same_labels

type Array = NDArray[Any]
type ValuesAndMask = tuple[Array, Array | None]

_UNMASKED_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.ndarray})


def split_mask(value: Any, name: str) -> ValuesAndMask:
    """Return the values of `value` as a plain array, and a mask that is True at missing entries.

    The mask has the shape of the values, and is None if no entry is masked or null. NaN counts as a
    value. Values under the mask are arbitrary. Memory is shared with `value` where possible. `name`
    is the parameter name for error messages.
    """
    if type(value) is np.ndarray:
        return value, None
    values, missing_mask = _split_container(value, name)
    return values, missing_mask if missing_mask is not None and missing_mask.any() else None


def is_pydata_sparse(value: object) -> bool:
    """Return whether `value` is an array of the `sparse` package."""
    return is_instance(value, "sparse", "SparseArray")


def is_torch_sparse(value: Any) -> bool:
    """Return whether `value` is a PyTorch tensor with a sparse layout."""
    return is_instance(value, "torch", "Tensor") and str(value.layout) != "torch.strided"


def is_torch_masked(value: object) -> bool:
    """Return whether `value` is a `torch.masked.MaskedTensor`."""
    return is_instance(value, "torch.masked", "MaskedTensor")


def get_pandas_values(labelled: Any) -> Any:
    """Return the NumPy array or the extension array of a pandas Series or Index."""
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _split_container(value: Any, name: str) -> ValuesAndMask:
    if isinstance(value, np.ndarray):
        return _split_ndarray(value)
    if _is_sequence(value):
        return _split_sequence(value, name)
    if is_instance(value, "xarray", "DataArray") or is_instance(value, "xarray", "Variable"):
        return split_mask(value.data, name)
    if is_instance(value, "pandas", "DataFrame"):
        return _split_data_frame(value, name)
    if is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "Index"):
        return split_mask(get_pandas_values(value), name)
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return _split_pandas_array(value)
    if is_instance(value, "torch", "Tensor"):
        return _split_torch_tensor(value, name)
    if is_instance(value, "jax", "Array") and value.dtype.name == "bfloat16":
        return np.asarray(value, np.float32), None
    if is_instance(value, "pyttb", "tensor"):
        return value.data, None
    if is_pydata_sparse(value):
        _require_dense_memory(value.shape, value.dtype.itemsize, name)
        return np.asarray(value.todense()), None
    return _split_by_protocol(value, name)


def _split_by_protocol(value: Any, name: str) -> ValuesAndMask:
    kind = type(value)
    if hasattr(kind, "__dask_graph__"):  # Dask's __array__ discards the masks of the chunks.
        return split_mask(value.compute(), name)
    if hasattr(kind, "iter_columns"):  # Polars table
        return _stack_parts(value.iter_columns(), name, axis=-1)
    if hasattr(kind, "itercolumns"):  # Arrow table
        return _stack_parts(value.itercolumns(), name, axis=-1)
    if hasattr(kind, "is_null"):  # Arrow or Polars column
        return _split_nullable(np.asarray(value), np.asarray(value.is_null()))
    # asanyarray keeps a masked array that __array__ returns, as a netCDF4 variable's does.
    return _split_ndarray(np.asanyarray(value))


def _split_ndarray(array: Any) -> ValuesAndMask:
    """Split an ndarray subclass. NumPy's and Astropy's masked classes both have `mask`."""
    values, mask = np.asarray(getattr(array, "unmasked", array)), getattr(array, "mask", None)
    if mask is None or values.dtype.names:
        return values, None
    return values, np.broadcast_to(np.asarray(mask, bool), values.shape)


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview)


def _is_plain_sequence(items: Sequence[Any]) -> bool:
    """Return whether the nested sequence `items` contains only numbers and plain arrays."""
    return _UNMASKED_TYPES.issuperset(map(type, items)) or all(
        _is_plain_sequence(item)
        if _is_sequence(item)
        else type(item) is np.ndarray or np.isscalar(item)
        for item in items
    )


def _split_sequence(items: Sequence[Any], name: str) -> ValuesAndMask:
    if not _is_plain_sequence(items):
        validate_same_labels(items, name)
        return _stack_parts(items, name, axis=0)
    try:
        return np.asarray(items), None
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _stack_parts(parts: Iterable[Any], name: str, axis: int) -> ValuesAndMask:
    """Split each of `parts`, and stack the values and the masks along a new `axis`."""
    pairs = [split_mask(part, name) for part in parts]
    if not pairs:
        return np.empty((0, 0)), None
    if len(shapes := {values.shape for values, _ in pairs}) > 1:
        raise ValueError(
            f"{name} is not a rectangular array: its items have shapes {sorted(shapes)}"
        )
    try:
        stacked_values = np.stack([values for values, _ in pairs], axis)
    except TypeError:
        dtypes = sorted({str(values.dtype) for values, _ in pairs})
        raise TypeError(f"{name} mixes the dtypes {dtypes}; it must contain real numbers") from None
    if all(mask is None for _, mask in pairs):
        return stacked_values, None
    masks = [np.zeros(values.shape, bool) if mask is None else mask for values, mask in pairs]
    return stacked_values, np.stack(masks, axis)


def _split_data_frame(frame: Any, name: str) -> ValuesAndMask:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy(), None
    return _stack_parts((column for _, column in frame.items()), name, axis=-1)


def _split_pandas_array(array: Any) -> ValuesAndMask:
    values = np.asarray(array)
    if is_instance(array.dtype, "pandas", "SparseDtype") and values.dtype != object:
        return values, None
    return _split_nullable(values, np.asarray(array.isna()))


def _split_nullable(values: Array, null_mask: Array) -> ValuesAndMask:
    """Split a column whose conversion to NumPy gave `values`, with NaN or objects for nulls."""
    if values.dtype == object and null_mask.any():
        values = np.array(np.where(null_mask, False, values).tolist())
    # A column of fixed-size arrays has one null flag for each row.
    return values, np.broadcast_to(null_mask.T, values.T.shape).T


def _split_torch_tensor(tensor: Any, name: str) -> ValuesAndMask:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    if is_torch_masked(tensor):  # PyTorch's mask is True at the valid entries.
        return split_mask(tensor.get_data(), name)[0], ~split_mask(tensor.get_mask(), name)[0]
    if is_torch_sparse(tensor):
        _require_dense_memory(tensor.shape, tensor.element_size(), name)
        tensor = tensor.to_dense()
    if str(tensor.dtype).startswith("torch.complex"):  # NumPy has no complex32 or lazy conj().
        tensor = (
            tensor.cfloat() if str(tensor.dtype) == "torch.complex32" else tensor.resolve_conj()
        )
    has_numpy_dtype = str(tensor.dtype) != "torch.bfloat16"
    return (tensor if has_numpy_dtype else tensor.float()).detach().numpy(), None


def _require_dense_memory(shape: Sequence[int], itemsize: int, name: str) -> None:
    lengths = tuple(map(int, shape))
    require_memory(math.prod(lengths) * itemsize, f"densifying {name} of shape {lengths}")
