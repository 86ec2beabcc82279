"""A Tucker model at the ranks whose singular values exceed those of the noise."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._validation.arrays import Array
from ..masked_tucker import MaskedTuckerFitter
from ..tucker_fit import TuckerFit, fit_tucker
from ..tucker_rank_search import fit_tucker_above_noise, search_tucker_ranks
from .base import Candidate, Fit, FitProblem
from .cp import fit_cp_to_core


@dataclass(frozen=True)
class TuckerCandidateOptions:
    """Margins of the test that data with missing entries are a Tucker model plus white noise."""

    max_noise_ratio: float = 1.3
    """Holdout RMSE over the noise level, below which another model has little to gain."""
    rounding_error_ratio: float = 1e-5
    """Fraction of the fit's RMS. A smaller error is rounding rather than noise."""


_OPTIONS = TuckerCandidateOptions()


def _is_final_model(problem: FitProblem, model: TuckerFit, sigma: float) -> bool:
    """Return whether no rank, shrinkage or CP structure would improve on `model`."""
    return (
        model.exceeds_noise_margin(sigma, problem.modes)
        and model.is_shrinkage_negligible(sigma)
        and fit_cp_to_core(problem, model, sigma) is None
    )


def _compute_rounding_error(model: TuckerFit) -> float:
    rms = float(np.linalg.norm(model.core)) / math.sqrt(math.prod(model.shape))
    return _OPTIONS.rounding_error_ratio * rms


class TuckerCandidate(Candidate):
    """A Tucker fit whose weak directions are shrunk. The state is the fit before the shrinkage."""

    name = "Tucker model"

    def is_applicable(self, problem: FitProblem) -> bool:
        return True

    def estimate_cost(self, problem: FitProblem) -> float:
        return 3000 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        if problem.has_missing:
            return self._fit_with_holdout(problem, guess)
        if (found := fit_tucker_above_noise(problem)) is None:
            return None
        model, sigma = found
        tensor, is_conclusive = (
            model.shrink_core(sigma).expand_core(),
            _is_final_model(problem, *found),
        )
        return Fit(tensor, self._describe(model), sigma, model.ranks, is_conclusive, model)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        assert previous.sigma is not None
        if not problem.has_missing:
            model = fit_tucker(problem.values, previous.state.ranks, problem.thread_count)
            tensor = model.shrink_core(previous.sigma).expand_core()
            return replace(previous, tensor=tensor, state=model)
        fitter = MaskedTuckerFitter(problem.values, problem.thread_count)
        model, sigma = fitter.fit(previous.state)
        # The held-out entries may be what exact recovery lacked.
        rounding_error = _compute_rounding_error(model)
        is_exact = sigma <= rounding_error and (
            fitter.estimate_imputation_error(model, sigma) <= rounding_error
        )
        fraction = problem.observed_count / problem.values.size
        tensor = model.shrink_core(min(sigma, previous.sigma) / math.sqrt(fraction)).expand_core()
        return replace(
            previous, tensor=tensor, is_conclusive=previous.is_conclusive or is_exact, state=model
        )

    def _describe(self, model: TuckerFit) -> str:
        return f"{self.name} of ranks {model.ranks}"

    def _fit_with_holdout(self, problem: FitProblem, guess: Array) -> Fit:
        fitter = MaskedTuckerFitter(problem.values, problem.thread_count)
        result = search_tucker_ranks(problem, fitter, guess)
        model, sigma = result.model, min(result.residual_sigma, result.analysis.sigma)
        core_sigma = sigma * math.sqrt(problem.values.size / problem.observed_count)
        max_error = max(_OPTIONS.max_noise_ratio * sigma, _compute_rounding_error(model))
        is_conclusive = (
            result.analysis.visible_ranks == model.ranks
            and result.error <= max_error
            and _is_final_model(problem, model, core_sigma)
            and fitter.estimate_imputation_error(model, sigma) <= max_error
        )
        tensor = model.shrink_core(core_sigma).expand_core()
        return Fit(tensor, self._describe(model), sigma, model.ranks, is_conclusive, model)
