"""Selection of the largest entries of one fibre of a result, without its dense tensor."""

import bisect
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._validation.arrays import Array, as_real_array, as_unmasked_array, validate_entries
from .._validation.containers import is_pydata_sparse, is_torch_sparse, split_mask
from .._validation.scalars import validate_integer
from .sparse_tensor import SparseTensor, as_sparse

type Fibre = tuple[int | None, ...]
type Predictor = Callable[[Any], Array]

# Every candidate is evaluated, and at this count a factored result takes about a minute.
MAX_CANDIDATE_COUNT = 2**28
_CHUNK_LENGTH = 2**17  # Candidates that are evaluated together, to bound the memory.


def get_result_shape(result: Any) -> tuple[int, ...]:
    """Return the shape of `result`. A factored result has `shape`, and a dense one `tensor`."""
    return tuple(getattr(result, "shape", None) or result.tensor.shape)


@functools.singledispatch
def create_score_function(result: Any) -> Predictor:
    """Return the function that evaluates the model behind ``result.predict``.

    They differ for the result types that clip their predictions or return observed values.
    """
    return result.predict  # type: ignore[no-any-return]


def get_fibre_items(index: Any, mode_count: int) -> list[Any]:
    """Return the items of `index`: one for each mode, with None for exactly one mode."""
    items = list(index) if isinstance(index, Iterable) and not isinstance(index, str) else []
    if len(items) != mode_count or sum(item is None for item in items) != 1:
        raise ValueError(
            f"index={index!r}: it must have {mode_count} items, exactly one of them None"
        )
    return items


def _validate_fibre(index: Any, shape: tuple[int, ...]) -> Fibre:
    fibre = tuple(
        None if item is None else validate_integer(item, f"index[{mode}]", minimum=0)
        for mode, item in enumerate(get_fibre_items(index, len(shape)))
    )
    if any(i is not None and i >= length for i, length in zip(fibre, shape, strict=True)):
        raise ValueError(f"index={fibre} is outside the shape {shape}")
    return fibre


def _validate_indices(value: Any, name: str, length: int) -> Array:
    """Return the distinct integers in the vector or set `value`, in ascending order."""
    indices = as_unmasked_array(list(value) if isinstance(value, set | frozenset) else value, name)
    if indices.dtype.kind not in "iu" and indices.size:
        raise TypeError(f"{name} has dtype {indices.dtype}; it must contain integers")
    if indices.ndim != 1:
        raise ValueError(f"{name} has shape {indices.shape}; it must be a vector")
    is_inside = (indices >= 0) & (indices < length)
    validate_entries(indices, is_inside, name, f"each must be from 0 to {length - 1}")
    return np.unique(indices.astype(np.int64))


def find_observed_indices(data: SparseTensor | Array, fibre: Fibre) -> Array:
    """Return the indices along `fibre` at which `data` is stored, True or not NaN."""
    if not isinstance(data, SparseTensor):
        values = data[tuple(slice(None) if i is None else i for i in fibre)]
        is_observed = (
            values if values.dtype == bool else ~np.isnan(as_real_array(values, "exclude"))
        )
        return np.flatnonzero(np.ma.filled(is_observed, False))
    coords, free_mode = data.coords, fibre.index(None)
    for mode, index in enumerate(fibre):
        if index is None:
            continue
        column = coords[:, mode]
        if mode < free_mode:  # The column is sorted. np.searchsorted would copy it.
            coords = coords[bisect.bisect_left(column, index) : bisect.bisect_right(column, index)]
        else:
            coords = coords[column == index]
    return coords[:, free_mode]


def as_excluded_tensor(exclude: Any) -> SparseTensor | Array:
    """Convert `exclude` to a SparseTensor or to a possibly masked array."""
    if is_pydata_sparse(exclude) or is_torch_sparse(exclude):
        raise TypeError(
            f"exclude has type {type(exclude).__name__}; a sparse one must be a SparseTensor or a "
            "SciPy sparse array"
        )
    if (sparse := as_sparse(exclude)) is not None:
        return sparse
    items = list(exclude) if isinstance(exclude, set | frozenset) else exclude
    values, missing_mask = split_mask(items, "exclude")
    return values if missing_mask is None else np.ma.array(values, mask=missing_mask)


def _find_excluded_indices(exclude: Any, fibre: Fibre, shape: tuple[int, ...]) -> Array:
    data = as_excluded_tensor(() if exclude is None else exclude)
    if data.ndim == 1:
        return _validate_indices(data, "exclude", shape[fibre.index(None)])
    if data.shape != shape:
        raise ValueError(
            f"exclude has shape {data.shape}; it must be a vector of indices, or a tensor of "
            f"shape {shape}"
        )
    return find_observed_indices(data, fibre)


def _iterate_candidates(candidates: Any, length: int) -> Iterator[Array]:
    """Yield at least one chunk of the candidate indices, in ascending order."""
    if candidates is not None:
        indices = _validate_indices(candidates, "candidates", length)
        yield from np.array_split(indices, 1 + len(indices) // _CHUNK_LENGTH)
        return
    if length > MAX_CANDIDATE_COUNT:
        raise ValueError(
            f"index selects a fibre of length {length:,}; above {MAX_CANDIDATE_COUNT:,}, pass the "
            "indices to rank as candidates"
        )
    for start in range(0, length, _CHUNK_LENGTH):
        yield np.arange(start, min(start + _CHUNK_LENGTH, length))


def _evaluate_fibre(predict: Predictor, fibre: Fibre, indices: Array) -> Array:
    coords = np.tile([i or 0 for i in fibre], (len(indices), 1))
    coords[:, fibre.index(None)] = indices
    return predict(coords)


def _select_largest(
    result: Any, fibre: Fibre, indices: Array, values: Array, k: int
) -> tuple[Array, Array]:
    """Return the first `k` entries by descending value, descending score and ascending index."""
    if len(values) > k:
        is_kept = values >= np.partition(values, -k)[-k]
        indices, values = indices[is_kept], values[is_kept]
    scores = values
    if len(np.unique(values)) < len(values):
        scores = _evaluate_fibre(create_score_function(result), fibre, indices)
    order = np.lexsort((indices, -scores, -values))[:k]
    return indices[order], values[order]


def find_top_entries(
    result: Any, index: Sequence[int | None], k: int, exclude: Any, candidates: Any
) -> tuple[Array, Array]:
    """Implement `TensorResult.top_k`."""
    shape = get_result_shape(result)
    k, fibre = validate_integer(k, "k"), _validate_fibre(index, shape)
    excluded_indices = _find_excluded_indices(exclude, fibre, shape)
    index_parts, value_parts, retained_count = [], [], 0
    for chunk in _iterate_candidates(candidates, shape[fibre.index(None)]):
        values = _evaluate_fibre(result.predict, fibre, chunk) if len(chunk) else np.empty(0)
        if values.dtype.kind == "c":
            raise ValueError(
                f"top_k requires a real model, but its entries have dtype {values.dtype}"
            )
        is_ranked = ~(np.isin(chunk, excluded_indices) | np.isnan(values))
        index_parts.append(chunk[is_ranked])
        value_parts.append(values[is_ranked])
        retained_count += len(chunk)
        if retained_count > 2 * max(k, _CHUNK_LENGTH):
            indices, values = _select_largest(
                result, fibre, np.concatenate(index_parts), np.concatenate(value_parts), k
            )
            index_parts, value_parts, retained_count = [indices], [values], len(indices)
    return _select_largest(
        result, fibre, np.concatenate(index_parts), np.concatenate(value_parts), k
    )
