"""The validated arrays of a dense convex problem, with or without a linear operator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.optional_imports import is_instance
from .._validation.arrays import (
    Array,
    Bounds,
    as_bounds,
    as_entry_weights,
    as_float_array,
    as_mask,
    as_numeric_array,
    as_observations,
    get_float_type,
    validate_entries,
)
from .linear_map import LinearMap


@dataclass(frozen=True)
class DenseArrays:
    """The arrays as the core reads them. With an operator, the first three are vectors."""

    data: Array
    mask: Array | None
    entry_weights: Array | None
    bounds: tuple[Array, Array] | tuple[None, None]
    data_shape: tuple[int, ...]
    """The shape of the caller's data."""
    shape: tuple[int, ...]
    """The shape of the solution."""

    @property
    def is_complex(self) -> bool:
        """Whether the data, and therefore the solution, are complex."""
        return self.data.dtype.kind == "c"


def convert_arrays(
    data: ArrayLike,
    mask: ArrayLike | None,
    entry_weights: ArrayLike | None,
    bounds: Bounds | None,
    linear_map: LinearMap | None,
) -> DenseArrays:
    """Validate and convert these arguments of `solve`."""
    if linear_map is None:
        array, observed_mask = as_observations(data, mask, allow_complex=True)
    else:
        array = _as_targets(data, linear_map)
        observed_mask = None if mask is None else as_mask(mask, array.shape)
    data_shape = array.shape
    weights = None if entry_weights is None else as_entry_weights(entry_weights, data_shape)
    if bounds is not None and array.dtype.kind == "c":
        raise ValueError(f"bounds requires real data, but the problem has dtype {array.dtype}")
    if linear_map is None:
        limits = (None, None) if bounds is None else as_bounds(bounds, array)
        return DenseArrays(array, observed_mask, weights, limits, data_shape, data_shape)
    is_valid = ~np.isinf(array) | np.isnan(array)  # The core would report a flat index.
    for factors in (observed_mask, weights):
        is_valid = is_valid if factors is None else is_valid | (factors == 0)
    validate_entries(array, is_valid, "data", "observed entries must be finite")
    template = np.broadcast_to(np.zeros((), array.dtype), linear_map.shape)
    return DenseArrays(
        array.reshape(-1),
        None if observed_mask is None else observed_mask.reshape(-1),
        None if weights is None else weights.reshape(-1),
        (None, None) if bounds is None else as_bounds(bounds, template),
        data_shape,
        linear_map.shape,
    )


def _as_targets(data: ArrayLike, linear_map: LinearMap) -> Array:
    """Convert the data to the common type of the data and the operator, with NaN if masked."""
    if is_instance(data, "schatten.distributed", "DistributedArray"):
        raise ValueError("operator requires data on one process, but data is distributed")
    array, operator_shape = as_numeric_array(data, "data"), linear_map.operator.shape
    if array.size != operator_shape[0] or array.size == 0:
        raise ValueError(
            f"data has shape {array.shape}; it must have one entry for each row of operator, "
            f"which has shape {operator_shape}, and at least one"
        )
    return as_float_array(
        array, "data", np.result_type(get_float_type(array), linear_map.dtype).type
    )
