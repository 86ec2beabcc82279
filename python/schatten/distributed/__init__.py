"""Solvers and file access for dense tensors that are split along one mode over MPI processes.

Every function except `traffic` and `tensor_of` is collective: all processes of the communicator
must call it, in the same order and with the same options.
"""

from ._array import DistributedArray
from ._io import load, save
from ._process_group import Traffic, traffic
from ._solvers import cp, denoise, solve, tensor_of, tucker

__all__ = [
    "DistributedArray",
    "Traffic",
    "cp",
    "denoise",
    "load",
    "save",
    "solve",
    "tensor_of",
    "traffic",
    "tucker",
]
