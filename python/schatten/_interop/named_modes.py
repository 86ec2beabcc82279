"""Translation of dim names in mode arguments to mode numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._validation.axis_labels import get_axes
from .._validation.label_coordinates import LabelCoordinates
from .labels import Labels

_MODE_PARAMETERS = ("mode", "modes", "noise_mode", "nonnegative", "fixed_modes")


def resolve_mode_names(arguments: dict[str, Any], labels: Labels) -> None:
    """Replace the dim names in `arguments` by mode numbers, in place."""
    for name in arguments.keys() & _MODE_PARAMETERS:
        value = arguments[name]
        if isinstance(value, list | tuple | set):
            arguments[name] = [labels.get_mode(item, name) for item in value]
        elif isinstance(value, str):
            mode = labels.get_mode(value, name)
            arguments[name] = mode if name.endswith("mode") else [mode]
    if isinstance(ranks := _as_mapping_by_dim(arguments.get("ranks")), Mapping):
        rank_by_mode = {labels.get_mode(dim, "ranks"): rank for dim, rank in ranks.items()}
        modes = arguments.get("modes")
        modes = (
            range(len(labels.shape))
            if modes is None
            else [labels.get_mode(k, "modes") for k in np.ravel(modes)]
        )
        if not rank_by_mode.keys() <= set(modes):
            raise ValueError(f"ranks={dict(ranks)} has a dim outside modes={list(modes)}")
        arguments["ranks"] = [rank_by_mode.get(k, labels.shape[k]) for k in modes]


def _as_mapping_by_dim(value: Any) -> Any:
    """Convert a vector whose labels are strings to a dictionary, and return any other `value`."""
    match get_axes(value):
        case [axis] if axis.labels is not None and axis.labels.inferred_type == "string":
            return dict(zip(axis.labels, value, strict=True))
    return value


def resolve_ordered_modes(ordered: Any, labels: Labels) -> Mapping[int, Any] | None:
    """Return the slice positions of each mode in `ordered`.

    With ``ordered=None``, return those of any unevenly spaced time modes, or else None.
    """
    if isinstance(ordered, Mapping):
        return {labels.get_mode(dim, "ordered"): positions for dim, positions in ordered.items()}
    if ordered is None:
        modes = [mode for mode in range(len(labels.dims)) if _is_uneven_time(labels, mode)]
        return LabelCoordinates({mode: labels.get_positions(mode) for mode in modes}) or None
    dims = [ordered] if isinstance(ordered, str | int) else ordered
    modes = [labels.get_mode(dim, "ordered") for dim in dims]
    return {mode: labels.get_positions(mode) for mode in modes}


def _is_uneven_time(labels: Labels, mode: int) -> bool:
    dim = labels.dims[mode]
    if dim not in labels.coords or labels.coords[dim].dtype.kind not in "mM":
        return False
    steps = np.diff(labels.get_positions(mode))
    return len(steps) > 1 and bool(0 < steps.min() < steps.max())
