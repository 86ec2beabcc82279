"""Images of one slice of the data and of the same slice of a result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._interop.alignment import get_tensor
from .._interop.labels import Labels
from .._interop.tables import VARIABLE_DIM
from .._validation.arrays import Array
from .._validation.axis_labels import get_axes
from .._validation.scalars import validate_integer
from ._axes import (
    convert_tensor,
    create_panels,
    escape_text,
    get_labels,
    get_tick_values,
    set_tick_labels,
)

# The limits of the colour scale. With the extreme values, one outlier would remove all contrast.
_COLOUR_QUANTILES = (0.005, 0.995)


def slices(
    before: ArrayLike,
    after: Any,
    *,
    modes: Sequence[int | str] | None = None,
    at: Mapping[Any, int] | None = None,
) -> Figure:
    """Plot one slice of `before`, of `after`, and of any difference. Missing entries are grey.

    Parameters
    ----------
    before
        The data.
    after
        A result, or a tensor with the shape of `before`.
    modes
        The two modes that the slice spans. By default, the two longest.
    at
        The index of the slice in each other mode. By default the middle index, or for the variables
        of a table, the variable with the most missing entries.
    """
    before = get_tensor(before)
    data = convert_tensor(before, "before")
    reference = before if get_axes(before) else data
    estimate = convert_tensor(getattr(after, "tensor", after), "after", reference)
    labels = get_labels(before, data.shape)
    row_mode, column_mode = plotted_modes = _select_plotted_modes(labels, modes)
    index_by_mode = _select_indices(data, labels, plotted_modes, at or {})
    data_slice, estimate_slice = (
        tensor.transpose(*index_by_mode, *plotted_modes)[tuple(index_by_mode.values())]
        for tensor in (data, estimate)
    )

    figure, panels = create_panels(3 if np.any(np.abs(data_slice - estimate_slice) > 0) else 2)
    _draw_images(figure, panels, data_slice, estimate_slice)
    for axes in panels:
        set_tick_labels(axes.yaxis, get_tick_values(labels, row_mode))
        set_tick_labels(axes.xaxis, get_tick_values(labels, column_mode))
        axes.set_xlabel(escape_text(labels.dims[column_mode]))
        axes.tick_params(labelleft=axes is panels[0])
    panels[0].set_ylabel(escape_text(labels.dims[row_mode]))
    title_parts = (
        f"{labels.dims[mode]} = {get_tick_values(labels, mode)[index]}"
        for mode, index in index_by_mode.items()
    )
    figure.suptitle(escape_text(", ".join(title_parts)))
    return figure


def _select_plotted_modes(labels: Labels, modes: Sequence[int | str] | None) -> list[int]:
    if modes is None:
        # Variables differ in their units, so they cannot share a colour scale.
        lengths = np.where([dim == VARIABLE_DIM for dim in labels.dims], 0, labels.shape)
        return sorted(np.argsort(-lengths, kind="stable")[:2].tolist())
    plotted_modes = [labels.get_mode(mode, "modes") for mode in modes]
    if not len(set(plotted_modes)) == len(plotted_modes) == 2:
        raise ValueError(f"modes={modes}: it must name two different modes")
    return plotted_modes


def _select_indices(
    data: Array, labels: Labels, plotted_modes: list[int], at: Mapping[Any, int]
) -> dict[int, int]:
    """Return the index of the slice in each mode outside `plotted_modes`."""
    index_by_mode = {k: n // 2 for k, n in enumerate(data.shape) if k not in plotted_modes}
    if VARIABLE_DIM in labels.dims and (mode := labels.dims.index(VARIABLE_DIM)) in index_by_mode:
        missing_counts = [np.isnan(variable).sum() for variable in np.moveaxis(data, mode, 0)]
        index_by_mode[mode] = int(np.argmax(missing_counts))
    for dim, given_index in at.items():
        mode = labels.get_mode(dim, "at")
        index = validate_integer(given_index, f"at[{dim!r}]", minimum=0)
        if mode in plotted_modes:
            raise ValueError(f"at={at}: {dim!r} must not be one of the plotted modes")
        if index >= data.shape[mode]:
            raise ValueError(f"at[{dim!r}]={index}: it must be less than {data.shape[mode]}")
        index_by_mode[mode] = index
    return index_by_mode


def _draw_images(figure: Figure, panels: list[Any], before: Array, after: Array) -> None:
    low, high = np.nanquantile([before, after], _COLOUR_QUANTILES)
    contents = [("before", before, "viridis", low, high), ("after", after, "viridis", low, high)]
    if len(panels) > 2:
        difference = before - after
        magnitudes = np.abs(difference)
        limit = np.quantile(magnitudes[magnitudes > 0], _COLOUR_QUANTILES[1])
        contents.append(("before - after", difference, "RdBu_r", -limit, limit))
    for axes, (title, values, colormap, vmin, vmax) in zip(panels, contents, strict=True):
        image = axes.imshow(
            values, colormap, vmin=vmin, vmax=vmax, aspect="auto", interpolation="nearest"
        )
        axes.set(title=title, facecolor="0.75")
        if axes is not panels[0]:
            figure.colorbar(image, ax=axes)
