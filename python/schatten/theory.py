"""The statistical theory of latent and overlapped denoising.

Equation and theorem numbers refer to Tomioka and Suzuki, "Convex Tensor Decomposition via
Structured Schatten Norm Regularization". The model is ``data = truth + noise``, with independent
Gaussian noise of standard deviation `sigma`. A tensor has K modes and N entries. The universal
constants that the theorems leave unspecified are parameters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._convex.norms import Latent
from ._tensor.algebra import mode_product
from ._tensor.spectral import compute_leading_vectors, schatten_norm, singular_values, tucker_rank
from ._validation.arrays import Array, as_tensor
from ._validation.axis_labels import validate_same_labels
from ._validation.scalars import validate_integer, validate_positive, validate_real, validate_shape

__all__ = [
    "Identifiability",
    "component_error_bound",
    "component_mse_bound",
    "error_bound",
    "identifiability",
    "incoherence",
    "lam",
    "latent_mse_bound",
    "latent_rank",
    "lr_complexity",
    "overlapped_mse_bound",
    "tr_complexity",
]


def _validate_ranks(ranks: Sequence[int], order: int | None = None) -> list[int]:
    if order is not None and len(ranks) != order:
        raise ValueError(f"ranks={ranks} needs one entry for each of the {order} modes")
    return [validate_integer(rank, f"ranks[{k}]", minimum=0) for k, rank in enumerate(ranks)]


def _as_components(components: Sequence[ArrayLike]) -> list[Array]:
    validate_same_labels(components, "components")
    arrays = [as_tensor(value, f"components[{k}]") for k, value in enumerate(components)]
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) != 1 or len(shapes[0]) != len(arrays):
        raise ValueError(
            f"components have shapes {shapes}; there must be one component for each mode, all "
            "of the same shape"
        )
    return arrays


def _compute_component_spectra(components: Sequence[Array]) -> list[Array]:
    return [singular_values(component, mode) for mode, component in enumerate(components)]


def _count_ranks(spectra: Sequence[Array], tol: float) -> tuple[tuple[int, ...], float]:
    """Count the values above `tol` times the largest of all `spectra`; also return that cutoff."""
    cutoff = tol * max(values[0] for values in spectra)
    return tuple(int(np.sum(values > cutoff)) for values in spectra), cutoff


def lam(shape: Sequence[int], sigma: float, *, alpha: float = 0, c0: float = 2) -> float:
    """Compute the regularisation weight of Theorem 3.

    Parameters
    ----------
    shape
        Shape of the tensor, whose mode lengths range from n_min to n_max.
    sigma
        Standard deviation of the noise.
    alpha
        Bound of condition 10; see `incoherence`.
    c0
        Universal constant. With the default, which Theorem 2 requires, the result is about three
        times the `lam` with the smallest error in practice.

    Returns
    -------
    float
        ``c0 sigma (sqrt(N / n_min) + sqrt(n_max) + sqrt(log K)) + alpha (K - 1)``.
    """
    lengths = validate_shape(shape)
    edge = math.sqrt(math.prod(lengths) / min(lengths)) + math.sqrt(max(lengths))
    noise = validate_real(sigma, "sigma") * (edge + math.sqrt(math.log(len(lengths))))
    return validate_positive(c0, "c0") * noise + validate_real(alpha, "alpha") * (len(lengths) - 1)


def tr_complexity(shape: Sequence[int], ranks: Sequence[int]) -> float:
    """Compute the Tucker rank (TR) complexity of equation 18.

    Parameters
    ----------
    shape
        Length n of each mode.
    ranks
        Tucker rank r of each mode.

    Returns
    -------
    float
        ``mean(n ** -0.5) ** 2 * mean(r ** 0.5) ** 2``.
    """
    lengths = np.array(validate_shape(shape), float)
    root_ranks = np.sqrt(_validate_ranks(ranks, len(lengths)))
    return float(np.mean(lengths**-0.5) * np.mean(root_ranks)) ** 2


def lr_complexity(shape: Sequence[int], latent_ranks: Sequence[int]) -> float:
    """Compute the latent rank (LR) complexity of equation 19.

    Parameters
    ----------
    shape
        Length of each mode.
    latent_ranks
        Rank of each mode's component in that mode.

    Returns
    -------
    float
        ``sum(latent_ranks) / min(shape)``.
    """
    lengths = validate_shape(shape)
    return sum(_validate_ranks(latent_ranks, len(lengths))) / min(lengths)


def latent_rank(x: ArrayLike, *, tol: float = 1e-3) -> tuple[int, ...]:
    """Estimate the ranks of the latent decomposition of `x` with the smallest sum of ranks.

    As in section 4, the estimate is the better of two decompositions: the one that attains the
    latent norm, and the one that assigns all of `x` to its mode of smallest rank.

    Parameters
    ----------
    x
        Tensor with at least 2 modes and finite entries.
    tol
        Singular values up to `tol` times the largest count as zero.

    Returns
    -------
    tuple of int
        One rank for each mode. Their sum is an upper bound on the minimum.
    """
    tensor, tol = as_tensor(x, "x"), validate_positive(tol, "tol")
    ranks = tucker_rank(tensor, tol)
    single_mode_ranks = tuple(rank if k == np.argmin(ranks) else 0 for k, rank in enumerate(ranks))
    components = Latent().decompose(tensor, tol=tol / 10).components or ()
    component_ranks, _ = _count_ranks(_compute_component_spectra(components), tol)
    return min(single_mode_ranks, component_ranks, key=sum)


def component_error_bound(lam: float, latent_ranks: Sequence[int], *, c: float = 1) -> float:
    """Compute the bound of inequality 12 on the sum of the components' squared errors.

    Parameters
    ----------
    lam
        Regularisation weight. The bound holds if it is at least twice the largest spectral norm of
        the noise plus ``alpha (K - 1)``.
    latent_ranks
        Rank of each mode's component in that mode.
    c
        Universal constant.

    Returns
    -------
    float
        ``c lam^2 sum(latent_ranks)``.
    """
    rank_sum = sum(_validate_ranks(latent_ranks))
    return validate_positive(c, "c") * validate_real(lam, "lam") ** 2 * rank_sum


def error_bound(lam: float, latent_ranks: Sequence[int], *, c: float = 1) -> float:
    """Compute the bound of inequality 13 on the squared error of the sum of the components.

    The parameters are those of `component_error_bound`.

    Returns
    -------
    float
        K times `component_error_bound`.
    """
    return len(latent_ranks) * component_error_bound(lam, latent_ranks, c=c)


def component_mse_bound(
    shape: Sequence[int],
    sigma: float,
    latent_ranks: Sequence[int],
    *,
    alpha: float = 0,
    c0: float = 2,
    c1: float = 1,
) -> float:
    """Compute the bound of inequality 14 on the sum of the components' mean squared errors.

    Parameters
    ----------
    shape, sigma, alpha, c0
        As for `lam`.
    latent_ranks
        Rank of each mode's component in that mode.
    c1
        Universal constant.

    Returns
    -------
    float
        ``c1 F sigma^2`` times `lr_complexity`, where ``F sigma^2 = (lam / c0)^2 n_min / N``.
    """
    lengths = validate_shape(shape)
    f_sigma_squared = (
        (lam(lengths, sigma, alpha=alpha, c0=c0) / c0) ** 2 * min(lengths) / math.prod(lengths)
    )
    return validate_positive(c1, "c1") * f_sigma_squared * lr_complexity(lengths, latent_ranks)


def latent_mse_bound(
    shape: Sequence[int],
    sigma: float,
    ranks: Sequence[int],
    *,
    alpha: float = 0,
    c0: float = 2,
    c1: float = 1,
) -> float:
    """Compute the bound of inequality 15 on the mean squared error of the latent estimate.

    Parameters
    ----------
    shape, sigma, alpha, c0, c1
        As for `component_mse_bound`.
    ranks
        Tucker rank of each mode.

    Returns
    -------
    float
        K times `component_mse_bound` for a single component of rank ``min(ranks)``.
    """
    order = len(validate_shape(shape))
    latent_ranks = [min(_validate_ranks(ranks, order))] + [0] * (order - 1)
    return order * component_mse_bound(shape, sigma, latent_ranks, alpha=alpha, c0=c0, c1=c1)


def overlapped_mse_bound(
    shape: Sequence[int], sigma: float, ranks: Sequence[int], *, c1: float = 1
) -> float:
    """Compute the bound of inequality 16 on the mean squared error of the overlapped estimate.

    The parameters are those of `latent_mse_bound`.

    Returns
    -------
    float
        ``c1 sigma^2`` times `tr_complexity`.
    """
    variance = validate_real(sigma, "sigma") ** 2
    return validate_positive(c1, "c1") * variance * tr_complexity(shape, ranks)


def incoherence(components: Sequence[ArrayLike]) -> float:
    """Compute the smallest `alpha` that satisfies condition 10.

    Parameters
    ----------
    components
        One tensor for each mode, all of the same shape.

    Returns
    -------
    float
        The largest spectral norm of any component in a mode other than its own.
    """
    return max(
        schatten_norm(component, mode, math.inf)
        for k, component in enumerate(_as_components(components))
        for mode in range(component.ndim)
        if mode != k
    )


@dataclass(frozen=True, eq=False)
class Identifiability:
    """The result of `identifiability`. It is true if the decomposition is locally identifiable."""

    ranks: tuple[int, ...]
    """The rank of each component in its own mode."""
    witness: tuple[Array, ...] | None
    """Another decomposition of the same tensor with the same `ranks`, or None."""

    def __bool__(self) -> bool:
        return self.witness is None


def identifiability(components: Sequence[ArrayLike], *, tol: float = 1e-6) -> Identifiability:
    """Test a decomposition for local identifiability.

    By Theorem 4, it is locally identifiable if and only if at most one component is nonzero.

    Parameters
    ----------
    components
        One tensor for each mode, all of the same shape.
    tol
        Singular values up to `tol` times the largest count as zero.

    Returns
    -------
    Identifiability
        The ranks and, if the decomposition is not identifiable, a second one with those ranks.
    """
    arrays = _as_components(components)
    spectra = _compute_component_spectra(arrays)
    ranks, cutoff = _count_ranks(spectra, validate_real(tol, "tol"))
    modes = [mode for mode, rank in enumerate(ranks) if rank][:2]
    if len(modes) < 2:
        return Identifiability(ranks, None)

    # A tensor in the column spaces of both components can be moved from one to the other. If its
    # norm is below their smallest nonzero singular values, neither rank changes.
    perturbation = np.ones([1 if k in modes else n for k, n in enumerate(arrays[0].shape)])
    margin = min(spectra[k][ranks[k] - 1] - cutoff for k in modes)
    perturbation *= margin / 2 / math.sqrt(perturbation.size)
    for mode in modes:
        leading_vector = compute_leading_vectors(arrays[mode].astype(float, copy=False), mode, 1)
        perturbation = mode_product(perturbation, leading_vector, mode)
    arrays[modes[0]] = arrays[modes[0]] - perturbation
    arrays[modes[1]] = arrays[modes[1]] + perturbation
    return Identifiability(ranks, tuple(arrays))
