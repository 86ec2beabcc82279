"""The first round of the selection for data with ordered modes: patch groups against two rivals.

On an image the other candidates, and the tests of the noise that rely on them, cost several times
as much as patch groups do and add nothing. They are skipped if a Tucker model and stationary
kriging, which stand for them, both lose on a crop.
"""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._model_selection.noise_level import compute_spectrum
from .._model_selection.stacking import compute_rms
from .._tensor.random_matrix import count_values_above_noise
from .._validation.arrays import Array
from .candidates.base import Fit, FitProblem
from .candidates.patches import PatchCandidate, PatchModel, is_resolved
from .candidates.stationary import StationaryCandidate
from .candidates.tucker import TuckerCandidate
from .context import ProgressReporter
from .noise.correlation import estimate_spectra
from .noise.model import NoiseModel, multiply_entries
from .outliers.shapes import NORMAL_MEDIAN_MAGNITUDE
from .patches.block_noise import BlockNoise, estimate_block_noise
from .patches.filters import PatchImputer
from .patches.layout import PatchLayout
from .patches.neighbours import has_similar_neighbours, impute_from_neighbours
from .patches.validation import (
    DenoisingTrial,
    choose_patch_crop,
    crop_noise,
    find_noise_layout,
    list_layouts,
)
from .tucker_fit import fit_tucker


@dataclass(frozen=True)
class PatchScreeningOptions:
    """The crops, and the stacking weights that patch groups need against each rival."""

    min_size: int = 2**13
    """Entries. In smaller data the trial cannot tell the models apart."""
    tucker_crop_size: int = 2**20
    max_tucker_pixel_count: int = 2**16
    """A Tucker model gains from more data, so its crop is larger."""
    min_weight_against_tucker: float = 0.65
    """It allows for the low-rank models that improve on this one."""
    min_weight_against_kriging: float = 0.55
    max_useless_margin: float = 0.3
    """Of those weights. With less, patch groups are no candidate of the later rounds."""
    correlation_crop_size: int = 2**17
    """Entries that are tested for correlated noise, which the later rounds whiten."""
    holdout_crop_size: int = 2**15
    min_holdout_weight: float = 0.3
    """Against a Tucker model, if entries are missing. Imputation gains less from patch groups than
    denoising does."""
    imputation_levels: tuple[float, ...] = (0.8, 0.45, 0.25)
    """The errors that the rounds of the imputation assume, over that of the neighbours' mean."""
    imputation_iteration_count: int = 4
    min_noise_ratio: float = 0.3
    """Of the noise to that error. A lower estimate is mostly detail and errors of the imputation,
    so the filters assume half of it."""


_OPTIONS = PatchScreeningOptions()


@dataclass(frozen=True)
class Screening:
    """The outcome: a final fit with its noise, or whether patch groups remain a candidate."""

    fit: Fit | None = None
    noise: NoiseModel | None = None
    prediction_error: float = 0
    """The robust deviation of an entry from its neighbours' mean, if entries are missing."""
    is_useful: bool = True


def _compute_weight(errors: Array, rival_errors: Array) -> float:
    """Return the weight of the first model in the stack of both that has the least risk."""
    differences = rival_errors - errors
    return float(rival_errors @ differences / max(differences @ differences, np.finfo(float).tiny))


def _denoise_by_tucker(trial: DenoisingTrial, problem: FitProblem) -> Array:
    """Return the shrunk HOSVD of the trial at the ranks that exceed its noise."""
    noise, thread_count = trial.noise.equalize_slices(), problem.thread_count
    values, sigma = noise.whiten(trial.values, thread_count), noise.sigma or 0
    ranks = [
        count_values_above_noise(
            compute_spectrum(values, k, thread_count), values.size, sigma, values.dtype
        )
        if k in problem.modes
        else min(n, values.size // n)
        for k, n in enumerate(values.shape)
    ]
    model = fit_tucker(values, ranks, thread_count, max_sweeps=0)
    return noise.restore(model.shrink_core(sigma).expand_core(), thread_count)


def _denoise_by_kriging(trial: DenoisingTrial, problem: FitProblem) -> Array:
    noise = trial.noise
    values = multiply_entries(trial.values, 1 / noise.scales)
    sigma = (noise.sigma or 0) * compute_rms(np.asarray(noise.modulation))
    cropped = dataclasses.replace(problem, values=values, sigma=sigma)
    fit = StationaryCandidate().fit(cropped, values)
    return (values if fit is None else fit.tensor) * noise.scales


def _run_trial(
    problem: FitProblem, values: Array, noise: NoiseModel, layout: PatchLayout, centre: list[int]
) -> tuple[PatchLayout, float]:
    """Return the best layout, and its least stacking weight as a fraction of the required one."""
    layouts = list(list_layouts(layout, tuple(problem.coordinates)))
    modes, shape = layout.spatial_modes, values.shape
    size = _OPTIONS.max_tucker_pixel_count * layout.count_channels(shape)
    outer = choose_patch_crop(shape, modes, centre, min(size, _OPTIONS.tucker_crop_size))
    trial = DenoisingTrial.create(values[outer], crop_noise(noise, outer), problem.seed)
    tucker = _denoise_by_tucker(trial, problem)
    centre = [index - part.start for index, part in zip(centre, outer, strict=True)]
    inner = choose_patch_crop(trial.values.shape, modes, centre)
    trial = trial.crop(inner)
    layout, scored, errors = trial.choose_layout(layouts, problem.thread_count)
    trial = trial.crop(scored)
    weight = _compute_weight(errors, trial.compute_errors(tucker[inner][scored]))
    if weight < _OPTIONS.min_weight_against_tucker:
        return layout, weight / _OPTIONS.min_weight_against_tucker
    coordinates = {k: c[outer[k]][inner[k]][scored[k]] for k, c in problem.coordinates.items()}
    kriging = _denoise_by_kriging(trial, dataclasses.replace(problem, coordinates=coordinates))
    kriging_errors = trial.compute_errors(kriging)
    return layout, _compute_weight(errors, kriging_errors) / _OPTIONS.min_weight_against_kriging


def _impute_by_patches(
    values: Array, target_mask: Array, layout: PatchLayout, error: float, thread_count: int
) -> None:
    """Improve the entries of `values` at `target_mask`, which have the RMSE `error`."""
    imputer = PatchImputer(values, target_mask, layout, thread_count)
    for first, last in itertools.pairwise(_OPTIONS.imputation_levels):
        imputer.run_round(first * error, last * error, _OPTIONS.imputation_iteration_count)
    np.copyto(values, imputer.tensor, where=target_mask)


def _is_imputation_competitive(
    problem: FitProblem, layout: PatchLayout, centre: list[int], error: float
) -> bool:
    """Return whether patch groups keep up with a Tucker model on held-out entries of a crop.

    The trial alone cannot tell, since the errors of its imputed entries spoil a low rank.
    """
    fraction = _OPTIONS.holdout_crop_size / problem.values.size
    crop = problem.extract_crop(fraction, int(np.ravel_multi_index(centre, problem.shape)))[0]
    training = crop.split_holdout(None, None)[0]
    holdout = training.holdout
    if not (holdout and len(holdout.indices) and layout.is_applicable(crop.shape)):
        return False
    if (imputed := impute_from_neighbours(training, crop.missing_mask)) is None:
        return False
    start = imputed[0]
    if (tucker := TuckerCandidate().fit(training, start)) is None or tucker.is_conclusive:
        return tucker is None
    _impute_by_patches(start, training.missing_mask, layout, error, problem.thread_count)
    weight = _compute_weight(holdout.compute_errors(start), holdout.compute_errors(tucker.tensor))
    return weight >= _OPTIONS.min_holdout_weight


@dataclass(frozen=True)
class PatchScreener:
    """Fits patch groups if they beat their rivals."""

    context: ProgressReporter
    get_known_noise: Callable[[Array, PatchLayout], NoiseModel | None]
    """It takes the imputed values."""
    ignored_mask: Array | None
    """True for the missing entries that need no estimate."""
    may_depend_on_level: bool

    def screen(self, problem: FitProblem) -> Screening:
        values, errors = problem.values, np.zeros(0)
        if not (
            values.size >= _OPTIONS.min_size
            and has_similar_neighbours(values, problem.seed)
            and PatchCandidate().is_applicable(problem)
        ):
            return Screening()
        if problem.has_missing:
            if (imputed := impute_from_neighbours(problem, self.ignored_mask)) is None:
                return Screening()
            values, errors = imputed
        error = compute_rms(errors)
        noise_layout = find_noise_layout(values, tuple(problem.coordinates), problem.thread_count)
        if (estimated := self._estimate_noise(problem, values, noise_layout)) is None:
            return Screening()
        noise, centre = estimated.noise, estimated.detail_centre
        layout, margin = _run_trial(problem, values, noise, noise_layout, centre)
        if margin < 1:
            return Screening(is_useful=margin > _OPTIONS.max_useless_margin)
        if error and not _is_imputation_competitive(problem, layout, centre, error):
            return Screening()
        crop = choose_patch_crop(
            values.shape, tuple(problem.coordinates), centre, _OPTIONS.correlation_crop_size
        )
        if not estimated.is_known and estimate_spectra(values[crop], problem.thread_count):
            return Screening()

        self.context.report_progress(f"fitting {PatchCandidate.name}")
        # The noise of a volume may vary in any way along the mode that was tried as its channels.
        is_volume = layout != noise_layout and not layout.is_thin
        if (error and self._impute(problem, values, layout, error)) or is_volume:
            noise_layout = layout if is_volume else noise_layout
            noise = (self._estimate_noise(problem, values, noise_layout) or estimated).noise
        assumed = noise
        if (
            not estimated.is_known
            and (sigma := noise.sigma or 0) < _OPTIONS.min_noise_ratio * error
        ):
            assumed = dataclasses.replace(noise, sigma=sigma / 2)
        model = PatchModel(layout, assumed, error * _OPTIONS.imputation_levels[-1])
        fit = PatchCandidate().create_fit(problem, values, model)
        # The fit is to the values as they are, so no factor of the noise counts as a whitening.
        noise = NoiseModel(
            noise.sigma, 1.0, {}, noise.modulation * noise.scales, tuple(noise.notes)
        )
        typical_error = np.median(np.abs(errors)) / NORMAL_MEDIAN_MAGNITUDE if error else 0
        return Screening(fit, noise, float(typical_error))

    def _estimate_noise(
        self, problem: FitProblem, values: Array, layout: PatchLayout
    ) -> BlockNoise | None:
        missing_mask = problem.missing_mask if problem.has_missing else None
        estimated = estimate_block_noise(values, layout, missing_mask, self.may_depend_on_level)
        if estimated and (known := self.get_known_noise(values, layout)):
            estimated = BlockNoise(known, estimated.detail_centre, is_known=True)
        return estimated if estimated and is_resolved(estimated.noise.sigma or 0, values) else None

    def _impute(
        self, problem: FitProblem, values: Array, layout: PatchLayout, error: float
    ) -> bool:
        """Improve the imputed entries of `values`, and return whether there are any."""
        target_mask = problem.missing_mask
        if (
            self.ignored_mask is not None
            and not (target_mask := target_mask & ~self.ignored_mask).any()
        ):
            return False
        _impute_by_patches(values, target_mask, layout, error, problem.thread_count)
        return True
