"""Gives the core its BLAS routines, its BLAS thread hooks and its default thread limit."""

import math

import scipy

from .._core import link_lapack, set_blas_hooks, set_default_thread_limit
from .blas_threads import limit_blas_threads, restore_blas_threads
from .cgroups import get_cpu_quota


def initialize_core() -> None:
    """Prepare the core for its first computation. Raise ImportError if SciPy is unsupported."""
    _require_lp64_scipy()
    # Imported after the check, because with an ILP64 SciPy it fails on mismatched C signatures.
    from .._scipy_lapack import get_routine_addresses

    link_lapack(get_routine_addresses())
    set_blas_hooks(limit_blas_threads, restore_blas_threads)
    if math.isfinite(quota := get_cpu_quota()):
        set_default_thread_limit(math.ceil(quota))


def _require_lp64_scipy() -> None:
    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise ImportError(
            "schatten requires a SciPy with 32-bit BLAS integers (LP64), but SciPy "
            f"{scipy.__version__} was built with 64-bit integers (ILP64). "
            "Install an LP64 build of SciPy, such as the wheel from PyPI."
        )
