"""The public functions that solve a convex problem at one `lam` or along a regularisation path."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.progress import Progress
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import Array, Bounds
from .._validation.scalars import validate_integer, validate_real
from ..losses import Loss
from .dispatch import build_problem, solve_problem
from .linear_map import OperatorLike, as_linear_map
from .norms import SolverNormLike, as_solver_norm
from .problem_base import DEFAULT_MAX_ITER, DEFAULT_TOL
from .solution import Solution
from .tubal import Tubal


def solve(
    data: TensorLike,
    norm: SolverNormLike,
    lam: float,
    *,
    loss: Loss | str = "squared",
    operator: OperatorLike | None = None,
    shape: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    entry_weights: ArrayLike | None = None,
    bounds: Bounds | None = None,
    alpha: float | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    solver: Literal["auto", "admm", "newton"] = "auto",
    start: ArrayLike | Solution | None = None,
    certificate: bool = False,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Solution:
    """Minimise ``loss(W) + lam * norm(W)``, and certify the result with a duality gap.

    Parameters
    ----------
    data
        Real or complex tensor with at least 2 modes, or with `operator` an array with one entry for
        each of its rows. NaN, or the mask of a masked array, marks a missing entry.
        A `SparseTensor` of observed entries gives a `SparseSolution` for the latent norm with the
        squared loss and ``lam > 0``. With other options it is converted to a dense array if it is
        small, and raises ValueError otherwise.
    norm
        ``"overlapped"``, ``"latent"``, ``"tubal"``, or an `Overlapped`, `Latent` or `Tubal` object.
    lam
        Weight of the norm. With 0, the result has the smallest norm among the tensors that equal
        the observed entries, and `objective` is that norm.
    loss
        A name or an object from `schatten.losses`. It is summed over the observed entries.
    operator
        An array, a SciPy sparse array or a `scipy.sparse.linalg.LinearOperator` with an adjoint.
        The loss is then that of ``operator @ W.ravel()``, and `lam` must be positive.
    shape
        Shape of ``W``, which `operator` requires.
    mask
        True where an entry is observed. It must broadcast to ``data.shape``.
    entry_weights
        Factor of each entry's loss; 0 marks a missing entry. It must broadcast to ``data.shape``.
    bounds
        ``(lower, upper)`` bounds on the entries of the result. Each must be None or broadcast to
        its shape. They require real data.
    alpha
        Upper bound on the spectral norm of each latent component in every mode but its own.
    tol
        Relative duality gap at which the solver stops.
    max_iter
        Maximum number of iterations. Reaching it gives ``converged=False`` and a
        `ConvergenceWarning`.
    solver
        ``"auto"`` selects Newton's method for latent denoising without missing entries, and ADMM
        otherwise.
    start
        Warm start: an array of the result's shape, or an earlier `Solution`, whose certificate
        is also used if it has one.
    certificate
        Whether to keep the dual point, which takes one float64 tensor for each block.
    n_threads
        Number of threads; None uses OpenMP's default. With 1, the BLAS thread count is unchanged.
    progress
        True shows a progress bar and False shows none. None shows one, after a delay, on a
        terminal or in a notebook. A function is called with the `Record` of each iteration.

    Returns
    -------
    Solution
        Its `tensor` has shape ``data.shape`` or `shape`. Its `gap` bounds the relative
        suboptimality.
    """
    return solve_problem(
        data,
        as_solver_norm(norm),
        validate_real(lam, "lam"),
        loss=loss,
        linear_map=as_linear_map(operator, shape),
        mask=mask,
        entry_weights=entry_weights,
        bounds=bounds,
        alpha=alpha,
        tol=tol,
        max_iter=max_iter,
        solver=solver,
        start=start,
        certificate=certificate,
        n_threads=n_threads,
        progress=progress,
    )


def vanishing_point(
    data: TensorLike,
    norm: SolverNormLike,
    *,
    loss: Loss | str = "squared",
    operator: OperatorLike | None = None,
    shape: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    entry_weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> float:
    """Compute a value of `lam` at and above which `solve` returns zero.

    The parameters are those of `solve`.

    Returns
    -------
    float
        The smallest such value for a latent or tubal norm, and an upper bound on it for an
        overlapped norm. A tubal norm with `differences` has none, and raises ValueError.
    """
    if isinstance(norm, Tubal) and norm.differences:
        raise ValueError(
            f"differences={norm.differences} leaves a constant tensor unpenalised, so no lam "
            "makes the solution zero; vanishing_point requires differences=()"
        )
    return build_problem(
        data,
        as_solver_norm(norm),
        [],
        loss=loss,
        linear_map=as_linear_map(operator, shape),
        mask=mask,
        entry_weights=entry_weights,
        n_threads=n_threads,
    ).compute_lambda_max()


def path(
    data: TensorLike,
    norm: SolverNormLike,
    lams: Iterable[float] | None = None,
    *,
    n_lams: int = 20,
    lam_ratio: float = 1e-2,
    loss: Loss | str = "squared",
    operator: OperatorLike | None = None,
    shape: Sequence[int] | None = None,
    mask: ArrayLike | None = None,
    entry_weights: ArrayLike | None = None,
    bounds: Bounds | None = None,
    alpha: float | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    solver: Literal["auto", "admm", "newton"] = "auto",
    certificate: bool = False,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Iterator[Solution]:
    """Solve at decreasing values of `lam`, each with a warm start from the previous solutions.

    The parameters that are not listed here are those of `solve`.

    Parameters
    ----------
    lams
        Values of `lam`, in any order. None selects `n_lams` values, evenly spaced on a logarithmic
        scale from the `vanishing_point` down to `lam_ratio` times that value. With `differences`
        they start from an estimate of the value at which the differences of the solution vanish.
    n_lams
        Number of values if `lams` is None.
    lam_ratio
        Ratio of the smallest value to the largest if `lams` is None, in (0, 1].

    Returns
    -------
    iterator of Solution
        One solution for each value, the largest first. Each is computed when the iterator is
        advanced, so `data` must not be modified during the iteration.
    """
    build_for_lams = functools.partial(
        build_problem,
        data,
        as_solver_norm(norm),
        loss=loss,
        linear_map=as_linear_map(operator, shape),
        mask=mask,
        entry_weights=entry_weights,
        bounds=bounds,
        alpha=alpha,
        tol=tol,
        max_iter=max_iter,
        solver=solver,
        certificate=certificate,
        keep_state=True,
        n_threads=n_threads,
    )
    if lams is None:
        fractions = compute_lam_fractions(n_lams, lam_ratio)
        problem = build_for_lams([])
        sorted_lams = _validate_and_sort_lams((problem.compute_lambda_max() or 1) * fractions)
    elif isinstance(lams, Iterable):
        sorted_lams = _validate_and_sort_lams(lams)
        problem = build_for_lams(sorted_lams)
    else:
        raise TypeError(f"lams={lams!r}: it must be a sequence of numbers")
    problem.warn_on_empty_slices()
    return (problem.solve(lam, progress=progress) for lam in sorted_lams)


def compute_lam_fractions(n_lams: int, lam_ratio: float) -> Array:
    """Return the default values of `lam` of `path`, divided by the largest."""
    if not 0 < validate_real(lam_ratio, "lam_ratio") <= 1:
        raise ValueError(f"lam_ratio={lam_ratio}: it must be above 0 and at most 1")
    return np.geomspace(1, lam_ratio, validate_integer(n_lams, "n_lams"))


def _validate_and_sort_lams(lams: Iterable[float]) -> list[float]:
    return sorted((validate_real(lam, f"lams[{i}]") for i, lam in enumerate(lams)), reverse=True)
