"""The CP decomposition by alternating least squares."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.progress import Progress
from .._tensor.tensor_like import TensorLike
from .._validation.scalars import (
    validate_choice,
    validate_integer,
    validate_real,
    validate_thread_count,
)
from .cp_data import CPLoss, create_cp_data
from .cp_fit import CPOptions, fit_cp
from .cp_model import CPLike, CPModel
from .cp_rank_selection import select_cp_rank
from .cp_start import InitialModel
from .modes import validate_modes
from .stopping import StoppingCriteria

DEFAULT_TOL = 1e-7
DEFAULT_MAX_ITER = 2000


def cp(
    data: TensorLike,
    rank: int | Literal["auto"],
    *,
    mask: ArrayLike | None = None,
    entry_weights: TensorLike | None = None,
    loss: CPLoss = "squared",
    init: Literal["svd", "random"] | CPLike = "svd",
    seed: int = 0,
    n_starts: int = 1,
    ridge: float | None = None,
    nonnegative: bool | int | Iterable[int] = (),
    fixed_modes: int | Iterable[int] = (),
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    n_threads: int | None = None,
    progress: Progress = None,
) -> CPModel:
    """Fit a sum of `rank` rank-one tensors by alternating least squares.

    The factors A_k are a local minimum of

        |data - model|^2 / 2 over the observed entries + ridge / 2 * sum_k |A_k|^2

    Parameters
    ----------
    data
        A real or complex array with at least 2 modes, in which NaN marks a missing entry; a
        `SparseTensor`; or a SciPy sparse array.
    rank
        Number of components. ``"auto"`` selects the highest rank that lowers the error on a random
        10% of the entries, which are held out, and whose model is stable and trilinear. It requires
        the squared loss without `entry_weights`.
    mask
        True where an entry of an array is observed. It must broadcast to ``data.shape``.
    entry_weights
        A nonnegative weight for the loss of each entry, which broadcasts to ``data.shape``. For
        sparse data it may be a `SparseTensor` with the same coordinates. 0 marks a missing entry.
    loss
        With ``"poisson"`` the model is the mean of counts, and all factors are nonnegative. With
        ``"logistic"`` it is the log-odds of labels from 0 to 1. Half the deviance then replaces
        half the squared error.
    init
        ``"svd"``, ``"random"``, or a model that unpacks as ``weights, factors``.
    seed
        Seed of the random starts and of the holdout set.
    n_starts
        Number of starts. Those after the first are random. The lowest objective is returned.
    ridge
        Weight of the penalty on the factors. A positive value prevents degeneracy, in which
        components diverge while they cancel each other. The default is 0 for complete data. With
        missing entries it is proportional to the variance of the residual, and so vanishes for an
        exact fit. With `fixed_modes` it is the `ridge` of `init`.
    nonnegative
        Modes whose factors are constrained to be nonnegative, or True for all modes. The data must
        be real.
    fixed_modes
        Modes that keep the factors of `init`. The other modes of `init` may then have any length,
        which allows scoring new samples against a model.
    max_iter
        Maximum number of sweeps. Reaching it emits a `ConvergenceWarning` unless ``tol=0``. 0
        returns the start.
    tol
        The fit stops when a sweep decreases the objective by at most this fraction. With 0 it runs
        exactly `max_iter` sweeps.
    n_threads
        As for `solve`.
    progress
        As for `solve`. A function is called with each `Sweep`.

    Returns
    -------
    CPModel
        Weights of shape (rank,), and for each mode k a factor of shape (data.shape[k], rank).
    """
    criteria = StoppingCriteria("cp", max_iter, tol, progress, min_iter=0)
    rng = np.random.default_rng(validate_integer(seed, "seed", minimum=0))
    if isinstance(rank, str):
        validate_choice(rank, "rank", ("auto",))
    else:
        rank = validate_integer(rank, "rank")
    validate_choice(loss, "loss", get_args(CPLoss.__value__))
    if rank == "auto" and (loss != "squared" or entry_weights is not None):
        raise ValueError("rank='auto' requires loss='squared' and entry_weights=None")
    factor_data = create_cp_data(data, mask, entry_weights, loss, validate_thread_count(n_threads))
    order = len(factor_data.shape)
    if isinstance(nonnegative, bool | np.bool_):
        nonnegative = range(order) if nonnegative else ()
    options = CPOptions(
        criteria,
        validate_choice(init, "init", ("svd", "random"))
        if isinstance(init, str)
        else InitialModel.from_model(init),
        validate_integer(n_starts, "n_starts"),
        None if ridge is None else validate_real(ridge, "ridge"),
        validate_modes(nonnegative, order, "nonnegative")
        | frozenset(range(order) if loss == "poisson" else ()),
        validate_modes(fixed_modes, order, "fixed_modes"),
        loss,
    )
    options.validate_for_data(factor_data, rank)
    factor_data.warn_on_empty_slices()
    if rank == "auto":
        rank, options = select_cp_rank(factor_data, options, rng)
    model = fit_cp(factor_data, rank, options, rng)
    criteria.warn_if_not_converged(model.converged)
    return model
