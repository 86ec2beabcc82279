"""Noise variances that depend on the signal level or vary smoothly over the ordered modes."""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from .model import NoiseModel, multiply_entries
from .slice_factors import shrink_log_variances


@dataclass(frozen=True)
class ModulationOptions:
    """The sample of residuals, and the tests of the two terms."""

    sample_size: int = 2**15
    """Entries for the three coefficients of the quadratic."""
    min_gain: float = 0.01
    """Log-likelihood per entry: that of a standard deviation that varies by 10%."""
    min_total_gain: float = 25
    """Log-likelihood of the sample. It is far beyond chance, even with heavy tails."""
    min_relative_variance: float = 0.02
    """Of the mean variance, so that no entry appears to be free of noise."""
    max_squared_residual: float = 25
    """Variances. Larger squares are clipped, so that a few outliers do not shape the model."""
    iteration_count: int = 6
    """Of reweighted least squares."""
    min_cell_size: int = 64
    """Entries in a cell of the map, which give its standard deviation to 9%."""
    max_cell_count: int = 32
    """Along each ordered mode."""


_OPTIONS = ModulationOptions()
LEVEL_DEPENDENCE_NOTE = "The noise variance depends on the signal level."


def sample_entries(shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return the coordinates of evenly spread entries of a tensor of `shape`."""
    size = math.prod(shape)
    stride = max(size // _OPTIONS.sample_size, 1)
    while math.gcd(stride, size) > 1:  # a common factor would skip whole slices
        stride += 1
    return np.unravel_index(np.arange(0, size, stride), shape)


def _compute_loss(squares: Array, variances: float | Array) -> float:
    """Return the negative Gaussian log-likelihood per entry, with outliers clipped."""
    ratios = np.minimum(squares / variances, _OPTIONS.max_squared_residual)
    return float(np.mean(np.log(variances) + ratios)) / 2


def _fit_variances(squares: Array, features: Array, min_gain: float) -> tuple[Array, float]:
    """Fit a variance that is linear in the rows of `features` to `squares`, which have mean 1.

    Return its coefficients, and its gain in log-likelihood per entry over a constant variance.
    """
    variances: float | Array = 1.0
    for index in range(_OPTIONS.iteration_count):
        ratios = np.minimum(squares / variances, _OPTIONS.max_squared_residual)
        weighted = features / variances
        coefficients = np.linalg.lstsq(weighted @ weighted.T, weighted @ ratios)[0]
        predicted = np.maximum(coefficients @ features, _OPTIONS.min_relative_variance)
        if not index and predicted.var() < min_gain:  # the gain is about a quarter of this
            return coefficients, 0
        variances = np.sqrt(variances * predicted)  # the undamped iteration can oscillate
    constant = float(np.minimum(squares, _OPTIONS.max_squared_residual).mean())
    return coefficients, _compute_loss(squares, constant) - _compute_loss(squares, predicted)


def fit_level_dependence(noise: NoiseModel, values: Array, signal: Array) -> NoiseModel:
    """Return `noise` with a quadratic in `signal` as its modulation, if the residuals show one.

    The slice factors have absorbed a part of such a dependence. So the quadratic is tried both in
    place of them and as a factor on them, in the level relative to them.
    """
    index = sample_entries(values.shape)
    scales, levels = np.broadcast_to(noise.scales, values.shape)[index], signal[index].astype(float)
    squares = np.square((values[index] - levels) / scales)
    scales, levels, squares = (a[~np.isnan(squares)] for a in (scales, levels, squares))
    if not (len(squares) and squares.mean() > 0 and np.ptp(levels) > 0):
        return noise
    squares /= squares.mean()
    min_gain = max(_OPTIONS.min_gain, _OPTIONS.min_total_gain / len(squares))
    best_gain, best = min_gain, None
    for is_relative in (False, True) if np.ndim(noise.scales) else (False,):
        x, weights = (levels / scales, 1) if is_relative else (levels, scales**-2)
        center, spread = float(x.mean()), float(x.std()) or 1
        x = (x - center) / spread
        features = np.stack([x * x, x, np.ones(len(x))]) * weights
        coefficients, gain = _fit_variances(squares, features, min_gain)
        if gain > best_gain:
            best_gain, best = gain, (is_relative, center, spread, coefficients.tolist())
    if best is None:
        return noise
    is_relative, center, spread, (a, b, c) = best
    x = (multiply_entries(signal, 1 / noise.scales if is_relative else 1) - center) / spread
    variances = multiply_entries((a * x + b) * x + c, 1 if is_relative else noise.scales**-2)
    return modulate_noise(noise, variances, LEVEL_DEPENDENCE_NOTE)


def modulate_noise(noise: NoiseModel, variances: Array, note: str) -> NoiseModel:
    """Return `noise` with its variance multiplied by `variances`, at the same mean variance."""
    variances = variances * noise.modulation**2
    if not (mean := float(variances.mean())) > 0:
        return noise
    variances = np.maximum(variances, _OPTIONS.min_relative_variance * mean)
    modulation = np.sqrt(variances / float(variances.mean()))
    return dataclasses.replace(
        noise, modulation=modulation, modulation_notes=(*noise.modulation_notes, note)
    )


def _sum_over_cells(tensor: Array, edges: dict[int, Array]) -> Array:
    tensor = tensor.sum(get_other_modes(tensor.ndim, *edges), float, keepdims=True)
    for k, mode_edges in edges.items():
        tensor = np.add.reduceat(tensor, mode_edges[:-1], k)
    return tensor


def fit_variance_map(
    noise: NoiseModel, values: Array, signal: Array, ordered_modes: Collection[int]
) -> NoiseModel:
    """Return `noise` with a smooth map over `ordered_modes`, if the residuals show one."""
    cell_count = (values.size / _OPTIONS.min_cell_size) ** (1 / max(len(ordered_modes), 1))
    cell_count = min(int(cell_count), _OPTIONS.max_cell_count)
    if len(ordered_modes) < 2 or cell_count < 2:  # slice factors cover a single mode
        return noise
    edges = {
        k: np.linspace(0, values.shape[k], min(cell_count, values.shape[k]) + 1).astype(int)
        for k in ordered_modes
    }
    squares = multiply_entries(values - signal, 1 / (noise.scales * noise.modulation))
    np.square(squares, out=squares)
    counts = _sum_over_cells(~np.isnan(squares), edges)
    if not (power := float(np.nan_to_num(squares, copy=False).sum() / counts.sum())) > 0:
        return noise
    np.minimum(squares, _OPTIONS.max_squared_residual * power, out=squares)
    # One entry of the mean power keeps an empty cell finite.
    logs = np.log((_sum_over_cells(squares, edges) + power) / (counts + 1))
    fourth_moment = float(np.vdot(squares / power, squares) / power / counts.sum())
    logs = shrink_log_variances(logs, max(fourth_moment - 1, 2) / counts[counts > 0].mean())
    if logs.var() / 4 < _OPTIONS.min_gain:
        return noise
    for k, mode_edges in edges.items():
        logs = interpolate_cells(logs, k, mode_edges, values.shape[k])
    return modulate_noise(noise, np.exp(logs).astype(values.dtype), describe_variance_map(edges))


def interpolate_cells(cells: Array, mode: int, edges: Array, length: int) -> Array:
    """Interpolate `cells` linearly along `mode`, to `length` slices that `edges` divide."""
    centers = (edges[1:] + edges[:-1] - 1) / 2
    positions = np.interp(np.arange(length), centers, np.arange(len(centers)))
    fractions = np.expand_dims(positions % 1, get_other_modes(cells.ndim, mode)).astype(cells.dtype)
    steps = np.diff(cells, axis=mode, append=cells.dtype.type(0)).take(
        indices := positions.astype(int), mode
    )
    return np.asarray(cells.take(indices, mode) + fractions * steps, cells.dtype)


def describe_variance_map(modes: Collection[int]) -> str:
    return f"The noise varies smoothly over modes {tuple(sorted(modes))}."
