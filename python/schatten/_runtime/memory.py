"""Rejects work that cannot fit in memory, before it begins."""

import contextlib
import contextvars
from collections.abc import Iterator

from .cgroups import get_memory_headroom

# Smaller requests are not checked: querying the system costs more than a small solve.
_MIN_CHECKED_BYTES = 2**27

_memory_fraction = contextvars.ContextVar("memory_fraction", default=1.0)


@contextlib.contextmanager
def set_memory_fraction(fraction: float) -> Iterator[None]:
    """Scale each request by the `fraction` of a distributed tensor that this machine stores."""
    with _memory_fraction.set(fraction):
        yield


def require_memory(n_bytes: float, purpose: str) -> None:
    """Raise a MemoryError that names `purpose` and the lowest limit unless `n_bytes` fit."""
    n_bytes *= _memory_fraction.get()
    if n_bytes < _MIN_CHECKED_BYTES:
        return
    available, limit_name = min(_list_memory_limits())
    if n_bytes > available:
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 2**30:,.1f} GiB, "
            f"and {max(available, 0) / 2**30:,.1f} GiB of memory are available {limit_name}"
        )


def _list_memory_limits() -> Iterator[tuple[float, str]]:
    """Yield the bytes that remain under each limit, with a phrase that names the limit."""
    import psutil

    yield psutil.virtual_memory().available, "on this machine"
    yield get_memory_headroom(), "under the container's (cgroup) limit"
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used_bytes, name in (
            (psutil.RLIMIT_AS, usage.vms, "address-space limit (ulimit -v)"),
            (psutil.RLIMIT_DATA, usage.data, "data-segment limit (ulimit -d)"),
        ):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - used_bytes, f"under the {name}"
