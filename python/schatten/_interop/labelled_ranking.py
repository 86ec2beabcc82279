"""`top_k` and `fold_in` by label."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._factor.cp_model import CPModel
from .._recovery import SparseEstimate
from .._runtime.optional_imports import is_instance
from .._tensor.fold_in import as_observed_entries
from .._tensor.ranking import (
    Fibre,
    as_excluded_tensor,
    create_score_function,
    find_observed_indices,
    get_fibre_items,
)
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .._validation.scalars import unwrap_scalar
from .estimate_scores import create_unclipped_predictor
from .label_lookup import (
    Indexes,
    find_labels,
    get_key_columns,
    match_dims,
    reindex_sparse,
    search_labels,
)
from .labels import Labels

create_score_function.register(SparseEstimate, create_unclipped_predictor)


def _get_tensor_indexes(value: Any) -> Indexes | None:
    """Return the labels of a SparseTensor or of a DataArray with several dims, or else None."""
    if is_instance(value, "xarray", "DataArray") and value.ndim > 1:
        return Labels.from_data_array(value).get_indexes()
    return value.labels if isinstance(value, SparseTensor) else None


def _get_fibre_labels(index: Any, dims: tuple[Hashable, ...]) -> list[Any]:
    """Return the label in `index` for each dim, with None for the ranked one."""
    if not isinstance(index, Mapping):
        items = get_fibre_items(index, len(dims))
    else:
        items = [index.get(dim) for dim in dims]
        if not index.keys() <= set(dims) or sum(item is None for item in items) != 1:
            raise ValueError(f"index={index!r}: it must have a label for all but one of {dims}")
    return [unwrap_scalar(item, "index") for item in items]


def _is_positional(result: Any, labels: Labels, indexes: Indexes, index: Any) -> bool:
    """Return whether `index` selects a fibre of the CP model of a DataArray by position.

    That requires integers, at least one of them in a mode whose labels are not numbers.
    """
    if labels.is_sparse or not isinstance(result, CPModel) or isinstance(index, Mapping):
        return False
    pairs = zip(_get_fibre_labels(index, labels.dims), indexes.values(), strict=True)
    fixed = [(item, mode_labels) for item, mode_labels in pairs if item is not None]
    return all(type(item) is int for item, _ in fixed) and any(
        mode_labels.dtype.kind not in "iuf" and mode_labels.inferred_type != "integer"
        for _, mode_labels in fixed
    )


def _find_excluded_rows(table: Any, indexes: Indexes, fibre: Fibre) -> Any:
    """Return the labels along `fibre` in the rows of the long `table`."""
    columns, is_selected = get_key_columns(table, indexes, "exclude"), np.ones(len(table), bool)
    for column, index, position in zip(columns, indexes.values(), fibre, strict=True):
        if position is not None:
            is_selected &= search_labels(index[position : position + 1], column) == 0
    return columns[fibre.index(None)][is_selected]


def _find_excluded_entries(data: Any, sources: Indexes, indexes: Indexes, fibre: Fibre) -> Any:
    """Return the labels along `fibre` of the entries of `data`, whose labels are `sources`."""
    modes = match_dims(list(sources), list(indexes), "exclude")
    source_indexes = list(sources.values())
    source_fibre: list[int | None] = [None] * len(fibre)
    for mode, index, position in zip(modes, indexes.values(), fibre, strict=True):
        if position is not None:
            source_fibre[mode] = int(search_labels(source_indexes[mode], index[[position]])[0])
    if -1 in source_fibre:
        return []
    positions = find_observed_indices(as_excluded_tensor(data), tuple(source_fibre))
    return source_indexes[source_fibre.index(None)][positions]


def _convert_exclude(exclude: Any, indexes: Indexes, fibre: Fibre) -> Any:
    """Return the excluded indices along `fibre`, or `exclude` itself if it has no labels."""
    if is_instance(exclude, "pandas", "DataFrame"):
        excluded_labels = _find_excluded_rows(exclude, indexes, fibre)
    elif (sources := _get_tensor_indexes(exclude)) is not None:
        excluded_labels = _find_excluded_entries(exclude, sources, indexes, fibre)
    elif exclude is None or getattr(exclude, "ndim", 1) > 1:
        return exclude
    else:
        excluded_labels = _as_label_list(exclude, "exclude")
    positions = search_labels(list(indexes.values())[fibre.index(None)], excluded_labels)
    return positions[positions >= 0]


def _as_label_list(value: Any, name: str) -> list[Any]:
    if is_instance(value, "xarray", "DataArray"):
        value = value.values
    if isinstance(value, str) or not np.iterable(value):
        raise TypeError(f"{name}={value!r}: it must be a collection of labels")
    return list(value)


def find_top_labels(
    result: Any, labels: Labels, index: Any, k: int, *, exclude: Any = None, candidates: Any = None
) -> tuple[Array, Array]:
    """Call ``result.top_k`` with labels in place of indices, and return labels and values."""
    indexes = labels.get_indexes()
    if exclude is None and candidates is None and _is_positional(result, labels, indexes, index):
        return result.top_k(index, k)  # type: ignore[no-any-return]
    fibre = tuple(
        None if label is None else int(find_labels(mode_labels, [label], "index")[0])
        for label, mode_labels in zip(
            _get_fibre_labels(index, labels.dims), indexes.values(), strict=True
        )
    )
    ranked_labels = indexes[labels.dims[fibre.index(None)]]
    if candidates is not None:
        candidate_labels = _as_label_list(candidates, "candidates")
        candidates = find_labels(ranked_labels, candidate_labels, "candidates")
    positions, values = result.top_k(
        fibre, k, exclude=_convert_exclude(exclude, indexes, fibre), candidates=candidates
    )
    return ranked_labels[positions].to_numpy(), values


def fold_in_labelled(
    result: Any, labels: Labels, data: Any, mode: Any, *, sigma: float | None = None
) -> tuple[Any, Labels]:
    """Call ``result.fold_in`` on `data` aligned by label. Return the model and its labels."""
    import pandas as pd

    if is_instance(data, "pandas", "DataFrame"):
        raise TypeError("data is a DataFrame; convert it with from_table(..., sparse=True)")
    mode, indexes = labels.get_mode(mode, "mode"), labels.get_indexes()
    entries, dim = as_observed_entries(data), labels.dims[mode]
    if (sources := _get_tensor_indexes(data)) is None:
        model = result.fold_in(entries, mode, sigma=sigma)
        indexes[dim] = pd.RangeIndex(model.shape[mode])
    else:
        modes = match_dims(list(sources), labels.dims, "data")
        indexes[dim] = list(sources.values())[modes[mode]]
        entries = reindex_sparse(entries.with_labels(sources), modes, [*indexes.values()], "data")
        model = result.fold_in(entries, mode, sigma=sigma)
    return model, Labels.from_indexes(indexes)
