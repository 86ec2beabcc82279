"""Completion under a concave spectral penalty whose threshold decreases."""

from dataclasses import dataclass

import numpy as np

from ..._core import ContinuationSchedule, run_continuation
from ..._model_selection.noise_level import compute_spectrum
from ..._model_selection.options import NOISE_LEVEL
from ..._validation.arrays import Array
from ..missing_fibres import find_missing_fibres
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True)
class ReweightedOptions:
    """The schedule of the threshold. Step counts are divided by the observed fraction."""

    step_count: int = 110
    """ADMM steps of a fit. Missing fibres converge slowly."""
    refit_step_count: int = 12
    """ADMM steps from a fit to nearly the same entries."""
    min_observed_fraction: float = 0.275
    """Lower limit on the divisor of the step counts. It bounds the time."""
    initial_threshold_ratio: float = 0.07
    """Fraction of the largest singular value, so that strong directions enter first."""
    final_threshold_ratio: float = 0.5
    """Fraction of the median singular value, so that the threshold ends within the noise."""


_OPTIONS = ReweightedOptions()


class ReweightedCandidate(Candidate):
    """A model for missing fibres, where kriging stays near its start and so needs a good one.

    The state of a fit is its final threshold.
    """

    name = "reweighted nuclear norm"

    def is_applicable(self, problem: FitProblem) -> bool:
        if problem.needs_signal:
            return False
        return find_missing_fibres(problem.missing_mask, problem.modes) is not None

    def estimate_cost(self, problem: FitProblem) -> float:
        values = problem.values
        total_length = sum(min(n, values.size // n) for n in values.shape)
        return 4 * _count_steps(problem, _OPTIONS.step_count) * total_length * values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        initial_threshold, final_threshold = _select_thresholds(problem)
        if final_threshold == 0:
            return None
        return self._run_admm(
            problem, guess, initial_threshold, final_threshold, _OPTIONS.step_count
        )

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        threshold, step_count = previous.state, _OPTIONS.refit_step_count
        return self._run_admm(problem, previous.tensor, threshold, threshold, step_count)

    def _run_admm(
        self,
        problem: FitProblem,
        guess: Array,
        initial_threshold: float,
        final_threshold: float,
        step_count: int,
    ) -> Fit:
        tensor = run_continuation(
            problem.values.astype(np.float32, copy=False),
            problem.impute(guess).astype(np.float32, copy=False),
            [k in problem.modes for k in range(guess.ndim)],
            ContinuationSchedule(
                initial_threshold, final_threshold, _count_steps(problem, step_count)
            ),
            problem.thread_count,
        )
        return Fit(tensor, self.name, state=final_threshold)


def _count_steps(problem: FitProblem, step_count: int) -> int:
    observed_fraction = problem.observed_count / problem.values.size
    return round(step_count / max(observed_fraction, _OPTIONS.min_observed_fraction))


def _select_thresholds(problem: FitProblem) -> tuple[float, float]:
    """Return the initial and final singular value thresholds."""
    imputed = np.where(problem.missing_mask, np.nanmean(problem.values), problem.values)
    spectra = [compute_spectrum(imputed, k, problem.thread_count) for k in problem.modes]
    long_spectra = [s for s in spectra if len(s) >= NOISE_LEVEL.min_length_for_median] or spectra
    largest = max(values[0] for values in spectra)
    median = max(np.mean([np.median(values) for values in long_spectra]), 1e-4 * largest)
    initial_threshold = max(_OPTIONS.initial_threshold_ratio * largest, 2 * median)
    return initial_threshold, _OPTIONS.final_threshold_ratio * median
