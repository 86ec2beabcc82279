"""Chooses the robust start by its errors on held-out entries of a bounded sample."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._model_selection.screening import sample_observed
from ..._validation.arrays import Array
from ..patches.neighbours import has_similar_neighbours
from ..tucker_fit import count_tucker_parameters
from .background import SLICES_PER_DIRECTION, find_background_modes, fit_background
from .local_start import fit_local_start
from .low_rank_start import RobustFit, StartProblem, fit_low_rank_start
from .scale import compute_typical_scale
from .shapes import find_regions

type StartModel = Callable[[StartProblem], RobustFit]


@dataclass(frozen=True)
class StartSelectionOptions:
    """The sample, and the margins by which a model is preferred."""

    sample_size: int = 2**16
    """Entries. Data of up to `max_whole_size` entries are used whole."""
    max_whole_size: int = 2**18
    image_sample_size: int = 2**15
    """The same for data whose neighbours are similar, beyond twice this size. Their low-rank fits
    have high ranks, and converge slowly."""
    segment_count: int = 3
    """Runs of adjacent slices in a sampled mode, so that the sample represents uneven data."""
    holdout_fraction: float = 0.04
    min_holdout_count: int = 100
    """With fewer entries no model but the first is tried."""
    max_background_error_ratio: float = 1.1
    """To the least error, within which a background with distinct regions is chosen, since the
    other models absorb a slow object. Without them it must be better by this ratio."""
    min_region_score: float = 10
    """The median score in a distinct region. A part of the signal that a background does not
    describe has residuals of every size, so most of its outliers are near the threshold."""
    max_local_error_ratio: float = 1.4
    """To the low-rank model's error, within which the local model is chosen if that model is slow
    or marks connected regions, which are then sharp features of the signal."""
    max_low_rank_length: int = 256
    """Slices of two ordered modes, beyond which a low-rank fit takes more than linear time."""
    max_parameter_fraction: float = 0.15
    """Of a low-rank fit, per entry. With more and two ordered modes, the data are an image."""
    max_inlier_error_ratio: float = 10
    """To the median error, beyond which an entry that two models both miss is an outlier."""
    max_region_fraction: float = 0.4
    """Of the entries. Larger regions are a part of the signal that a background cannot describe."""
    min_float32_scale: float = 0.02
    """Of the typical magnitude. A smaller residual needs Gram matrices in float64."""


_OPTIONS = StartSelectionOptions()


def _fit_all_modes(
    problem: StartProblem, modes: tuple[int, ...], has_huber_phase: bool
) -> RobustFit:
    values = problem.values
    median = np.quantile(sample_observed(values), 0.5, method="lower")
    max_ranks = {k: values.shape[k] for k in modes}
    signal = np.broadcast_to(median, values.shape)
    return fit_low_rank_start(problem, max_ranks, signal, has_huber_phase=has_huber_phase)


def _sample_slices(values: Array, seed: int) -> Array:
    """Return a copy of evenly spaced runs of slices in each mode."""
    size, max_whole_size = float(_OPTIONS.sample_size), _OPTIONS.max_whole_size
    if values.size > 2 * _OPTIONS.image_sample_size and has_similar_neighbours(values, seed):
        size = max_whole_size = _OPTIONS.image_sample_size
    if values.size <= max_whole_size:
        return values.copy()
    size *= values.size / np.count_nonzero(~np.isnan(values))
    count = _OPTIONS.segment_count
    for position, mode in enumerate(np.argsort(values.shape).tolist()):
        length, target = values.shape[mode], size ** (1 / (values.ndim - position))
        if length > 1.5 * target:
            run_length = max(round(target / count), 1)
            starts = (length * (np.arange(count) + 0.5) / count - run_length / 2).astype(int)
            values = values.take(np.add.outer(starts, np.arange(run_length)).ravel(), mode)
        size /= values.shape[mode]
    return values.copy()


def _compare_errors(errors: Array, rival_errors: Array) -> float:
    """Return the ratio of the mean absolute errors, without the outliers of both models.

    A median would hide the features that one model mistakes for outliers and the other predicts.
    """
    least = np.minimum(errors, rival_errors)
    is_inlier = least <= _OPTIONS.max_inlier_error_ratio * np.median(least)
    return float(errors[is_inlier].sum() / rival_errors[is_inlier].sum())


class _Validator:
    """Fits models to a sample without its holdout, and keeps their absolute errors there."""

    def __init__(self, problem: StartProblem, seed: int) -> None:
        values = _sample_slices(problem.values, seed)
        indices = np.flatnonzero(~np.isnan(values))
        count = int(_OPTIONS.holdout_fraction * len(indices))
        self.indices = np.random.default_rng(seed).choice(indices, count, replace=False)
        self.held_out = values.take(self.indices)
        values.flat[self.indices] = np.nan
        self.sample = dataclasses.replace(problem, values=values)
        self._errors: list[Array] = []

    def validate_model(self, model: StartModel) -> tuple[RobustFit, float]:
        """Return the fit, and its error outside its regions over the least earlier one."""
        fit = model(self.sample)
        errors = np.abs(fit.signal.take(self.indices) - self.held_out) + self.sample.resolution
        is_scored = np.ones(len(errors), bool)
        if (regions := fit.outliers.region_mask) is not None:
            if regions.mean() > _OPTIONS.max_region_fraction:
                return fit, np.inf
            is_scored = ~regions.take(self.indices)
        ratios = [_compare_errors(errors[is_scored], e[is_scored]) for e in self._errors]
        self._errors.append(errors)
        return fit, max(ratios, default=0)


def _has_distinct_regions(problem: StartProblem, fit: RobustFit) -> bool:
    """Return whether `fit` has the regions of objects, and not of an underfitted signal."""
    mode = fit.background_mode
    if fit.outliers.region_mask is None or mode is None or fit.ranks is None:
        return False
    if 1 < fit.ranks[mode] == fit.signal.shape[mode] // SLICES_PER_DIRECTION:
        return False  # the limit on the rank has cut off a part of the signal
    scores = np.abs(problem.values - fit.signal) / fit.scale
    scores = scores[fit.outliers.region_mask & fit.outliers.entry_mask]
    return bool(np.median(scores) > _OPTIONS.min_region_score)


def _list_challengers(
    first: RobustFit,
    shape: tuple[int, ...],
    modes: tuple[int, ...],
    background_modes: tuple[int, ...],
    ordered_modes: tuple[int, ...],
) -> Iterator[tuple[StartModel, float]]:
    """Yield each model after the `first` fit, with the error ratio below which it is chosen."""
    assert first.ranks is not None
    fraction = count_tucker_parameters(first.signal.shape, first.ranks) / first.signal.size
    is_image = len(ordered_modes) > 1 and fraction > _OPTIONS.max_parameter_fraction
    if not is_image:
        yield functools.partial(_fit_all_modes, modes=modes, has_huber_phase=True), 1
    if ordered_modes:
        is_preferred = len(ordered_modes) > 1 and (
            is_image
            or sorted(shape[k] for k in ordered_modes)[-2] > _OPTIONS.max_low_rank_length
            or find_regions(first.outliers.entry_mask) is not None
        )
        model = functools.partial(fit_local_start, modes=ordered_modes)
        yield model, _OPTIONS.max_local_error_ratio if is_preferred else 1
    for mode in background_modes:
        # If both modes of an image change alike, neither is the time.
        if not (is_image and len(ordered_modes) == 2 and {*ordered_modes} == {*background_modes}):
            yield (
                functools.partial(fit_background, mode=mode),
                1 / _OPTIONS.max_background_error_ratio,
            )


def select_start(
    problem: StartProblem,
    modes: tuple[int, ...],
    background_modes: tuple[int, ...],
    find_ordered_modes: Callable[[], tuple[int, ...]],
    seed: int,
) -> RobustFit:
    """Return the fit to `problem` of the model that predicts held-out entries best.

    The models are a low rank in all `modes`, the neighbours along the ordered modes, and a
    background with low rank in one of `background_modes`. The first is tried with and without a
    Huber phase, which keeps the peaks of a signal but lets a high rank absorb frequent outliers.
    """
    best: StartModel = functools.partial(_fit_all_modes, modes=modes, has_huber_phase=False)
    validator, shape = _Validator(problem, seed), problem.values.shape
    if len(validator.indices) < _OPTIONS.min_holdout_count:
        return _fit_all_modes(problem, modes, has_huber_phase=True)
    best_fit, _ = validator.validate_model(best)
    # Regions among the outliers of an exact fit may be a part of the signal that it never saw.
    has_regions = find_regions(best_fit.outliers.entry_mask) is not None
    if has_regions or not validator.sample.is_exact(best_fit):
        ordered_modes = find_ordered_modes()
        background_modes = find_background_modes(
            validator.sample.values, background_modes, ordered_modes
        )
        challengers = _list_challengers(best_fit, shape, modes, background_modes, ordered_modes)
        for model, max_ratio in challengers:
            fit, ratio = validator.validate_model(model)
            if _has_distinct_regions(validator.sample, fit):
                max_ratio = _OPTIONS.max_background_error_ratio
            if ratio < max_ratio:
                best, best_fit = model, fit
    elif best_fit.signal.shape == shape and problem.is_exact(best_fit):
        return best_fit
    magnitude = np.quantile(np.abs(validator.held_out), 0.75)
    if compute_typical_scale(best_fit.scale) > _OPTIONS.min_float32_scale * magnitude:
        problem = dataclasses.replace(problem, values=problem.values.astype(np.float32))
    return best(problem)
