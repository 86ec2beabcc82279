"""Stein's unbiased estimate of the squared error of denoisers and of their combinations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._core import compute_inner_product, create_random_signs
from .._validation.arrays import Array


@dataclass(frozen=True)
class SteinOptions:
    """The random perturbations that measure a denoiser's degrees of freedom."""

    probe_step: float = 0.05
    """Noise standard deviations. A fit responds linearly to a perturbation of this size."""
    probed_entry_count: int = 40_000
    """Entries over all probes. One probe measures d degrees of freedom to within sqrt(2 d), which
    is too coarse on a small tensor."""
    max_probe_count: int = 4
    """Probes for each denoiser. Each costs one fit."""


_OPTIONS = SteinOptions()


@dataclass(frozen=True)
class SteinRiskEstimator:
    """Estimates risks for `tensor`, whose noise is independent between entries."""

    tensor: Array
    sigma: float
    """The RMS of the noise."""
    modulation: float | Array
    """Each entry's standard deviation over `sigma`."""
    apply_metric: Callable[[Array], Array]
    """A linear map. The risk is the mean square of its image of the error."""
    seed: int
    thread_count: int

    def estimate_covariance(self, denoise: Callable[[Array], Array], estimate: Array) -> float:
        """Return the summed covariance of the noise with `estimate`, which is ``denoise(tensor)``.

        Under white noise that is ``sigma**2`` times the degrees of freedom.
        """
        options, covariances = _OPTIONS, []
        count = min(max(options.probed_entry_count // self.tensor.size, 1), options.max_probe_count)
        for index in range(count):
            response = denoise(self.tensor + self._draw_probe(index)) - estimate
            # Drawing the probe again saves keeping one more tensor in memory during the fit.
            response, probe = self.apply_metric(response), self._draw_probe(index)
            covariances.append(
                compute_inner_product(self.apply_metric(probe), response, self.thread_count)
            )
            del response, probe
        return float(np.mean(covariances)) / options.probe_step**2

    def compute_error_products(
        self, estimates: Sequence[Array], covariances: Sequence[float]
    ) -> Array:
        """Return the matrix P for which ``w @ P @ w`` is the risk of the stack with weights w.

        The last row and column belong to the data themselves. Where sampling errors make P
        indefinite, a constant is added, which has no effect on weights that sum to 1.
        """
        probe = self.apply_metric(self._draw_probe(0))
        noise_energy = (
            compute_inner_product(probe, probe, self.thread_count) / _OPTIONS.probe_step**2
        )
        del probe
        residuals = [self.apply_metric(self.tensor - estimate) for estimate in estimates]
        products = np.zeros((len(residuals) + 1,) * 2)
        for i, j in zip(*np.triu_indices(len(residuals)), strict=True):
            product = compute_inner_product(residuals[i], residuals[j], self.thread_count)
            products[i, j] = products[j, i] = product
        penalties = np.r_[covariances, noise_energy]
        products += penalties + penalties[:, None] - noise_energy
        shift, max_shift = 1e-6 * noise_energy, 10 * np.abs(products).max()
        while 0 < shift < max_shift and np.linalg.eigvalsh(products + shift)[0] < 0:
            shift *= 2
        return (products + shift) / self.tensor.size

    def _draw_probe(self, index: int) -> Array:
        seed = (self.seed * _OPTIONS.max_probe_count + index) % 2**64
        probe = create_random_signs(self.tensor, seed, self.thread_count)
        probe *= self.modulation
        probe *= _OPTIONS.probe_step * self.sigma
        return probe
