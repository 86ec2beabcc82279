"""Noise with a stationary correlation along a mode.

A smooth signal is correlated too. What identifies noise is that it is the same in all weak
directions of another mode, the reference mode, whereas a signal decays from one to the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._core import compute_mode_product
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from .model import MIN_RELATIVE_POWER, NoiseModel, compute_spectrum_correlation, transform_cosine
from .subspaces import (
    choose_crop,
    count_strong_directions,
    decompose_mode,
    estimate_row_variances,
    is_elongated,
    is_wide,
    take_crop,
)


@dataclass(frozen=True)
class CorrelationOptions:
    """The test for correlated noise, and the resolution of its spectrum."""

    min_length: int = 8
    """Slices. A shorter mode has too few frequencies for a spectrum."""
    min_correlation: float = 0.2
    """Between adjacent entries. Ignoring a weaker correlation costs a few percent."""
    z_score: float = 4
    """Standard errors by which a correlation must differ from another value."""
    max_correlation_length: float = 8
    """The peak of the spectrum over its mean. A longer correlation is taken to be signal."""
    max_correlation_difference: float = 0.08
    """Between the two halves of a reference mode's weak directions, after whitening."""
    min_floor_ratio: float = 0.6
    """Of a reference mode's smallest variance to that of noise with its median variance."""
    max_rank_fraction: float = 0.15
    """Of the length of a nearly square reference mode, whose weak directions show no decay."""
    max_stop_band_power: float = 1e-3
    """Of the mean power. A frequency with less has no noise."""
    min_final_decay: float = 1.15
    """Of the power from the third quarter of the frequencies to the last. A spectrum that levels
    off is that of white noise plus a smooth signal. An AR(1) process of 0.2 has 1.18."""
    smoothing_fraction: float = 0.15
    """Of the frequencies, for a running median that removes the lines of a periodic signal."""
    round_count: int = 2
    """Estimates of the spectrum. Weak directions avoid its peak until it is nearly flat."""


_OPTIONS = CorrelationOptions()


def compute_adjacent_correlation(tensor: Array, mode: int) -> float:
    """Return the correlation of the entries of `tensor` that are adjacent along `mode`."""
    slices = np.moveaxis(tensor, mode, 0)
    power = np.mean(np.square(slices), dtype=float)
    return float(np.mean(slices[1:] * slices[:-1], dtype=float) / power) if power > 0 else 0


def is_correlated(tensor: Array, mode: int) -> bool:
    """Return whether `tensor` has a correlation along `mode` that is significant and matters."""
    min_correlation = max(_OPTIONS.min_correlation, _OPTIONS.z_score / math.sqrt(tensor.size))
    return tensor.shape[mode] >= _OPTIONS.min_length and (
        abs(compute_adjacent_correlation(tensor, mode)) > min_correlation
    )


def _find_reference_axes(crop: Array, mode: int, thread_count: int) -> dict[int, Array]:
    """Return the weaker half of the axes of each other mode in which they look like noise."""
    references = {}
    # Variances below this fraction of the largest are rounding errors of the Gram matrix.
    resolution = 100 * np.finfo(crop.dtype).eps
    for k, length in enumerate(crop.shape):
        if k == mode or length < 3 or not is_wide(crop.shape, k):
            continue
        variances, axes = decompose_mode(crop, k, thread_count)
        median = variances[(length - 1) // 2]
        # The lower Marchenko-Pastur edge, for columns of which every other one is redundant.
        edge = max(1 - math.sqrt(2 * length**2 / crop.size), 0) ** 2
        is_flat = variances[0] >= _OPTIONS.min_floor_ratio * edge * median
        if is_flat and variances[length // 4] > resolution * variances[-1]:
            references[k] = axes[: (length + 1) // 2]
    return references


def _project(crop: Array, references: dict[int, Array], thread_count: int) -> Array:
    for k, axes in references.items():
        crop = compute_mode_product(crop, axes, k, thread_count)
    return crop


def _estimate_spectrum(projection: Array, mode: int) -> Array:
    """Return the smoothed power of each DCT coefficient along `mode`, with mean 1."""
    from scipy import ndimage

    length = projection.shape[mode]
    rows = np.moveaxis(transform_cosine(projection, mode), mode, 0).reshape(length, -1)
    powers = estimate_row_variances(rows)
    if powers.min() < _OPTIONS.max_stop_band_power * powers.mean():
        # Band-limited noise has linearly dependent coefficients, which a regression predicts.
        powers = np.mean(np.square(rows), 1, float)
    width = 2 * round(_OPTIONS.smoothing_fraction * length / 2) + 1
    powers = ndimage.median_filter(powers, width, mode="mirror")
    powers = ndimage.uniform_filter1d(powers, width // 4 * 2 + 1, mode="mirror").clip(0)
    return np.asarray(powers / powers.mean()) if powers.any() else np.ones(length)


def _is_same_in_weak_directions(projection: Array, mode: int, reference_mode: int) -> bool:
    halves = np.array_split(projection, 2, reference_mode)
    weakest, others = (compute_adjacent_correlation(half, mode) for half in halves)
    sampling_error = 2 / math.sqrt(projection.size)
    return abs(weakest - others) < _OPTIONS.max_correlation_difference + 2 * sampling_error


def _is_low_rank_plus_white(tensor: Array, mode: int, thread_count: int) -> bool:
    rank = count_strong_directions(decompose_mode(tensor, mode, thread_count)[0], tensor)
    correlation = compute_spectrum_correlation(_estimate_spectrum(tensor, mode))
    is_low = rank < _OPTIONS.max_rank_fraction * tensor.shape[mode]
    return is_low and abs(correlation) < _OPTIONS.min_correlation / 2


def _levels_off(spectrum: Array) -> bool:
    third, last = (float(part.mean()) for part in np.array_split(spectrum, 4)[2:])
    is_flat = max(third, last) < _OPTIONS.min_final_decay * min(third, last)
    return is_flat and last > MIN_RELATIVE_POWER


def _fit_spectrum(crop: Array, mode: int, thread_count: int) -> tuple[Array, list[int]] | None:
    """Return the noise spectrum along `mode` and the reference modes, or None if it is flat."""
    references = _find_reference_axes(crop, mode, thread_count)
    # The weak directions of a nearly square unfolding avoid the peak of the spectrum.
    accurate_modes = [k for k in references if is_elongated(crop.shape, k)]
    if not references:
        return None
    for _ in range(_OPTIONS.round_count):
        projection = _project(crop, {k: references[k] for k in accurate_modes}, thread_count)
        if not is_correlated(projection, mode):
            return None
        spectrum = _estimate_spectrum(projection, mode)
        if (
            abs(compute_spectrum_correlation(spectrum)) < _OPTIONS.min_correlation
            or spectrum.max() > _OPTIONS.max_correlation_length
        ):
            return None
        whitened = NoiseModel(spectra={mode: spectrum}).whiten(crop, thread_count)
        for k, axes in references.items():
            references[k] = decompose_mode(whitened, k, thread_count)[1][: len(axes)]
    if accurate_modes:
        projection = _project(whitened, references, thread_count)
        is_noise = any(_is_same_in_weak_directions(projection, mode, k) for k in accurate_modes)
    else:
        is_noise = any(_is_low_rank_plus_white(whitened, k, thread_count) for k in references)
    return (spectrum, list(references)) if is_noise and not _levels_off(spectrum) else None


def estimate_spectra(tensor: Array, thread_count: int) -> dict[int, Array]:
    """Return the DCT power spectrum of each mode along which the noise is correlated."""
    spectra, reference_modes = {}, set[int]()
    for k, length in enumerate(tensor.shape):
        # A distributed tensor is filtered by a matrix, which is too large for a tall mode.
        can_filter = isinstance(tensor, np.ndarray) or is_wide(tensor.shape, k)
        if length < _OPTIONS.min_length or not can_filter:
            continue
        crop = take_crop(tensor, choose_crop(tensor.shape, k))
        if not is_wide(crop.shape, k) and is_elongated(crop.shape, k):
            # The other modes may have low rank only together.
            result = _fit_spectrum(np.moveaxis(crop, k, 0).reshape(length, -1), 0, thread_count)
            result = result and (result[0], list(get_other_modes(crop.ndim, k)))
        else:
            result = _fit_spectrum(crop, k, thread_count)
        if result is not None:
            spectra[k] = result[0]
            reference_modes.update(result[1])
    # A field that is correlated along every mode cannot be told from a signal.
    return spectra if reference_modes - set(spectra) else {}
