"""The Tucker decomposition by truncated HOSVD and orthogonal iteration."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import estimate_svd_bytes
from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._tensor.sparse_tensor import as_dense, as_sparse
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import Array
from .._validation.scalars import (
    validate_integer,
    validate_ranks,
    validate_real,
    validate_thread_count,
)
from .data import FactorData
from .modes import list_modes
from .nonnegative_tucker import fit_nonnegative_tucker
from .rank_selection import search_tucker_model, select_tucker_ranks
from .sparse_tucker import fit_sparse_tucker
from .stopping import StoppingCriteria
from .tucker_fit import fit_tucker_at_ranks, fit_tucker_from_model
from .tucker_model import TuckerLike, TuckerModel, unpack_tucker_model

DEFAULT_TOL = 1e-5
DEFAULT_MAX_ITER = 1000


def tucker(
    data: TensorLike,
    ranks: int | Iterable[int] | None = None,
    *,
    modes: int | Iterable[int] | None = None,
    nonnegative: bool = False,
    max_error: float | None = None,
    mask: ArrayLike | None = None,
    init: TuckerLike | None = None,
    seed: int = 0,
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    n_threads: int | None = None,
    progress: Progress = None,
) -> TuckerModel:
    """Fit a core tensor and orthonormal factors by higher-order orthogonal iteration.

    The model is a local minimum of ``|data - model|^2`` over the observed entries.

    Parameters
    ----------
    data
        Real or complex array with at least 2 modes. NaN marks a missing entry. Sparse data with
        ``absent="zero"`` stay sparse if `ranks` is given and `modes`, `nonnegative`, `mask` and
        `init` are not. Otherwise they are made dense, if they are small.
    ranks
        One rank for each of `modes`, or one for all. If `ranks`, `max_error` and `init` are all
        None, each rank is the number of singular values that exceed those of the noise.
    modes
        The modes to compress; by default all. Each other mode has the identity as its factor.
    nonnegative
        Whether the core and the factors are nonnegative. The columns then have norm 1, but are not
        orthogonal.
    max_error
        Selects small ranks whose relative error is at most this value.
    mask
        True where an entry is observed. It must broadcast to ``data.shape``.
    init
        Initial model, which unpacks as ``core, factors``, or a list of factors. Its ranks are kept.
    seed
        Seed of the rank search for data with missing entries.
    max_iter
        Maximum number of sweeps. 0 returns the start, by default the sequentially truncated HOSVD.
    tol
        The fit stops when a sweep decreases the squared error by at most this fraction.
    n_threads
        As for `solve`.
    progress
        As for `solve`. A function is called with each `Sweep`.

    Returns
    -------
    TuckerModel
        A core of shape `ranks`, and for each mode k a factor of shape (data.shape[k], ranks[k]).
    """
    criteria = StoppingCriteria("tucker", max_iter, tol, progress, min_iter=0)
    rng = np.random.default_rng(validate_integer(seed, "seed", minimum=0))
    if max_error is not None:
        if ranks is not None or init is not None:
            raise ValueError(
                f"max_error={max_error} chooses the ranks, so ranks and init must be None"
            )
        if modes is not None or nonnegative:
            raise ValueError(f"max_error={max_error} requires modes=None and nonnegative=False")
    has_options = any(value is not None for value in (modes, mask, init)) or nonnegative
    if (
        (sparse := as_sparse(data))
        and sparse.absent == "zero"
        and ranks is not None
        and not has_options
    ):
        factor_data = FactorData(sparse, None, validate_thread_count(n_threads))
        model = fit_sparse_tucker(
            factor_data, validate_ranks(ranks, sparse.shape, "ranks"), criteria, rng
        )
    else:
        dense = as_dense(data, "tucker, except with absent='zero', ranks and no other option,")
        factor_data = FactorData(dense, mask, validate_thread_count(n_threads), allow_complex=True)
        request = _validate_request(factor_data, ranks, modes, init, bool(nonnegative))
        _require_workspace(factor_data, request)
        factor_data.warn_on_empty_slices()
        if max_error is not None:
            model = search_tucker_model(
                factor_data, validate_real(max_error, "max_error"), criteria
            )
        else:
            model = _fit_dense(factor_data, request, criteria, rng)
    criteria.warn_if_not_converged(model.converged)
    return model


class _Request(NamedTuple):
    """The validated arguments of a dense fit. A mode outside `modes` has its length as its rank."""

    ranks: tuple[int, ...] | None
    modes: list[int]
    init: tuple[Array | None, list[Array]] | None
    nonnegative: bool


def _validate_request(
    data: FactorData,
    ranks: int | Iterable[int] | None,
    modes: int | Iterable[int] | None,
    init: TuckerLike | None,
    nonnegative: bool,
) -> _Request:
    shape = data.shape
    if nonnegative and data.is_complex:
        raise ValueError(f"nonnegative=True requires real data, but data has dtype {data.dtype}")
    mode_list = list(range(len(shape))) if modes is None else list_modes(modes, len(shape), "modes")
    if not 0 < len(mode_list) == len(set(mode_list)):
        raise ValueError(f"modes={mode_list}: it must list at least one mode, and none twice")
    all_ranks = None
    if ranks is not None:
        given = validate_ranks(ranks, tuple(shape[k] for k in mode_list), "ranks")
        rank_by_mode = dict(zip(mode_list, given, strict=True))
        all_ranks = tuple(rank_by_mode.get(k, length) for k, length in enumerate(shape))
    start = None if init is None else unpack_tucker_model(init, shape, all_ranks)
    for k in set(range(len(shape))) - set(mode_list):
        if start and not np.array_equal(start[1][k], np.eye(shape[k])):
            raise ValueError(f"factor {k} of init must be the identity, because modes={mode_list}")
    return _Request(all_ranks, mode_list, start, nonnegative)


def _fit_dense(
    data: FactorData, request: _Request, criteria: StoppingCriteria, rng: np.random.Generator
) -> TuckerModel:
    modes = request.modes
    if request.init is None:
        ranks = request.ranks or select_tucker_ranks(data, criteria, rng)
        ranks = tuple(rank if k in modes else 0 for k, rank in enumerate(ranks))
        if not request.nonnegative:
            return fit_tucker_at_ranks(data, ranks, criteria)
        bases = fit_tucker_at_ranks(data, ranks, criteria.limit_sweeps(0)).factors
        return fit_nonnegative_tucker(data, None, bases, modes, criteria)
    core, factors = request.init
    if request.nonnegative:
        return fit_nonnegative_tucker(data, core, factors, modes, criteria)
    factors = [factor if k in modes else np.empty((0, 0)) for k, factor in enumerate(factors)]
    return fit_tucker_from_model(data, core, factors, criteria)


def _require_workspace(data: FactorData, request: _Request) -> None:
    shape, copy_count = data.shape, 4 if data.has_missing or request.nonnegative else 2
    identity_size = sum(length**2 for k, length in enumerate(shape) if k not in request.modes)
    byte_count: float = (copy_count * math.prod(shape) + identity_size) * data.dtype.itemsize
    if request.ranks is None:
        byte_count += max(estimate_svd_bytes(shape, k, data.is_complex) for k in range(len(shape)))
    require_memory(byte_count, f"a Tucker fit to shape {shape}")
