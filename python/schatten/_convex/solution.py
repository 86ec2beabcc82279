"""The result of a convex solve: the primal point, its certificate and the iteration history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._tensor.tensor_result import TensorResult
from .._validation.arrays import Array
from .norm_base import SolverNorm


class Record(NamedTuple):
    """The state of a convex solver after one iteration.

    `objective`, `lower_bound` and `gap` are NaN in the iterations that compute no certificate.
    `estimated_gap` is the solver's uncertified estimate of the relative duality gap.
    """

    iteration: int
    objective: float
    lower_bound: float
    gap: float
    estimated_gap: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """A feasible dual point, from which the lower bound of a `Solution` can be recomputed.

    For the squared loss the bound is ``<point, data> - |point|^2 / 2`` over the observed entries.
    In a `SparseSolution`, `point` and all `blocks` are the same `SparseTensor`.
    """

    point: Array
    """The dual point, a float64 or complex128 array with the shape of the data."""
    blocks: tuple[Array, ...]
    """One array with the solution's shape for each mode; with `alpha`, one for each component and
    mode. A `Tubal` norm has one, or one with the shape of each of its differences."""
    steps: tuple[float, ...] = ()
    """The final step sizes of ADMM, which a warm start reuses."""


class LazyComponents(Sequence[Array]):
    """The latent components, one for each mode, each computed and cached on first access."""

    def __init__(self, mode_count: int, compute_component: Callable[[int], Array]) -> None:
        self._cache: list[Array | None] = [None] * mode_count
        self._compute_component = compute_component

    def __len__(self) -> int:
        return len(self._cache)

    def __getitem__(self, index: Any) -> Any:
        mode = range(len(self))[index]
        if isinstance(mode, range):
            return tuple(self[k] for k in mode)
        if self._cache[mode] is None:
            self._cache[mode] = self._compute_component(mode)
        return self._cache[mode]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a tuple of arrays, because `compute_component` refers to native state."""
        return tuple, (list(self),)


@dataclass(frozen=True, eq=False)
class Solution(TensorResult):
    """A feasible point of a convex problem, with a bound on its suboptimality.

    ``numpy.asarray(solution)`` returns `tensor`.
    """

    tensor: Array
    """The primal point, with the shape and dtype of the data, or with `shape` for an operator."""
    components: Sequence[Array] | None
    """For a latent norm, one tensor for each mode; they sum to `tensor`. Otherwise None."""
    ranks: tuple[int, ...]
    """For each mode, the number of singular values that are nonzero after thresholding. For a
    `Tubal` norm, both of its `modes` have the largest rank of its matrices."""
    objective: float
    """``loss + lam * norm`` at `tensor`, or the norm alone if ``lam=0``."""
    gap: float
    """The relative duality gap ``(objective - lower_bound) / objective``; 0 if `objective` is 0."""
    converged: bool
    """If True, `gap` is at most `tol`."""
    history: tuple[Record, ...]
    """One `Record` for each iteration."""
    certificate: Certificate | None
    """The dual point if the solver was called with ``certificate=True``, otherwise None."""
    norm: SolverNorm = field(kw_only=True)
    """The `Overlapped`, `Latent` or `Tubal` norm of the problem."""
    lam: float = field(kw_only=True)
    """The weight of the norm in the objective."""
    solver: str = field(kw_only=True)
    """The method that produced the point: "admm", "newton" or "sparse"."""

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.history)

    @property
    def lower_bound(self) -> float:
        """A certified lower bound on the optimal objective."""
        return self.objective * (1 - self.gap)

    def __repr__(self) -> str:
        return self._format_summary(self.tensor.shape)

    def _format_summary(self, shape: tuple[int, ...], suffix: str = "") -> str:
        status = "converged" if self.converged else "not converged"
        return (
            f"<Solution of shape {shape}, ranks {self.ranks}: {status} after "
            f"{self.n_iter} iterations, objective {self.objective:.6g}, gap {self.gap:.1e}{suffix}>"
        )
