"""The CP model, a sum of rank-one tensors, and its normal form."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.memory import require_memory
from .._tensor.algebra import khatri_rao
from .._tensor.chunks import evaluate_in_chunks
from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array, as_coordinates, as_unmasked_array
from .data import as_finite_array
from .stopping import describe_fit


@dataclass(frozen=True, eq=False)
class CPModel(TensorResult):
    """The tensor ``sum_r weights[r] * outer(factors[0][:, r], factors[1][:, r], ...)``.

    It unpacks and indexes as ``(weights, factors)``, so TensorLy's functions accept it.
    ``numpy.asarray(model)`` returns `tensor`.
    """

    weights: Array
    """The weight of each component, of shape (rank,). Fitted weights are real."""
    factors: list[Array]
    """For each mode k, a matrix of shape (shape[k], rank). Fitted columns have norm 1."""
    relative_error: float = math.nan
    """``|data - tensor| / |data|`` over the observed entries, with their weights. For another
    loss than the squared one, the square root of the deviance over that of the best constant."""
    converged: bool = True
    """Whether the fit met `tol` within `max_iter` sweeps."""
    n_iter: int = 0
    """The number of sweeps."""
    ridge: float = 0
    """The ridge of the fit. A fit with this model as `init` and with `fixed_modes` inherits it."""
    ridge_norms: Array | None = None
    """The column norms of every factor in the ridge penalty, of shape (rank,). None stands for
    ``weights ** (1 / len(factors))``."""

    def __post_init__(self) -> None:
        factors = [
            as_unmasked_array(f, f"factors[{k}]", allow_complex=True)
            for k, f in enumerate(self.factors)
        ]
        vars(self).update(
            weights=as_unmasked_array(self.weights, "weights", allow_complex=True), factors=factors
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `tensor`."""
        return tuple(len(factor) for factor in self.factors)

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.weights)

    @functools.cached_property
    def tensor(self) -> Array:
        """The dense array, computed and cached on first access."""
        shape = self.shape
        require_memory(math.prod(shape) * self.factors[0].itemsize, f"a tensor of shape {shape}")
        split = min(range(1, len(shape)), key=lambda k: math.prod(shape[:k]) + math.prod(shape[k:]))
        left, right = khatri_rao(self.factors[:split]), khatri_rao(self.factors[split:])
        return np.reshape((left * self.weights) @ right.T, shape)

    def predict(self, coords: ArrayLike) -> Array:
        """Evaluate entries of the model without computing `tensor`.

        Parameters
        ----------
        coords
            Integer indices, of shape (n_entries, n_modes).

        Returns
        -------
        ndarray of shape (n_entries,)
            The entries at `coords`.
        """
        indices = as_coordinates(coords, self.shape)
        return evaluate_in_chunks(self._evaluate_entries, indices, self.rank)

    def _evaluate_entries(self, coords: Array) -> Array:
        rows = (
            factor.take(column, 0) for factor, column in zip(self.factors, coords.T, strict=True)
        )
        return np.asarray(functools.reduce(np.multiply, rows) @ self.weights)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, self.factors))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        summary = describe_fit(self.relative_error, self.converged, self.n_iter)
        return f"<CPModel of shape {self.shape}, rank {self.rank}: {summary}>"


type CPLike = CPModel | tuple[ArrayLike | None, Sequence[ArrayLike]]


def unpack_cp_model(model: CPLike, name: str) -> tuple[Array, list[Array]]:
    """Validate a CPModel, a TensorLy model or a pair; return its weights and factors.

    Each array is float64 or complex128.
    """
    try:
        raw_weights, raw_factors = model
        matrices = list(raw_factors)
    except TypeError, ValueError:
        raise TypeError(
            f"{name} has type {type(model).__name__}; it must unpack as (weights, factors)"
        ) from None
    factors = [
        as_finite_array(matrix, f"factor {k} of {name}", 2) for k, matrix in enumerate(matrices)
    ]
    column_counts = [factor.shape[1] for factor in factors]
    if len(column_counts) < 2 or len(set(column_counts)) > 1:
        raise ValueError(
            f"the factors of {name} have {column_counts} columns; there must be at least 2 "
            "factors, with equal column counts"
        )
    rank = column_counts[0]
    if raw_weights is None:
        return np.ones(rank), factors
    weights = as_finite_array(raw_weights, f"the weights of {name}", 1)
    if len(weights) != rank:
        raise ValueError(f"{name} has {len(weights)} weights; its factors have {rank} columns")
    return weights, factors


def compute_phases(values: Array) -> Array:
    """Return ``values / abs(values)``, which is the sign of a real value, and 1 for 0."""
    return np.where(values == 0, 1, np.sign(values))


def normalize_columns(factor: Array) -> tuple[Array, Array]:
    """Return `factor` with columns of norm 1, and their norms. A zero column becomes constant."""
    max_abs = np.abs(factor).max(axis=0)
    scaled = np.divide(factor, max_abs, out=np.ones_like(factor), where=max_abs > 0)
    norms = np.linalg.norm(scaled, axis=0)
    return scaled / norms, norms * max_abs


def normalize_cp_factors(
    factors: Sequence[Array],
    nonnegative_modes: Collection[int] = (),
    fixed_modes: Collection[int] = (),
) -> tuple[Array, list[Array], Array]:
    """Return descending weights, factors with unit columns whose largest entry is positive, and
    the index in `factors` of each component.

    The first unconstrained mode carries the signs or phases of the components instead. The factors
    of `fixed_modes` are unchanged; if there are any, the order of the components is unchanged too.
    """
    normalized, weights = list(factors), np.ones(factors[0].shape[1])
    free_modes = [k for k in range(len(factors)) if k not in fixed_modes]
    for k in free_modes:
        normalized[k], norms = normalize_columns(factors[k])
        weights *= norms
    signed_modes = [k for k in free_modes if k not in nonnegative_modes]
    for k in signed_modes[1:]:
        largest_indices = np.abs(normalized[k]).argmax(axis=0)
        phases = compute_phases(normalized[k][largest_indices, np.arange(len(weights))])
        normalized[k] *= phases.conj()
        normalized[signed_modes[0]] *= phases
    order = np.arange(len(weights)) if fixed_modes else np.argsort(-weights, kind="stable")
    return weights[order], [np.ascontiguousarray(factor[:, order]) for factor in normalized], order
