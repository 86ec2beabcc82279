"""Scores for assessing a CP model."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.memory import require_memory
from .._tensor.algebra import mode_product
from .._tensor.sparse_tensor import SparseTensor
from .._validation.arrays import Array
from .._validation.scalars import validate_mode, validate_thread_count
from .cp_model import CPLike, CPModel, compute_phases, normalize_columns, unpack_cp_model
from .data import FactorData
from .tucker_model import TuckerModel


@dataclass(frozen=True)
class DiagnosticOptions:
    """Tuning constants of `core_consistency`."""

    core_tol: float = 1e-8
    """Relative residual of the conjugate gradient solve for the core with missing entries. It is
    far below the few digits to which the score is interpreted."""


_OPTIONS = DiagnosticOptions()


def _normalize_model(model: CPLike, name: str) -> tuple[Array, list[Array]]:
    """Return weights and factors with unit columns, keeping the order and signs of `model`."""
    weights, factors = unpack_cp_model(model, name)
    unit_factors, norms = zip(*map(normalize_columns, factors), strict=True)
    return weights * np.prod(norms, axis=0), list(unit_factors)


def _fit_in_factor_span(
    data: Array, observed_mask: Array, model: CPModel, n_threads: int | None
) -> Array:
    """Find the least-squares fit to the observed entries in the column spaces of the factors."""
    from scipy.linalg import orth
    from scipy.sparse.linalg import LinearOperator, cg

    bases = [orth(factor) for factor in model.factors]
    ranks = [basis.shape[1] for basis in bases]

    def expand_core(core: Array) -> Array:
        return TuckerModel(core.reshape(ranks), bases).tensor

    def project_observed(x: Array) -> Array:
        x = np.where(observed_mask, x, 0)
        for mode, basis in enumerate(bases):
            x = mode_product(x, basis.conj().T, mode, n_threads=n_threads)
        return x.ravel()

    normal_operator = LinearOperator(
        (math.prod(ranks),) * 2,
        lambda core: project_observed(expand_core(core)),
        dtype=np.result_type(data, float),
    )
    scale_factor = float(np.abs(model.weights).max()) or 1.0
    right_hand_side = project_observed(data - model.tensor) / scale_factor
    correction, _ = cg(normal_operator, right_hand_side, rtol=_OPTIONS.core_tol)
    return np.asarray(model.tensor + scale_factor * expand_core(correction))


def core_consistency(
    data: ArrayLike, model: CPLike, *, mask: ArrayLike | None = None, n_threads: int | None = None
) -> float:
    """Compute the core consistency diagnostic of Bro and Kiers, ``100 * (1 - |G - I|^2 / rank)``.

    G is the least-squares Tucker core of the observed entries for the factors of `model`, with the
    weights distributed evenly over the modes. I is the superdiagonal tensor of ones.

    Parameters
    ----------
    data
        Dense array with the shape of `model`. NaN marks a missing entry.
    model
        A `CPModel`, or any object that unpacks as ``weights, factors``.
    mask
        True where an entry is observed. It must broadcast to ``data.shape``.
    n_threads
        As for `solve`.

    Returns
    -------
    float
        The score, at most 100. It is near 100 unless the rank is too high.
    """
    weights, factors = _normalize_model(model, "model")
    factor_data = FactorData(data, mask, validate_thread_count(n_threads), allow_complex=True)
    weights, *factors = (factor_data.convert_model_array(x, "model") for x in (weights, *factors))
    normalized_model, shape = CPModel(weights, factors), factor_data.shape
    if isinstance(core := factor_data.source, SparseTensor):
        raise TypeError(
            "data is sparse; core_consistency requires a dense array, such as data.to_dense()"
        )
    if normalized_model.shape != shape:
        raise ValueError(
            f"model has shape {normalized_model.shape}; it must match data.shape={shape}"
        )
    rank, order = normalized_model.rank, len(factors)
    require_memory(16.0 * rank**order, f"the core of a model of rank {rank}")
    if factor_data.has_missing:
        observed_mask = factor_data.compute_observed_mask()
        core = _fit_in_factor_span(core, observed_mask, normalized_model, n_threads)
    factors[0] = factors[0] * np.sign(weights)
    for mode in sorted(range(order), key=lambda k: -shape[k]):
        inverse = np.linalg.pinv(factors[mode] * np.abs(weights) ** (1 / order))
        core = mode_product(core, inverse, mode, n_threads=n_threads)
    core[np.diag_indices(rank, order)] -= 1
    return float(100 * (1 - np.sum(np.square(np.abs(core), dtype=float)) / rank))


def factor_match_score(
    first: CPLike, second: CPLike, *, use_weights: bool = True, skip_mode: int | None = None
) -> float:
    """Compute the similarity of two CP models, up to the order, scale and sign of their columns.

    The score of a pair of components is the product of their cosines over the modes, or 0 if that
    is negative. For complex models it is the real part of that product.
    The result is the mean score under the best assignment of all components of the
    model with the lower rank.

    Parameters
    ----------
    first, second
        Models of the same shape: a `CPModel`, or any object that unpacks as ``weights, factors``.
    use_weights
        Whether to multiply each pair's score by the ratio of the smaller weight to the larger.
    skip_mode
        A mode that is not compared, and whose length may differ: the samples, in a split-half
        analysis. It absorbs the signs. The weights grow with its length, so set `use_weights` to
        False unless the lengths are similar.

    Returns
    -------
    float
        The score, from 0 to 1. Equivalent models score 1.
    """
    from scipy.optimize import linear_sum_assignment

    first_weights, first_factors = _normalize_model(first, "first")
    second_weights, second_factors = _normalize_model(second, "second")
    first_shape, second_shape = tuple(map(len, first_factors)), tuple(map(len, second_factors))
    order = len(first_shape)
    skipped = None if skip_mode is None else validate_mode(skip_mode, order, "skip_mode")
    modes = [k for k in range(order) if k != skipped]
    if len(second_shape) != order or any(first_shape[k] != second_shape[k] for k in modes):
        raise ValueError(f"second has shape {second_shape}; it must match first, {first_shape}")
    cosines = [first_factors[k].conj().T @ second_factors[k] for k in modes]
    phases = np.outer(compute_phases(first_weights).conj(), compute_phases(second_weights))
    products = np.prod(cosines, axis=0) * phases
    scores = np.clip(products.real if skipped is None else np.abs(products), 0, 1)
    if use_weights:
        smaller = np.minimum.outer(np.abs(first_weights), np.abs(second_weights))
        larger = np.maximum.outer(np.abs(first_weights), np.abs(second_weights))
        scores *= np.divide(smaller, larger, out=np.ones_like(smaller), where=larger > 0)
    return float(scores[linear_sum_assignment(scores, maximize=True)].mean())
