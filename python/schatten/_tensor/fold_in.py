"""Estimation of new slices of a result from a few of their entries.

A new slice has a Gaussian prior with the mean and covariance of the fitted slices. Its posterior
mean is then an affine combination of those, which requires only the entries of the result.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.memory import require_memory
from .._validation.arrays import Array, as_real_array, validate_entries
from .._validation.scalars import validate_positive
from .ranking import Predictor, create_score_function, get_result_shape
from .sparse_tensor import SparseTensor, as_sparse


@dataclass(frozen=True)
class FoldInOptions:
    """Tuning constants of `fold_in`."""

    max_slice_count: int = 512
    """Fitted slices from which the prior is estimated; several times any usual rank."""
    probe_count: int = 1024
    """Entries of each slice that reveal their linear dependence. It exceeds `max_slice_count`."""
    rounding_multiple: float = 10
    """Slices count as dependent within this multiple of the rounding error of their entries."""
    noise_decades: tuple[float, float] = (-8, 2)
    """The range of the noise deviation, as powers of 10 times the deviation of the prior."""
    noise_level_count: int = 81
    """Quadrature nodes in that range: 8 for each decade."""


_OPTIONS = FoldInOptions()


def as_observed_entries(data: Any) -> SparseTensor:
    """Return the observed entries of the sparse or dense `data`."""
    if (sparse := as_sparse(data)) is None:
        values = as_real_array(data, "data")
        validate_entries(values, ~np.isinf(values), "data", "each must be finite or NaN")
        is_observed = ~np.isnan(values)
        return SparseTensor(np.argwhere(is_observed), values[is_observed], values.shape)
    if sparse.absent == "zero":
        raise ValueError("data has absent='zero'; fold_in requires absent='missing'")
    return sparse


def evaluate_slices(score: Predictor, coords: Array, mode: int, slices: Array) -> Array:
    """Return the matrix whose entry (i, j) is at ``coords[i]`` with ``slices[j]`` in `mode`."""
    slice_coords, columns = coords.copy(), []
    for index in slices:
        slice_coords[:, mode] = index
        columns.append(score(slice_coords))
    return np.column_stack(columns)


def _draw_probes(entries: SparseTensor, mode: int, rng: np.random.Generator) -> Array:
    """Return coordinates in one slice: all of them, or random ones and some of `entries`."""
    shape, count = list(entries.shape), _OPTIONS.probe_count
    shape[mode] = 1
    if math.prod(shape) <= count:
        return np.argwhere(np.ones(shape))
    observed_coords = entries.coords[rng.choice(entries.nnz, min(entries.nnz, count), False)]
    return np.vstack([rng.integers(0, shape, (count, len(shape))), observed_coords])


def _select_basis(samples: Array, rounding_error: float) -> tuple[Array, Array]:
    """Return the indices of columns whose affine combinations give all columns of `samples`.

    The first is column 0. The second array has a row for each column of `samples`: its
    coefficients on the differences between the other selected columns and column 0.
    """
    import scipy.linalg

    triangle, pivots = scipy.linalg.qr(samples - samples[:, :1], mode="r", pivoting=True)
    threshold = _OPTIONS.rounding_multiple * rounding_error * math.sqrt(len(samples))
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > threshold)
    coefficients = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank])
    return np.r_[0, pivots[:rank]], coefficients.T[np.argsort(pivots)]


def _compute_posterior_mean(design: Array, residual: Array, sigmas: Array, prior: Array) -> Array:
    """Return the mean of standard normal x given ``residual = design @ x + noise``.

    The deviation of the noise is one of `sigmas`, with probabilities proportional to `prior`.
    """
    left, singular_values, right = np.linalg.svd(design, full_matrices=False)
    projection = left.T @ residual
    variances = singular_values**2 + sigmas[:, None] ** 2
    deviances = (
        (projection**2 / variances + np.log(variances)).sum(1)
        + np.square(residual - left @ projection).sum() / sigmas**2
        + 2 * (len(residual) - len(projection)) * np.log(sigmas)
    )
    weights = prior * np.exp((deviances.min() - deviances) / 2)
    gains = weights @ (singular_values / variances) / weights.sum()
    return np.asarray((gains * projection) @ right)


def _create_noise_prior(deviation: float, sigma: float | None) -> tuple[Array, Array]:
    """Return noise levels and their weights: `sigma`, or half-Cauchy with scale `deviation`."""
    ratios = np.logspace(*_OPTIONS.noise_decades, _OPTIONS.noise_level_count)
    if sigma is not None:
        return np.array([max(sigma, deviation * ratios[0])]), np.ones(1)
    return deviation * ratios, ratios / (1 + ratios**2)


def _validate_entries_shape(entries: SparseTensor, shape: tuple[int, ...], mode: int) -> None:
    if entries.ndim != len(shape) or any(
        entries.shape[k] != length for k, length in enumerate(shape) if k != mode
    ):
        raise ValueError(
            f"data has shape {entries.shape}; it must match the shape {shape} except in mode {mode}"
        )
    if not entries.nnz:
        raise ValueError("data has no observed entry; it must have at least one")


def fit_new_slices(result: Any, data: Any, mode: int, sigma: float | None) -> tuple[Array, Array]:
    """Return indices of slices of `result`, and their coefficients for each slice of `data`."""
    shape, entries = get_result_shape(result), as_observed_entries(data)
    _validate_entries_shape(entries, shape, mode)
    sigma = None if sigma is None else validate_positive(sigma, "sigma")
    score, rng = create_score_function(result), np.random.default_rng(0)
    slices = rng.choice(shape[mode], min(shape[mode], _OPTIONS.max_slice_count), replace=False)
    samples = evaluate_slices(score, _draw_probes(entries, mode, rng), mode, slices)
    if samples.dtype.kind == "c" or not np.isfinite(samples).all():
        raise ValueError("fold_in requires a result whose entries are real and finite")
    rounding_error, scale = np.finfo(samples.dtype).eps, float(np.abs(samples).max()) or 1
    samples = samples.astype(float) / scale
    basis, rows = _select_basis(samples, float(rounding_error))
    byte_count = 16 * len(basis) * (entries.nnz + entries.shape[mode])
    require_memory(byte_count, f"folding in data of shape {entries.shape}")

    mean_row = rows.mean(0)
    new_rows = np.tile(mean_row, (entries.shape[mode], 1))
    if len(basis) > 1:
        covariance_root = np.linalg.qr((rows - mean_row) / math.sqrt(len(rows)), mode="r")
        noise_prior = _create_noise_prior(math.sqrt(samples.var(1).mean()), sigma and sigma / scale)
        order = np.argsort(entries.coords[:, mode], kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(entries.coords[order, mode])) + 1):
            coords = entries.coords[group]
            values = evaluate_slices(score, coords, mode, slices[basis]).astype(float) / scale
            differences = values[:, 1:] - values[:, :1]
            residual = entries.values[group].astype(float) / scale - values[:, 0]
            update = _compute_posterior_mean(
                differences @ covariance_root.T, residual - differences @ mean_row, *noise_prior
            )
            new_rows[coords[0, mode]] += update @ covariance_root
    return slices[basis], np.column_stack([1 - new_rows.sum(1), new_rows])
