"""Checks the solver options across processes, and distributes those with a value per entry."""

import re
import zlib
from typing import Any

import numpy as np

from .._convex.solution import Solution
from .._factor.cp_model import CPModel
from .._factor.tucker_model import TuckerModel
from .._validation.arrays import Array, as_real_array, broadcast_argument, find_first_index
from .._validation.containers import split_mask
from ._array import DistributedArray

# False acts as 0 and keeps the dtype. Validation of `mask` branches on its dtype, which must
# therefore not depend on whether the local slab has masked entries.
_MASKED_VALUE_REPLACEMENTS = {
    "mask": False,
    "entry_weights": False,
    "bounds[0]": -np.inf,
    "bounds[1]": np.inf,
}
_PER_ENTRY_OPTIONS = ("mask", "entry_weights", "start")
_PER_PROCESS_OPTIONS = (*_PER_ENTRY_OPTIONS, "bounds", "progress")


def distribute_options(data: DistributedArray, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` with each per-entry value as a `DistributedArray` partitioned like `data`.

    Raises ValueError if an option that is not per-process differs between the processes.
    """
    group, options = data._group, dict(options)
    names = sorted(name for name, value in options.items() if value is not None)
    group.check_equal_across_processes(
        [name for name in names if name != "progress"], "the list of options"
    )
    for name in names:
        if name not in _PER_PROCESS_OPTIONS:
            group.check_equal_across_processes(_compute_digest(options[name]), name)
    for name in names:
        if name in _PER_ENTRY_OPTIONS:
            options[name] = _distribute_like(data, options[name], name)
    if isinstance(bounds := options.get("bounds"), tuple | list):
        options["bounds"] = [
            None if bound is None else _distribute_like(data, bound, f"bounds[{index}]")
            for index, bound in enumerate(bounds)
        ]
        group.check_equal_across_processes(
            [bound is None for bound in bounds], "[bound is None for bound in bounds]"
        )
    if group.rank > 0 and not callable(options.get("progress")):
        options["progress"] = False  # only process 0 draws a progress bar
    return options


def _distribute_like(data: DistributedArray, value: Any, name: str) -> Any:
    """Wrap `value`, which broadcasts against the local slab, with the partition of `data`."""
    if isinstance(value, Solution):
        if not isinstance(value.tensor, DistributedArray):
            raise ValueError(
                f"{name} is a single-process Solution; pass the local slab of {name}.tensor"
            )
        data._check_same_partition(value.tensor)
        return value
    if isinstance(value, DistributedArray):
        value = data._get_local_operand(value)
    array = _replace_masked_values(value, name)
    broadcast_argument(array, data.local.shape, name)
    local_shape = [*(1,) * (data.ndim - array.ndim), *array.shape]
    local_shape[data.axis] = data.local.shape[data.axis]
    return data.with_local(np.broadcast_to(array, local_shape))


def _replace_masked_values(value: Any, name: str) -> Array:
    """Return `value` as a plain array. Masked values mean the same as in a single-process call."""
    values, missing_mask = split_mask(value, name)
    array = as_real_array(values, name)
    if missing_mask is None:
        return array
    if name not in _MASKED_VALUE_REPLACEMENTS:
        index = find_first_index(missing_mask)
        raise ValueError(f"{name} is masked at local index {index}; it must have no masked entry")
    return np.where(missing_mask, _MASKED_VALUE_REPLACEMENTS[name], array)


def _compute_digest(value: Any) -> str:
    """Return a short string that is equal on two processes if their `value` is equal."""
    if isinstance(value, np.ndarray) and value.ndim > 0:
        return f"an array of shape {value.shape} with checksum {zlib.crc32(value.tobytes()):08x}"
    if isinstance(value, tuple | list | CPModel | TuckerModel):
        return f"({', '.join(map(_compute_digest, value))})"
    return re.sub(" at 0x[0-9a-f]+", "", str(value))  # addresses differ between processes
