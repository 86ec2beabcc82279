"""The error model of a sparse estimate, tabulated by slice observation count and by key."""

import numpy as np

from ..._model_selection.error_model import compute_quantiles, fit_error_model
from ..._model_selection.error_tables import ErrorTable, SliceObservationCounts
from ..._model_selection.stacking import compute_rms
from ..._model_selection.standardization import SparseStandardizer
from ..._validation.arrays import Array
from ..calibration import compute_normal_quantiles, compute_spread
from ..ensemble import Ensemble
from .model import SparseModel

# The quantiles of the holdout at which the bins end. Errors change fastest at the extremes.
_EDGE_LEVELS = np.sin(np.linspace(0, np.pi / 2, 17)) ** 2
_MIN_WINDOW_SIZE = 200  # held-out entries, enough to estimate a 95% quantile


def _get_bin_values(edges: Array) -> Array:
    """Return a value for each bin of `numpy.searchsorted`: its midpoint, or else the last edge."""
    return np.asarray((np.r_[edges[:1], edges] + np.r_[edges, edges[-1:]]) / 2)


def _compute_quantiles_by_key(ratios: Array, keys: Array, bin_keys: Array) -> Array:
    """Return, for each of `bin_keys`, the quantiles of the `ratios` with the nearest `keys`.

    Their shape depends on the key too: where binary data are predicted to be 0, errors are rare.
    """
    order, count = np.argsort(keys), min(max(_MIN_WINDOW_SIZE, len(keys) // 16), len(keys))
    centres = (
        keys[order].searchsorted(bin_keys) + keys[order].searchsorted(bin_keys, "right")
    ) // 2
    starts = np.clip(centres - count // 2, 0, len(keys) - count)
    return np.array([compute_quantiles(ratios[order[s : s + count]]) for s in starts])


def _restore_units(errors: float | Array, standardizer: SparseStandardizer) -> float | Array:
    scaled: Array = errors * standardizer.scales
    return float(scaled[0]) if standardizer.mode is None else scaled


def tabulate_errors(
    model: SparseModel, support: SliceObservationCounts, ensemble: Ensemble, errors: Array
) -> tuple[float | Array, ErrorTable]:
    """Return the expected RMSE, by variable if units differ, and the table of error quantiles.

    `errors` are those of the stack at the held-out entries, in standardized units.
    """
    training, pieces = ensemble.validation.training, ensemble.validation.holdout
    standardizer, spread = model.standardizer, compute_spread(training)
    if len(errors) < 2 or training.holdout is None:
        table = ErrorTable(
            np.zeros(0), np.zeros(0), spread * compute_normal_quantiles()[None, None]
        )
        return _restore_units(spread, standardizer), table
    coords = np.column_stack(np.unravel_index(pieces.indices, training.shape))
    counts = support.compute_min_counts(coords) - 1  # the entry's slices were fitted without it
    count_edges = np.unique(np.r_[0, np.quantile(counts, _EDGE_LEVELS)])
    if standardizer.mode is None:
        keys = training.holdout.values + errors
        edges = np.unique(np.quantile(keys, _EDGE_LEVELS))
        key_edges, bin_keys = standardizer.inverse_transform(coords, edges), _get_bin_values(edges)
    else:
        keys, bin_keys = coords[:, standardizer.mode], np.arange(len(standardizer.scales))
        key_edges = bin_keys[:-1]
    covariates, bin_covariates = (
        -np.log(x + 0.5)[None] for x in (counts, _get_bin_values(count_edges))
    )
    error_model = fit_error_model(errors, covariates, pieces.count_independent_errors())
    sizes = np.abs(errors) * error_model.inflation
    ratios = sizes / np.exp(error_model.predict_log_errors(covariates))
    bin_errors = np.exp(error_model.predict_log_errors(bin_covariates))
    quantiles = bin_errors[:, None, None] * _compute_quantiles_by_key(ratios, keys, bin_keys)
    quantiles[0] = np.maximum(quantiles[0], spread * compute_normal_quantiles())  # empty slices
    table = ErrorTable(count_edges, key_edges, quantiles)
    if standardizer.mode is None:
        return _restore_units(compute_rms(sizes), standardizer), table
    rmses = [compute_rms(sizes[keys == v] if v in keys else sizes) for v in bin_keys]
    return _restore_units(np.array(rmses), standardizer), table
