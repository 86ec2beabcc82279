"""Fits the candidates without a holdout, stacks them by its errors, and refits them with it."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._model_selection.missing_patterns import Pieces, is_interleaved
from .._model_selection.options import STACKING
from .._model_selection.slices import CropIndex, find_crop_centre
from .._model_selection.stacking import (
    choose_stacking_weights,
    compute_rms,
    format_weights,
    limit_piece_influence,
)
from .._validation.arrays import Array
from .candidates.base import AnyCandidate, Fit, FitProblem
from .context import ProgressReporter
from .selection import select_candidates
from .summary import format_count


@dataclass(frozen=True)
class EnsembleOptions:
    """The checks of a fit, and the grouping of entries that share stacking weights."""

    max_overshoot: float = 1
    """How far a fit may leave the range of the observed values, in multiples of that range."""
    max_refit_drift: float = 3
    """The RMS change of the imputed values in a refit, in multiples of the validation RMSE."""
    image_error_ratios: tuple[float, float] = (0.8, 1.03)
    """Of the RMSE of patch groups to that of each earlier global and local model. Below both, no
    further model is fitted."""
    max_channel_count: int = 4
    """Entries for each index of the ordered modes, for that to apply."""
    min_noise_in_epsilons: float = 200
    """Machine epsilons of the largest entry. A lower noise level is rounding error."""
    min_group_size: int = 100
    """Held-out entries for which a variable or a size class gets stacking weights of its own."""
    prediction_count: int = 30_000
    """Missing entries at which the fits are compared with each other."""
    sufficient_error_count: int = 400
    """Independent errors that give a 95% interval's coverage to 1%. With fewer, folds repeat."""
    max_fold_count: int = 4
    max_repeated_size: int = 2**18
    """Entries in all further folds together, which bounds their cost."""


_OPTIONS = EnsembleOptions()


@dataclass(frozen=True)
class Validation:
    """Fits to the data without a holdout. The first is the baseline's."""

    training: FitProblem
    missing: Pieces
    """The entries whose geometry the holdout has."""
    holdout: Pieces
    fits: dict[AnyCandidate, Fit[Any]]
    errors: Array
    """A row for each fit, and a column for each held-out entry."""

    def predict_sample(self) -> tuple[Pieces, Array]:
        """Return a bounded sample of the entries to impute, and a row of values for each fit."""
        stride = 1 + len(self.missing.indices) // _OPTIONS.prediction_count
        sample = self.missing.select(np.s_[: 0 if self.training.needs_signal else None : stride])
        return sample, np.array([f.tensor.take(sample.indices) for f in self.fits.values()], float)


@dataclass(frozen=True)
class Ensemble:
    """Validated fits with their stacking weights."""

    folds: list[Validation]
    """Validations of the same candidates on different holdouts."""
    variable_mode: int | None
    weights: Array
    """Of shape (size class, variable, fit)."""

    @property
    def validation(self) -> Validation:
        """The fold whose fits are refitted."""
        return self.folds[0]

    def get_weights(self, entries: Pieces) -> Array:
        """Return the weights of the fits at `entries`, with a row for each entry."""
        shape = self.validation.training.shape
        return self.weights[
            entries.size_classes, find_variables(entries.indices, shape, self.variable_mode)
        ]

    @property
    def mean_weights(self) -> Array:
        return np.asarray(self.weights.mean((0, 1)))

    @property
    def local_weight(self) -> float:
        """The total weight of the candidates that predict an entry from its neighbours."""
        return float(self.mean_weights @ [c.is_local for c in self.validation.fits])

    def estimate_sigma(self) -> float:
        """Return the noise level of the best fit that has one, at most the stack's RMSE."""
        errors = map(compute_rms, self.validation.errors)
        fits = sorted(
            zip(errors, self.validation.fits.values(), strict=True), key=lambda pair: pair[0]
        )
        sigma = next((fit.sigma for _, fit in fits if fit.sigma is not None), np.inf)
        return min(sigma, compute_rms(self.compute_errors()))

    def reaches_rounding_error(self) -> bool:
        """Return whether the precision of the data, and not their noise, limits the fits."""
        training = self.validation.training
        values, (low, high) = training.values, training.value_range
        limit = _OPTIONS.min_noise_in_epsilons * np.finfo(values.dtype).eps * max(-low, high)
        return bool(self.estimate_sigma() <= limit)

    def compute_errors(self) -> Array:
        """Return the errors of the stack at the held-out entries of all folds."""
        return np.concatenate(
            [np.vecdot(self.get_weights(f.holdout), f.errors.T) for f in self.folds]
        )

    def describe(self) -> str:
        """Return the summary's sentence on the chosen models."""
        count = sum(len(fold.holdout.indices) for fold in self.folds)
        if not count:
            return "No entry could be held out, so the estimate is not validated."
        entries = format_count(count, "held-out entry", "held-out entries")
        first, fit = next(iter(self.validation.fits.items()))
        if not first.is_baseline:  # the caller's convex problem
            return f"Estimate: {fit.description}. Its error was measured on {entries}."
        if self.mean_weights[0] == 1:
            return (
                f"No low-rank structure was found: on {entries} no model had less error than the "
                f"{first.name}, so they are the estimate."
            )
        names = [fit.description for fit in self.validation.fits.values()]
        models = format_weights(dict(zip(names, self.mean_weights, strict=True)))
        return f"Estimate: {models}, chosen on {entries}."


def find_variables(indices: Array, shape: tuple[int, ...], variable_mode: int | None) -> Array:
    """Return the index in `variable_mode`, or 0 if there is none, of each flat index."""
    if variable_mode is None:
        return np.broadcast_to(np.intp(0), len(indices))
    return np.asarray(indices // math.prod(shape[variable_mode + 1 :]) % shape[variable_mode])


def _is_plausible(fit: Fit[Any], low: float, high: float, indices: Array) -> bool:
    """Return whether `fit` is finite, and near the range from `low` to `high` at `indices`."""
    margin = np.inf if fit.is_conclusive else _OPTIONS.max_overshoot * (high - low)
    imputed = fit.tensor.take(indices)
    is_near = (
        low - margin <= imputed.min(initial=low) and imputed.max(initial=high) <= high + margin
    )
    entries = fit.tensor if isinstance(fit.tensor, np.ndarray) else imputed
    return bool(is_near and np.isfinite(entries.sum(dtype=float)))


def _has_few_channels(problem: FitProblem) -> bool:
    pixel_count = math.prod(problem.shape[k] for k in problem.coordinates)
    return math.prod(problem.shape) <= _OPTIONS.max_channel_count * pixel_count


def _is_image(problem: FitProblem, latest: AnyCandidate, errors: dict[AnyCandidate, Array]) -> bool:
    """Return whether `latest` has improved on the other local fits, far ahead of the global ones.

    With many unordered slices, a poor Tucker fit says little about the later global models.
    """
    if not (latest.needs_start and _has_few_channels(problem)):
        return False
    ratios = _OPTIONS.image_error_ratios
    return all(
        compute_rms(errors[latest]) <= ratios[candidate.is_local] * compute_rms(other_errors)
        for candidate, other_errors in errors.items()
    )


def validate_candidates(
    context: ProgressReporter,
    problem: FitProblem,
    candidates: Sequence[AnyCandidate],
    target_mask: Array | None,
    variable_mode: int | None,
    first_fold: Validation | None = None,
) -> Validation:
    """Fit `candidates` without a holdout that imitates `target_mask`, or single entries if None."""
    training, missing, pieces = problem.split_holdout(target_mask, variable_mode)
    holdout = training.holdout
    assert holdout is not None
    fits: dict[AnyCandidate, Fit[Any]] = {}
    errors: dict[AnyCandidate, Array] = {}
    guess, value_range = problem.create_zeros(), problem.value_range
    for candidate in candidates:
        if fits and not (len(pieces.indices) and candidate.is_applicable(training)):
            continue
        context.report_progress(f"fitting {candidate.name}")
        if first_fold is None:
            fit = candidate.fit(training, guess)
        else:
            fit = candidate.fit_fold(training, guess, first_fold.fits[candidate])
        if fit is None or (fits and not _is_plausible(fit, *value_range, missing.indices)):
            continue
        fits[candidate], errors[candidate] = fit, holdout.compute_errors(fit.tensor)
        best = min(errors, key=lambda fitted: compute_rms(errors[fitted]))
        if fit.is_conclusive and best is candidate:  # a stack would only fit the holdout's noise
            fits = {fitted: fits[fitted] for fitted in (candidates[0], candidate)}
            break
        if first_fold is None and _is_image(problem, candidate, errors):
            break
        # Absolute errors, so that a few extreme pieces do not choose the start of later fits.
        guess = fits[min(errors, key=lambda fitted: np.abs(errors[fitted]).sum())].tensor
    validation = Validation(training, missing, pieces, fits, np.array([errors[c] for c in fits]))
    if target_mask is not None and any(is_interleaved(target_mask, k) for k in problem.coordinates):
        return _drop_aliased_fits(validation)
    return validation


def _drop_aliased_fits(validation: Validation) -> Validation:
    """Drop each fit that is worse at the missing entries than the best local fit.

    Under a periodic mask, a model can predict every observed phase and be wrong at the others. A
    local fit cannot, so a fit that departs from it by more there than on the holdout has that
    excess as an additional error.
    """
    errors, is_local = validation.errors, np.array([c.is_local for c in validation.fits])
    if not is_local.any() or not errors.size:
        return validation
    squares = np.square(errors).mean(1)
    local = np.where(is_local, squares, np.inf).argmin()
    actual, validated = (np.square(x - x[local]) for x in (validation.predict_sample()[1], errors))
    margins = STACKING.min_gain_z_score * validated.std(1) / math.sqrt(errors.shape[1])
    excess = actual.mean(1) - validated.mean(1)
    is_kept = (excess <= margins) | (squares + excess <= squares[local]) | is_local
    is_kept[0] = True
    fits = dict(itertools.compress(validation.fits.items(), is_kept))
    return dataclasses.replace(validation, fits=fits, errors=errors[is_kept])


def _stack_by_group(folds: list[Validation], variable_mode: int | None) -> Array:
    """Return the weights of each size class and variable, pooled where they have few errors."""
    validation, errors = folds[0], np.hstack([fold.errors for fold in folds])
    holdout, shape = Pieces.concatenate(f.holdout for f in folds), validation.training.shape
    targets, predictions = validation.predict_sample()

    def choose_weights(held_out: Array | slice, imputed: Array | slice) -> Array:
        limited = limit_piece_influence(errors[:, held_out], holdout.labels[held_out])
        return choose_stacking_weights(limited, predictions[:, imputed])

    variables, target_variables = (
        find_variables(entries.indices, shape, variable_mode) for entries in (holdout, targets)
    )
    variable_count = 1 if variable_mode is None else shape[variable_mode]
    weights = np.empty((validation.missing.size_classes.max() + 1, variable_count, len(errors)))
    weights[:] = choose_weights(slice(None), slice(None))
    for size_class, class_weights in enumerate(weights):
        in_class, is_target = holdout.size_classes == size_class, targets.size_classes == size_class
        if len(weights) > 1 and np.count_nonzero(in_class) >= _OPTIONS.min_group_size:
            class_weights[:] = choose_weights(in_class, is_target)
        for v in range(variable_count) if variable_count > 1 else ():
            if np.count_nonzero(members := in_class & (variables == v)) >= _OPTIONS.min_group_size:
                class_weights[v] = choose_weights(members, is_target & (target_variables == v))
    return weights


def fit_ensemble(
    context: ProgressReporter,
    problem: FitProblem,
    candidates: list[AnyCandidate],
    target_mask: Array | None = None,
    variable_mode: int | None = None,
) -> Ensemble:
    """Select, validate and stack `candidates`, of which the first is the baseline.

    `target_mask` is True for the entries to impute. Without it the holdout consists of single
    entries, which suits an estimate of the observed entries.
    """

    def estimate_risks(
        crop: FitProblem, index: CropIndex, competitors: list[AnyCandidate]
    ) -> tuple[list[AnyCandidate], Array]:
        targets = None if target_mask is None else target_mask[index]
        validation = validate_candidates(context, crop, competitors, targets, variable_mode)
        return list(validation.fits), validation.errors @ validation.errors.T

    centre = find_crop_centre(~problem.missing_mask if target_mask is None else target_mask)
    # On a small image the search ends early, so a round on a crop would only repeat its fits.
    is_small = problem.values.size <= _OPTIONS.max_repeated_size
    if is_small and len(problem.coordinates) == 2 and _has_few_channels(problem):
        survivors = candidates
    else:
        survivors = select_candidates(problem, candidates, centre, estimate_risks)
    validation = validate_candidates(context, problem, survivors, target_mask, variable_mode)
    folds = [validation]
    for index in range(1, 1 if target_mask is None else _count_folds(validation)):
        reseeded = dataclasses.replace(problem, seed=problem.seed + index)
        fold = validate_candidates(
            context, reseeded, list(validation.fits), target_mask, variable_mode, validation
        )
        # A candidate that fails on this fold counts as the baseline.
        positions = {candidate: position for position, candidate in enumerate(fold.fits)}
        rows, fits = [positions.get(c, 0) for c in validation.fits], list(fold.fits.values())
        aligned = dict(zip(validation.fits, (fits[row] for row in rows), strict=True))
        folds.append(dataclasses.replace(fold, fits=aligned, errors=fold.errors[rows]))
    return Ensemble(folds, variable_mode, _stack_by_group(folds, variable_mode))


def _count_folds(first: Validation) -> int:
    needed = -(-_OPTIONS.sufficient_error_count // max(first.holdout.count_independent_errors(), 1))
    affordable = 1 + _OPTIONS.max_repeated_size // first.training.values.size
    return min(needed, affordable, _OPTIONS.max_fold_count)


def refit_members(
    context: ProgressReporter, ensemble: Ensemble, problem: FitProblem
) -> Iterator[tuple[int, Fit[Any]]]:
    """Yield the position and the refit to `problem` of each fit that has a stacking weight.

    No holdout checks a refit, so one that is far from the validated fit is replaced by that fit.
    """
    validation, value_range = ensemble.validation, problem.value_range
    indices = validation.missing.indices
    for position, (candidate, fit) in enumerate(validation.fits.items()):
        if not ensemble.mean_weights[position]:
            continue
        context.report_progress(f"refitting {candidate.name}")
        refit = candidate.refit(problem, fit)
        drift = compute_rms(refit.tensor.take(indices) - fit.tensor.take(indices))
        is_near = drift <= _OPTIONS.max_refit_drift * compute_rms(validation.errors[position])
        is_accepted = (is_near or refit.is_conclusive) and _is_plausible(
            refit, *value_range, indices
        )
        yield position, refit if is_accepted or position == 0 else fit
        del refit
