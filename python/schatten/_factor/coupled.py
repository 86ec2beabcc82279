"""The CP decomposition of several tensors and matrices that share factors."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._validation.scalars import validate_integer, validate_real, validate_thread_count
from .als import AlsObjective, AlsResult
from .coupled_model import CoupledModel
from .coupled_problem import CoupledProblem
from .coupled_terms import Term
from .cp import DEFAULT_MAX_ITER
from .stopping import StoppingCriteria

DEFAULT_TOL = 1e-6


def coupled_cp(
    terms: Sequence[Term],
    rank: int,
    *,
    ridge: float = 0,
    nonnegative: bool | str | Iterable[str] = (),
    seed: int = 0,
    n_starts: int = 1,
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    n_threads: int | None = None,
    progress: Progress = None,
) -> CoupledModel:
    """Fit CP models that share named factors, by alternating least squares.

    The factors are a local minimum of the sum of `terms` plus ``ridge / 2 * |U|^2`` for every
    factor U.

    Parameters
    ----------
    terms
        `DataTerm`, `HierarchyTerm` and `GroupMeanTerm` objects, with at least one `DataTerm`.
    rank
        Number of columns of every factor.
    ridge
        Weight of the penalty on the factors. It must be positive with a `HierarchyTerm` or a
        `GroupMeanTerm`; otherwise their factors could tend to zero while the others diverge.
    nonnegative
        Names of the factors that are constrained to be nonnegative, or True for all factors.
    seed, n_starts, max_iter, tol, n_threads, progress
        As for `cp`.

    Returns
    -------
    CoupledModel
        For each name, a factor of shape (length, rank).
    """
    criteria = StoppingCriteria("coupled_cp", max_iter, tol, progress)
    rank, n_starts = validate_integer(rank, "rank"), validate_integer(n_starts, "n_starts")
    rng = np.random.default_rng(validate_integer(seed, "seed", minimum=0))
    thread_count = validate_thread_count(n_threads)
    problem = CoupledProblem(terms, validate_real(ridge, "ridge"), thread_count)
    if isinstance(nonnegative, bool | np.bool_):
        nonnegative = problem.names if nonnegative else ()
    nonnegative_names = [nonnegative] if isinstance(nonnegative, str) else nonnegative
    objective = AlsObjective(
        problem.fit_terms,
        problem.group_mean_terms,
        problem.ridges,
        frozenset(problem.get_factor_index(name, "nonnegative") for name in nonnegative_names),
        frozenset(),
        thread_count,
    )
    byte_count = sum(term.data.estimate_cp_bytes(rank) for term in problem.fit_terms)
    require_memory(byte_count, f"a coupled fit of rank {rank}")
    problem.warn_on_undetermined_rows()
    result = objective.minimize(
        lambda is_first: problem.create_start(rank, is_first, rng), "svd", n_starts, criteria
    )
    criteria.warn_if_not_converged(result.converged)
    return _create_model(problem, result)


def _create_model(problem: CoupledProblem, result: AlsResult) -> CoupledModel:
    """Convert `result` to the units and the precision of the data."""
    terms = problem.fit_terms
    dtype = np.result_type(*(term.data.dtype for term in terms))
    relative_errors = (
        term.data.compute_relative_error(squared_error / term.scale_factor**2)
        for term, squared_error in zip(terms, result.squared_errors[: len(terms)], strict=True)
    )
    return CoupledModel(
        tuple(problem.names),
        [(problem.factor_scale * factor).astype(dtype) for factor in result.factors],
        tuple(tuple(term.factor_indices) for term in terms),
        tuple(relative_errors),
        result.objective * problem.residual_scale * problem.residual_scale,
        result.converged,
        result.n_iter,
    )
