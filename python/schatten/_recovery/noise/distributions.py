"""Poisson counts and Rician magnitudes."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..._model_selection.slices import get_other_modes
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from .modulation import sample_entries


@dataclass(frozen=True)
class DistributionOptions:
    """The test for rare counts, and the table of the Rician mean."""

    min_zero_fraction: float = 0.05
    """Of the entries, as at a rate of 3. Larger counts need no model of their own."""
    dispersion_range: tuple[float, float] = (0.7, 1.3)
    """The squared residual over the rate. A fit absorbs a part of the noise, and has a bias."""
    max_rician_amplitude: float = 60
    """In units of sigma. Beyond it the bias is under 0.01 sigma."""
    table_length: int = 3001
    sigma_iteration_count: int = 8
    """Of a fixed-point iteration that gains at least a factor 2 each time."""
    slice_count: int = 4
    min_sigma_spread: float = 0.15
    """The standard deviation of the logarithm of a map of sigma. A flatter map is an error."""


_OPTIONS = DistributionOptions()


def may_be_rare_counts(sample: Array) -> bool:
    """Return whether `sample` has only nonnegative integers and NaN, with many zeros."""
    sample = sample[~np.isnan(sample)]
    return bool(
        _OPTIONS.min_zero_fraction * len(sample) < np.count_nonzero(sample == 0) < len(sample)
        and np.array_equal(sample, np.abs(np.round(sample)))
    )


def has_poisson_variance(counts: Array, rates: Array) -> bool:
    """Return whether the squared residuals match both the lower and the upper half of `rates`."""
    counts, rates = counts[~np.isnan(counts)], rates[~np.isnan(counts)]
    order = np.argsort(rates)
    middle = np.searchsorted(counts[order].cumsum(), counts.sum() / 2)
    low, high = _OPTIONS.dispersion_range
    return all(
        low * counts[half].sum() <= np.sum((counts - rates)[half] ** 2) <= high * counts[half].sum()
        for half in np.split(order, [middle])
    )


def compute_poisson_scales(counts: Array) -> Array:
    """Return the square root of the rank-one mean of `counts`, ignoring NaN.

    Dividing by it gives Poisson noise unit variance on average in every slice. Each slice's mean
    is shrunk towards the overall mean by as much as sampling explains, so none is 0.
    """
    observed_mask = ~np.isnan(counts)
    counts = np.where(observed_mask, counts, 0)
    mean = float(counts.sum(dtype=float) / observed_mask.sum()) or 1
    variances = np.full((1,) * counts.ndim, mean)
    for k in range(counts.ndim):
        others = get_other_modes(counts.ndim, k)
        totals = counts.sum(others, float, keepdims=True)
        expected = mean * np.maximum(observed_mask.sum(others, keepdims=True), 1)
        # The shape of a gamma prior on the slices' rates, by the method of moments.
        prior = 1 / max(float(np.mean((totals / expected - 1) ** 2 - 1 / expected)), 1e-6)
        variances = variances * (totals + max(prior, 1)) / (expected + max(prior, 1))
    return np.asarray(np.sqrt(variances))


@functools.cache
def _tabulate_rician_mean() -> tuple[Array, Array]:
    """Return amplitudes and the mean magnitudes that they produce, in units of sigma."""
    from scipy import special

    amplitudes = np.linspace(0, _OPTIONS.max_rician_amplitude, _OPTIONS.table_length)
    x = amplitudes**2 / 4
    means = math.sqrt(math.pi / 2) * ((1 + 2 * x) * special.i0e(x) + 2 * x * special.i1e(x))
    return amplitudes, means


def _compute_rician_variances(means: Array, sigma: float | Array) -> Array:
    """Return the variance of magnitudes with `means`, which is 0.43 to 1 times ``sigma**2``."""
    amplitudes, table_means = _tabulate_rician_mean()
    return np.asarray(np.interp(means / sigma, table_means, 2 + amplitudes**2 - table_means**2))


def estimate_rician_sigma(means: Array, deviations: float | Array) -> float | Array:
    """Return the sigma of the complex noise, given the magnitudes' `means` and `deviations`.

    It has the shape of `deviations` if they vary by more than the means explain.
    """
    index = sample_entries(means.shape)
    levels, spreads = (a[index] for a in np.broadcast_arrays(means, deviations))
    levels, spreads = levels[levels > 0], spreads[levels > 0]  # a zeroed background has no noise
    if not (sigma := (rms := compute_rms(spreads))):
        return 0
    for _ in range(_OPTIONS.sigma_iteration_count):
        sigma = rms / math.sqrt(_compute_rician_variances(levels, sigma).mean())
    if not (isinstance(deviations, np.ndarray) and isinstance(means, np.ndarray)):
        return sigma
    # A few slices stand for each mode along which the deviations are constant.
    axes = tuple(k for k, length in enumerate(deviations.shape) if length == 1)
    steps = [
        math.ceil(n / _OPTIONS.slice_count) if k in axes else 1 for k, n in enumerate(means.shape)
    ]
    sample, sigmas = means[*(slice(step // 2, None, step) for step in steps)], deviations
    for _ in range(_OPTIONS.sigma_iteration_count):
        sigmas = deviations / np.sqrt(
            _compute_rician_variances(sample, sigmas).mean(axes, keepdims=True)
        )
    logs = np.log(np.broadcast_to(sigmas, means.shape)[index][means[index] > 0])
    return sigmas if logs.std() > _OPTIONS.min_sigma_spread else sigma


def invert_rician_mean(means: Array, sigma: float | Array) -> Array:
    """Return the amplitudes whose magnitudes have `means` under complex noise of level `sigma`."""
    if not isinstance(means, np.ndarray):
        sigmas = (np.zeros_like(means) + sigma).local
        return means.with_local(invert_rician_mean(means.local, sigmas))
    if not np.all(sigma):
        return means
    amplitudes, table_means = _tabulate_rician_mean()
    ratios = means / sigma
    # The squared amplitude is nearly linear in the squared mean, even where the amplitude is 0.
    deficits = np.interp(ratios, table_means, table_means**2 - amplitudes**2)
    squares = np.maximum(ratios, 0) ** 2 - deficits
    return np.asarray(sigma * np.sqrt(np.maximum(squares, 0)), means.dtype)
