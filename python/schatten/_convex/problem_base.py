"""The option validation, progress reporting and warnings of the dense and the sparse solver."""

import abc
import math
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core import SolverMethod, SolverOptions, SolverStatus
from .._runtime.progress import Progress, ProgressCallback, open_progress_reporter
from .._runtime.warnings import ConvergenceWarning, emit_warning
from .._validation.scalars import (
    validate_choice,
    validate_integer,
    validate_positive,
    validate_real,
    validate_thread_count,
)
from ..losses import Loss, as_loss
from .norm_base import SolverNorm
from .solution import Record, Solution

DEFAULT_TOL = 1e-4
DEFAULT_MAX_ITER = 5000
MAX_ITERATION_COUNT = 2**62  # The core counts iterations in a signed 64-bit integer.


class ConvexProblem(abc.ABC):
    """A norm with validated solver options. Subclasses hold the data and call the core.

    The arguments are those of `solve`. If `keep_state` is True, the dense solver keeps its
    workspace and starts each solve from the previous one.
    """

    def __init__(
        self,
        norm: SolverNorm,
        *,
        loss: Loss | str = "squared",
        alpha: float | None = None,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        solver: str = "auto",
        certificate: bool = False,
        keep_state: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.norm, self.loss = norm, as_loss(loss)
        self.alpha = None if alpha is None else validate_positive(alpha, "alpha", infinite=True)
        if alpha is not None and not norm.IS_LATENT:
            raise ValueError(
                f"alpha={alpha} requires the latent norm, but norm is {type(norm).__name__.lower()}"
            )
        self.tol = validate_real(tol, "tol")
        self.max_iter = min(validate_integer(max_iter, "max_iter"), MAX_ITERATION_COUNT)
        self.method = validate_choice(solver, "solver", SolverMethod.__members__)
        self.keep_certificate, self.keep_state = bool(certificate), keep_state
        self.thread_count = validate_thread_count(n_threads)

    @abc.abstractmethod
    def solve(
        self, lam: float, start: ArrayLike | Solution | None = None, progress: Progress = False
    ) -> Solution:
        """Minimise ``loss + lam * norm``, and warn if the solver does not converge."""

    @abc.abstractmethod
    def compute_lambda_max(self) -> float:
        """Compute a value of `lam` at and above which the solution is zero."""

    @abc.abstractmethod
    def warn_on_empty_slices(self) -> None:
        """Emit an EmptySliceWarning if a slice has no observed entry."""

    def _create_solver_options(self) -> SolverOptions:
        return SolverOptions(
            tol=self.tol,
            max_iter=self.max_iter,
            method=SolverMethod[self.method],
            keep_certificate=self.keep_certificate,
            keep_state=self.keep_state,
        )

    def _open_reporter(
        self, progress: Progress
    ) -> AbstractContextManager[tuple[ProgressCallback | None, float]]:
        return open_progress_reporter(progress, "solve", Record, self._describe_progress)

    def _describe_progress(self, record: Record) -> tuple[float, str]:
        """Return the progress from gap 1 to `tol` on a logarithmic scale, and a status line."""
        # Clamping keeps both logarithms finite and the denominator nonzero.
        gap = min(max(record.estimated_gap, 1e-300), 1)
        fraction = math.log(gap) / math.log(min(max(self.tol, 1e-16), 0.5))
        return fraction, f"iteration {record.iteration}, estimated gap {gap:.1e}"

    def _warn_if_not_converged(self, status: SolverStatus, gap: float, dtype: DTypeLike) -> None:
        if status == SolverStatus.converged:
            return
        if status == SolverStatus.iteration_limit:
            cause = f"it reached max_iter={self.max_iter}"
        elif dtype in (np.float32, np.complex64):
            cause = "it stalled at the precision of float32; pass float64 data or a larger tol"
        else:
            cause = "it stalled at the precision of float64; pass a larger tol"
        emit_warning(
            f"the solver stopped at a gap of {gap:.2g}, above tol={self.tol:g}: {cause}",
            ConvergenceWarning,
        )


def validate_start_shape(start_shape: tuple[int, ...], data_shape: tuple[int, ...]) -> None:
    """Raise ValueError unless the warm start has the shape of the data."""
    if start_shape != data_shape:
        raise ValueError(f"start has shape {start_shape}; it must match data.shape={data_shape}")
