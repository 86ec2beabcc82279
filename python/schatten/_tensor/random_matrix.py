"""The singular values of white noise, and tests that separate signal from them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._validation.arrays import Array


@dataclass(frozen=True)
class NoiseTestOptions:
    """Margins by which a singular value must exceed noise and rounding errors to be signal."""

    edge_margin: float = 1.7
    """In units of ``sigma * short_length ** (-1 / 6)``, the Tracy-Widom scale of the fluctuation
    of the largest singular value of noise. Noise seldom exceeds its edge by this margin."""
    rounding_margin: int = 16
    """In units of machine epsilon times the largest singular value."""


_OPTIONS = NoiseTestOptions()
_QUADRATURE_NODE_COUNT = 512


def compute_noise_edges(shape: Sequence[int]) -> Array:
    """Approximate the largest singular value of each unfolding of standard normal noise."""
    lengths = np.array(shape, float)
    edges: Array = np.sqrt(lengths) + np.sqrt(lengths.prod() / lengths)
    return edges


@functools.lru_cache(maxsize=256)
def _compute_marchenko_pastur_median(aspect_ratio: float) -> float:
    """Compute the median of the Marchenko-Pastur law with mean 1, by the midpoint rule."""
    angles = (np.arange(_QUADRATURE_NODE_COUNT) + 0.5) * np.pi / _QUADRATURE_NODE_COUNT
    eigenvalues = 1 + aspect_ratio - 2 * math.sqrt(aspect_ratio) * np.cos(angles)
    density = np.sin(angles) ** 2 / eigenvalues
    return float(np.interp(density.sum() / 2, density.cumsum() - density / 2, eigenvalues))


def estimate_sigma_from_median(values: Array, size: int) -> float:
    """Estimate the noise level from all singular `values` of an unfolding with `size` entries.

    The estimate is too high if the median singular value belongs to the signal.
    """
    long_length = size / len(values)
    median_eigenvalue = _compute_marchenko_pastur_median(len(values) / long_length)
    return float(np.median(values)) / math.sqrt(long_length * median_eigenvalue)


def count_values_above(values: Array, edge: float, dtype: np.dtype) -> int:
    """Count the descending singular `values` above both `edge` and the rounding of `dtype`."""
    rounding_error = _OPTIONS.rounding_margin * np.finfo(dtype).eps * values[0]
    return int(np.sum(values > max(edge, rounding_error)))


def count_values_above_noise(values: Array, size: int, sigma: float, dtype: np.dtype) -> int:
    """Count the singular `values` of an unfolding with `size` entries that exceed those of white
    noise with standard deviation `sigma`."""
    short_length = len(values)
    edge = math.sqrt(short_length) + math.sqrt(size / short_length)
    margin = _OPTIONS.edge_margin * short_length ** (-1 / 6)
    return count_values_above(values, sigma * (edge + margin), dtype)
