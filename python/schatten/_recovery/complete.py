"""Imputation of missing entries without tuning: the choice between dense and sparse models."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._convex.dispatch import MAX_DENSIFIED_ENTRY_COUNT, get_densification_reason
from .._convex.norms import NormLike, as_norm
from .._convex.sparse_problem import validate_entry_count
from .._runtime.progress import Progress
from .._tensor.sparse_tensor import SparseTensor, as_dense, as_sparse, is_scipy_sparse
from .._validation.arrays import Bounds
from .._validation.scalars import validate_real
from .arguments import Ordered, RecoveryOptions
from .context import create_context
from .dense_completion import complete_dense
from .estimate import Estimate
from .options import SPARSE
from .sparse.completion import complete_sparse


def complete(
    data: ArrayLike | SparseTensor,
    *,
    mask: ArrayLike | None = None,
    domain: ArrayLike | None = None,
    bounds: Bounds | None = None,
    sigma: ArrayLike | None = None,
    modes: Iterable[int] | int | None = None,
    ordered: Ordered = None,
    noise_mode: int | None = None,
    norm: NormLike | None = None,
    lam: float | None = None,
    refine: bool = True,
    seed: int = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Estimate:
    """Impute the missing entries of a tensor, leaving the observed entries unchanged.

    The call stacks low-rank, Gaussian and interpolation models by their errors on holdout entries
    that imitate the missing pattern. A `SparseTensor` that is large or mostly missing is never
    made dense. Its models are the latent norm and CP with slice offsets.

    Parameters
    ----------
    data
        A tensor with NaN at its missing entries, or a `SparseTensor` with ``absent="missing"``.
    domain
        False where an entry is outside the problem. It is neither fitted nor imputed, so a NaN
        there remains. It broadcasts against `data`, and makes sparse data dense.
    bounds
        ``(lower, upper)`` bounds on the imputed values. By default, a variable with no negative
        observed entry has the lower bound 0, unless a dense model predicts negative values by
        more than their expected errors.
    sigma
        The standard deviation of the noise. It sets the default of `lam`.
    noise_mode
        A mode whose slices are variables in different units. By default it is detected.
    norm, lam
        The norm and the regularization weight of the convex problem. If either is given, the
        refit of its solution imputes the entries. For dense data the default is the overlapped
        norm, with ``lam=0`` unless `sigma` is given. For sparse data it is the latent norm, with
        `lam` selected by holdout validation.
    refine
        If False, impute from the convex solution, without error estimates.
    mask, modes, ordered, seed, n_threads, progress
        As for `denoise`.

    Returns
    -------
    Estimate or SparseEstimate
        The completed `tensor`, with `expected_error`, `interval` and `unsupported`.

    Raises
    ------
    ValueError
        If `data` is sparse, its absent entries are zero (as in a SciPy sparse array), and neither
        `mask` nor NaN marks an entry as missing.
    """
    options = RecoveryOptions(
        mask=mask,
        domain=domain,
        bounds=bounds,
        sigma=sigma,
        modes=modes,
        ordered=ordered,
        noise_mode=noise_mode,
        norm=norm,
        lam=lam,
        refine=refine,
        seed=seed,
        n_threads=n_threads,
        progress=progress,
    )
    if is_scipy_sparse(data):
        data = _densify_if_nan(data)
    if sparse := as_sparse(data):
        if mask is None:
            _reject_implicit_zeros(sparse)
        if (reason := _get_densification_reason(sparse, options)) is None:
            return complete_sparse(sparse, options)
        data = as_dense(sparse, reason)
    with create_context("complete", data, options) as context:
        if sparse and not context.has_missing:
            _reject_implicit_zeros(sparse)
        return complete_dense(context)


def _densify_if_nan(array: Any) -> Any:
    """Return a SciPy sparse `array` as a dense one if it stores NaN, and otherwise unchanged.

    A `SparseTensor` cannot have both implicit zeros and missing entries.
    """
    entries = array.tocoo()
    if not (is_nan := np.isnan(entries.data)).any():
        return array
    coords = np.column_stack(entries.coords)
    finite = SparseTensor(coords[~is_nan], entries.data[~is_nan], entries.shape, "zero")
    dense = np.asarray(as_dense(finite, "complete with absent='zero'"))
    dense[tuple(coords[is_nan].T)] = np.nan
    return dense


def _reject_implicit_zeros(data: SparseTensor) -> None:
    """Raise if `data`, which has no missing entry, has absent entries that count as zeros."""
    if data.absent == "zero" and (absent_count := math.prod(data.shape) - data.nnz):
        raise ValueError(
            f"data is sparse with absent='zero': its {absent_count:,} absent entries are observed "
            "zeros, so complete has no missing entry to impute. If they are unobserved, pass "
            'SparseTensor.from_scipy(x, absent="missing") or SparseTensor(coords, values, shape, '
            'absent="missing"). A .tns file needs --absent missing, and no header that declares '
            "them zero. Otherwise, mark the missing entries with mask"
        )


def _get_densification_reason(data: SparseTensor, options: RecoveryOptions) -> str | None:
    """Return the call or argument that requires the dense tensor, or None."""
    validate_entry_count(data.nnz if data.absent == "missing" else 1)
    if math.prod(data.shape) <= min(
        MAX_DENSIFIED_ENTRY_COUNT, data.nnz / SPARSE.min_dense_fraction
    ):
        return "complete"
    bounds, sigma = options.bounds, options.sigma
    has_array_bound = isinstance(bounds, tuple | list) and any(np.asarray(b).ndim for b in bounds)
    return get_densification_reason(
        data,
        as_norm(options.norm or "latent"),
        [] if options.lam is None else [validate_real(options.lam, "lam")],
        bounds=bounds if has_array_bound else None,
        sigma=sigma if np.asarray(sigma).ndim else None,
        mask=options.mask,
        domain=options.domain,
        ordered=options.ordered,
    )
