"""Stacking: the convex combination of candidate models with the lowest estimated error."""

import math
from collections.abc import Mapping

import numpy as np

from .._core import solve_nonnegative_least_squares
from .._validation.arrays import Array
from .options import STACKING


def compute_rms(values: Array) -> float:
    """Return the root mean square of `values`, or 0 if there are none."""
    if not values.size:
        return 0
    # Scaling keeps the squares in range, and a power of two adds no rounding error.
    scale_factor = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
    scaled_values = np.divide(values, scale_factor, dtype=float)
    return scale_factor * math.sqrt(np.mean(np.square(scaled_values)))


def is_gain_significant(gains: Array) -> bool:
    """Return whether the mean of the per-entry loss reductions `gains` is significantly above 0."""
    return bool(gains.mean() > STACKING.min_gain_z_score * gains.std() / math.sqrt(len(gains)))


def compute_stacking_weights(error_gram: Array) -> Array:
    """Minimize ``w @ error_gram @ w`` over nonnegative weights w that sum to 1."""
    norms = np.sqrt(np.diag(error_gram))
    if norms.min() == 0:
        return np.array(np.arange(len(norms)) == norms.argmin(), float)
    # Normalize each candidate's error, so that a nearly exact candidate is not lost in rounding.
    eigenvalues, eigenvectors = np.linalg.eigh(error_gram / np.outer(norms, norms))
    hessian = eigenvectors * np.maximum(eigenvalues, 1e-12) @ eigenvectors.T
    # A quadratic penalty on the sum of the weights changes only their scale.
    sums = norms.min() / norms
    weights: Array = solve_nonnegative_least_squares(hessian + np.outer(sums, sums), sums) / norms
    weights[weights < STACKING.min_weight * weights.sum()] = 0
    return weights / float(weights.sum())


def limit_piece_influence(errors: Array, labels: Array) -> Array:
    """Return `errors` with the columns of each dominant piece scaled down, alike in every row."""
    if not errors.size:
        return errors
    pieces = np.unique(labels, return_inverse=True)[1]
    squares = np.bincount(pieces, np.square(min(errors, key=compute_rms)))
    # Among few pieces, a few times the mean is ordinary.
    fraction, limit = max(STACKING.max_piece_fraction, 3 / len(squares)), np.inf
    for _ in range(6):  # the limit is a fraction of the limited total
        limit = fraction * np.minimum(squares, limit).sum()
    return errors * np.sqrt(limit / np.maximum(squares, limit))[pieces] if limit else errors


def choose_stacking_weights(errors: Array, predictions: Array | None = None) -> Array:
    """Return weights for the rows of `errors`, or row 0 unless they are significantly better.

    `predictions` has the candidates' values at entries to impute. A candidate that departs from
    the best one by more there than on the holdout has the excess added to its squared error.
    """
    baseline_weights = np.array(np.arange(len(errors)) == 0, float)
    if errors.shape[1] < 2:
        return baseline_weights
    error_gram = errors @ errors.T / errors.shape[1]
    if predictions is not None and predictions.size:
        best = np.diag(error_gram).argmin()
        actual, validated = (np.square(x - x[best]).mean(1) for x in (predictions, errors))
        error_gram += np.diag(np.maximum(actual - validated, 0))
    weights = compute_stacking_weights(error_gram)
    baseline, stacked = np.abs(errors[0]), np.abs(weights @ errors)
    # With heavy tails, a real gain is significant in absolute error but rarely in squared error.
    is_better = is_gain_significant(baseline**2 - stacked**2) or is_gain_significant(
        baseline - stacked
    )
    return (
        weights
        if is_better or 2 * compute_rms(stacked) < compute_rms(baseline)
        else baseline_weights
    )


def format_weights(weights: Mapping[str, float]) -> str:
    """Return the candidate names in order of decreasing weight, with percentages if several."""
    ranked = sorted(((w, name) for name, w in weights.items() if w >= 0.005), reverse=True)
    return ranked[0][1] if len(ranked) == 1 else ", ".join(f"{w:.0%} {name}" for w, name in ranked)
