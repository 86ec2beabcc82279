"""Successive halving: candidates compete on crops of growing size, and most never see all data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._model_selection.slices import CropIndex as CropIndex
from .._model_selection.stacking import compute_stacking_weights
from .._validation.arrays import Array
from .candidates.base import AnyCandidate, FitProblem

type RiskEstimator = Callable[
    [FitProblem, CropIndex, list[AnyCandidate]], tuple[list[AnyCandidate], Array]
]
"""Fits candidates to a crop. Returns those that it could fit, with the baseline first, and the
matrix P for which ``w @ P @ w`` is the mean squared error of their stack with weights w."""


@dataclass(frozen=True)
class SelectionOptions:
    """The sizes of the crops, and the margins by which a candidate survives a round."""

    growth: int = 8
    """Of the crop from round to round."""
    crop_fractions: tuple[float, float] = (0.125, 0.35)
    """Of the observed entries. Between them a round saves little, so it uses the second, wider
    margins below. A larger crop would save less than it costs."""
    min_gains: tuple[float, float] = (0.01, 0.002)
    """The relative rise of the stack's RMSE, without a candidate, for which it is kept."""
    min_refinement_gain: float = 0.04
    """The same for a model that refines another's fit. It costs more than all others together."""
    max_error_ratios: tuple[float, float] = (1.02, 1.3)
    """To the best RMSE, within which a model that gains from more data is kept."""
    local_error_ratio: float = 1.1
    """To the best RMSE, within which the best local model of an imputation is kept. The later
    models started from its fit, and may be far worse without it."""
    min_missing_fraction: float = 0.02
    """With fewer missing entries, that model replaces those whose cost grows with the tensor."""
    min_explained_fraction: float = 0.5
    """Of the baseline's squared error. If no candidate explains this, the crop is too small."""


_OPTIONS = SelectionOptions()


def _compute_stack_error(products: Array, members: Sequence[int]) -> float:
    block = products[np.ix_(members, members)]
    weights = compute_stacking_weights(block)
    return math.sqrt(max(weights @ block @ weights, 0))


def _find_survivors(
    problem: FitProblem, fitted: list[AnyCandidate], products: Array, is_lenient: bool
) -> list[AnyCandidate]:
    """Drop, from the most costly down, each candidate that the stack does as well without."""
    members = list(range(len(fitted)))
    errors, stack_error = (
        np.sqrt(np.diag(products).clip(0)),
        _compute_stack_error(products, members),
    )
    min_gain, max_ratio = _OPTIONS.min_gains[is_lenient], _OPTIONS.max_error_ratios[is_lenient]
    least_error = errors[[not candidate.needs_start for candidate in fitted]].min()
    local_members = [i for i in members if fitted[i].is_local and not problem.needs_signal]
    starts = [i for i in local_members if not fitted[i].needs_start]
    start = min(starts, key=errors.__getitem__, default=None)
    if start is None or errors[local_members].min() > _OPTIONS.local_error_ratio * errors.min():
        start = None
    elif problem.observed_count > (1 - _OPTIONS.min_missing_fraction) * problem.values.size:
        members = [0, *local_members]
        stack_error = _compute_stack_error(products, members)
    for index in sorted(members[1:], key=lambda i: -fitted[i].estimate_cost(problem)):
        if index == start:
            continue
        if not fitted[index].is_local and errors[index] <= max_ratio * least_error:
            continue
        others = [member for member in members if member != index]
        gain = _OPTIONS.min_refinement_gain if fitted[index].needs_start else min_gain
        if (error := _compute_stack_error(products, others)) <= (1 + gain) * stack_error:
            stack_error = error if fitted[index].needs_start else stack_error
            members = others
    return [fitted[member] for member in members]


def select_candidates(
    problem: FitProblem, candidates: list[AnyCandidate], centre: int, estimate_risks: RiskEstimator
) -> list[AnyCandidate]:
    """Return the `candidates` that are worth fitting to all of `problem`. The first always stays.

    The crops lie around the entry with the flat index `centre`.
    """
    fraction = problem.first_crop_size / problem.observed_count
    max_fraction = _OPTIONS.crop_fractions[1]
    while fraction <= max_fraction and len(candidates) > 2:
        max_fraction = _OPTIONS.crop_fractions[0]  # a lenient round adds nothing to a strict one
        crop, index = problem.extract_crop(fraction, centre)
        is_lenient = fraction > _OPTIONS.crop_fractions[0]
        fraction *= _OPTIONS.growth
        if not crop.values.size:
            continue
        fitted, products = estimate_risks(crop, index, candidates)
        risks = np.diag(products)
        if risks.min() < (1 - _OPTIONS.min_explained_fraction) * risks[0]:
            candidates = _find_survivors(problem, fitted, products, is_lenient)
    return candidates
