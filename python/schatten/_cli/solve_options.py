"""The options of the `solve` verb that are not arguments of the function of that name."""

import argparse
from typing import Any

from .._convex.tubal import Tubal
from .._io.registry import read
from .._tensor.sparse_tensor import SparseTensor

_TUBAL_OPTIONS = ("transform", "modes", "differences")


def convert_solve_arguments(
    options: argparse.Namespace, arguments: dict[str, Any]
) -> dict[str, Any]:
    """Return `arguments` with the tubal options in the norm, and the operator read from disk."""
    converted = {name: value for name, value in arguments.items() if name not in _TUBAL_OPTIONS}
    tubal_arguments = {name: arguments[name] for name in _TUBAL_OPTIONS if name in arguments}
    if arguments["norm"] == "tubal":
        converted["norm"] = Tubal(**tubal_arguments)
    elif tubal_arguments:
        raise ValueError(f"--{next(iter(tubal_arguments))} requires --norm tubal")
    if "operator" in arguments:
        if options.plot:
            raise ValueError("--plot compares the result with the data, so it excludes --operator")
        converted["operator"] = _convert_operator(read(arguments["operator"]).data)
    return converted


def _convert_operator(data: Any) -> Any:
    """Return the matrix in a file as an array, or as a SciPy sparse array if it is sparse."""
    if not isinstance(data, SparseTensor):
        return data
    from scipy.sparse import coo_array

    return coo_array((data.values, tuple(data.coords.T)), shape=data.shape)
