"""The choice between the dense and the sparse solver."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.progress import Progress
from .._tensor.sparse_tensor import SparseTensor, as_dense, as_sparse
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import Bounds
from .dense_problem import DenseProblem
from .linear_map import LinearMap
from .norm_base import SolverNorm
from .problem_base import ConvexProblem
from .solution import Solution
from .sparse_problem import ScaledCooEntries, SparseProblem
from .sparse_solution import SparseSolution
from .tubal import Tubal

# Entry count of a dense tensor that the dense solvers process within seconds.
MAX_DENSIFIED_ENTRY_COUNT = 2**20


@dataclass(frozen=True)
class DensificationOptions:
    """Limits on ``lam * min(weights)`` below which a SparseTensor goes to the dense solver."""

    min_threshold: float = 1e-12
    """Relative to the largest absolute value. A smaller threshold is below the rounding errors of
    the residual, so the problem is an exact fit."""
    ill_conditioned_threshold: float = 1e-5
    """Relative to an upper bound on the norm of the data. Below it, as with a large offset, ADMM
    converges more reliably. It applies up to MAX_DENSIFIED_ENTRY_COUNT entries."""


_OPTIONS = DensificationOptions()


def get_densification_reason(
    data: SparseTensor, norm: SolverNorm, lams: Iterable[float] = (), **options: object
) -> str | None:
    """Name the part of a call that requires a dense array, or return None if no part does.

    Each item of `options` that is not None requires a dense array.
    """
    if data.absent == "zero":
        return "absent='zero', which makes every entry an observation,"
    if isinstance(norm, Tubal):
        return "the tubal norm"
    if not norm.IS_LATENT:
        return "the overlapped norm"
    if (norm.p, norm.q) != (1, 1):
        return f"the latent norm with p={norm.p:g} and q={norm.q:g}"
    max_abs = float(np.abs(data.values).max(initial=0))
    for lam in lams:
        threshold = lam * min(norm.mode_weights(data.shape))
        if lam == 0 or threshold < _OPTIONS.min_threshold * max_abs:
            return f"an exact fit (lam={lam:g})"
        limit = _OPTIONS.ill_conditioned_threshold * max_abs * math.sqrt(data.nnz)
        if threshold < limit and math.prod(data.shape) <= MAX_DENSIFIED_ENTRY_COUNT:
            return f"an ill-conditioned problem (lam={lam:g})"
    names = [name for name, value in options.items() if value is not None]
    return f"this value of {' and '.join(names)}" if names else None


def build_problem(
    data: TensorLike,
    norm: SolverNorm,
    lams: Iterable[float],
    *,
    mask: ArrayLike | None = None,
    entry_weights: ArrayLike | None = None,
    bounds: Bounds | None = None,
    linear_map: LinearMap | None = None,
    start: ArrayLike | Solution | None = None,
    **options: Any,
) -> ConvexProblem:
    """Build a SparseProblem if `data` is sparse and the call allows it, otherwise a DenseProblem.

    `lams` are the values at which the problem will be solved, as far as they are known. `options`
    are the keyword arguments of `ConvexProblem`.
    """
    problem, reason = DenseProblem(norm, **options), None
    if sparse := as_sparse(data):
        reason = get_densification_reason(
            sparse,
            norm,
            lams,
            loss=None if problem.loss.name == "squared" else problem.loss,
            solver=None if problem.method == "auto" else problem.method,
            start=None if isinstance(start, SparseSolution) else start,
            alpha=problem.alpha,
            mask=mask,
            entry_weights=entry_weights,
            bounds=bounds,
            operator=linear_map,
        )
        if reason is None and not isinstance(norm, Tubal):
            entries = ScaledCooEntries(
                sparse.coords, sparse.values, sparse.shape, problem.thread_count
            )
            return SparseProblem(entries, norm, **options)
    problem.set_data(
        as_dense(sparse or data, reason or ""), mask, entry_weights, bounds, linear_map
    )
    return problem


def solve_problem(
    data: TensorLike,
    norm: SolverNorm,
    lam: float,
    *,
    start: ArrayLike | Solution | None = None,
    progress: Progress = None,
    **options: Any,
) -> Solution:
    """Build the problem and solve it at a validated `lam`. The arguments are those of `solve`."""
    problem = build_problem(data, norm, [lam], start=start, **options)
    problem.warn_on_empty_slices()
    return problem.solve(lam, start, progress)
