"""Thread and memory limits for processes that share a host, and the check of their rounding."""

import contextlib
import functools
import math
import os
import socket
from collections.abc import Iterator

import numpy as np

from .._convex.solve import solve
from .._core import get_default_thread_count
from .._runtime import blas_threads, cgroups, memory
from .._validation.scalars import validate_thread_count
from .._version import __version__
from ._array import DistributedArray
from ._process_group import ProcessGroup


@functools.cache
def _compute_rounding_fingerprint() -> tuple[str, float]:
    """Return the version and the gap of a small solve, whose bits depend on processor and BLAS."""
    data = np.arange(24 * 20 * 18).reshape(24, 20, 18) ** 3 % 1009
    return __version__, solve(data, "latent", 7000, n_threads=1, progress=False).gap


def _check_identical_rounding(group: ProcessGroup) -> None:
    """Raise ValueError unless all processes compute identical bits.

    Every process repeats the computations on small matrices, and all must take the same branches.
    """
    first, *others = group.allgather(_compute_rounding_fingerprint())
    for process, other in enumerate(others, 1):
        if other != first:
            raise ValueError(
                f"processes 0 and {process} round differently; all processes must use the same "
                "processor type and the same builds of schatten and SciPy"
            )


@functools.cache
def _count_host_cores() -> int:
    """Return the number of cores that the processes on this host share."""
    return math.ceil(min(os.cpu_count() or 1, cgroups.get_cpu_quota()))


@contextlib.contextmanager
def allocate_host_resources(data: DistributedArray, n_threads: int | None) -> Iterator[int]:
    """Yield the thread count, which is equal on all processes, for a call on `data`.

    Unless `n_threads` is given, the processes on one host divide its cores, or their container's
    CPU quota, equally. Inside the block, memory checks count only the fraction of `data` that this
    host stores.
    """
    group, hostname = data._group, socket.gethostname()
    slab_sizes = group.allgather((hostname, data.local.size))
    host_slab_sizes = [size for name, size in slab_sizes if name == hostname]
    cores_per_process = max(_count_host_cores() // len(host_slab_sizes), 1)
    default_thread_count = min(get_default_thread_count(), cores_per_process)
    thread_count = min(group.allgather(validate_thread_count(n_threads) or default_thread_count))
    blas_threads.limit_blas_threads()  # otherwise each process starts a BLAS thread on every core
    try:
        _check_identical_rounding(group)
        with memory.set_memory_fraction(sum(host_slab_sizes) / data.size):
            yield thread_count
    finally:
        blas_threads.restore_blas_threads()
