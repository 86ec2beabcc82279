"""Limits BLAS to one thread while the core's own threads run. The core calls these hooks."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator

from threadpoolctl import LibController, MKLController, OpenBLASController, ThreadpoolController

type _SavedCounts = list[tuple[LibController, int]]

# KeyboardInterrupt may stop either hook at any line, and `restore_blas_threads` must then still
# restore every count.
_lock = threading.RLock()
# Overlapping calls share a process-wide limit: the first call sets it, and the last one removes it.
_process_counts: _SavedCounts = []
# The thread-local counts to restore, by the identifier of each thread that is in a call, and by
# whether the limit is that of `hold_blas_limit`, within which the core sets and removes its own.
_thread_counts: dict[tuple[int, bool], _SavedCounts] = {}


@functools.cache
def _find_libraries() -> list[LibController]:
    # The limit of an OpenBLAS built on OpenMP is OpenMP's, which the core sets itself.
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if not (isinstance(library, OpenBLASController) and library.threading_layer == "openmp")
    ]


def _set_process_count(library: LibController, count: int) -> None:
    # OpenBLAS's public setter ignores every thread but the one that last set the count, whereas one
    # thread may set our limit and another remove it. It also takes a lock in a `with` statement,
    # which KeyboardInterrupt can leave locked.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _run_with_lock[**P](hook: Callable[P, None]) -> Callable[P, None]:
    """Make `hook` hold `_lock`, and release it wherever KeyboardInterrupt is raised."""

    # In Python 3.14, `with _lock` never releases it if a signal is handled right after `__enter__`.
    @functools.wraps(hook)
    def run_hook(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            _lock.acquire()
            hook(*args, **kwargs)
        finally:
            try:  # noqa: SIM105 - contextlib.suppress could be interrupted before the release
                _lock.release()
            except RuntimeError:  # this thread was interrupted before it acquired the lock
                pass

    return run_hook


@_run_with_lock
def limit_blas_threads(is_outer: bool = False) -> None:
    """Limit every loaded BLAS to one thread, until this thread calls `restore_blas_threads`."""
    thread_counts = _thread_counts.setdefault((threading.get_ident(), is_outer), [])
    for library in _find_libraries():
        if isinstance(library, MKLController):
            # MKL's setter is thread-local. It returns the previous value, or 0 if none was set.
            thread_counts.append((library, library.set_num_threads(1)))
        elif all(library is not saved for saved, _ in _process_counts):
            _process_counts.append((library, library.num_threads))
            _set_process_count(library, 1)


@_run_with_lock
def restore_blas_threads(is_outer: bool = False) -> None:
    """Restore this thread's counts, and the process-wide ones if no other thread is in a call."""
    for library, count in reversed(
        _thread_counts.get(key := (threading.get_ident(), is_outer), [])
    ):
        library.set_num_threads(count)
    _thread_counts.pop(key, None)
    if not _thread_counts:
        for library, count in _process_counts:
            _set_process_count(library, count)
        _process_counts.clear()


@contextlib.contextmanager
def hold_blas_limit() -> Iterator[None]:
    """Limit BLAS between the core's calls too.

    After a small NumPy product, BLAS threads spin for milliseconds on the cores that the core's
    threads need.
    """
    try:
        limit_blas_threads(is_outer=True)
        yield
    finally:
        restore_blas_threads(is_outer=True)


def _reset_after_fork() -> None:
    """Remove the limits of the parent's other threads, which may also have held the lock."""
    global _lock
    _lock = threading.RLock()
    for key in [key for key in _thread_counts if key[0] != threading.get_ident()]:
        del _thread_counts[key]
    restore_blas_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
