"""The stopping criteria and the progress reports of the alternating fits."""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

from .._convex.problem_base import MAX_ITERATION_COUNT
from .._core import StoppingCriteria as NativeStoppingCriteria
from .._runtime.progress import Progress, open_progress_reporter
from .._runtime.warnings import ConvergenceWarning, emit_warning
from .._validation.scalars import validate_integer, validate_real


class Sweep(NamedTuple):
    """The state of a fit after one update of all factors, as passed to a `progress` function."""

    iteration: int
    relative_error: float


class FitOutcome(NamedTuple):
    """The last fields of a model."""

    relative_error: float
    converged: bool
    n_iter: int


class StoppingCriteria:
    """The validated `max_iter`, `tol` and `progress` of the public function `function_name`.

    `min_iter` is the smallest valid `max_iter`.
    """

    def __init__(
        self, function_name: str, max_iter: int, tol: float, progress: Progress, min_iter: int = 1
    ) -> None:
        self._function_name, self._progress = function_name, progress
        max_iter = validate_integer(max_iter, "max_iter", minimum=min_iter)
        self._max_iter = min(max_iter, MAX_ITERATION_COUNT)
        self._tol = validate_real(tol, "tol")

    @contextlib.contextmanager
    def open_fit(self, min_tol: float = 0) -> Iterator[NativeStoppingCriteria]:
        """Yield the core's criteria for one fit, with the tolerance ``max(tol, min_tol)``."""
        with open_progress_reporter(
            self._progress, self._function_name, Sweep, self._describe_progress
        ) as (callback, interval):
            yield NativeStoppingCriteria(
                self._max_iter, max(self._tol, min_tol), callback, interval
            )

    def limit_sweeps(self, max_iter: int) -> Self:
        """Return a copy that allows at most `max_iter` sweeps."""
        limited = copy.copy(self)
        limited._max_iter = min(self._max_iter, max_iter)
        return limited

    def run_sweeps(self, errors: Iterator[float], exact_error: float) -> FitOutcome:
        """Advance a fit that yields its relative error at the start and after each sweep.

        An error of at most `exact_error` is rounding error, and ends the fit.
        """
        outcome = FitOutcome(next(errors), False, 0)
        with open_progress_reporter(
            self._progress, self._function_name, Sweep, self._describe_progress
        ) as (callback, _):
            for n_iter, error in enumerate(itertools.islice(errors, self._max_iter), 1):
                has_stalled = outcome.relative_error <= math.sqrt(1 + self._tol) * error
                converged = self._tol > 0 and (has_stalled or error <= exact_error)
                outcome = FitOutcome(error, converged, n_iter)
                if callback:
                    callback((n_iter, error))
                if converged:
                    break
        return outcome

    def warn_if_not_converged(self, converged: bool) -> None:
        """Emit a ConvergenceWarning, unless tol=0 or max_iter=0 requested a fixed sweep count."""
        if not converged and self._tol > 0 and self._max_iter > 0:
            emit_warning(
                f"{self._function_name} reached max_iter={self._max_iter} before the relative "
                f"decrease of the objective in one sweep fell to tol={self._tol:g}",
                ConvergenceWarning,
            )

    def _describe_progress(self, sweep: Sweep) -> tuple[float, str]:
        status_line = f"sweep {sweep.iteration}, relative error {sweep.relative_error:.4g}"
        return sweep.iteration / self._max_iter, status_line


def describe_fit(relative_error: float, converged: bool, n_iter: int) -> str:
    """Format the outcome of a fit for the repr of a model."""
    status = "converged" if converged else "not converged"
    return f"{status} after {n_iter} sweeps, relative error {relative_error:.4g}"
