"""The candidates for COO entries: slice offsets, variational CP and the latent norm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._convex.norms import Latent
from ..._convex.sparse_problem import SparseProblem
from ..._convex.sparse_solution import SparseSolution, get_component_ranks
from ..._model_selection.stacking import compute_rms, compute_stacking_weights
from ..._validation.arrays import Array
from ..candidates.base import Candidate, Fit
from ..options import CONVEX_STAGE, SPARSE, SPARSE_CP
from .latent_search import (
    LatentFit,
    LatentSearch,
    build_pattern_norm,
    compute_sparse_noise_lam,
    has_complementary_predictions,
    select_predictive_modes,
)
from .model import FactoredTensor, Terms, convert_to_terms
from .problem import CooProblem
from .variational_cp import CropResult, Posterior

type SparseFit = Fit[FactoredTensor]
type Reporter = Callable[[str], None] | None


def _stack_errors(errors: Sequence[Array], scale_factor: float) -> tuple[list[float], float]:
    """Return the stacking weights of fits with these holdout `errors`, and the stack's RMSE."""
    rows = np.divide(errors, scale_factor)
    weights = compute_stacking_weights(rows @ rows.T)
    return weights.tolist(), scale_factor * compute_rms(weights @ rows)


def _build_cp_terms(problem: CooProblem, members: Sequence[tuple[float, Posterior]]) -> Terms:
    return tuple((w, p.build_model(problem.slices, problem.scale_factor)) for w, p in members)


class OffsetsCandidate(Candidate[CooProblem, FactoredTensor]):
    """CP of rank 0. The state of a fit is a list of weights and posteriors."""

    name = "slice offsets"
    is_baseline = True

    def is_applicable(self, problem: CooProblem) -> bool:
        return True

    def estimate_cost(self, problem: CooProblem) -> float:
        return 100 * len(problem.values)

    def fit(self, problem: CooProblem, guess: FactoredTensor) -> SparseFit | None:
        return self._create_fit(problem, [(1.0, problem.offsets)], problem.offsets)

    def refit(self, problem: CooProblem, previous: SparseFit) -> SparseFit:
        fitter = problem.create_cp_fitter()
        members = [(weight, fitter.update_posterior(start)) for weight, start in previous.state]
        tensor = FactoredTensor(problem.shape, _build_cp_terms(problem, members))
        return replace(previous, tensor=tensor, state=members)

    def _create_fit(
        self, problem: CooProblem, members: list[tuple[float, Posterior]], best: Posterior
    ) -> SparseFit:
        """Return the stack of `members`, with the noise level and the ranks of `best`."""
        scale_factor, sigma = problem.scale_factor, math.sqrt(best.noise_variance)
        standard_error = scale_factor * max(sigma, SPARSE_CP.min_sigma) / len(problem.values) ** 0.5
        model = best.build_model(problem.slices, scale_factor)
        ranks = model.estimate_tucker_ranks(standard_error, problem.rank_offset)
        tensor = FactoredTensor(problem.shape, _build_cp_terms(problem, members))
        return Fit(tensor, self.name, scale_factor * sigma, ranks, state=members)


class SparseCPCandidate(OffsetsCandidate):
    """The stack of the fits of rank searches, which repeat while that lowers the holdout RMSE."""

    name = "CP with offsets"
    is_baseline = False

    def __init__(self, report_progress: Callable[[str], None]) -> None:
        self._report_progress = report_progress
        self._crop_result = CropResult()  # each problem is a crop of the next

    def is_applicable(self, problem: CooProblem) -> bool:
        return problem.has_sufficient_holdout

    def estimate_cost(self, problem: CooProblem) -> float:
        return 20_000 * len(problem.values)

    def fit(self, problem: CooProblem, guess: FactoredTensor) -> SparseFit | None:
        def compute_errors(posterior: Posterior) -> Array:
            return problem.compute_errors(_build_cp_terms(problem, [(1.0, posterior)]))

        fitter, posteriors = problem.create_cp_fitter(), [problem.offsets]
        rng, errors = np.random.default_rng([problem.seed, 1]), [compute_errors(problem.offsets)]
        for _ in range(SPARSE.max_cp_searches):
            for posterior in fitter.search_ranks(
                problem.offsets, lambda p: compute_rms(compute_errors(p)), self._crop_result, rng
            ):
                self._report_progress(f"fitting CP after rank {posterior.rank}")
                posteriors.append(posterior)
                errors.append(compute_errors(posterior))
            weights, stack_error = _stack_errors(errors, problem.scale_factor)
            min_error, best = min((compute_rms(row), index) for index, row in enumerate(errors))
            if stack_error >= (1 - SPARSE.min_ensemble_gain) * min_error:
                break
        self._crop_result = CropResult(
            posteriors[best].rank, min_error, posteriors[best].noise_variance
        )
        members = [member for member in zip(weights, posteriors, strict=True) if member[0]]
        return self._create_fit(problem, members, posteriors[best]) if best else None


class LatentState(NamedTuple):
    """Fits to the data minus `offset_terms`."""

    offset_terms: Terms
    convex: LatentFit
    """The solution at the lam of lowest holdout RMSE."""
    members: list[tuple[float, LatentFit]]
    """The stacked solutions and refits, with their weights."""


@dataclass(frozen=True)
class SparseLatentCandidate(Candidate[CooProblem, FactoredTensor]):
    """The stack of solutions under the latent norm, and of their refits with less shrinkage."""

    norm: Latent | None
    """A norm with explicit weights, or None to derive them from the observed pattern."""
    lam: float | None
    unit: float
    """Of the problem's values, in the units of `lam` and of the convex solution."""
    refine: bool
    report_progress: Reporter
    name = "latent norm"

    def is_applicable(self, problem: CooProblem) -> bool:
        return problem.has_sufficient_holdout

    def estimate_cost(self, problem: CooProblem) -> float:
        return 10_000 * len(problem.values)

    def fit(self, problem: CooProblem, guess: FactoredTensor) -> SparseFit | None:
        state = self.search_fits(problem, problem.compute_holdout_error(guess))
        if not state.members:
            return None
        best = max(state.members, key=lambda member: member[0])[1]
        description = f"refitted {self.name}" if best.is_refit else self.name
        tensor = self._sum_members(problem, state)
        return Fit(tensor, description, None, get_component_ranks(best.components), state=state)

    def refit(self, problem: CooProblem, previous: SparseFit) -> SparseFit:
        entries = problem.compute_residuals(previous.state.offset_terms)
        members = [
            (weight, replace(fit, components=fit.refit_components(entries, fit.lam)))
            for weight, fit in previous.state.members
        ]
        state = previous.state._replace(members=members)
        return replace(previous, tensor=self._sum_members(problem, state), state=state)

    def solve_convex_problem(
        self, problem: CooProblem, state: LatentState | None, reference_error: float
    ) -> SparseSolution:
        """Return the solution on all entries at the lam of `state`, or of a new search if None."""
        state = state or self.search_fits(problem.split_holdout()[0], reference_error)
        entries, start = problem.compute_residuals(state.offset_terms, self.unit), state.convex
        convex = SparseProblem(entries, start.norm, tol=CONVEX_STAGE.coarse_tol)
        return convex.solve_from(self.lam or self.unit * start.lam or 1, start.components)

    def search_fits(self, problem: CooProblem, reference_error: float) -> LatentState:
        """Search lam on the holdout. `reference_error` bounds the noise level.

        Without a requested norm or lam, each mode is first fitted alone. That is several times
        faster, and equally accurate unless the data are a mixture.
        """
        offset_terms = problem.offset_terms
        entries, searches = problem.compute_residuals(offset_terms), list[LatentSearch]()
        modes, is_fixed = select_predictive_modes(entries, problem.modes), self.lam or problem.sigma

        def compute_errors(fit: LatentFit) -> Array:
            return problem.compute_errors(offset_terms + convert_to_terms(fit.components))

        def run_search(norm: Latent) -> None:
            error = min([reference_error, *(search.best.error for search in searches)])
            search = LatentSearch(
                entries, lambda t: problem.compute_error(offset_terms + t), norm, self.refine
            )
            if is_fixed:
                lam, sigma = (self.lam or 0) / self.unit, problem.sigma or 0
                search.fit_fixed_lam(lam or compute_sparse_noise_lam(entries, norm, sigma))
            else:
                search.search_lam(error, self._report_lam)
            searches.append(search)

        if self.norm or is_fixed:
            run_search(self.norm or build_pattern_norm(entries, modes or list(problem.modes)))
        elif modes:
            for mode in modes:
                run_search(build_pattern_norm(entries, [mode]))
            residuals = -problem.compute_errors(offset_terms)
            predictions = np.array([compute_errors(search.best) for search in searches]) + residuals
            if has_complementary_predictions(predictions, residuals):
                run_search(build_pattern_norm(entries, modes))
        else:
            mode = max(problem.modes, key=lambda k: entries.get_unfolding(k).fibre_size)
            # More than the Frobenius norm of all entries, so that the solution is zero.
            lam = 2 * problem.scale_factor * math.sqrt(len(problem.values) + 1)
            zero = LatentFit(build_pattern_norm(entries, [mode]), lam, (None,) * len(problem.shape))
            return LatentState(offset_terms, zero, [])
        fits = [fit for s in searches for fit in (s.convex, s.refit) if any(fit.components)]
        errors = list(map(compute_errors, fits))
        weights = _stack_errors(errors, problem.scale_factor)[0] if fits else []
        members = [member for member in zip(weights, fits, strict=True) if member[0]]
        return LatentState(offset_terms, min(searches, key=lambda s: s.best.error).convex, members)

    def _report_lam(self) -> None:
        if self.report_progress:
            self.report_progress("searching lam of the latent norm")

    def _sum_members(self, problem: CooProblem, state: LatentState) -> FactoredTensor:
        terms = (convert_to_terms(fit.components, weight) for weight, fit in state.members)
        return FactoredTensor(problem.shape, sum(terms, state.offset_terms))
