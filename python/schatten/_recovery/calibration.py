"""The expected error of each imputed entry of a dense tensor, from the errors on the holdout."""

import math
from dataclasses import dataclass

import numpy as np

from .._model_selection.error_covariates import MaskGeometry
from .._model_selection.error_model import fit_error_model
from .._model_selection.missing_patterns import Pieces
from .._model_selection.screening import sample_observed
from .._model_selection.slices import sum_slices
from .._model_selection.stacking import compute_rms
from .._validation.arrays import Array
from .candidates.base import FitProblem
from .domain import ModeSlices, impute_slices
from .ensemble import Ensemble, Validation, find_variables

_CHUNK_SIZE = 2**14  # entries whose covariates are in memory at once
# An entry is unsupported if it is this many times more isolated than the holdout.
_MAX_ISOLATION_RATIO = 3
_MAX_SAMPLED_SLICES = 64
_PRIOR_ERROR_COUNT = 4  # errors of average size that are added to those of each variable


@dataclass(frozen=True)
class EntryErrors:
    """Predicted errors in standardised units, with an item for each imputed entry."""

    log_errors: Array
    """The logarithm of the RMS error."""
    unsupported_mask: Array
    """True where too few held-out entries were as isolated, so that the error is unknown."""
    quantiles: Array
    """Of the absolute error divided by its RMS, at levels evenly spaced from 0 to 1."""

    def append_unsupported(self, count: int, error: float) -> EntryErrors:
        """Return these errors followed by those of `count` unsupported entries."""
        log_errors = np.pad(self.log_errors, (0, count), constant_values=math.log(error))
        unsupported_mask = np.pad(self.unsupported_mask, (0, count), constant_values=True)
        return EntryErrors(log_errors, unsupported_mask, self.quantiles)


def compute_spread(problem: FitProblem) -> float:
    """Return the standard deviation of the data, which is the error of an unsupported entry."""
    sample = sample_observed(problem.values)
    return compute_rms(sample - sample.mean(dtype=float)) or 1.0


class _CovariateSource:
    """Computes the covariates of entries that are missing in `problem`, from the fits of `fold`.

    None depends on the entry's own value, or the holdout would overstate how well it predicts.
    """

    def __init__(self, ensemble: Ensemble, fold: Validation, problem: FitProblem) -> None:
        self._ensemble, self._fold = ensemble, fold
        sample = sample_observed(ensemble.validation.training.values)
        self._levels = np.quantile(sample, [0, 0.5]).tolist()
        self.spread = compute_spread(ensemble.validation.training)
        self._error_scale = compute_rms(ensemble.compute_errors()) + 1e-9 * self.spread
        self._slice_spreads = _compute_log_slice_spreads(problem, self._levels[1], self.spread)
        self.geometry = MaskGeometry(
            ~problem.missing_mask, problem.coordinates, ensemble.local_weight > 0.5
        )

    def compute(self, entries: Pieces) -> tuple[Array, Array]:
        """Return all covariates and the isolation measures, with a column for each entry."""
        fits, fold = self._fold.fits.values(), self._fold
        coords = np.unravel_index(entries.indices, fold.training.shape)
        predictions = np.array([fit.tensor.take(entries.indices) for fit in fits])
        weights = self._ensemble.get_weights(entries).T.astype(predictions.dtype)
        stacked = np.vecdot(weights, predictions, axis=0)
        # Each fit's distance from the stack, in units of that fit's own error.
        fit_errors = [max(compute_rms(e), self._error_scale) for e in fold.errors]
        distances = (predictions - stacked) / np.array(fit_errors, predictions.dtype)[:, None]
        isolation, sparsity = self.geometry.compute_covariates(coords)
        covariates = [
            *isolation,
            *sparsity,
            np.log(entries.sizes) / 4,
            np.log(np.square(distances[1:]).sum(0) + 0.02 * len(fits)) / 2,
            *(np.log(np.abs(stacked - level) / self.spread + 0.05) for level in self._levels),
            *(spreads[c] for spreads, c in zip(self._slice_spreads, coords, strict=True)),
        ]
        stack = np.array(covariates, np.float32)
        return stack, stack[: len(isolation)]


def _compute_variable_factors(
    holdout: Pieces, errors: Array, shape: tuple[int, ...], mode: int | None
) -> tuple[Array, Array]:
    """Return the relative error size of each variable, and that of each held-out entry's variable.

    The latter is without the entry's own piece.
    """
    variables, count = (
        find_variables(holdout.indices, shape, mode),
        1 if mode is None else shape[mode],
    )
    if count == 1 or not errors.any():
        return np.ones(count), np.ones(len(errors))
    sizes = np.abs(errors) / np.abs(errors).mean()
    groups = np.unique(holdout.labels * count + variables, return_inverse=True)[1]
    sums, counts = (np.bincount(variables, w, count) + _PRIOR_ERROR_COUNT for w in (sizes, None))
    own_sums, own_counts = (np.bincount(groups, w)[groups] for w in (sizes, None))
    return sums / counts, (sums[variables] - own_sums) / (counts[variables] - own_counts)


def _compute_log_slice_spreads(problem: FitProblem, median: float, spread: float) -> list[Array]:
    """Return, for each mode, the logarithm of each slice's mean distance from `median`."""
    distances = np.subtract(problem.values, median, dtype=np.float32)
    np.abs(distances, out=distances)
    np.fmax(distances, 0, out=distances)
    spreads = []
    for mode, length in enumerate(distances.shape):
        counts = distances.size // length - sum_slices(problem.missing_mask, mode, int)
        spreads.append(np.log((sum_slices(distances, mode, float) / spread + 1) / (counts + 1)))
    return spreads


def predict_entry_errors(ensemble: Ensemble, problem: FitProblem) -> EntryErrors:
    """Return the errors to expect at the missing entries that `ensemble` was validated for."""
    missing, errors = ensemble.validation.missing, ensemble.compute_errors()
    parts = [_CovariateSource(ensemble, f, f.training).compute(f.holdout) for f in ensemble.folds]
    source = _CovariateSource(ensemble, ensemble.validation, problem)
    log_errors = np.full(len(missing.indices), math.log(source.spread), np.float32)
    unsupported_mask = np.zeros(len(log_errors), bool)
    if len(errors) < 2:
        return EntryErrors(log_errors, unsupported_mask, compute_normal_quantiles())
    covariates, isolation = map(np.hstack, zip(*parts, strict=True))
    holdout, mode = Pieces.concatenate(f.holdout for f in ensemble.folds), ensemble.variable_mode
    factors, holdout_factors = _compute_variable_factors(holdout, errors, problem.shape, mode)
    independent_count = sum(fold.holdout.count_independent_errors() for fold in ensemble.folds)
    covariates = np.vstack([covariates, 2 * np.log(holdout_factors)])
    prior_slopes = np.zeros(len(covariates))
    # The first covariate is the distance, with whose square root a random walk's error grows.
    prior_slopes[0] = ensemble.local_weight / 2
    model = fit_error_model(errors, covariates, independent_count, prior_slopes)
    limits = source.geometry.compute_isolation_limits(isolation) + math.log(_MAX_ISOLATION_RATIO)
    inflations = _compute_log_inflations(problem, ensemble.variable_mode)
    for start in range(0, len(log_errors), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        covariates, isolation = source.compute(entries := missing.select(chunk))
        variables = find_variables(entries.indices, problem.shape, ensemble.variable_mode)
        unsupported_mask[chunk] = (isolation > limits).any(0)
        predicted = model.predict_log_errors(
            np.vstack([covariates, 2 * np.log(factors)[variables]])
        )
        floors = np.where(unsupported_mask[chunk], log_errors[chunk], -np.inf)
        log_errors[chunk] = np.maximum(predicted + inflations[variables], floors)
    if len(log_errors) > problem.observed_count and missing.sizes.max() == 1:
        rms = compute_rms(np.exp(log_errors[:: 1 + len(log_errors) // _CHUNK_SIZE], dtype=float))
        log_errors += math.log(max(_bound_error(ensemble, independent_count) / (rms or 1), 1))
    return EntryErrors(log_errors, unsupported_mask, model.quantiles)


def _bound_error(ensemble: Ensemble, independent_count: int) -> float:
    """Return a lower bound on the RMSE: the baseline's, minus the stack's distance from it.

    Under a periodic mask, the fits can predict held-out entries and yet fall back to the baseline
    at the missing ones. The baseline's error is the same at both if the missing entries are
    scattered and the majority, so that they are no special part of the data.
    """
    sample, predictions = ensemble.validation.predict_sample()
    distances = np.vecdot(ensemble.get_weights(sample), predictions.T) - predictions[0]
    errors = np.concatenate([fold.errors[0] for fold in ensemble.folds])
    margin = 3 * np.abs(errors).std() / math.sqrt(independent_count)
    return float(compute_rms(errors) - margin - compute_rms(distances))


def _compute_log_inflations(problem: FitProblem, variable_mode: int | None) -> Array:
    """Return the logarithm of the factor by which each variable's held-out errors are too small.

    The n values that standardized a variable have variance 1, and a new one (n + 1) / (n - 3).
    """
    if variable_mode is None:
        return np.zeros(1)
    counts = sum_slices(~problem.missing_mask, variable_mode, float).clip(4)
    return np.asarray(np.log((counts + 1) / (counts - 3)) / 2)


def estimate_empty_slice_errors(
    slices: Array, mode: ModeSlices, coordinates: Array | None
) -> Array:
    """Return the RMS error of `impute_slices` at each empty slice, given the kept `slices`.

    Kept slices are imputed from the others in the same way. Along an ordered mode that error grows
    with the square root of the distance, as in a random walk, up to the spread of the slices.
    """
    sample = slices[:: -(-len(slices) // _MAX_SAMPLED_SLICES)]
    spread = compute_rms(sample - sample.mean(0)) or compute_rms(slices) or 1
    targets = np.flatnonzero(mode.empty_mask)
    if coordinates is None or len(slices) < 3:
        return np.full(len(targets), spread)
    positions = np.arange(1, len(slices) - 1, 2 * -(-len(slices) // _MAX_SAMPLED_SLICES))
    others = np.union1d(positions - 1, positions + 1)

    def compute_distances(indices: Array, kept: Array) -> Array:
        """Return the harmonic sum of the distances to the nearest kept slice on either side."""
        bounds = np.r_[-np.inf, coordinates[kept], np.inf]
        right = bounds.searchsorted(points := coordinates[indices])
        return np.asarray(1 / (1 / (points - bounds[right - 1]) + 1 / (bounds[right] - points)))

    imputed = impute_slices(slices[others], mode.kept[others], mode.kept[positions], coordinates)
    ratios = (
        compute_distances(targets, mode.kept)
        / compute_distances(mode.kept[positions], mode.kept[others]).mean()
    )
    errors = compute_rms(imputed - slices[positions]) * np.sqrt(ratios)
    return np.asarray(errors.clip(1e-9 * spread, math.sqrt(2) * spread))


def compute_normal_quantiles() -> Array:
    """Return quantiles of the absolute value of a standard normal variable."""
    from scipy.special import ndtri

    return np.asarray(ndtri(np.linspace(0.5, 0.9995, 201)))
