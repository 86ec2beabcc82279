"""The overlapped and the latent Schatten norms."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._tensor.spectral import compute_lp_norm, compute_schatten_norms
from .._validation.arrays import as_tensor, validate_entries
from .._validation.axis_labels import validate_same_labels
from .._validation.scalars import validate_choice
from .dispatch import solve_problem
from .norm_base import SolverNorm, StructuredNorm
from .solution import Solution
from .tubal import Tubal


class Overlapped(StructuredNorm):
    """The overlapped Schatten norm, which promotes low rank in every mode at once.

    Its value is ``(sum_k (weights[k] * schatten_norm(x, k, p)) ** q) ** (1 / q)``.

    Parameters
    ----------
    p : float, default=1
        Exponent over the singular values of each unfolding, from 1 to ``inf``.
    q : float, default=1
        Exponent over the modes, from 1 to ``inf``.
    weights : array-like of shape (n_modes,), "scaled" or "inverse-scaled", default=None
        Weight of each mode; None gives 1 to all. A weight of 0 excludes the mode. ``"scaled"``
        weights are proportional to each mode's noise edge and have mean 1. ``"inverse-scaled"``
        weights are their reciprocals.
    """

    IS_LATENT = False
    EXCLUDED_WEIGHT = 0.0

    def __call__(self, x: ArrayLike, *, n_threads: int | None = None) -> float:
        """Compute the norm of the tensor `x`, using `n_threads` threads as `solve` does."""
        tensor = as_tensor(x, "x", allow_complex=True)
        weights = self.mode_weights(tensor.shape)
        modes = [mode for mode, weight in enumerate(weights) if weight]
        mode_norms = compute_schatten_norms(tensor, modes, self.p, n_threads)
        weighted_norms = [weights[k] * norm for k, norm in zip(modes, mode_norms, strict=True)]
        return compute_lp_norm(np.array(weighted_norms), self.q)

    def dual(self) -> Latent:
        """Return the latent norm with the conjugate exponents and the reciprocal weights."""
        return Latent(*self._compute_dual_parameters())


class Latent(StructuredNorm):
    """The latent Schatten norm, which promotes a sum of tensors of low rank in one mode each.

    Its value is the minimum of ``(sum_k (weights[k] * schatten_norm(x_k, k, p)) ** q) ** (1 / q)``
    over all decompositions ``x = x_0 + x_1 + ...``.

    Parameters
    ----------
    p : float, default=1
        Exponent over the singular values of each unfolding, from 1 to ``inf``.
    q : float, default=1
        Exponent over the modes, from 1 to ``inf``.
    weights : array-like of shape (n_modes,), "scaled" or "inverse-scaled", default=None
        As for `Overlapped`, except that a weight of ``inf`` excludes the mode.
    """

    IS_LATENT = True
    EXCLUDED_WEIGHT = math.inf

    def __call__(self, x: ArrayLike, **options: Any) -> float:
        """Compute the norm of the tensor `x`, as the objective of ``decompose(x, **options)``.

        The result exceeds the exact norm by at most the fraction `tol`.
        """
        return self.decompose(x, **options).objective

    def decompose(self, x: ArrayLike, *, tol: float = 1e-6, **options: Any) -> Solution:
        """Find the decomposition of `x` that attains the norm.

        Parameters
        ----------
        x
            Tensor with at least 2 modes and finite entries.
        tol
            Relative duality gap at which the solver stops.
        **options
            Keyword arguments of `solve`.

        Returns
        -------
        Solution
            Its `components` have the shape of `x` and sum to `x`. Its `objective` is the norm.
        """
        validate_same_labels([x, *options.values()], "arguments")
        tensor = as_tensor(x, "x", allow_complex=True)
        validate_entries(tensor, np.isfinite(tensor), "x", "every entry must be finite")
        return solve_problem(tensor, self, 0.0, tol=tol, **options)

    def dual(self) -> Overlapped:
        """Return the overlapped norm with the conjugate exponents and the reciprocal weights."""
        return Overlapped(*self._compute_dual_parameters())


type Norm = Overlapped | Latent
type NormLike = Norm | Literal["overlapped", "latent"]
type SolverNormLike = NormLike | Tubal | Literal["tubal"]

_NORM_BY_NAME: dict[str, type[Norm]] = {"overlapped": Overlapped, "latent": Latent}


def as_norm(norm: NormLike) -> Norm:
    """Convert the name of a norm to that norm with default parameters."""
    if isinstance(norm, Overlapped | Latent):
        return norm
    return _NORM_BY_NAME[validate_choice(norm, "norm", _NORM_BY_NAME)]()


def as_solver_norm(norm: SolverNormLike) -> SolverNorm:
    """Convert `norm` as `as_norm` does, but also accept the tubal norm."""
    if isinstance(norm, Overlapped | Latent | Tubal):
        return norm
    name = validate_choice(norm, "norm", (*_NORM_BY_NAME, "tubal"))
    return Tubal() if name == "tubal" else _NORM_BY_NAME[name]()
