"""Distributed implementations of the NumPy functions, other than ufuncs, that the library calls.

Each entry of `NUMPY_FUNCTIONS` takes the distributed argument that NumPy dispatched on, followed by
all arguments of the NumPy function.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from .._validation.arrays import Array, find_first_index
from ._process_group import ProcessGroup


class _SlabArray(Protocol):
    """The members of `DistributedArray` that this module uses."""

    local: Array
    shape: tuple[int, ...]
    axis: int

    @property
    def held(self) -> slice: ...
    @property
    def _group(self) -> ProcessGroup: ...
    def with_local(self, local: Array) -> Self: ...
    def _get_local_operand(self, operand: Any) -> Any: ...
    def _apply_locally(self, function: Callable[..., Array], *args: Any, **kwargs: Any) -> Self: ...


def _apply_elementwise(
    function: Callable[..., Any], array: _SlabArray, *args: Any, **kwargs: Any
) -> _SlabArray:
    return array._apply_locally(function, *args, **kwargs)


def _call_method(name: str, _: object, array: _SlabArray, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _broadcast_to(_: object, array: _SlabArray, shape: tuple[int, ...]) -> _SlabArray:
    if np.broadcast_shapes(array.shape, shape) != tuple(shape):
        raise ValueError(f"an array of shape {array.shape} does not broadcast to shape={shape}")
    local_shape = list(shape)
    local_shape[array.axis] = array.local.shape[array.axis]
    return array.with_local(np.broadcast_to(array.local, local_shape))


def _broadcast_arrays(array: _SlabArray, *operands: Any) -> list[_SlabArray]:
    slabs = np.broadcast_arrays(*map(array._get_local_operand, operands))
    return [array.with_local(slab) for slab in slabs]


def _compute_argmax(_: object, array: Any) -> int:
    """Return the global flat index, in C order, of the first maximum."""
    max_mask = array if array.dtype == bool else array == array.max()
    flat_index = None
    if max_mask.local.any():
        index = list(find_first_index(max_mask.local))
        index[max_mask.axis] += max_mask.held.start
        flat_index = int(np.ravel_multi_index(index, max_mask.shape))
    flat_indices: list[int | None] = max_mask._group.allgather(flat_index)
    return min((candidate for candidate in flat_indices if candidate is not None), default=0)


def _compute_nanmedian(_: object, array: _SlabArray) -> float:
    values = np.sort(array.local, None)
    values = values[: np.searchsorted(values, np.inf, "right")]  # NaN sorts after infinity
    count = sum(array._group.allgather(len(values)))
    if count == 0:
        return np.nan
    middle_indices = (count - 1) // 2, count // 2
    return sum(_select_order_statistic(array._group, values, i) / 2 for i in middle_indices)


def _select_order_statistic(group: ProcessGroup, values: Array, index: int) -> float:
    """Return the element at `index` in the merge of every process's sorted `values`.

    The pivot is the weighted median of the local medians, so each iteration discards at least a
    quarter of the remaining values.
    """
    while True:
        local_summary = (values[len(values) // 2], len(values)) if len(values) else None
        medians, counts = zip(*sorted(filter(None, group.allgather(local_summary))), strict=True)
        pivot = medians[np.searchsorted(np.cumsum(counts), sum(counts) / 2)]
        left, right = (np.searchsorted(values, pivot, side) for side in ("left", "right"))
        less_count, less_equal_count = np.sum(group.allgather((left, right)), 0)
        if index < less_count:
            values = values[:left]
        elif index < less_equal_count:
            return float(pivot)
        else:
            values, index = values[right:], index - less_equal_count


NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        function: functools.partial(_apply_elementwise, function)
        for function in (np.where, np.clip, np.nan_to_num, np.zeros_like, np.copy)
    },
    **{
        function: functools.partial(_call_method, function.__name__)
        for function in (np.sum, np.mean, np.std, np.max, np.min, np.any, np.all)
    },
    np.shape: lambda _, array: array.shape,
    np.ndim: lambda _, array: array.ndim,
    np.size: lambda _, array: array.size,
    np.broadcast_to: _broadcast_to,
    np.broadcast_arrays: _broadcast_arrays,
    np.argmax: _compute_argmax,
    np.nanmedian: _compute_nanmedian,
}
