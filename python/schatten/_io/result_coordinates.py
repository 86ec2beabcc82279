"""Conversion between xarray coordinates and the values that the result format can save."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._runtime.optional_imports import is_instance, require_extra

# The dims, the values and the attrs of each coordinate, by name.
type CoordinateParts = dict[Hashable, tuple[tuple[Hashable, ...], Any, dict[Hashable, Any]]]


def _get_saved_values(name: Hashable, variable: Any, index: Any) -> Any:
    """Return the values to save for the coordinate `variable`, whose xarray index is `index`."""
    import pandas as pd

    has_numpy_dtype = isinstance(variable.dtype, np.dtype)
    if is_instance(index, "xarray.indexes", "PandasMultiIndex"):
        if name == index.dim:
            return index.index
        # The MultiIndex contains the values of a level, so only the dtype is needed.
        return np.empty(0, variable.dtype) if has_numpy_dtype else pd.Index([], variable.dtype)
    if variable.dtype == object and variable.ndim == 1:
        # xarray reports pandas strings as objects, which represent only `str` without NaN exactly.
        labels = variable.to_index()
        if isinstance(labels.dtype, pd.StringDtype) and (labels.dtype != "str" or labels.hasnans):
            return labels
    # xarray keeps a time zone only if it is given an Index rather than an extension array.
    return variable.to_numpy() if has_numpy_dtype else pd.Index(variable.data)


def split_coordinates(coords: Any) -> tuple[CoordinateParts, list[Hashable]]:
    """Return the parts of `coords`, and the names of the coordinates that define an index.

    A MultiIndex is listed under its dim. A custom index of a dim becomes a default index.
    """
    parts: CoordinateParts = {}
    indexed_names = []
    for name, variable in coords.variables.items():
        index = coords.xindexes.get(name)
        parts[name] = variable.dims, _get_saved_values(name, variable, index), variable.attrs
        is_plain_index = is_instance(index, "xarray.indexes", "PandasIndex") and not is_instance(
            index, "xarray.indexes", "PandasMultiIndex"
        )
        if is_plain_index or (index is not None and variable.dims == (name,)):
            indexed_names.append(name)
    return parts, indexed_names


def has_default_indexes(parts: CoordinateParts, indexed_names: list[Hashable]) -> bool:
    """Return whether ``xarray.Dataset(coords=parts)`` creates the indexes `indexed_names`."""
    dim_names = [name for name, (dims, _, _) in parts.items() if dims == (name,)]
    return indexed_names == dim_names and not any(
        is_instance(values, "pandas", "MultiIndex") for _, values, _ in parts.values()
    )


def build_coordinates(parts: CoordinateParts, indexed_names: list[Hashable]) -> Any:
    """Return the `xarray.Coordinates` from which `split_coordinates` made the arguments."""
    with require_extra("labels"):
        import xarray as xr
        from xarray.indexes import PandasIndex, PandasMultiIndex

    variables: dict[Hashable, Any] = {name: xr.Variable(*part) for name, part in parts.items()}
    indexes: dict[Hashable, Any] = {}
    for name in indexed_names:
        index: PandasIndex
        if is_instance(values := parts[name][1], "pandas", "MultiIndex"):
            dtypes = {level: parts[level][1].dtype for level in values.names}
            index = PandasMultiIndex(values, name, dtypes)
        else:
            index = PandasIndex.from_variables({name: variables[name]}, options={})
        index_variables = index.create_variables(variables)
        variables |= index_variables
        indexes |= dict.fromkeys(index_variables, index)
    return xr.Coordinates(variables, indexes)
