"""Validation of a DataFrame's key and value columns, and their conversion to NumPy arrays."""

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime.optional_imports import is_instance
from .._validation.arrays import Array

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series
    from xarray import DataArray, Dataset

type Columns = Hashable | Sequence[Hashable]

VARIABLE_DIM = "variable"
"""The name of the mode whose labels are the value columns, if there are several."""

_TIME_ZONE_ATTRIBUTE = "timezone"  # Time coordinates are stored in UTC; this names their zone.


def as_name_list(columns: Any) -> list[Hashable]:
    """Return a single name, or a sequence of names, as a list."""
    is_list = isinstance(columns, Sequence | np.ndarray) or is_instance(columns, "pandas", "Index")
    return list(columns) if is_list and not isinstance(columns, str) else [columns]


def validate_columns(table: DataFrame, keys: list[Hashable], values: list[Hashable]) -> None:
    """Raise unless `keys` and `values` name distinct columns of a nonempty DataFrame."""
    if not is_instance(table, "pandas", "DataFrame"):
        raise TypeError(f"table has type {type(table).__name__}; it must be a pandas.DataFrame")
    if not (keys and values and len(table)):
        raise ValueError(f"keys={keys}, values={values} and {len(table)} rows: none may be empty")
    column_names, selected_names = table.columns.tolist(), keys + values
    for name in selected_names:
        if (match_count := column_names.count(name)) != 1:
            raise ValueError(
                f"the table has {match_count or 'no'} columns named {name!r}; "
                f"its columns are {column_names}"
            )
        if selected_names.count(name) > 1:
            raise ValueError(f"column {name!r} is named more than once among keys and values")
    if VARIABLE_DIM in keys and len(values) > 1:
        raise ValueError(
            f"values={values} creates a mode {VARIABLE_DIM!r}; rename the key of that name"
        )


def describe_row(table: DataFrame | Series, row_index: int) -> str:
    """Return a row's index label for an error message, such as "row 3" or "line 5"."""
    return f"{table.index.name or 'row'} {table.index[row_index]}"


def _convert_arrow_column(column: Series) -> Series:
    """Convert an Arrow-backed column to the equivalent NumPy-backed or categorical one."""
    import pandas as pd

    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    import pyarrow as pa

    array = pa.array(column.array)
    if pa.types.is_dictionary(array.type) and pa.types.is_temporal(array.type.value_type):
        array = array.cast(array.type.value_type)  # Categories would lose their time zone.
    converted = array.to_pandas(date_as_object=False)
    return pd.Series(converted.array, column.index, name=column.name)


def _get_natural_sort_key(label: str) -> list[str | int]:
    """Return a sort key that puts "9:30" before "10:00", and "day 2" before "day 10"."""
    parts = re.split(r"([0-9]+)", label)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def factorize_keys(column: Series) -> tuple[Array, Index]:
    """Return each row's index into the sorted distinct labels of `column`, and those labels."""
    import pandas as pd

    codes, labels = pd.factorize(_convert_arrow_column(column), sort=True)
    if codes.min() < 0:
        row = describe_row(column, codes.argmin())
        raise ValueError(f"the key {column.name!r} is missing in {row}")
    if isinstance(labels, pd.CategoricalIndex):
        return codes, labels.astype(labels.categories.dtype)
    if labels.inferred_type != "string":
        return codes, labels
    sort_keys = [_get_natural_sort_key(label) for label in labels.tolist()]
    order = sorted(range(len(labels)), key=sort_keys.__getitem__)
    return np.argsort(order)[codes], labels[order]


def convert_values(column: Series) -> Array:
    """Return a value column as float32 if it has that precision, and otherwise as float64."""
    import pandas as pd

    column = _convert_arrow_column(column)
    if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
        column = pd.Series(np.asarray(column), column.index, name=column.name)
    column = column.infer_objects()
    if column.dtype.kind not in "biuf" and column.notna().any():
        is_invalid = column.notna() & pd.to_numeric(column, errors="coerce").isna()
        if is_invalid.any() or column.dtype != object:
            row_index = (is_invalid if is_invalid.any() else column.notna()).argmax()
            raise TypeError(
                f"column {column.name!r} has {column.iloc[row_index]!r} in "
                f"{describe_row(column, row_index)}; values must be real numbers"
            )
    is_float32 = column.dtype.kind == "f" and column.dtype.itemsize == 4
    numbers: Array = column.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan)
    return numbers


def convert_time_objects(labels: Index) -> Index:
    """Convert `date` and `datetime` objects to times, in UTC if their time zones differ."""
    import pandas as pd

    if labels.inferred_type not in ("date", "datetime"):
        return labels
    time_zones = {getattr(label, "tzinfo", None) for label in labels}
    return pd.to_datetime(labels, utc=len(time_zones) > 1 and None not in time_zones)


def create_coordinate(dim: Hashable, labels: Index) -> tuple[Any, ...]:
    """Return the xarray coordinate for `labels`. Times with a zone are stored in UTC."""
    labels = convert_time_objects(labels)
    if getattr(labels, "tz", None) is None:
        return (dim,), labels.to_numpy()
    # pandas accepts the file of a dateutil time zone under the prefix "dateutil/".
    time_zone = re.sub(r"^tzfile\('(?:.*zoneinfo/)?(.*)'\)$", r"dateutil/\1", str(labels.tz))
    attributes = {_TIME_ZONE_ATTRIBUTE: "UTC" if time_zone == "tzutc()" else time_zone}
    return (dim,), labels.tz_convert(None).to_numpy(), attributes


def get_labels(array: DataArray | Dataset, dim: Hashable) -> Index:
    """Return the labels along `dim`, in the time zone that `create_coordinate` recorded."""
    labels, time_zone = array.get_index(dim), array[dim].attrs.get(_TIME_ZONE_ATTRIBUTE)
    if time_zone is None or labels.dtype.kind != "M":
        return labels
    return labels.tz_localize("UTC").tz_convert(time_zone)


def find_label_indices(column: Series, labels: Index) -> Array:
    """Return the index into `labels` of each row of a key column."""
    codes, column_labels = factorize_keys(column)
    if labels.dtype.kind == "M":
        column_labels = convert_time_objects(column_labels)
    indices: Array = labels.get_indexer(column_labels)[codes]
    if indices.min() < 0:
        row_index = int(indices.argmin())
        raise ValueError(
            f"{column.name}={column.iloc[row_index]!r} in {describe_row(column, row_index)} "
            "is not among the tensor's labels"
        )
    return indices
