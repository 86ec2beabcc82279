"""Translation of labels to indices, for the entries of tables and of labelled sparse tensors."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .table_columns import convert_time_objects

if TYPE_CHECKING:
    from pandas import DataFrame, Index

type Indexes = dict[Hashable, Index]  # The labels of each mode by dim, in mode order.


def search_labels(index: Index, labels: Any) -> Array:
    """Return the position in `index` of each of `labels`, or -1 if it is absent."""
    import pandas as pd

    if not index.is_unique:
        raise ValueError(f"dim {index.name!r} has duplicate labels; a lookup requires unique ones")
    items = list(labels) if isinstance(labels, set | frozenset) else labels
    queries = pd.Index(items, tupleize_cols=False)
    if index.dtype.kind == "M":
        queries = convert_time_objects(queries)
    elif pd.api.types.is_string_dtype(index.dtype) and queries.inferred_type == "string":
        queries = queries.astype(index.dtype)  # pandas would convert and rehash all of `index`.
    return np.asarray(index.get_indexer(queries))


def find_labels(index: Index, labels: Any, name: str) -> Array:
    """Return the position in `index` of each of `labels`, the argument `name`."""
    positions = search_labels(index, labels)
    if len(unknown := np.flatnonzero(positions < 0)):
        label = np.fromiter(labels, object)[unknown[0]]
        raise ValueError(
            f"{name} has the unknown label {label!r}; it must be among the {len(index):,} labels "
            f"of {index.name!r}, such as {index[:1].tolist()[0]!r}"
        )
    return positions


def match_dims(source_dims: Sequence[Hashable], dims: Sequence[Hashable], name: str) -> list[int]:
    """Return the mode of the argument `name` for each of `dims`: by name, or else by position."""
    if set(source_dims) == set(dims):
        return [source_dims.index(dim) for dim in dims]
    if len(source_dims) != len(dims) or any(
        dim in dims and dim != dims[mode] for mode, dim in enumerate(source_dims)
    ):
        raise ValueError(f"{name} has dims {tuple(source_dims)}; they must be {tuple(dims)}")
    return list(range(len(dims)))


def get_key_columns(table: DataFrame, indexes: Indexes, name: str) -> list[Any]:
    """Return the column of `table` for each dim."""
    columns = {str(column): column for column in table.columns}
    if not all(str(dim) in columns for dim in indexes):
        raise ValueError(
            f"{name} has columns {list(table.columns)}; they must include {tuple(indexes)}"
        )
    return [table[columns[str(dim)]] for dim in indexes]


def find_table_coords(table: DataFrame, indexes: Indexes, name: str) -> Array:
    """Return the coordinates of the labels in each row of `table`."""
    pairs = zip(indexes.values(), get_key_columns(table, indexes, name), strict=True)
    return np.column_stack([find_labels(index, column, name) for index, column in pairs])


def reindex_sparse(
    data: SparseTensor, modes: Sequence[int], targets: Sequence[Index], name: str
) -> SparseTensor:
    """Return `data` without labels. Mode k is its ``modes[k]``, with the slices ``targets[k]``.

    `targets` must contain the label of each slice that has an entry.
    """
    sources = list((data.labels or {}).values())
    pairs = zip(sources, targets, strict=True)
    if list(modes) == sorted(modes) and all(source.equals(target) for source, target in pairs):
        return data.with_labels(None)
    columns = []
    for mode, target in zip(modes, targets, strict=True):
        used_indices, inverse = np.unique(data.coords[:, mode], return_inverse=True)
        columns.append(find_labels(target, sources[mode][used_indices], name)[inverse])
    return SparseTensor(np.column_stack(columns), data.values, [*map(len, targets)], data.absent)
