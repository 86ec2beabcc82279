"""The proximal operator of a structured Schatten norm, for use inside other solvers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._tensor.stateful_operator import StatefulOperator
from .._validation.arrays import Array, as_tensor, validate_entries
from .._validation.scalars import validate_real, validate_shape
from .dense_problem import DenseProblem
from .norms import SolverNormLike, as_solver_norm
from .problem_base import DEFAULT_MAX_ITER, DEFAULT_TOL
from .solution import Solution


class Prox(StatefulOperator[DenseProblem]):
    """The proximal operator: ``prox(x, lam)`` minimises ``|W - x|^2 / 2 + lam * norm(W)``.

    It keeps its workspace and starts each call from the state of the previous one, so a call on a
    nearby `x` takes few iterations. A pickled or copied `Prox` starts without that state.

    Parameters
    ----------
    norm
        As for `solve`.
    shape
        Shape of the tensors that the operator accepts.
    tol
        Relative duality gap at which each call stops. The result is within
        ``sqrt(2 * gap * objective)`` of the exact one in the Frobenius norm.
    max_iter, solver, n_threads
        As for `solve`.
    """

    def __init__(
        self,
        norm: SolverNormLike,
        shape: Sequence[int],
        *,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        solver: Literal["auto", "admm", "newton"] = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.shape = validate_shape(shape)
        self._norm = as_solver_norm(norm)
        self._options = {"tol": tol, "max_iter": max_iter, "solver": solver, "n_threads": n_threads}
        super().__init__()
        self._norm._create_native_norm(self.shape)  # Validates the norm against the shape.
        self.solution: Solution | None = None
        """The `Solution` of the last call, with its gap, ranks and components; None if lam=0."""

    def _create_solver(self) -> DenseProblem:
        return DenseProblem(self._norm, keep_state=True, **self._options)

    def __call__(self, x: ArrayLike, lam: float, out: Array | None = None) -> Array:
        """Apply the operator.

        Parameters
        ----------
        x
            Tensor of shape `shape` with finite entries.
        lam
            Weight of the norm, at least 0.
        out
            Writeable array of shape `shape` for the result, of floats or, if `x` is complex, of
            complex numbers. It may be `x` itself.

        Returns
        -------
        ndarray of shape `shape`
            The minimiser. It is `out` if that is given.
        """
        tensor = as_tensor(x, "x", allow_complex=True)
        if tensor.shape != self.shape:
            raise ValueError(f"x has shape {tensor.shape}; it must match Prox.shape={self.shape}")
        if out is not None:
            self._validate_out(out, tensor.dtype.kind)
        with self._lock:
            self._solver.set_data(tensor)
            if self._solver.count_observed() < tensor.size:
                validate_entries(tensor, np.isfinite(tensor), "x", "every entry must be finite")
            self.solution = self._solver.solve(lam) if validate_real(lam, "lam") > 0 else None
            result = self.solution.tensor if self.solution else tensor.copy("K")
        if out is None:
            return result
        np.copyto(out, result)
        return out

    def _validate_out(self, out: object, kind: str) -> None:
        if not isinstance(out, np.ndarray) or out.dtype.kind != kind:
            actual = f"dtype {out.dtype}" if isinstance(out, np.ndarray) else type(out).__name__
            expected = "floats" if kind == "f" else "complex numbers"
            raise TypeError(f"out must be a NumPy array of {expected}; got {actual}")
        if out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}; it must match Prox.shape={self.shape}")
        if not out.flags.writeable:
            raise ValueError("out is read-only; it must be writeable")
