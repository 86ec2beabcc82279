"""The Tucker model: a core tensor multiplied by a factor in each mode."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.memory import require_memory
from .._tensor.algebra import mode_product
from .._tensor.chunks import evaluate_in_chunks
from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array, as_coordinates, as_unmasked_array
from .._validation.scalars import validate_ranks
from .data import as_finite_array
from .stopping import describe_fit


@dataclass(frozen=True, eq=False)
class TuckerModel(TensorResult):
    """The tensor ``core x_0 factors[0] x_1 factors[1] ...``, where ``x_k`` is `mode_product`.

    It unpacks and indexes as ``(core, factors)``, so TensorLy's functions accept it.
    ``numpy.asarray(model)`` returns `tensor`.
    """

    core: Array
    """The core tensor, of shape `ranks`."""
    factors: list[Array]
    """For each mode k, a matrix of shape (shape[k], ranks[k]). Fitted columns are orthonormal,
    or nonnegative with norm 1."""
    relative_error: float = math.nan
    """``|data - tensor| / |data|`` over the observed entries."""
    converged: bool = True
    """Whether the fit met `tol` within `max_iter` sweeps."""
    n_iter: int = 0
    """The number of sweeps."""

    def __post_init__(self) -> None:
        factors = [
            as_unmasked_array(f, f"factors[{k}]", allow_complex=True)
            for k, f in enumerate(self.factors)
        ]
        vars(self).update(
            core=as_unmasked_array(self.core, "core", allow_complex=True), factors=factors
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `tensor`."""
        return tuple(len(factor) for factor in self.factors)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The number of columns of each factor."""
        return self.core.shape

    @functools.cached_property
    def tensor(self) -> Array:
        """The dense array, computed and cached on first access."""
        shape = self.shape
        require_memory(math.prod(shape) * self.core.itemsize, f"a tensor of shape {shape}")
        result = self.core
        for mode in np.argsort(np.divide(shape, self.ranks)).tolist():
            result = mode_product(result, self.factors[mode], mode)
        return result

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
        indices, core = as_coordinates(coords, self.shape), np.ascontiguousarray(self.core)

        def evaluate_entries(chunk: Array) -> Array:
            contracted = self.factors[0].take(chunk[:, 0], 0) @ core.reshape(len(core), -1)
            contracted = contracted.reshape(len(chunk), *core.shape[1:])
            for factor, column in zip(self.factors[1:], chunk.T[1:], strict=True):
                contracted = np.einsum("er...,er->e...", contracted, factor.take(column, 0))
            return np.asarray(contracted)

        return evaluate_in_chunks(evaluate_entries, indices, core[0].size)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.core, self.factors))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        summary = describe_fit(self.relative_error, self.converged, self.n_iter)
        return f"<TuckerModel of shape {self.shape}, ranks {self.ranks}: {summary}>"


type TuckerLike = TuckerModel | tuple[ArrayLike, Sequence[ArrayLike]] | Sequence[ArrayLike]


def is_factor_list(init: Any) -> bool:
    """Return whether `init` is a list of matrices, rather than a pair of a core and such a list."""
    if not isinstance(init, list | tuple) or not init:
        return False
    last = init[-1]
    is_nested = isinstance(last, list | tuple) and len(last) > 0
    return (np.ndim(last[0]) + 1 if is_nested else np.ndim(last)) == 2


def unpack_tucker_model(
    init: TuckerLike, shape: tuple[int, ...], ranks: tuple[int, ...] | None
) -> tuple[Array | None, list[Array]]:
    """Validate `init` against `shape` and `ranks`, and return its core, if any, and its factors."""
    try:
        raw_core, raw_factors = (None, init) if is_factor_list(init) else init
        matrices: list[Any] = list(raw_factors)  # type: ignore[arg-type]
    except TypeError, ValueError:
        raise TypeError(
            f"init has type {type(init).__name__}; it must unpack as (core, factors), or be a list "
            "of factors"
        ) from None
    core = None if raw_core is None else as_finite_array(raw_core, "the core of init", len(shape))
    factors = [
        as_finite_array(matrix, f"factor {k} of init", 2) for k, matrix in enumerate(matrices)
    ]
    init_ranks = tuple(factor.shape[1] for factor in factors) if core is None else core.shape
    if ranks not in (None, validate_ranks(init_ranks, shape, "init.ranks")):
        raise ValueError(f"ranks={ranks}: they must be those of init, {init_ranks}")
    actual = [factor.shape for factor in factors]
    if actual != (expected := list(zip(shape, init_ranks, strict=True))):
        raise ValueError(f"the factors of init have shapes {actual}; they must be {expected}")
    return core, factors
