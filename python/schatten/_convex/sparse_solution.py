"""The result of a convex solve on sparse (COO) entries, stored in factored form."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .._tensor.sparse_tensor import allocate_zeros
from .._tensor.sparse_unfolding import SparseComponent
from .._validation.arrays import Array, as_coordinates
from .norm_base import StructuredNorm
from .solution import LazyComponents, Solution

type FactoredComponents = tuple[SparseComponent | None, ...]


def evaluate_components(factored: FactoredComponents, coords: Array) -> Array:
    """Evaluate the sum of the components, in float64, at validated rows of indices."""
    values = (component.evaluate_entries(coords) for component in factored if component)
    return sum(values, np.zeros(len(coords)))


def get_component_ranks(factored: FactoredComponents) -> tuple[int, ...]:
    """Return the rank of each mode's component, which is 0 for None."""
    return tuple(component.rank if component else 0 for component in factored)


@dataclass(frozen=True, eq=False, repr=False)
class SparseSolution(Solution):
    """A `Solution` that is stored in factored form.

    `tensor` and `components` are computed on access, and raise MemoryError if they do not fit in
    memory. `predict` uses neither.
    """

    def _sum_components(self, components: Iterable[SparseComponent | None]) -> Array:
        tensor = allocate_zeros(self.shape, self.dtype)
        for component in filter(None, components):
            component.add_to(tensor)
        return tensor

    def _compute_tensor(self) -> Array:
        return self._sum_components(self.factored)

    def _create_components(self) -> LazyComponents:
        return LazyComponents(len(self.shape), lambda k: self._sum_components([self.factored[k]]))

    # Descriptors as defaults turn these inherited fields into computed attributes.
    tensor: Array = field(init=False, default=functools.cached_property(_compute_tensor))  # type: ignore[arg-type]
    components: Sequence[Array] = field(init=False, default=property(_create_components))  # type: ignore[arg-type]
    norm: StructuredNorm = field(kw_only=True)
    """The `Latent` norm of the problem."""
    shape: tuple[int, ...] = field(kw_only=True)
    """The shape of `tensor`."""
    dtype: str = field(kw_only=True)
    """The name of the dtype of `tensor`."""
    factored: FactoredComponents = field(kw_only=True)
    """The component of each mode, or None if that component is zero."""
    gap_is_estimate: bool = field(kw_only=True)
    """Whether `gap` depends on an iterative estimate of the spectral norm in a long mode."""

    def predict(self, coords: ArrayLike) -> Array:
        """Evaluate entries of the solution without computing `tensor`.

        Parameters
        ----------
        coords
            Integer indices, of shape (n_entries, n_modes).

        Returns
        -------
        ndarray of shape (n_entries,)
            The entries at `coords`.
        """
        values = evaluate_components(self.factored, as_coordinates(coords, self.shape))
        return values.astype(self.dtype)

    def __repr__(self) -> str:
        return self._format_summary(self.shape, " (estimated)" if self.gap_is_estimate else "")
