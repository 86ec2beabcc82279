"""Alternates outlier detection with refits of the validated ensemble to the other entries."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._convex.norms import Overlapped
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from ..candidates.registry import list_candidates
from ..context import RecoveryContext
from ..count_data import fit_if_rare_counts
from ..domain import Domain
from ..preparation import prepare_data
from ..signal_fit import SignalEstimator, SignalFit
from ..signal_preparation import create_known_noise, find_ignored_entries
from .report import Decomposition
from .shapes import Outliers, find_lines


@dataclass(frozen=True)
class RefitOptions:
    """The end of the alternation, and the test for data without structure."""

    max_refit_count: int = 3
    max_change_power: float = 0.02
    """The squared scores of the entries that enter or leave the outliers, per entry of the data.
    A refit would change the squared error of the signal by about this fraction."""
    min_signal_power: float = 0.02
    """The variance of the signal over that of the noise, below which the fit is only the mean."""


_OPTIONS = RefitOptions()


@dataclass(frozen=True)
class FirstOutliers:
    """What the refit takes from the robust start."""

    outliers: Outliers
    min_deviations: Array
    """A lower bound on the deviations of the scores, in multiples of `unit`. In float32 if the
    noise is large enough for fits in that precision."""
    unit: Array
    has_sharp_features: bool
    """Whether the start's errors vary locally. Slice factors would then describe the signal."""
    coordinates: Mapping[int, Array]
    """Of every slice of the ordered modes that have several modelled slices."""


def _remove_entries(values: Array, mask: Array) -> Array:
    """Return `values` with NaN at `mask`, except in slices that would have no entry left."""
    is_absent = mask | np.isnan(values)
    for mode in range(values.ndim):
        mask = mask & ~is_absent.all(get_other_modes(values.ndim, mode), keepdims=True)
    return np.where(mask, np.nan, values)


def _predict_deviations(fitted: SignalFit) -> Array:
    """Return the noise deviations, raised to the size of the errors at held-out entries.

    An entry that was left out has such an error even if it is no outlier. Where the spectrum of
    the signal decays into the noise, it far exceeds the noise, but not the signal's variation.
    """
    noise = fitted.noise
    level = max(fitted.prediction_error, noise.sigma or 0)
    deviations = np.asarray(noise.modulation * (noise.scales * level), fitted.signal.dtype)
    return np.minimum(deviations, np.maximum(fitted.deviations, fitted.signal.std()))


def _has_structure(fitted: SignalFit) -> bool:
    noise_power = np.mean(np.square(fitted.deviations))
    return bool(fitted.members and fitted.signal.var() >= _OPTIONS.min_signal_power * noise_power)


def _alternate(
    context: RecoveryContext,
    fitted: SignalFit,
    values: Array,
    deviations: Array,
    outliers: Outliers,
    threshold: float,
) -> tuple[SignalFit, Outliers]:
    """Return the fit and the outliers once they agree. `fitted` is without `outliers`."""
    mask, has_lines = outliers.merge_masks(), outliers.line_mask is not None
    for refit_count in range(_OPTIONS.max_refit_count + 1):
        scores = values - fitted.signal
        scores /= deviations
        np.copyto(scores, 0, where=np.isnan(scores))
        line_mask = find_lines(scores, fitted.signal, threshold) if has_lines else None
        outliers = Outliers(np.abs(scores) > threshold, line_mask, None, outliers.stuck_mask)
        previous_mask, mask = mask, outliers.merge_masks()
        change_power = np.square(scores[mask != previous_mask], dtype=float).sum() / scores.size
        if change_power <= _OPTIONS.max_change_power or refit_count == _OPTIONS.max_refit_count:
            break
        del scores
        context.report_progress("refitting without the outliers")
        fitted = fitted.update(_remove_entries(values, mask))
    return fitted, outliers


def refit_without_outliers(
    context: RecoveryContext,
    domain: Domain,
    values: Array,
    first: FirstOutliers,
    threshold: float,
) -> Decomposition:
    """Fit the ensemble to `values` without the `first` outliers, and alternate from there."""
    outliers, values_dtype, dtype = first.outliers, values.dtype, first.min_deviations.dtype
    inliers = _remove_entries(values, outliers.merge_masks())
    prepared = prepare_data(dataclasses.replace(context, ordered=()), domain, inliers, True)
    del inliers
    coordinates = {k: c[domain.slices[k].kept] for k, c in first.coordinates.items()}
    problem = dataclasses.replace(
        prepared.problem, values=prepared.problem.values.astype(dtype), coordinates=coordinates
    )
    prepared = dataclasses.replace(prepared, problem=problem)
    standardizer, noise = prepared.standardizer, create_known_noise(prepared, context.sigma)
    candidates = list_candidates(context, Overlapped(), 0)
    may_whiten = context.noise_mode is not None or not first.has_sharp_features
    estimator = SignalEstimator(
        context, candidates, noise, may_whiten=may_whiten, ignored_mask=find_ignored_entries(domain)
    )
    fitted = fit_if_rare_counts(context, prepared, candidates) if context.sigma is None else None
    fitted = fitted or estimator.fit(problem)
    del prepared, problem
    unit = np.asarray(standardizer.scale_factor * standardizer.slice_scales, values.dtype)
    min_deviations = first.min_deviations * (first.unit / unit).astype(dtype)
    deviations = np.maximum(_predict_deviations(fitted), min_deviations)
    if has_structure := _has_structure(fitted):
        context.notes += [*fitted.noise.notes, fitted.description]
        with np.errstate(over="ignore"):  # a gross outlier may become infinite
            values = standardizer.transform(values).astype(dtype, copy=False)
            fitted, outliers = _alternate(context, fitted, values, deviations, outliers, threshold)
    signal = standardizer.inverse_transform(fitted.signal.astype(values_dtype, copy=False))
    sigma = np.asarray(fitted.deviations * unit)
    return Decomposition(signal, sigma, deviations * unit, outliers, fitted.ranks, has_structure)
