"""The data of a CP fit with entry weights or a likelihood."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._tensor.sparse_tensor import SparseTensor, as_dense, as_sparse
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import Array, as_entry_weights, as_observations, validate_entries
from .data import FactorData

type CPLoss = Literal["squared", "poisson", "logistic"]


def create_cp_data(
    data: TensorLike,
    mask: ArrayLike | None,
    entry_weights: TensorLike | None,
    loss: str,
    thread_count: int,
) -> FactorData:
    """Validate the arguments of `cp` that describe the data, and index them as `loss` requires."""
    if entry_weights is None and loss == "squared":
        return FactorData(data, mask, thread_count, allow_complex=True)
    sparse, weights = as_sparse(data), None
    if sparse and sparse.absent == "zero" and (entry_weights is not None or loss == "logistic"):
        reason = "loss='logistic'" if loss == "logistic" else "entry_weights"
        data, sparse = as_dense(sparse, f"{reason} with absent='zero'"), None
    if sparse:
        data = sparse
        if entry_weights is not None:
            data, weights = _weight_sparse_entries(sparse, entry_weights)
    else:
        data, mask = as_observations(data, mask, allow_complex=True)  # type: ignore[arg-type]
        if entry_weights is not None:
            weights = as_entry_weights(as_dense(entry_weights, "entry_weights"), data.shape)
            mask = weights > 0 if mask is None else mask & (weights > 0)
    factor_data = FactorData(data, mask, thread_count, allow_complex=True)
    if loss != "squared":
        _validate_support(factor_data, loss)
    source = factor_data.source
    if loss == "poisson" and weights is None and not factor_data.has_missing:
        return factor_data if isinstance(source, SparseTensor) else _select_nonzeros(factor_data)
    shape = (source.nnz,) if isinstance(source, SparseTensor) else source.shape
    factor_data.set_entry_weights(np.broadcast_to(1.0, shape) if weights is None else weights)
    return factor_data


def get_observed_values(data: FactorData) -> Array:
    """Return the observed entries as a vector, without the absent zeros of sparse data."""
    if isinstance(data.source, SparseTensor):
        return data.source.values
    return np.asarray(data.source[data.compute_observed_mask()])


def _weight_sparse_entries(data: SparseTensor, value: TensorLike) -> tuple[SparseTensor, Array]:
    """Return the entries of `data` with a positive weight, and those weights."""
    if (given := as_sparse(value)) is None:
        weights = as_entry_weights(value, data.shape)[tuple(data.coords.T)]  # type: ignore[arg-type]
    elif given.shape == data.shape and np.array_equal(given.coords, data.coords):
        weights = as_entry_weights(given.values, (data.nnz,))
    else:
        raise ValueError("entry_weights is sparse, so it must have the shape and coords of data")
    is_kept = weights > 0
    return SparseTensor(data.coords[is_kept], data.values[is_kept], data.shape), weights[is_kept]


def _validate_support(data: FactorData, loss: str) -> None:
    if data.is_complex:
        raise ValueError(f"loss={loss!r} requires real data, but data has dtype {data.dtype}")
    upper, description = (np.inf, "at least 0") if loss == "poisson" else (1, "from 0 to 1")
    if isinstance(data.source, SparseTensor):
        name, values, is_observed = "data.values", data.source.values, np.ones((), bool)
    else:
        name, values, is_observed = "data", data.source, data.compute_observed_mask()
    is_valid = ((values >= 0) & (values <= upper)) | ~is_observed
    validate_entries(values, is_valid, name, f"with loss={loss!r} each entry must be {description}")


def _select_nonzeros(data: FactorData) -> FactorData:
    """Return complete counts in sparse form, in which a Poisson fit does not visit the zeros."""
    counts = data.get_dense_source()
    coords = np.argwhere(counts)
    sparse = SparseTensor(coords, counts[tuple(coords.T)], data.shape, "zero")
    return FactorData(sparse, None, data.thread_count)
