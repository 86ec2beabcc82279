"""Fits the candidates to data with no missing entry, and stacks them by Stein's risk estimate."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._model_selection.slices import get_other_modes
from .._model_selection.stacking import compute_stacking_weights, format_weights
from .._model_selection.stein_risk import SteinRiskEstimator
from .._validation.arrays import Array
from .candidates.base import Candidate, Fit, FitProblem
from .context import RecoveryContext
from .noise.model import NoiseModel, multiply_entries
from .selection import CropIndex, select_candidates

type Fits = dict[Candidate, Fit]


@dataclass(frozen=True, eq=False)
class FullyObservedProblem(FitProblem):
    """A problem that is known to have no missing entry. Its values may be distributed."""

    @classmethod
    def create(cls, problem: FitProblem, values: Array) -> Self:
        """Return `problem` with `values`, which have no NaN."""
        fields = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem)}
        fields["values"] = values
        return cls(**fields)

    @functools.cached_property
    def missing_mask(self) -> Array:
        return np.broadcast_to(False, self.values.shape)

    @functools.cached_property
    def observed_count(self) -> int:
        return self.values.size


def fit_candidates(
    context: RecoveryContext,
    problem: FitProblem,
    candidates: Sequence[Candidate],
    known_fits: Fits,
) -> Fits:
    """Return the fit of each candidate that suits `problem`, or only a conclusive one."""
    fits, guess = {}, problem.values
    for candidate in candidates:
        fit: Fit | None
        if candidate in known_fits:
            fit = known_fits[candidate]
        elif candidate.is_applicable(problem):
            context.report_progress(f"fitting {candidate.name}")
            fit = candidate.fit(problem, guess)
        else:
            continue
        if fit is not None and fit.is_conclusive:
            return {candidate: fit}
        if fit is not None:
            fits[candidate], guess = fit, fit.tensor
    return fits


def _estimate_error_products(
    context: RecoveryContext, problem: FitProblem, fits: Fits, noise: NoiseModel
) -> Array:
    assert problem.sigma is not None
    # Slices of an ordered mode share their units, so their errors count in those units.
    ordered_modes = problem.coordinates if np.ndim(noise.scales) else ()
    axes = get_other_modes(problem.values.ndim, *ordered_modes)
    weights = np.mean(noise.scales, axes, keepdims=True) if ordered_modes else 1.0

    def apply_metric(errors: Array) -> Array:
        return multiply_entries(noise.correlate(errors, problem.thread_count), weights)

    estimator = SteinRiskEstimator(
        problem.values,
        problem.sigma,
        noise.modulation,
        apply_metric,
        problem.seed,
        problem.thread_count,
    )

    def refit_candidate(candidate: Candidate, values: Array) -> Array:
        return candidate.refit(dataclasses.replace(problem, values=values), fits[candidate]).tensor

    covariances = []
    for candidate, fit in fits.items():
        context.report_progress(f"estimating the risk of {candidate.name}")
        denoise = functools.partial(refit_candidate, candidate)
        covariances.append(estimator.estimate_covariance(denoise, fit.tensor))
    return estimator.compute_error_products([fit.tensor for fit in fits.values()], covariances)


def race_candidates(
    context: RecoveryContext, problem: FitProblem, candidates: list[Candidate]
) -> list[Candidate]:
    """Return the `candidates` after the baseline that are worth fitting to all of `problem`."""

    def estimate_risks(
        crop: FitProblem, _: CropIndex, competitors: list[Candidate]
    ) -> tuple[list[Candidate], Array]:
        fits = fit_candidates(context, crop, competitors[:1], {})
        for competitor in competitors[1:]:  # a fit that is conclusive on a crop may not be so later
            fits |= fit_candidates(context, crop, [competitor], {})
        return list(fits), _estimate_error_products(context, crop, fits, NoiseModel())[:-1, :-1]

    if len(candidates) == 1:  # the caller's convex problem has no baseline
        return candidates
    shape = problem.values.shape
    centre = int(np.ravel_multi_index([n // 2 for n in shape], shape))
    return select_candidates(problem, candidates, centre, estimate_risks)[1:]


def choose_stein_weights(
    context: RecoveryContext, problem: FitProblem, fits: Fits, noise: NoiseModel
) -> tuple[list[float], str]:
    """Return the weights of `fits` with the lowest risk, and a sentence for the summary.

    The data themselves have the remaining weight.
    """
    names = [fit.description for fit in fits.values()]
    if all(fit.is_conclusive for fit in fits.values()):
        return [1.0], f"Estimate: {names[0]}, well above the noise."
    weights = compute_stacking_weights(_estimate_error_products(context, problem, fits, noise))
    models = format_weights(dict(zip([*names, "the data"], weights, strict=True)))
    return weights[:-1].tolist(), f"Estimate: {models}, chosen by the estimated risk."
