"""Estimates of the noise level and the Tucker ranks from the singular values of unfoldings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core import compute_leading_vectors as compute_native_leading_vectors
from .._core import compute_mode_product, compute_singular_values
from .._tensor.random_matrix import count_values_above_noise, estimate_sigma_from_median
from .._validation.arrays import Array
from .options import NOISE_LEVEL


@dataclass(frozen=True)
class RankNoiseEstimate:
    """The standard deviation of the noise, and the number of directions above it in each mode."""

    sigma: float
    ranks: tuple[int, ...]


def get_full_ranks(tensor: Array) -> tuple[int, ...]:
    """Return the largest rank that each unfolding of `tensor` can have."""
    return tuple(min(n, tensor.size // n) for n in tensor.shape)


def compute_spectrum(tensor: Array, mode: int, thread_count: int) -> Array:
    """Return the singular values of the unfolding along `mode`, in decreasing order."""
    tolerance = NOISE_LEVEL.spectrum_tolerance
    return np.array(compute_singular_values(tensor, mode, tolerance, thread_count))


def compute_leading_vectors(tensor: Array, mode: int, count: int, thread_count: int) -> Array:
    """Return the `count` leading left singular vectors of an unfolding, as columns."""
    if not count:
        return np.zeros((tensor.shape[mode], 0))
    return compute_native_leading_vectors(tensor, mode, count, thread_count)


def _compute_trailing_basis(tensor: Array, mode: int, first_index: int, thread_count: int) -> Array:
    """Return the left singular vectors from `first_index` on, as rows. `mode` must not be tall."""
    vectors = compute_leading_vectors(tensor, mode, tensor.shape[mode], thread_count)
    return vectors[:, first_index:].T


def _is_tall(tensor: Array, mode: int) -> bool:
    return bool(tensor.shape[mode] ** 2 > tensor.size)


def estimate_ranks_and_noise(
    tensor: Array, modes: Sequence[int], thread_count: int, known_sigma: float | None = None
) -> RankNoiseEstimate:
    """Estimate the noise level and the ranks in `modes` of a tensor with no missing entry.

    The median singular value of one unfolding counts signal that has low rank only in other modes
    as noise. The leading directions of each mode are therefore projected out in turn, and the
    lowest estimate is used.
    """
    spectra = [compute_spectrum(tensor, k, thread_count) for k in range(tensor.ndim)]
    median_sigmas = [estimate_sigma_from_median(values, tensor.size) for values in spectra]
    min_sigma, residual = min(median_sigmas), tensor
    for k in sorted(modes, key=median_sigmas.__getitem__):
        if _is_tall(residual, k):
            continue
        values = spectra[k] if residual is tensor else compute_spectrum(residual, k, thread_count)
        sigma = max(estimate_sigma_from_median(values, residual.size), known_sigma or 0)
        rank = count_values_above_noise(values, residual.size, sigma, tensor.dtype)
        sample_size = (residual.shape[k] - rank) * (residual.size // residual.shape[k] - rank)
        sigma = float(np.linalg.norm(values[rank:])) / math.sqrt(max(sample_size, 1))
        if sample_size < NOISE_LEVEL.reliable_noise_sample_size:
            is_far_lower = sigma < NOISE_LEVEL.small_sample_ratio * min_sigma
            if is_far_lower and sample_size >= NOISE_LEVEL.min_noise_sample_size:
                min_sigma = sigma
            break
        min_sigma = min(min_sigma, sigma)
        if rank:
            basis = _compute_trailing_basis(residual, k, rank, thread_count)
            residual = compute_mode_product(residual, basis, k, thread_count)
    sigma = min_sigma if known_sigma is None else known_sigma
    ranks = [len(values) for values in spectra]
    for k in modes:
        ranks[k] = count_values_above_noise(spectra[k], tensor.size, sigma, tensor.dtype)
    return RankNoiseEstimate(sigma, tuple(ranks))


def estimate_initial_ranks(
    tensor: Array, modes: Sequence[int], thread_count: int
) -> tuple[int, ...]:
    """Count the directions in `modes` that are too strong to be the error of an initial guess."""
    ranks = list(get_full_ranks(tensor))
    for k in modes:
        values = compute_spectrum(tensor, k, thread_count)
        sigma = NOISE_LEVEL.leading_edge_margin * estimate_sigma_from_median(values, tensor.size)
        signal_count = count_values_above_noise(values, tensor.size, sigma, tensor.dtype)
        leading_count = int(np.sum(values > NOISE_LEVEL.min_leading_ratio * values[0]))
        ranks[k] = max(min(signal_count, leading_count), 1)
    return tuple(ranks)


def count_fitted_values(values: Array, size: int, sigma: float, dtype: np.dtype) -> int:
    """Count the singular `values` above both noise of level `sigma` and the accuracy of a fit."""
    min_sigma = NOISE_LEVEL.fit_accuracy * values[0] / math.sqrt(size / len(values))
    return count_values_above_noise(values, size, max(sigma, min_sigma), dtype)


def find_last_drop(values: Array, min_ratio: float) -> int:
    """Return the last rank after which the singular `values` fall by `min_ratio`, or 0."""
    is_drop = values[:-1] > min_ratio * values[1:].clip(NOISE_LEVEL.fit_accuracy * values[:1])
    return int(np.flatnonzero(is_drop).max(initial=-1)) + 1
