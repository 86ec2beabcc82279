"""The axis names and labels of xarray and pandas objects."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from .._runtime.optional_imports import is_instance


class Axis(NamedTuple):
    """One axis of a labelled array."""

    name: Hashable | None
    """The xarray dim, or the name of the pandas index."""
    labels: Any
    """A `pandas.Index`, or None for a dim without a coordinate."""
    is_dim: bool
    """Whether `name` is an xarray dim. A dim identifies its axis; a pandas name is optional."""

    def conflicts_with(self, other: Axis) -> bool:
        """Return whether both axes have labels, and those differ in value or in order."""
        if self.labels is None or other.labels is None:
            return False
        return not self.labels.equals(other.labels)


type Axes = tuple[Axis, ...]


def get_axes(value: Any) -> Axes | None:
    """Return the axes of a DataArray, DataFrame or Series, and None for any other `value`."""
    if is_instance(value, "xarray", "DataArray"):
        indexes = value.indexes
        return tuple(Axis(dim, indexes.get(dim), True) for dim in value.dims)
    if is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
        return tuple(Axis(index.name, index, False) for index in value.axes)
    return None


def validate_same_labels(values: Iterable[Any], name: str) -> None:
    """Raise ValueError unless the labelled items of `values` agree in dims and labels."""
    labelled = [(k, axes) for k, value in enumerate(values) if (axes := get_axes(value))]
    for item_index, axes in labelled[1:]:
        first_index, first_axes = labelled[0]
        for mode, (axis, first_axis) in enumerate(zip(axes, first_axes, strict=False)):
            has_other_dim = axis.is_dim and first_axis.is_dim and axis.name != first_axis.name
            if has_other_dim or axis.conflicts_with(first_axis):
                raise ValueError(
                    f"{name}[{item_index}] and {name}[{first_index}] differ in the dim or the "
                    f"labels of mode {mode}; they must be equal and in the same order"
                )
