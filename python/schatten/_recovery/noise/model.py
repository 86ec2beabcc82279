"""The covariance of the noise, and the linear map that whitens it without raising any rank."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..._core import compute_mode_product
from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array

# Of the mean power. Whitening would otherwise amplify model errors where there is no noise.
MIN_RELATIVE_POWER = 0.1
_EQUALIZATION_SWEEPS = 4  # of Sinkhorn's iteration, after which slices agree to about 1%


def transform_cosine(tensor: Array, mode: int) -> Array:
    """Return the orthonormal DCT-II of `tensor` along `mode`."""
    from scipy import fft

    return np.asarray(fft.dct(tensor, axis=mode, norm="ortho"))


def compute_spectrum_correlation(spectrum: Array) -> float:
    """Return the correlation of adjacent entries of noise with the DCT power `spectrum`."""
    frequencies = np.pi * (np.arange(len(spectrum)) + 0.5) / len(spectrum)
    return float(np.mean(spectrum * np.cos(frequencies)))


def _filter_mode(tensor: Array, gains: Array, mode: int, thread_count: int) -> Array:
    """Multiply the DCT coefficients of `tensor` along `mode` by `gains`."""
    from scipy import fft

    if not isinstance(tensor, np.ndarray):  # a fibre may span several processes
        basis = transform_cosine(np.eye(len(gains)), 0)
        return compute_mode_product(tensor, (basis.T * gains) @ basis, mode, thread_count)
    coefficients = transform_cosine(tensor, mode)
    coefficients *= np.expand_dims(gains, get_other_modes(tensor.ndim, mode))
    return np.asarray(fft.idct(coefficients, axis=mode, norm="ortho", overwrite_x=True))


def multiply_entries(tensor: Array, factors: float | Array) -> Array:
    """Return ``tensor * factors`` in the dtype of `tensor`, or `tensor` itself for a scalar 1."""
    if np.ndim(factors) == 0:
        return tensor if factors == 1 else tensor * float(factors)
    return tensor * np.asanyarray(factors, tensor.dtype)  # type: ignore[no-any-return]


def compute_separable_scales(sigma: Array) -> Array:
    """Return the outer product of one vector per mode that is nearest to `sigma` in logarithm.

    Only such a scaling preserves the ranks. Its geometric mean is 1.
    """
    logs = np.log(sigma)
    effects = (logs.mean(get_other_modes(logs.ndim, k), keepdims=True) for k in range(logs.ndim))
    return np.asarray(np.exp(sum(effects) - logs.ndim * logs.mean()))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Noise whose standard deviation is ``sigma * scales * modulation``, correlated by `spectra`.

    The default is white noise of unknown level.
    """

    sigma: float | None = None
    """The RMS of the noise after division by `scales`."""
    scales: float | Array = 1.0
    """An outer product of one vector per mode, which broadcasts against the data."""
    spectra: Mapping[int, Array] = field(default_factory=dict)
    """For each correlated mode, the power of each DCT coefficient, with mean 1."""
    modulation: float | Array = 1.0
    """The dependence on the signal level and on the position, with mean square 1. Dividing by it
    would raise the ranks, so only the risk estimate uses it."""
    modulation_notes: tuple[str, ...] = ()
    """A sentence of the summary for each term of `modulation`."""

    @property
    def notes(self) -> list[str]:
        """A sentence of the summary for each term."""
        notes = [
            f"The noise has a correlation of {compute_spectrum_correlation(spectrum):.2f} between "
            f"adjacent slices of mode {k}."
            for k, spectrum in self.spectra.items()
        ]
        if modes := [f"mode {k}" for k, length in enumerate(np.shape(self.scales)) if length > 1]:
            notes.append(
                f"The noise differs along {' and along '.join(modes)}, so slices were scaled."
            )
        return [*notes, *self.modulation_notes]

    @property
    def is_white(self) -> bool:
        """Whether `whiten` is the identity."""
        return np.ndim(self.scales) == 0 and not self.spectra

    def compute_deviations(self) -> float | Array:
        """Return the standard deviation of each entry, in a shape that broadcasts."""
        assert self.sigma is not None
        return self.modulation * (self.sigma * self.scales)

    def equalize_slices(self) -> Self:
        """Return the same noise, with as much of `modulation` as possible moved into `scales`.

        The whitened noise then has the same mean variance in all slices, and so nearly the
        spectrum of white noise (Landa, Zhang and Kluger, 2022).
        """
        if isinstance(modulation := self.modulation, float):
            return self
        variances, scales = np.square(modulation), self.scales
        for k in [*range(modulation.ndim)] * _EQUALIZATION_SWEEPS:
            means = variances.mean(get_other_modes(modulation.ndim, k), float, keepdims=True)
            variances, scales = multiply_entries(variances, 1 / means), scales * np.sqrt(means)
        return dataclasses.replace(self, scales=scales, modulation=np.sqrt(variances))

    def whiten(self, values: Array, thread_count: int) -> Array:
        """Return `values` with uncorrelated noise of equal variance in all slices."""
        return self._filter(multiply_entries(values, 1 / self.scales), -0.5, thread_count)

    def correlate(self, whitened: Array, thread_count: int) -> Array:
        """Invert the decorrelation of `whiten`, but not its scaling."""
        return self._filter(whitened, 0.5, thread_count)

    def restore(self, whitened: Array, thread_count: int) -> Array:
        """Invert `whiten`. The result may alias `whitened`."""
        return multiply_entries(self.correlate(whitened, thread_count), self.scales)

    def _filter(self, tensor: Array, exponent: float, thread_count: int) -> Array:
        for mode, spectrum in self.spectra.items():
            gains = np.maximum(spectrum, MIN_RELATIVE_POWER) ** exponent
            tensor = _filter_mode(tensor, gains, mode, thread_count)
        return tensor
