"""Selects the terms of the noise model that can be whitened, and estimates the noise level."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._core import compute_frobenius_norm
from ..._model_selection.noise_level import estimate_ranks_and_noise
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from ..candidates.base import FitProblem
from .correlation import estimate_spectra, is_correlated
from .model import NoiseModel, transform_cosine
from .slice_factors import estimate_slice_scales
from .subspaces import (
    choose_crop,
    compute_high_frequency_power,
    take_crop,
)


@dataclass(frozen=True)
class NoiseEstimationOptions:
    """The estimates of the noise level, and the check of a residual."""

    min_improvement: float = 0.07
    """Fraction by which high frequencies must give a lower level than singular values do."""
    min_passband_power: float = 0.5
    """Of the mean power, for a frequency of correlated noise to enter the noise level."""
    max_slice_power_ratio: float = 1.5
    """Of the most to the least noisy slice, beyond sampling, in a residual that counts as white."""
    z_score: float = 4
    """Standard errors allowed for sampling in each slice."""
    residual_crop_size: int = 2**15
    """Entries, which give a correlation to 0.006."""


_OPTIONS = NoiseEstimationOptions()


def is_residual_white(residual: Array) -> bool:
    """Return whether `residual` has equal power in all slices, and no correlation."""
    crop = take_crop(residual, choose_crop(residual.shape, None, _OPTIONS.residual_crop_size))
    squares = np.square(residual)
    for k, length in enumerate(residual.shape):
        powers = squares.sum(get_other_modes(residual.ndim, k))
        margin = math.exp(2 * _OPTIONS.z_score * math.sqrt(2 * length / residual.size))
        if powers.max() > _OPTIONS.max_slice_power_ratio * margin * powers.min():
            return False
        if is_correlated(crop, k):
            return False
    return True


def _keep_passbands(whitened: Array, spectra: Mapping[int, Array]) -> Array:
    """Return a crop's DCT coefficients at the frequencies that had noise before whitening."""
    longest = max(spectra, key=whitened.shape.__getitem__)
    crop = take_crop(whitened, choose_crop(whitened.shape, longest))
    for k, spectrum in spectra.items():
        powers = spectrum[np.arange(crop.shape[k]) * len(spectrum) // crop.shape[k]]
        crop = transform_cosine(crop, k).compress(powers > _OPTIONS.min_passband_power, k)
    return crop


def estimate_sigma(
    whitened: Array,
    noise: NoiseModel,
    modes: tuple[int, ...],
    thread_count: int,
    spectral_sigma: float | None = None,
) -> float:
    """Return the noise level of data without NaN that `noise` has whitened.

    The estimate from the median singular values, `spectral_sigma` if it is known, is too high for
    a signal without low rank. That from the highest frequencies replaces it if clearly lower.
    """
    if noise.spectra:
        passbands = _keep_passbands(whitened, noise.spectra)
        return estimate_ranks_and_noise(passbands, modes, thread_count).sigma
    sigma = spectral_sigma or estimate_ranks_and_noise(whitened, modes, thread_count).sigma
    crop = take_crop(whitened, choose_crop(whitened.shape))
    bound = math.sqrt(compute_high_frequency_power(crop))
    return bound if bound < (1 - _OPTIONS.min_improvement) * sigma else sigma


def has_structure(values: Array, sigma: float, problem: FitProblem) -> bool:
    """Return whether `values` vary by more than noise of level `sigma`, in total or in a mode."""
    centered = values - values.mean()
    if compute_frobenius_norm(centered, problem.thread_count) ** 2 > 2 * sigma**2 * values.size:
        return True
    ranks = estimate_ranks_and_noise(centered, problem.modes, problem.thread_count, sigma).ranks
    return any(ranks[k] for k in problem.modes)


def estimate_whitening(
    problem: FitProblem, noise_mode: int | None, observed_mask: Array | None
) -> NoiseModel:
    """Return the correlations and slice factors of the noise in `problem`, without its level.

    `problem` has no NaN; `observed_mask` is False where it is imputed.
    """
    tensor, thread_count = problem.values, problem.thread_count
    noise = NoiseModel(spectra=estimate_spectra(tensor, thread_count))
    whitened = noise.whiten(tensor, thread_count)
    if noise.spectra:
        sigma = estimate_sigma(whitened, noise, problem.modes, thread_count)
        if not has_structure(whitened, sigma, problem):  # so the correlation is the signal's
            noise, whitened = NoiseModel(), tensor
    modes = get_other_modes(tensor.ndim, *noise.spectra)
    scales = estimate_slice_scales(whitened, modes, noise_mode, observed_mask, thread_count)
    return NoiseModel(None, scales, noise.spectra)
