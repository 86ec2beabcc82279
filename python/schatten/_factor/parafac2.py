"""The PARAFAC2 decomposition of slices with different or shifted rows."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.progress import Progress
from .._tensor.spectral import compute_leading_vectors
from .._validation.arrays import Array, as_float_array, as_real_array, find_first_index
from .._validation.scalars import validate_integer, validate_thread_count
from .cp_model import normalize_cp_factors
from .modes import validate_modes
from .parafac2_fit import Parafac2Fit, SliceStack, compute_projections
from .parafac2_model import Parafac2Model
from .stopping import FitOutcome, StoppingCriteria

DEFAULT_TOL = 1e-7
DEFAULT_MAX_ITER = 2000
_EXACT_ERROR = 1e-12  # A relative error that is mostly rounding error.


def parafac2(
    slices: Iterable[ArrayLike],
    rank: int,
    *,
    n_starts: int = 1,
    nonnegative: int | Iterable[int] = (),
    seed: int = 0,
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Parafac2Model:
    """Fit ``slices[i] = P_i @ B @ diag(weights * A[i]) @ C.T`` with orthonormal P_i.

    Unlike in `cp`, the profiles ``P_i @ B`` may differ between the slices, for example by a shift,
    as long as their inner products do not. The result is a local minimum of the squared error.

    Parameters
    ----------
    slices
        Real matrices with equal column counts, or an array with 3 modes. NaN marks a missing entry.
    rank
        Number of components, at most the row count of every slice.
    n_starts
        Number of starts. The first is from the singular vectors of the columns, and the others are
        random. The lowest error is returned.
    nonnegative
        Modes with nonnegative factors: 0 for A, and 2 for C.
    seed, max_iter, tol, n_threads, progress
        As for `cp`.

    Returns
    -------
    Parafac2Model
        It unpacks as ``weights, (A, B, C), projections``.
    """
    criteria = StoppingCriteria("parafac2", max_iter, tol, progress)
    rank, thread_count = validate_integer(rank, "rank"), validate_thread_count(n_threads)
    rng = np.random.default_rng(validate_integer(seed, "seed", minimum=0))
    if 1 in (nonnegative_modes := validate_modes(nonnegative, 3, "nonnegative")):
        raise ValueError(f"nonnegative={sorted(nonnegative_modes)}: it may contain only 0 and 2")
    matrices = _validate_slices(slices, rank)
    stack = SliceStack(matrices, rank)

    def run_start(index: int) -> tuple[FitOutcome, Parafac2Fit]:
        start = _create_start(stack, rank, index == 0, nonnegative_modes, rng)
        fit = Parafac2Fit(stack, start, nonnegative_modes, thread_count)
        return criteria.run_sweeps(fit.generate_errors(), _EXACT_ERROR), fit

    results = map(run_start, range(validate_integer(n_starts, "n_starts")))
    outcome, fit = min(results, key=lambda result: result[0].relative_error)
    criteria.warn_if_not_converged(outcome.converged)
    weights, factors = _normalize_factors(fit.factors, nonnegative_modes)
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    projections = []
    for i, matrix in enumerate(matrices):
        rows = (
            fit.values[i, : len(matrix)]
            if stack.has_missing
            else np.divide(matrix, stack.scale_factor, dtype=float)
        )
        slice_factors = weights * factors[0][i : i + 1], *factors[1:]
        projections.append(compute_projections(rows[None], slice_factors)[0].astype(dtype))
    factors = [factor.astype(dtype) for factor in factors]
    return Parafac2Model(
        (stack.scale_factor * weights).astype(dtype), factors, projections, *outcome
    )


def _validate_slices(slices: Iterable[ArrayLike], rank: int) -> list[Array]:
    if not isinstance(slices, Iterable):
        raise TypeError(f"slices has type {type(slices).__name__}; it must be a list of matrices")
    matrices = []
    for i, value in enumerate(slices):
        name = f"slices[{i}]"
        matrices.append(matrix := as_float_array(as_real_array(value, name), name))
        if matrix.ndim != 2 or matrix.size == 0 or matrix.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"{name} has shape {matrix.shape}; each slice must be a nonempty matrix, with as "
                "many columns as the first"
            )
        if len(matrix) < rank:
            raise ValueError(f"rank={rank} is too large: {name} has {len(matrix)} rows")
        if (is_infinite := np.isinf(matrix)).any():
            index = find_first_index(is_infinite)
            raise ValueError(
                f"slices has {matrix[index]} at index {(i, *index)}; each entry must be finite, or "
                "NaN if it is missing"
            )
    if all(np.isnan(matrix).all() for matrix in matrices):
        raise ValueError("slices has no observed entry")
    return matrices


def _create_start(
    stack: SliceStack,
    rank: int,
    use_svd: bool,
    nonnegative_modes: frozenset[int],
    rng: np.random.Generator,
) -> list[Array]:
    slice_count, _, column_count = stack.values.shape
    a, c = rng.random((slice_count, rank)), rng.random((column_count, rank))
    if use_svd:
        count = min(rank, column_count)
        a, c[:, :count] = np.ones_like(a), compute_leading_vectors(stack.values, 2, count)
    return [a, np.eye(rank), np.abs(c) if 2 in nonnegative_modes else c]


def _normalize_factors(
    factors: list[Array], nonnegative_modes: frozenset[int]
) -> tuple[Array, list[Array]]:
    """Return the normal form of a CP model, except that B carries the signs."""
    a, b, c = factors
    reordered_modes = {(1, 0, 2)[k] for k in nonnegative_modes}
    weights, (b, a, c), _ = normalize_cp_factors([b, a, c], reordered_modes)
    return weights, [a, b, c]
