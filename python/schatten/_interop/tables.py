"""Conversion between labelled tensors and long tables, which have a row for each key tuple."""

from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from .._runtime.optional_imports import is_instance, require_extra
from .._tensor.sparse_tensor import SparseTensor
from .table_columns import (
    VARIABLE_DIM,
    Columns,
    as_name_list,
    convert_values,
    find_label_indices,
    get_labels,
    validate_columns,
)
from .table_entries import Aggregate, TableEntries

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import DataArray

__all__ = ["VARIABLE_DIM", "Aggregate", "Columns", "as_name_list", "from_table", "to_table"]


@overload
def from_table(
    table: DataFrame,
    keys: Columns,
    values: Columns,
    *,
    aggregate: Aggregate = None,
    sparse: Literal[False] = False,
) -> DataArray: ...
@overload
def from_table(
    table: DataFrame,
    keys: Columns,
    values: Columns,
    *,
    aggregate: Aggregate = None,
    sparse: Literal[True],
) -> SparseTensor: ...
def from_table(
    table: DataFrame,
    keys: Columns,
    values: Columns,
    *,
    aggregate: Aggregate = None,
    sparse: bool = False,
) -> DataArray | SparseTensor:
    """Convert a long table to a labelled tensor, with NaN for key combinations without a row.

    Parameters
    ----------
    table
        A DataFrame. Its columns may be NumPy-backed, nullable, Arrow-backed or categorical.
    keys
        The columns that identify a row. Each becomes a mode with sorted labels. Numbers and times
        keep their values, so their spacing is known.
    values
        The column of values. Several columns form a last mode named "variable".
    aggregate
        How to combine rows with equal keys: a pandas aggregation such as ``"mean"``, or a
        function. By default such rows raise a ValueError.
    sparse
        Return a `SparseTensor` with `labels` in place of a DataArray. Its memory is proportional
        to the number of rows. A row without a value contributes only its labels.
    """
    with require_extra("labels"):
        import pandas  # noqa: F401

    entries = TableEntries(table, keys, values, aggregate)
    if sparse:
        return entries.to_sparse_tensor().with_labels(entries.get_labels())
    return entries.to_data_array()


def to_table(
    array: DataArray, rows: DataFrame | None = None, *, only_missing: bool = False
) -> DataFrame:
    """Convert a labelled tensor to a long table, with a value column for each "variable" label.

    Parameters
    ----------
    array
        The tensor. Each dim other than "variable" becomes a key column.
    rows
        A table to copy, with the same rows in the same order and the value columns taken from
        `array`. By default the result has a row for every combination of keys.
    only_missing
        Replace only the missing values of `rows`.
    """
    if not is_instance(array, "xarray", "DataArray"):
        raise TypeError(f"array has type {type(array).__name__}; it must be an xarray.DataArray")
    import pandas as pd

    keys = [dim for dim in array.dims if dim != VARIABLE_DIM]
    key_labels = [get_labels(array, key) for key in keys]
    if VARIABLE_DIM in array.dims:
        values = array.get_index(VARIABLE_DIM).tolist()
    else:
        values = ["value" if array.name is None else array.name]
    numbers = array.transpose(*keys, ...).values.reshape(-1, len(values))
    if rows is None:
        index = pd.MultiIndex.from_product(key_labels, names=keys)
        return pd.DataFrame(numbers, index, values).reset_index()

    columns_by_dim = {str(column): column for column in getattr(rows, "columns", ())}
    keys = [columns_by_dim.get(str(key), key) for key in keys]
    validate_columns(rows, keys, values)
    indices = list(map(find_label_indices, (rows[key] for key in keys), key_labels, strict=True))
    numbers = numbers[np.ravel_multi_index(indices, tuple(map(len, key_labels)))]
    table = rows.copy()
    for name, new_values in zip(values, numbers.T, strict=True):
        if not only_missing:
            table[name] = new_values
        elif np.isnan(old_values := convert_values(rows[name])).any():
            new_values = new_values.astype(old_values.dtype)
            table[name] = np.where(np.isnan(old_values), new_values, old_values)
    return table
