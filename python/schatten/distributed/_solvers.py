"""Distributed solvers. Each one runs the single-process code on a `DistributedArray`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _recovery
from .._convex import solve as solve_module
from .._convex.norms import NormLike
from .._convex.solution import Solution
from .._factor import cp as cp_module
from .._factor import tucker as tucker_module
from .._factor.cp_model import CPModel
from .._factor.tucker_model import TuckerModel
from ._array import DistributedArray
from ._options import distribute_options
from ._process_group import Comm, get_process_group
from ._resources import allocate_host_resources

type Slab = ArrayLike | DistributedArray


def solve(data: Slab, norm: NormLike, lam: float, *, comm: Comm = None, **options: Any) -> Solution:
    """Run `schatten.solve` on the global tensor.

    Parameters
    ----------
    data : DistributedArray or array-like
        Distributed tensor, or the local slab of a tensor that is split along mode 0. NaN and
        masked entries are missing.
    norm : str or norm object
        Regularizer, as in `schatten.solve`.
    lam : float
        Weight of the regularizer.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator over which a plain slab is split. The default is ``MPI.COMM_WORLD``.
    **options
        Keyword arguments of `schatten.solve`. `mask`, `entry_weights`, `bounds` and an array
        `start` broadcast against the local slab. `progress` may differ between processes. All
        other options must be equal on all processes.

    Returns
    -------
    Solution
        Its tensors are `DistributedArray` objects with the partition of `data`. Its scalars are
        equal on all processes.
    """
    return _run_distributed(solve_module.solve, data, comm, {"norm": norm, "lam": lam, **options})


def denoise(data: Slab, *, comm: Comm = None, **options: Any) -> _recovery.Estimate:
    """Run `schatten.denoise` on a global tensor that has no missing entries.

    Constant parts, duplicate slices and extreme entries are not set aside, variables are not
    centered separately, and ordered modes are not used, so smooth models and a map of the noise
    do not take part. A correlation of the noise along a mode that is longer than the product of
    the others is not modelled. Other data give the result of one process. `Estimate.solution` is
    computed during the call.

    Parameters
    ----------
    data : DistributedArray or array-like
        Distributed tensor, or the local slab of a tensor that is split along mode 0.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator over which a plain slab is split. The default is ``MPI.COMM_WORLD``.
    **options
        Keyword arguments of `schatten.denoise`. `bounds` broadcasts against the local slab, and
        `sigma` against the global shape.

    Returns
    -------
    Estimate
        Its `tensor` is a `DistributedArray` with the partition of `data`.
    """

    def denoise_fully_observed(data: Any, **kwargs: Any) -> _recovery.Estimate:
        _check_fully_observed(data, kwargs.get("mask"), "denoise", "use solve, tucker or cp")
        return _recovery.denoise(data, **kwargs)

    return _run_distributed(denoise_fully_observed, data, comm, options)


def tucker(
    data: Slab, ranks: int | Iterable[int] | None = None, *, comm: Comm = None, **options: Any
) -> TuckerModel:
    """Run `schatten.tucker` on the global tensor.

    Parameters
    ----------
    data : DistributedArray or array-like
        Distributed tensor, or the local slab of a tensor that is split along mode 0.
    ranks : int or iterable of int, optional
        Tucker ranks. If `data` has missing entries, `ranks`, `max_error` or `init` is required.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator over which a plain slab is split. The default is ``MPI.COMM_WORLD``.
    **options
        Keyword arguments of `schatten.tucker`. `mask` broadcasts against the local slab.

    Returns
    -------
    TuckerModel
        Global core and factors, on every process. `tensor_of` computes the local slab of its
        tensor.
    """

    def fit_and_gather_core(data: Any, **kwargs: Any) -> TuckerModel:
        if all(kwargs.get(name) is None for name in ("ranks", "max_error", "init")):
            hint = "pass ranks or max_error"
            _check_fully_observed(data, kwargs.get("mask"), "tucker with ranks=None", hint)
        if kwargs.get("modes") is not None or kwargs.get("nonnegative"):
            raise ValueError("a distributed tucker requires modes=None and nonnegative=False")
        model = tucker_module.tucker(data, **kwargs)
        core: Any = model.core
        return dataclasses.replace(model, core=core.gather())

    return _run_distributed(fit_and_gather_core, data, comm, {"ranks": ranks, **options})


def cp(data: Slab, rank: int, *, comm: Comm = None, **options: Any) -> CPModel:
    """Run `schatten.cp` on the global tensor.

    Parameters
    ----------
    data : DistributedArray or array-like
        Distributed tensor, or the local slab of a tensor that is split along mode 0.
    rank : int
        Number of components. ``"auto"`` is not supported.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator over which a plain slab is split. The default is ``MPI.COMM_WORLD``.
    **options
        Keyword arguments of `schatten.cp`. `mask` broadcasts against the local slab.

    Returns
    -------
    CPModel
        Global weights and factors, on every process. `tensor_of` computes the local slab of its
        tensor.
    """

    def fit_fixed_rank(data: Any, rank: Any, **kwargs: Any) -> CPModel:
        if isinstance(rank, str):
            raise ValueError(f"rank={rank!r}: it must be an integer for a distributed tensor")
        if kwargs.get("entry_weights") is not None or kwargs.get("loss", "squared") != "squared":
            raise ValueError("a distributed cp requires entry_weights=None and loss='squared'")
        return cp_module.cp(data, rank, **kwargs)

    return _run_distributed(fit_fixed_rank, data, comm, {"rank": rank, **options})


def tensor_of(model: CPModel | TuckerModel, like: DistributedArray) -> DistributedArray:
    """Compute the tensor of a factor model. Each process computes its slab without communication.

    Parameters
    ----------
    model : CPModel or TuckerModel
        Model with global factors.
    like : DistributedArray
        Array with the shape of `model`.

    Returns
    -------
    DistributedArray
        Tensor of `model`, with the partition of `like`.
    """
    if model.shape != like.shape:
        raise ValueError(f"model.shape={model.shape}: it must equal like.shape={like.shape}")
    factors = list(model.factors)
    factors[like.axis] = factors[like.axis][like.held]
    return like.with_local(dataclasses.replace(model, factors=factors).tensor)


def _run_distributed[Result](
    function: Callable[..., Result], data: Slab, comm: Comm, options: dict[str, Any]
) -> Result:
    """Call the single-process `function` on `data` as a `DistributedArray`."""
    group = data._group if isinstance(data, DistributedArray) else get_process_group(comm)
    with group.propagate_errors():
        if comm is not None and get_process_group(comm) is not group:
            raise ValueError("comm must be None or the communicator over which data is split")
        array = data if isinstance(data, DistributedArray) else DistributedArray(data, comm=comm)
        n_threads = options.pop("n_threads", None)
        options = distribute_options(array, options)
        with allocate_host_resources(array, n_threads) as thread_count:
            return function(array, **options, n_threads=thread_count)


def _check_fully_observed(data: Any, mask: Any, operation: str, hint: str) -> None:
    if np.isnan(data.min()) or (mask is not None and not np.all(mask)):
        raise ValueError(f"data has missing entries, which distributed {operation} rejects; {hint}")
