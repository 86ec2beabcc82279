"""The PARAFAC2 model: a CP model of slices that each have their own rows."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.memory import require_memory
from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array
from .stopping import describe_fit


@dataclass(frozen=True, eq=False)
class Parafac2Model(TensorResult):
    """The slices ``projections[i] @ B @ diag(weights * A[i]) @ C.T``, for ``A, B, C = factors``.

    It unpacks and indexes as ``(weights, factors, projections)``, so TensorLy's functions accept
    it. ``numpy.asarray(model)`` returns `tensor`.
    """

    weights: Array
    """The weight of each component, of shape (rank,), in descending order."""
    factors: list[Array]
    """A, B and C, of shapes (slice_count, rank), (rank, rank) and (column_count, rank). Their
    columns have norm 1."""
    projections: list[Array]
    """For each slice, a matrix of shape (row_count, rank) with orthonormal columns."""
    relative_error: float = math.nan
    """``|data - model| / |data|`` over the observed entries of all slices."""
    converged: bool = True
    """Whether the fit met `tol` within `max_iter` sweeps."""
    n_iter: int = 0
    """The number of sweeps."""

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.weights)

    @functools.cached_property
    def slices(self) -> list[Array]:
        """The matrix of each slice, computed and cached on first access."""
        a, b, c = self.factors
        return [
            p @ (b * (self.weights * row)) @ c.T for p, row in zip(self.projections, a, strict=True)
        ]

    @functools.cached_property
    def tensor(self) -> Array:
        """The stack of `slices`, in which shorter ones are padded with NaN."""
        shape = len(self.projections), max(map(len, self.projections)), len(self.factors[2])
        require_memory(2 * math.prod(shape) * self.weights.itemsize, f"a tensor of shape {shape}")
        tensor = np.full(shape, np.nan, self.factors[2].dtype)
        for padded, matrix in zip(tensor, self.slices, strict=True):
            padded[: len(matrix)] = matrix
        return tensor

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, self.factors, self.projections))

    def __len__(self) -> int:
        return 3

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        summary = describe_fit(self.relative_error, self.converged, self.n_iter)
        return f"<Parafac2Model of {len(self.projections)} slices, rank {self.rank}: {summary}>"
