"""Conversion of other libraries' sparse arrays and models to this package's types.

Dense containers need no conversion here: `_validation.containers` reads them.
"""

from typing import Any

import numpy as np

from .._runtime.optional_imports import is_instance
from .._tensor.sparse_tensor import SparseTensor, is_scipy_sparse
from .._validation.arrays import as_numeric_array, as_real_array
from .._validation.containers import is_pydata_sparse, is_torch_masked, is_torch_sparse
from .._validation.scalars import validate_shape


def convert_sparse(value: Any, name: str) -> Any:
    """Convert a sparse array of pyttb, PyTorch or the `sparse` package to a SparseTensor.

    Any other `value` is returned unchanged, and so is a sparse array that a SparseTensor cannot
    represent, which is densified on validation.
    """
    if is_instance(value, "pyttb", "sptensor"):
        coords = np.reshape(value.subs, (-1, value.ndims))
        return SparseTensor(coords, np.ravel(value.vals), value.shape, absent="zero")
    if is_pydata_sparse(value):
        coo = value.asformat("coo")
        return _build_sparse_tensor(coo.coords, coo.data, coo.shape, coo.fill_value, name) or value
    if is_torch_sparse(value) and not is_torch_masked(value) and value.dense_dim() == 0:
        coo = value.detach().to_sparse_coo().coalesce()
        return _build_sparse_tensor(coo.indices(), coo.values(), coo.shape, 0, name) or value
    return value


def _build_sparse_tensor(
    indices: Any, values: Any, shape: tuple[int, ...], fill_value: float, name: str
) -> SparseTensor | None:
    """Return the tensor with `indices` of shape (order, entry_count), or None if it has no COO
    form: with one mode, a nonzero `fill_value`, or both absent zeros and missing entries."""
    if len(shape) < 2:
        return None
    numbers, coords = as_real_array(values, name), as_real_array(indices, name).T
    if np.isnan(fill_value):
        return SparseTensor(coords, numbers, shape, absent="missing")
    if fill_value == 0 and not np.isnan(numbers).any():
        return SparseTensor(coords, numbers, shape, absent="zero")
    return None


def convert_solver_data(value: Any, name: str) -> Any:
    """Apply `convert_sparse`, and reject a sparse shape whose flat indices would overflow."""
    data = convert_sparse(value, name)
    if isinstance(data, SparseTensor) or (is_scipy_sparse(data) and data.ndim > 1):
        validate_shape(data.shape, f"{name}.shape")
    return data


def convert_model(value: Any) -> Any:
    """Convert a pyttb model to ``(weights, factors)`` or ``(core, factors)``; return any other."""
    if is_instance(value, "pyttb", "ktensor"):
        return value.weights, list(value.factor_matrices)
    if is_instance(value, "pyttb", "ttensor"):
        return value.core.full().data, list(value.factor_matrices)
    return value


def as_native(value: Any, name: str) -> Any:
    """Prepare `value` for a file writer: convert a sparse array, and load a DataArray's values.

    A DataArray can wrap a sparse array or masked Dask chunks, which its `values` would misread.
    """
    if is_instance(value, "xarray", "DataArray") and type(value.data) is not np.ndarray:
        return value.copy(deep=False, data=as_numeric_array(value, name))
    return convert_sparse(value, name)
