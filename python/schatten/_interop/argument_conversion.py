"""Conversion of the arguments of each family of public functions to plain, aligned arrays.

Each public function here updates the dictionary of bound `arguments` in place.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._factor.coupled_terms import DataTerm, GroupMeanTerm, HierarchyTerm
from .._runtime.optional_imports import is_instance
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import as_unmasked_array
from .._validation.axis_labels import Axes, Axis, get_axes
from .._validation.label_coordinates import LabelCoordinates
from .._validation.scalars import unwrap_scalar, validate_mode
from .alignment import (
    align_axis,
    align_entrywise,
    align_factors,
    align_model,
    align_start,
    get_tensor,
    split_model,
)
from .coupled_labels import index_term, merge_factor_labels
from .foreign_arrays import convert_model, convert_solver_data
from .label_lookup import Indexes, match_dims, reindex_sparse
from .labels import Labels
from .named_modes import resolve_mode_names, resolve_ordered_modes

type Arguments = dict[str, Any]

# Parameters in which a masked entry has a meaning, even in a zero-dimensional array.
_MASKABLE_PARAMETERS = ("mask", "domain", "entry_weights")


def _unwrap_scalars(arguments: Arguments, data_name: str) -> None:
    for name in arguments.keys() - {data_name, *_MASKABLE_PARAMETERS}:
        arguments[name] = unwrap_scalar(arguments[name], name)


def _get_values(data: Any) -> Any:
    """Return the array inside a DataArray, which can be sparse or lazy, or else `data`."""
    return data.data if is_instance(data, "xarray", "DataArray") else data


def convert_tensor_arguments(
    arguments: Arguments, data_name: str, *, accepts_sparse: bool, accepts_ordered: bool
) -> Labels | None:
    """Convert the arguments of a function of the tensor ``arguments[data_name]``.

    Return the labels of that tensor if it is a DataArray or a labelled SparseTensor.
    """
    _unwrap_scalars(arguments, data_name)
    data = get_tensor(arguments[data_name])
    labels = Labels.from_data_array(data) if is_instance(data, "xarray", "DataArray") else None
    if isinstance(data, SparseTensor) and data.labels is not None:
        _align_sparse_weights(arguments, data.labels)
        labels, data = Labels.from_indexes(data.labels), data.with_labels(None)
    if labels is not None:
        resolve_mode_names(arguments, labels)
        # An ordered mode requires the dense tensor, so sparse labels never imply one.
        if accepts_ordered and not (labels.is_sparse and arguments.get("ordered") is None):
            arguments["ordered"] = resolve_ordered_modes(arguments.get("ordered"), labels)
    axes, values = labels.get_axes() if labels else get_axes(data), _get_values(data)
    arguments[data_name] = convert_solver_data(values, data_name) if accepts_sparse else values
    if arguments.get("operator") is not None:
        # The solution has modes of its own, so only the arguments of the loss have the data's.
        for name in arguments.keys() & _MASKABLE_PARAMETERS:
            arguments[name] = align_entrywise(arguments[name], name, axes)
        if "start" in arguments:
            arguments["start"] = align_start(arguments["start"], None)
        return None
    _align_entrywise_arguments(arguments, axes)
    for name in arguments.keys() & {"init", "model"}:
        arguments[name] = align_model(arguments[name], name, axes, _get_free_modes(arguments, axes))
    if axes is not None:
        _align_mode_arguments(arguments, axes)
    return labels


def _align_sparse_weights(arguments: Arguments, indexes: Indexes) -> None:
    if isinstance(weights := arguments.get("entry_weights"), SparseTensor) and weights.labels:
        modes = match_dims(list(weights.labels), list(indexes), "entry_weights")
        targets = list(indexes.values())
        arguments["entry_weights"] = reindex_sparse(weights, modes, targets, "entry_weights")


def _align_entrywise_arguments(arguments: Arguments, axes: Axes | None) -> None:
    for name in arguments.keys() & _MASKABLE_PARAMETERS:
        arguments[name] = align_entrywise(arguments[name], name, axes)
    if getattr(sigma := arguments.get("sigma"), "ndim", 0):
        arguments["sigma"] = as_unmasked_array(align_entrywise(sigma, "sigma", axes), "sigma")
    if "start" in arguments:
        arguments["start"] = align_start(arguments["start"], axes)
    if "bounds" in arguments:
        arguments["bounds"] = align_bounds(arguments["bounds"], axes)


def align_bounds(bounds: Any, axes: Axes | None) -> Any:
    """Return the pair `bounds` with both items aligned with `axes`."""
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        return bounds
    return tuple(align_entrywise(bound, f"bounds[{k}]", axes) for k, bound in enumerate(bounds))


def _get_free_modes(arguments: Arguments, axes: Axes | None) -> set[int]:
    """Return the modes outside a nonempty `fixed_modes`, in which `init` can have other slices."""
    given_modes = arguments.get("fixed_modes", ())
    if axes is None:
        return set()
    modes = list(given_modes) if isinstance(given_modes, Iterable) else [given_modes]
    if not modes:
        return set()
    arguments["fixed_modes"] = [validate_mode(mode, len(axes), "fixed_modes") for mode in modes]
    return set(range(len(axes))) - set(arguments["fixed_modes"])


def _align_mode_arguments(arguments: Arguments, axes: Axes) -> None:
    """Align the matrices and vectors that extend along single modes of the data."""
    if "matrix" in arguments:
        mode = arguments["mode"] = validate_mode(arguments["mode"], len(axes))
        position = 0 if len(get_axes(arguments["matrix"]) or ()) == 1 else 1
        arguments["matrix"] = align_axis(arguments["matrix"], "matrix", position, axes[mode])
    if "factors" in arguments:
        unread_modes = [validate_mode(arguments["mode"], len(axes))]
        arguments["factors"] = align_factors(arguments["factors"], "factors", axes, unread_modes)
    if isinstance(ordered := arguments.get("ordered"), Mapping):
        aligned = {
            mode: align_axis(
                positions, f"ordered[{mode}]", 0, axes[validate_mode(mode, len(axes), "ordered")]
            )
            for mode, positions in ordered.items()
        }
        arguments["ordered"] = (
            LabelCoordinates(aligned) if isinstance(ordered, LabelCoordinates) else aligned
        )


def convert_model_pair(arguments: Arguments) -> None:
    """Convert the models `first` and `second`, and align the factors of `second` with `first`."""
    first = arguments["first"] = convert_model(arguments["first"])
    parts, axes = split_model(first), None
    if parts is not None and isinstance(parts[1], Sequence):
        unlabelled_axis = Axis(None, None, False)
        axes = tuple((get_axes(factor) or [unlabelled_axis])[0] for factor in parts[1])
    skipped_modes = []
    if axes is not None and (mode := arguments.get("skip_mode")) is not None:
        names = [axis.name for axis in axes]
        mode = names.index(mode) if isinstance(mode, str) and mode in names else mode
        skipped_modes = [validate_mode(mode, len(axes), "skip_mode")]
        arguments["skip_mode"] = skipped_modes[0]
    arguments["second"] = align_model(arguments["second"], "second", axes, skipped_modes)


def convert_slices(arguments: Arguments) -> None:
    """Align the columns of the labelled `slices` of `parafac2`."""
    _unwrap_scalars(arguments, "slices")
    if isinstance(slices := get_tensor(arguments["slices"]), Iterable):
        arguments["slices"] = align_columns([get_tensor(item) for item in slices], "slices")


def convert_coupled_terms(arguments: Arguments) -> Indexes | None:
    """Convert the `terms` of `coupled_cp`, and check the labels of each shared factor.

    If a term has a labelled SparseTensor, return the labels of each factor that has any.
    """
    _unwrap_scalars(arguments, "terms")
    if not isinstance(terms := arguments["terms"], Sequence):
        return None
    factor_axes = _collect_factor_axes(terms)
    indexes = merge_factor_labels(terms, factor_axes)
    factor_axes |= {str(name): Axis(name, labels, True) for name, labels in indexes.items()}
    arguments["terms"] = [
        _convert_term(index_term(term, indexes, f"terms[{k}]"), factor_axes)
        for k, term in enumerate(terms)
    ]
    return indexes or None


def _collect_factor_axes(terms: Sequence[Any]) -> dict[str, Axis]:
    """Return the labelled axis of each factor name, on which all data terms must agree.

    Terms are not reordered, because unlabelled terms and the result index the rows by position.
    """
    factor_axes: dict[str, Axis] = {}
    for index, term in enumerate(terms):
        if not isinstance(term, DataTerm) or (axes := get_axes(get_tensor(term.data))) is None:
            continue
        for name, axis in zip(term.factors, axes, strict=False):
            if axis.labels is not None and axis.conflicts_with(factor_axes.setdefault(name, axis)):
                raise ValueError(
                    f"terms[{index}] has other labels for factor {name!r} than an earlier term; "
                    "they must be equal and in the same order"
                )
    return factor_axes


def _convert_term(term: Any, factor_axes: dict[str, Axis]) -> Any:
    if isinstance(term, DataTerm):
        data = get_tensor(term.data)
        mask = align_entrywise(term.mask, "mask", get_axes(data))
        values = convert_solver_data(_get_values(data), "data")
        return dataclasses.replace(term, data=values, mask=mask)
    if isinstance(term, GroupMeanTerm) and term.factor in factor_axes:
        groups = align_axis(term.groups, "groups", 0, factor_axes[term.factor])
        return dataclasses.replace(term, groups=groups)
    if isinstance(term, HierarchyTerm):
        _validate_node_labels(term, factor_axes.get(term.factor))
    return term


def _validate_node_labels(term: HierarchyTerm, factor_axis: Axis | None) -> None:
    """Require the node labels to start with the row labels. Reordering would corrupt `parents`."""
    expected = None if factor_axis is None else factor_axis.labels
    for name in ("parents", "weights"):
        axes = get_axes(getattr(term, name))
        if not axes or (node_labels := axes[0].labels) is None:
            continue
        if expected is not None and not node_labels[: len(expected)].equals(expected):
            raise ValueError(
                f"the labels of {name} must start with those of factor {term.factor!r} and equal "
                "those of the other node array; to match by position, pass a plain array"
            )
        expected = node_labels


def align_all_axes(operands: list[Any], name: str) -> list[Any]:
    """Align the `operands` of an entrywise product with the first labelled one."""
    axes = next(filter(None, map(get_axes, operands)), None)
    return [align_entrywise(operand, f"{name}[{k}]", axes) for k, operand in enumerate(operands)]


def align_columns(operands: list[Any], name: str) -> list[Any]:
    """Align the columns of the matrices `operands` with the first labelled columns."""
    columns = (axes[-1] for axes in map(get_axes, operands) if axes)
    if (target := next((axis for axis in columns if axis.labels is not None), None)) is None:
        return operands
    return [align_axis(operand, f"{name}[{k}]", 1, target) for k, operand in enumerate(operands)]
