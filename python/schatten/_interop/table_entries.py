"""The mapping from the rows of a long table to the entries of its tensor."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime.memory import require_memory
from .._runtime.optional_imports import require_extra
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .table_columns import (
    VARIABLE_DIM,
    Columns,
    as_name_list,
    convert_values,
    create_coordinate,
    describe_row,
    factorize_keys,
    validate_columns,
)

if TYPE_CHECKING:
    from pandas import DataFrame, Index
    from xarray import DataArray

type Aggregate = str | Callable[[Any], float] | None

_MAX_REPORTED_DUPLICATES = 5
# A bitmap finds duplicates faster than a sort. Up to this size it needs no more memory either.
_MAX_BITMAP_BYTES_PER_ROW = 8


class TableEntries:
    """The tensor entries that a long table lists. The parameters are those of `from_table`.

    Attributes
    ----------
    values
        The names of the value columns.
    dims, shape
        The names and lengths of the tensor's modes.
    """

    def __init__(
        self, table: DataFrame, keys: Columns, values: Columns, aggregate: Aggregate
    ) -> None:
        self._keys, self.values = as_name_list(keys), as_name_list(values)
        validate_columns(table, self._keys, self.values)
        factorized_keys = [factorize_keys(table[key]) for key in self._keys]
        self._key_codes, self._labels = zip(*factorized_keys, strict=True)
        self._key_shape = tuple(map(len, self._labels))
        self.dims, self.shape = list(map(str, self._keys)), self._key_shape
        if len(self.values) > 1:
            self.dims, self.shape = [*self.dims, VARIABLE_DIM], (*self.shape, len(self.values))
        self._group_ids = _compute_group_ids(self._key_codes, self._key_shape)
        self._numbers = np.column_stack([convert_values(table[name]) for name in self.values])
        self._distinct_rows: Array | slice = slice(None)
        if aggregate is None:
            _reject_duplicate_keys(table, self._keys, self._group_ids)
        else:
            self._distinct_rows, self._numbers = _aggregate_rows(
                self._group_ids, self._numbers, aggregate
            )

    @property
    def entry_count(self) -> int:
        """The number of entries that the table lists, including those without a value."""
        return self._numbers.size

    def to_data_array(self) -> DataArray:
        """Return the labelled dense tensor, with NaN for the entries that have no row."""
        with require_extra("labels"):
            import xarray as xr

        require_memory(
            math.prod(self.shape) * self._numbers.itemsize,
            f"the tensor of keys {self._keys}, with shape {self._key_shape},",
        )
        data = np.full((math.prod(self._key_shape), len(self.values)), np.nan, self._numbers.dtype)
        data[self._group_ids[self._distinct_rows]] = self._numbers
        coords = {dim: create_coordinate(dim, labels) for dim, labels in self.get_labels().items()}
        name = self.values[0] if len(self.values) == 1 else None
        return xr.DataArray(data.reshape(self.shape), coords, self.dims, name)

    def to_sparse_tensor(self) -> SparseTensor:
        """Return the tensor in coordinate format, without labels."""
        coords = [self.get_coords(self._distinct_rows, i) for i in range(len(self.values))]
        return SparseTensor(np.vstack(coords), self._numbers.T.ravel(), self.shape)

    def get_labels(self) -> dict[str, Index]:
        """Return the labels of each mode by dim."""
        import pandas as pd

        return dict(zip(self.dims, [*self._labels, pd.Index(self.values)], strict=False))

    def get_coords(self, row_indices: Array | slice, variable_index: int) -> Array:
        """Return the tensor coordinates of one value column in the given rows, one row each."""
        indices = [codes[row_indices] for codes in self._key_codes]
        if len(self.values) > 1:
            indices.append(np.full_like(indices[0], variable_index))
        return np.column_stack(indices)


def _compute_group_ids(key_codes: Sequence[Array], key_shape: Sequence[int]) -> Array:
    """Return an integer for each row that is equal for rows with equal keys.

    It is the flat index into `key_shape` whenever that fits in 63 bits.
    """
    group_ids, id_count = key_codes[0].astype(np.int64), key_shape[0]
    for codes, length in zip(key_codes[1:], key_shape[1:], strict=True):
        if id_count * length > np.iinfo(np.int64).max:
            distinct_ids, group_ids = np.unique(group_ids, return_inverse=True)
            id_count = len(distinct_ids)
        group_ids *= length
        group_ids += codes
        id_count *= length
    return group_ids


def _has_duplicates(group_ids: Array) -> bool:
    if group_ids.max() >= _MAX_BITMAP_BYTES_PER_ROW * len(group_ids):
        return not np.diff(np.sort(group_ids)).all()
    is_used = np.zeros(group_ids.max() + 1, bool)
    is_used[group_ids] = True
    return bool(np.count_nonzero(is_used) < len(group_ids))


def _reject_duplicate_keys(table: DataFrame, keys: list[Hashable], group_ids: Array) -> None:
    if not _has_duplicates(group_ids):
        return
    distinct_ids, row_counts = np.unique(group_ids, return_counts=True)
    duplicate_ids, examples = distinct_ids[row_counts > 1], []
    for group_id in duplicate_ids[:_MAX_REPORTED_DUPLICATES]:
        first, second = np.flatnonzero(group_ids == group_id)[:2].tolist()
        labels = ", ".join(f"{key}={table[key].iloc[first]}" for key in keys)
        rows = f"{describe_row(table, first)} and {describe_row(table, second)}"
        examples.append(f"{labels} ({rows})")
    raise ValueError(
        f"{len(duplicate_ids)} combinations of keys are repeated: {'; '.join(examples)}"
        f"{' and more' if len(duplicate_ids) > len(examples) else ''}. "
        "Add a key that distinguishes the rows, or set aggregate, for example to 'mean'"
    )


def _aggregate_rows(group_ids: Array, numbers: Array, aggregate: Aggregate) -> tuple[Array, Array]:
    """Return the index of the first row of each group, and the group's aggregated values."""
    import pandas as pd

    groups = pd.DataFrame(numbers).groupby(group_ids, sort=False)
    try:
        # pandas sums a group without values to 0, but its entry is missing.
        aggregated = groups.agg(aggregate).where(groups.count() > 0)
    except AttributeError:
        raise ValueError(f"aggregate={aggregate!r} is not a name such as 'mean' or 'sum'") from None
    first_rows = np.flatnonzero(~pd.Index(group_ids).duplicated())
    return first_rows, aggregated.to_numpy(numbers.dtype)
