"""The result of a coupled factorisation: CP models that share named factors."""

import functools
from dataclasses import dataclass

from numpy.typing import ArrayLike

from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array
from .._validation.scalars import validate_choice, validate_integer
from .cp_model import CPModel, normalize_cp_factors
from .stopping import describe_fit


@dataclass(frozen=True, eq=False)
class CoupledModel(TensorResult):
    """Named factors, at the scale that minimises the objective of `coupled_cp`.

    ``model["name"]`` returns a factor, and ``numpy.asarray(model)`` returns `tensor`.
    """

    names: tuple[str, ...]
    """The names of the factors, in the order of their first appearance in the data terms."""
    factors: list[Array]
    """For each of `names`, a matrix of shape (length, rank)."""
    members: tuple[tuple[int, ...], ...]
    """For each data term, the indices of its factors in `factors`."""
    relative_errors: tuple[float, ...]
    """For each data term, ``|data - model| / |data|`` over its observed entries."""
    objective: float
    """The sum of all terms and the ridge penalty."""
    converged: bool
    """Whether the fit met `tol` within `max_iter` sweeps."""
    n_iter: int
    """The number of sweeps."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first data term."""
        return tuple(len(self.factors[k]) for k in self.members[0])

    @property
    def relative_error(self) -> float:
        """The relative error of the first data term."""
        return self.relative_errors[0]

    @functools.cached_property
    def tensor(self) -> Array:
        """The model of the first data term as a dense array, computed on first access."""
        return self._first_model.tensor

    def to_cp(self, term: int = 0) -> CPModel:
        """Return the model of one data term.

        Parameters
        ----------
        term
            Index among the data terms, in the order in which they were passed.

        Returns
        -------
        CPModel
            The model, with the shape of that term's data and with columns of norm 1.
        """
        term = validate_integer(term, "term", minimum=0)
        if term >= len(self.members):
            raise ValueError(
                f"term={term} is out of range: the data terms are 0 to {len(self.members) - 1}"
            )
        weights, factors, _ = normalize_cp_factors([self.factors[k] for k in self.members[term]])
        weights = weights.astype(factors[0].dtype)
        return CPModel(weights, factors, self.relative_errors[term], self.converged, self.n_iter)

    def predict(self, coords: ArrayLike, term: int = 0) -> Array:
        """Evaluate entries of one data term's model.

        Parameters
        ----------
        coords
            Integer indices into that term's data, of shape (n_entries, n_modes).
        term
            Index among the data terms.

        Returns
        -------
        ndarray of shape (n_entries,)
            The entries at `coords`.
        """
        return (self._first_model if term == 0 else self.to_cp(term)).predict(coords)

    @functools.cached_property
    def _first_model(self) -> CPModel:
        return self.to_cp()

    def __getitem__(self, name: str) -> Array:
        return self.factors[self.names.index(validate_choice(name, "name", self.names))]

    def __repr__(self) -> str:
        lengths = ", ".join(
            f"{name} {len(factor)}" for name, factor in zip(self.names, self.factors, strict=True)
        )
        summary = describe_fit(self.relative_error, self.converged, self.n_iter)
        return f"<CoupledModel of rank {self.factors[0].shape[1]} ({lengths}): {summary}>"
