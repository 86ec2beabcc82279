"""Alignment of labelled arguments with the axes of the data.

Each function returns an unlabelled argument unchanged, and a labelled one as a plain or masked
array in the order of the data. Labels that the data lack are dropped; a missing label is an error.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .._factor.cp_model import CPModel
from .._factor.tucker_model import is_factor_list
from .._validation.axis_labels import Axes, Axis, get_axes
from .._validation.containers import split_mask
from .foreign_arrays import convert_model
from .labelled_result import LabelledResult


def get_tensor(value: Any) -> Any:
    """Return the DataArray of a labelled result, and any other `value` unchanged."""
    return value.tensor if isinstance(value, LabelledResult) else value


def _strip_labels(value: Any, name: str) -> Any:
    values, missing_mask = split_mask(value, name)
    return values if missing_mask is None else np.ma.array(values, mask=missing_mask)


def _reorder_axis(array: Any, position: int, axis: Axis, target: Axis, name: str) -> Any:
    """Permute axis `position` of `array` from the labels of `axis` to those of `target`."""
    if not axis.conflicts_with(target):
        return array
    description = repr(target.name) if target.name is not None else f"its axis {position}"
    if not axis.labels.is_unique:
        raise ValueError(
            f"{name} has duplicate labels along {description}, so they must equal the data's "
            "labels in the same order"
        )
    indices = axis.labels.get_indexer_for(target.labels)
    if (indices < 0).any():
        raise ValueError(
            f"{name} lacks some of the data's labels along {description}, such as "
            f"{target.labels[indices < 0].tolist()[0]!r}; to match by position, pass a plain array"
        )
    return array.take(indices, position)


def _match_modes(axes: Axes, data_axes: Axes, name: str) -> list[int]:
    """Return the mode of the data for each of `axes`: by name, or else as NumPy broadcasts."""
    names, data_names = [axis.name for axis in axes], [axis.name for axis in data_axes]
    if None not in names and len(set(names) & set(data_names)) == len(names):
        return [data_names.index(axis_name) for axis_name in names]
    if len(axes) > len(data_axes) or (axes[0].is_dim and data_axes[0].is_dim):
        raise ValueError(f"{name} has dims {tuple(names)}; the data has only {tuple(data_names)}")
    named_modes = [data_names.index(n) if n is not None and n in data_names else -1 for n in names]
    modes = list(range(len(data_axes) - len(axes), len(data_axes)))
    if any(named not in (-1, mode) for named, mode in zip(named_modes, modes, strict=True)):
        raise ValueError(
            f"{name} has axis names {tuple(names)}; they must all be among {tuple(data_names)}"
        )
    return modes


def align_entrywise(value: Any, name: str, data_axes: Axes | None) -> Any:
    """Align an argument that broadcasts against the data, such as a mask or a bound."""
    value = get_tensor(value)
    if data_axes is None or (axes := get_axes(value)) is None:
        return value
    modes, array = _match_modes(axes, data_axes, name), _strip_labels(value, name)
    for position, (axis, mode) in enumerate(zip(axes, modes, strict=True)):
        array = _reorder_axis(array, position, axis, data_axes[mode], name)
    absent_modes = tuple(mode for mode in range(len(data_axes)) if mode not in modes)
    return np.expand_dims(array.transpose(np.argsort(modes).tolist()), absent_modes)


def _is_transposed(axes: Axes, position: int, target: Axis) -> bool:
    """Return whether the name of `target` is that of the other axis than `position`."""
    return target.name is not None and axes[position].name != target.name == axes[position - 1].name


def align_axis(value: Any, name: str, position: int, target: Axis) -> Any:
    """Align axis `position` of a vector or matrix with `target`.

    A matrix is transposed if only its other axis has the name of `target`.
    """
    if (axes := get_axes(value)) is None or not position < len(axes) <= 2:
        return value
    array = _strip_labels(value, name)
    if _is_transposed(axes, position, target):
        array, axes = array.T, axes[::-1]
    return _reorder_axis(array, position, axes[position], target, name)


def align_factors(factors: Any, name: str, data_axes: Axes, ignored_modes: Collection[int]) -> Any:
    """Align the rows of each factor with its mode, and require equal column labels.

    The factors of `ignored_modes` are returned unchanged.
    """
    if not isinstance(factors, Sequence) or len(factors) != len(data_axes):
        return factors
    aligned_factors, first_columns = list(factors), None
    for mode, (factor, target) in enumerate(zip(factors, data_axes, strict=True)):
        if mode in ignored_modes or (axes := get_axes(factor)) is None or len(axes) != 2:
            continue
        rows, columns = axes[::-1] if _is_transposed(axes, 0, target) else axes
        if rows.name not in (None, target.name) and rows.name in [a.name for a in data_axes]:
            raise ValueError(
                f"{name}[{mode}] has rows along {rows.name!r}, but mode {mode} is {target.name!r}"
            )
        if first_columns is not None and columns.conflicts_with(first_columns):
            raise ValueError(
                f"{name}[{mode}] has other column labels than the factors before it; they must be "
                "equal and in the same order"
            )
        first_columns = columns if columns.labels is not None else first_columns
        aligned_factors[mode] = align_axis(factor, f"{name}[{mode}]", 0, target)
    return aligned_factors


def split_model(model: Any) -> tuple[Any, Any] | None:
    """Return the weights or core and the possibly labelled factors of a model or a pair."""
    if hasattr(model, "factors") and hasattr(model, "__iter__"):
        return next(iter(model)), model.factors
    return (model[0], model[1]) if isinstance(model, tuple | list) and len(model) == 2 else None


def align_model(
    model: Any, name: str, data_axes: Axes | None, ignored_modes: Collection[int] = ()
) -> Any:
    """Align the factors of a CP or Tucker model with the modes of the data."""
    model = convert_model(model)
    if data_axes is not None and is_factor_list(model):
        return align_factors(model, name, data_axes, ignored_modes)
    if data_axes is None or (parts := split_model(model)) is None:
        return model
    factors = align_factors(parts[1], f"{name}.factors", data_axes, ignored_modes)
    if isinstance(model, CPModel):  # which keeps its ridge
        return dataclasses.replace(getattr(model, "unlabelled", model), factors=factors)
    return parts[0], factors


def align_start(start: Any, data_axes: Axes | None) -> Any:
    """Align a warm start. A labelled solution with the data's axes keeps its dual variables."""
    if isinstance(start, LabelledResult) and (
        data_axes is None or _are_axes_equal(start.labels.get_axes(), data_axes)
    ):
        return start.unlabelled
    return align_entrywise(start, "start", data_axes)


def _are_axes_equal(axes: Axes, data_axes: Axes) -> bool:
    return len(axes) == len(data_axes) and all(
        axis.name == target.name and not axis.conflicts_with(target)
        for axis, target in zip(axes, data_axes, strict=True)
    )
