"""Creation of panels, and of axis and tick labels from the labels of the data."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .._interop.alignment import align_entrywise
from .._interop.labelled_result import LabelledResult
from .._interop.labels import Labels
from .._runtime.optional_imports import is_instance
from .._validation.arrays import Array, as_real_array, as_tensor
from .._validation.axis_labels import get_axes

_PANEL_WIDTH, _PANEL_HEIGHT = 3.6, 3.0  # In inches.
_MARGIN_WIDTH = 0.6  # In inches, for a legend or a colour bar.
_MAX_COLUMN_COUNT = 4
_MAX_MARKER_COUNT = 40  # More markers would overlap at this panel width.


def create_panels(count: int) -> tuple[Figure, list[Any]]:
    """Return a new figure and its `count` axes, arranged in a grid."""
    row_count, column_count = -(-count // _MAX_COLUMN_COUNT), min(count, _MAX_COLUMN_COUNT)
    size = _PANEL_WIDTH * column_count + _MARGIN_WIDTH, _PANEL_HEIGHT * row_count
    figure = plt.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, i + 1) for i in range(count)]


def escape_text(label: object) -> str:
    """Escape the dollar signs in `label`, which Matplotlib would parse as mathtext."""
    return str(label).replace("$", r"\$")


def get_labels(value: Any, shape: tuple[int, ...]) -> Labels:
    """Return the labels of `value`, or the dims "mode 0", "mode 1", ... for a plain `shape`."""
    if isinstance(value, LabelledResult):
        return value.labels
    if is_instance(value, "xarray", "DataArray"):
        return Labels.from_data_array(value)
    return Labels(tuple(f"mode {k}" for k in range(len(shape))), shape, {}, {}, None)


def get_tick_values(labels: Labels, mode: int) -> Array:
    """Return the coordinate values of `mode`, or its indices if it has no coordinate."""
    dim = labels.dims[mode]
    if dim not in labels.coords:
        return np.arange(labels.shape[mode])
    return np.asarray(labels.coords[dim])


def set_tick_labels(axis: Any, ticks: Array) -> None:
    """Label the integer positions of `axis`, which are slice indices, with the values `ticks`."""
    names = np.datetime_as_string(ticks, "auto") if ticks.dtype.kind == "M" else ticks
    if ticks.dtype.kind == "f" and len(steps := np.diff(np.unique(ticks[np.isfinite(ticks)]))):
        # Keep only the decimals that distinguish adjacent values; longer labels would overlap.
        names = ticks.round(max(0, 1 - int(np.floor(np.log10(steps.min())))))

    def format_tick(position: float, _: int) -> str:
        label = names[round(position)] if 0 <= round(position) < len(names) else ""
        return f"{label:.5g}" if isinstance(label, float) else escape_text(label)

    axis.set_major_locator(MaxNLocator(6, integer=True))
    axis.set_major_formatter(FuncFormatter(format_tick))
    if axis.axis_name == "x" and ticks.dtype.kind not in "iuf":
        plt.setp(axis.get_ticklabels(), rotation=30, horizontalalignment="right")


def select_marker(count: int) -> str:
    """Return the marker style for a line of `count` points."""
    return "." if count <= _MAX_MARKER_COUNT else ""


def convert_tensor(value: Any, name: str, reference: Any = None) -> Array:
    """Convert `value` to a float tensor with NaN at missing entries.

    If the tensor `reference` is given, align `value` with its labels and require its shape.
    """
    tensor = as_tensor(as_real_array(align_entrywise(value, name, get_axes(reference)), name), name)
    if reference is not None and tensor.shape != (expected := tuple(reference.shape)):
        raise ValueError(f"{name} has shape {tensor.shape}; it must be the data's, {expected}")
    return tensor
