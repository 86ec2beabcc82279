"""The solution of the caller's convex problem, refitted at its ranks without its shrinkage."""

from dataclasses import dataclass, replace

import numpy as np

from ..._convex.dense_problem import DenseProblem
from ..._convex.norms import Norm
from ..._convex.solution import Solution
from ..._model_selection.stein_risk import SteinRiskEstimator
from ..._validation.arrays import Array
from ..masked_tucker import refit_tucker
from ..options import CONVEX_STAGE
from ..tucker_fit import TuckerFit, count_tucker_parameters, fit_tucker
from .base import Candidate, Fit, FitProblem
from .mixture import Bases, MixtureCandidate, count_mixture_parameters, fit_mixture

# Parameters per observed entry, above which a fit without shrinkage mostly reproduces the noise.
_MAX_PARAMETER_FRACTION = 0.5


@dataclass(frozen=True)
class ConvexCandidate(Candidate):
    """The state is a Tucker fit, the bases of a mixture, or a solution that is not refitted."""

    norm: Norm
    lam: float
    name = "convex solution"

    def is_applicable(self, problem: FitProblem) -> bool:
        return True

    def estimate_cost(self, problem: FitProblem) -> float:
        return 30000 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit:
        solution = self._solve(problem, None)
        ranks, is_latent = solution.ranks, self.norm.IS_LATENT
        if not (any if is_latent else all)(ranks):
            return Fit(np.zeros_like(problem.values), f"{self.name}, which is zero", problem.sigma)
        count_parameters = count_mixture_parameters if is_latent else count_tucker_parameters
        observed_count = problem.observed_count if problem.has_missing else problem.values.size
        unrefined = Fit(solution.tensor, self.name, problem.sigma, state=solution)
        if count_parameters(problem.values.shape, ranks) > _MAX_PARAMETER_FRACTION * observed_count:
            return unrefined
        if is_latent:
            bases: Bases = {}
            tensor = fit_mixture(problem, ranks, solution.tensor, bases)
            mixture = Fit(tensor, f"mixture refit of ranks {ranks}", problem.sigma, state=bases)
            # If the components are parts of one signal, the shrinkage mostly removes noise.
            return self._select_fit(problem, [mixture, unrefined])
        model = fit_tucker(solution.tensor, ranks, problem.thread_count, max_sweeps=0)
        description = f"Tucker refit of ranks {model.ranks}"
        start = Fit(solution.tensor, description, problem.sigma, model.ranks, state=model)
        return self.refit(problem, start)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        match previous.state:
            case TuckerFit() as start:
                model = refit_tucker(problem, start)
                return replace(previous, tensor=model.expand_core(), state=model)
            case Solution() as start:
                solution = self._solve(problem, start)
                return replace(previous, tensor=solution.tensor, state=solution)
            case dict():
                return MixtureCandidate().refit(problem, previous)
        return previous

    def _select_fit(self, problem: FitProblem, fits: list[Fit]) -> Fit:
        """Return the fit of lowest holdout RMSE or, without a holdout, of lowest Stein risk."""
        if problem.holdout is not None:
            return min(fits, key=lambda fit: problem.compute_holdout_error(fit.tensor))
        if not problem.sigma:
            return fits[0]
        estimator = SteinRiskEstimator(
            problem.values, problem.sigma, 1.0, lambda x: x, problem.seed, problem.thread_count
        )

        def estimate_covariance(fit: Fit) -> float:
            return estimator.estimate_covariance(
                lambda values: self.refit(replace(problem, values=values), fit).tensor, fit.tensor
            )

        covariances = list(map(estimate_covariance, fits))
        products = estimator.compute_error_products([fit.tensor for fit in fits], covariances)
        return fits[int(np.diag(products)[:-1].argmin())]

    def _solve(self, problem: FitProblem, start: Solution | None) -> Solution:
        convex = DenseProblem(
            self.norm, tol=CONVEX_STAGE.tol, n_threads=problem.thread_count or None
        )
        convex.set_data(problem.values)
        return convex.solve(self.lam, start)
