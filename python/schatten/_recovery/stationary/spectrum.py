"""The spectrum of a stationary process: a mixture of Gaussians times a table, plus white noise.

The mixture has every decay from a power law to a Gaussian, at any anisotropy, and its nonnegative
weights keep it monotone however few the data. The table adds peaks and differences of channels.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..._validation.arrays import Array
from .basis import Basis, multiply_axes

_FLOOR_RATIO = 1.3  # to the floor, within which a variance differs from it by sampling error
_MIN_GAUSSIAN_VALUE = 1e-12  # below which products would be slow subnormal numbers
# The squared widths of the Gaussians, in steps, form this geometric sequence.
MIN_SQUARED_WIDTH, SQUARED_WIDTH_RATIO = 0.125, 2.5


def _compute_laplacian_eigenvalues(length: int) -> Array:
    return 4 * np.sin(np.pi / 2 / length * np.arange(length)) ** 2


@functools.lru_cache(16)
def _compute_gaussians(length: int, count: int) -> Array:
    """Return the (length, count) spectra of Gaussian covariances of about unit variance."""
    squared_widths = MIN_SQUARED_WIDTH * SQUARED_WIDTH_RATIO ** np.arange(count)
    spectra = np.exp(-np.outer(_compute_laplacian_eigenvalues(length), squared_widths))
    spectra[spectra < _MIN_GAUSSIAN_VALUE] = 0
    return np.asarray(spectra * np.sqrt(1 + 4 * np.pi * squared_widths), np.float32)


@functools.lru_cache(16)
def _compute_knot_weights(length: int, knot_count: int, is_ordered: bool) -> Array:
    """Return the (length, knot_count) weights of linear interpolation in the root of the index.

    The root puts more knots at low frequencies and leading components, where spectra are steep.
    """
    indices = np.arange(length)
    positions = np.sqrt(indices / (length if is_ordered else max(length - 1, 1))) * (knot_count - 1)
    positions = positions if is_ordered else np.minimum(positions, indices)
    distances = np.subtract.outer(positions, np.arange(knot_count), dtype=np.float32)
    return np.asarray(np.maximum(1 - abs(distances), 0))


@dataclass(frozen=True)
class Spectrum:
    """The variance of each coefficient in `basis`, for tiles of any size on the ordered axes."""

    basis: Basis
    mixture_weights: Array
    """With an axis of widths for each ordered axis. Each weights a product of Gaussians."""
    log_factors: Array
    """The logarithm of the table at its knots, with an axis for each channel and ordered axis."""
    white_variance: float
    """The constant term. The others may hold a part of the noise: see `estimate_noise_variance`."""

    def list_gaussians(self, shape: tuple[int, ...]) -> list[Array]:
        """Return the mixture's spectra on each ordered axis, for tiles of `shape`."""
        counts = self.mixture_weights.shape
        return list(map(_compute_gaussians, shape[-len(counts) :], counts, strict=True))

    def list_knot_weights(self, shape: tuple[int, ...]) -> list[Array]:
        """Return the table's interpolation matrix on each axis but the first."""
        return [
            _compute_knot_weights(n, self.log_factors.shape[k], k >= len(self.basis.components))
            for k, n in enumerate(shape[1:])
        ]

    def compute_mixture(self, shape: tuple[int, ...]) -> Array:
        """Return the mixture at the frequencies of tiles of `shape`."""
        return multiply_axes(self.mixture_weights, self.list_gaussians(shape))

    def compute_factors(self, shape: tuple[int, ...]) -> Array:
        """Return the table at the coefficients of a tile, for tiles of `shape`."""
        return np.asarray(np.exp(multiply_axes(self.log_factors, self.list_knot_weights(shape))))

    def compute_variances(self, shape: tuple[int, ...]) -> Array:
        """Return the variances for tiles of `shape`, with a first axis of length 1."""
        variances = self.compute_factors(shape)
        variances *= self.compute_mixture(shape)
        variances += self.white_variance
        # Each channel has a free offset of unit variance, since centring under a mask is inexact.
        point_count = math.prod(shape[-self.mixture_weights.ndim :])
        variances.reshape(-1, point_count, copy=False)[:, 0] += point_count
        return variances[None]

    def estimate_noise_variance(self, shape: tuple[int, ...]) -> float:
        """Return the limit of the spectrum's floor at infinite frequency, for tiles of `shape`.

        The floor itself would count the signal at the highest frequencies as noise, which for a
        random walk is a quarter of the variance of a step.
        """
        variances = self.compute_variances(shape).astype(float)
        floor = float(np.quantile(variances, 0.05))
        for _ in range(5):  # the quantile is biased by the sampling errors of the table
            floor = variances[variances <= _FLOOR_RATIO * floor].mean()
        is_near = variances <= _FLOOR_RATIO * floor
        lengths = shape[-self.mixture_weights.ndim :]
        laplacian = sum(np.ix_(*map(_compute_laplacian_eigenvalues, lengths)), max(lengths) ** -2.0)
        power_law = np.broadcast_to(laplacian, variances.shape)[is_near] ** (
            -(len(lengths) + 1) / 2
        )
        variances = variances[is_near]
        deviations = power_law - power_law.mean()
        slope = deviations @ variances / (deviations @ deviations or math.inf)
        intercept = variances.mean() - slope * power_law.mean()
        return float(min(max(intercept, self.white_variance), floor))
