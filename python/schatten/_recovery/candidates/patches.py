"""Low rank in groups of similar patches, which suits images, video and volumes."""

from dataclasses import dataclass

import numpy as np

from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from ..noise.model import NoiseModel
from ..patches.block_noise import estimate_block_noise
from ..patches.filters import PatchImputer, denoise_by_patches
from ..patches.layout import MAX_SPATIAL_MODE_COUNT, PatchLayout
from ..patches.validation import (
    DenoisingTrial,
    choose_patch_crop,
    find_noise_layout,
    list_layouts,
)
from .base import Candidate, Fit, FitProblem


@dataclass(frozen=True)
class PatchCandidateOptions:
    """The rounds of the imputation, each of which assumes a lower error of the imputed entries."""

    initial_level: float = 0.8
    """The first assumed error, over the RMSE of the start."""
    level_ratio: float = 0.55
    """Of the last assumed error of a round to the first."""
    iteration_count: int = 5
    """In a round."""
    trial_iteration_count: int = 3
    """In the round that compares the layouts."""
    max_round_count: int = 8
    """It bounds the time."""
    level_count: int = 2
    """Rounds after which the assumed error falls."""
    repeat_gain: float = 0.06
    """The relative fall of the holdout's RMSE, with more than which a level is repeated."""
    min_relative_sigma: float = 1e-4
    """Of the data's standard deviation. Single precision does not resolve weaker noise."""


_OPTIONS = PatchCandidateOptions()


@dataclass(frozen=True)
class PatchModel:
    """The state of a fit."""

    layout: PatchLayout
    noise: NoiseModel | None
    """None if the observed entries are not denoised."""
    final_error: float
    """The error of the imputed entries that the last iteration assumed."""


def is_resolved(deviation: float, values: Array) -> bool:
    """Return whether the filters have the precision for noise of that `deviation` in `values`."""
    sample = values.ravel()[:: values.size // 4096 | 1]
    return bool(deviation > _OPTIONS.min_relative_sigma * sample.std())


class PatchCandidate(Candidate):
    """Filters the groups of patches that block matching finds along the ordered modes."""

    name = "patch groups"
    is_local = True
    needs_start = True

    def is_applicable(self, problem: FitProblem) -> bool:
        modes = tuple(problem.coordinates)[:MAX_SPATIAL_MODE_COUNT]
        return (
            isinstance(problem.values, np.ndarray)
            and bool(modes)
            and PatchLayout(modes).is_applicable(problem.values.shape)
        )

    def estimate_cost(self, problem: FitProblem) -> float:
        return 100_000 * problem.values.size

    def fit(self, problem: FitProblem, guess: Array) -> Fit | None:
        values = problem.impute(guess) if problem.has_missing else problem.values
        error = problem.compute_holdout_error(guess) if problem.has_missing else problem.sigma
        if not (error and is_resolved(error, values)):
            return None
        modes, noise = tuple(problem.coordinates), NoiseModel(problem.sigma)
        noise_layout = find_noise_layout(values, modes, problem.thread_count)
        layouts = list(list_layouts(noise_layout, modes))
        if not problem.has_missing:
            layout = _choose_denoising_layout(problem, layouts)
            return self.create_fit(problem, values, PatchModel(layout, noise, 0))
        layout = _choose_imputation_layout(problem, values, layouts, error)
        final_error = _impute_in_rounds(problem, values, layout, error)
        if problem.needs_signal and problem.sigma is None:
            if not (estimated := estimate_block_noise(values, noise_layout, problem.missing_mask)):
                return None
            noise = estimated.noise
        model = PatchModel(layout, noise if problem.needs_signal else None, final_error)
        return self.create_fit(problem, values, model)

    def refit(self, problem: FitProblem, previous: Fit) -> Fit:
        model, values = previous.state, problem.values
        if problem.has_missing:
            imputer = PatchImputer(
                problem.impute(previous.tensor),
                problem.missing_mask,
                model.layout,
                problem.thread_count,
            )
            # The held-out entries change their surroundings, which a low level would barely move.
            for level in range(_OPTIONS.level_count, 0, -1):
                error = model.final_error / _OPTIONS.level_ratio**level
                imputer.run_round(error, _OPTIONS.level_ratio * error, _OPTIONS.iteration_count)
            values = problem.impute(imputer.tensor)
        return self.create_fit(problem, values, model)

    def create_fit(self, problem: FitProblem, values: Array, model: PatchModel) -> Fit:
        """Return the fit to `values`, which are those of `problem` after imputation."""
        layout, sigma = model.layout, None
        if model.noise is not None:
            values = denoise_by_patches(values, layout, model.noise, problem.thread_count)
            sigma = model.noise.sigma
        description = (
            f"{self.name} in modes {tuple(sorted(layout.spatial_modes[layout.is_thin :]))}"
        )
        if layout.is_thin:
            description += f", matched along mode {layout.spatial_modes[0]}"
        return Fit(values, description, sigma, state=model)


def _choose_denoising_layout(problem: FitProblem, layouts: list[PatchLayout]) -> PatchLayout:
    if len(layouts) == 1:
        return layouts[0]
    values = problem.values
    crop = choose_patch_crop(values.shape, layouts[0].spatial_modes, [n // 2 for n in values.shape])
    trial = DenoisingTrial.create(values[crop], NoiseModel(problem.sigma), problem.seed)
    return trial.choose_layout(layouts, problem.thread_count)[0]


def _choose_imputation_layout(
    problem: FitProblem, start: Array, layouts: list[PatchLayout], error: float
) -> PatchLayout:
    """Return the layout whose first round is best at the held-out entries of a crop."""
    if len(layouts) == 1:
        return layouts[0]
    assert problem.holdout is not None
    coords = np.array(np.unravel_index(problem.holdout.indices, start.shape))
    centre = coords[:, np.abs(coords.T / start.shape - 0.5).max(1).argmin()].tolist()
    crop = choose_patch_crop(start.shape, layouts[-1].spatial_modes, centre)
    coords -= np.array([[part.start] for part in crop])
    is_inside = ((coords.T >= 0) & (start[crop].shape > coords.T)).all(1)

    def compute_error(layout: PatchLayout) -> float:
        imputer = PatchImputer(
            start[crop], problem.missing_mask[crop], layout, problem.thread_count
        )
        level = _OPTIONS.initial_level * error
        imputer.run_round(level, _OPTIONS.level_ratio * level, _OPTIONS.trial_iteration_count)
        assert problem.holdout is not None
        return compute_rms(
            imputer.tensor[*coords[:, is_inside]] - problem.holdout.values[is_inside]
        )

    return min(layouts, key=compute_error)


def _impute_in_rounds(
    problem: FitProblem, values: Array, layout: PatchLayout, error: float
) -> float:
    """Improve the imputed entries of `values`, and return the error that it last assumed.

    A level is repeated while the holdout gains from it, since a hole fills slowly from its edge.
    """
    imputer = PatchImputer(values, problem.missing_mask, layout, problem.thread_count)
    assert problem.holdout is not None
    index = np.unravel_index(problem.holdout.indices, values.shape)
    level, level_count = _OPTIONS.initial_level * error, 0
    for _ in range(_OPTIONS.max_round_count):
        final_level = _OPTIONS.level_ratio * level
        imputer.run_round(level, final_level, _OPTIONS.iteration_count)
        previous_error, error = error, compute_rms(imputer.tensor[index] - problem.holdout.values)
        if error > (1 - _OPTIONS.repeat_gain) * previous_error:
            level, level_count = final_level, level_count + 1
        level = min(level, _OPTIONS.initial_level * error)
        if level_count == _OPTIONS.level_count:
            break
    np.copyto(values, imputer.tensor, where=problem.missing_mask)
    return final_level
