"""Least-squares Tucker fits, which have no shrinkage bias, and their comparison with the noise."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core import (
    FactorData,
    StoppingCriteria,
    compute_gram_matrix,
    compute_mode_product,
    decompose_tucker_at_ranks,
)
from .._model_selection.noise_level import compute_spectrum, count_fitted_values
from .._model_selection.options import NOISE_LEVEL
from .._model_selection.slices import get_other_modes
from .._validation.arrays import Array


@dataclass(frozen=True)
class TuckerOptions:
    """Settings of Tucker fits, and the margins by which a fit stands out from the noise."""

    max_sweeps: int = 10
    """HOOI sweeps without missing entries, where the HOSVD start is already close."""
    tol: float = 1e-5
    """Relative decrease in the error that ends those sweeps."""
    min_noise_margin: float = 3
    """Noise edges. If the weakest direction is stronger, the spectrum ends at these ranks."""
    max_shrinkage_gain: float = 0.02
    """Fraction of the squared error. A smaller gain does not justify another model."""


_OPTIONS = TuckerOptions()


def count_tucker_parameters(shape: Sequence[int], ranks: Sequence[int]) -> int:
    """Return the degrees of freedom of a Tucker model with orthonormal factors."""
    return math.prod(ranks) + sum(r * (n - r) for r, n in zip(ranks, shape, strict=True))


@dataclass(frozen=True)
class TuckerFit:
    """A core and orthonormal factors. The core may be a distributed array."""

    core: Array
    factors: list[Array]
    thread_count: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(self.core.shape)

    @functools.cached_property
    def _core_spectra(self) -> list[Array]:
        return [compute_spectrum(self.core, k, self.thread_count) for k in range(self.core.ndim)]

    def expand_core(self) -> Array:
        """Return the fitted tensor: the core times the factors."""
        tensor = self.core
        for k in np.argsort(np.divide(self.shape, self.ranks)).tolist():
            tensor = compute_mode_product(tensor, self.factors[k], k, self.thread_count)
        return tensor

    def estimate_projected_ranks(
        self, tensor: Array, sigma: float, modes: Sequence[int]
    ) -> tuple[int, ...]:
        """Count the directions above the noise after projecting on the other modes' factors.

        The projection removes most of the noise, and exposes directions that are too weak to
        detect in the full unfolding.
        """
        ranks = list(self.ranks)
        for k in modes:
            projection, other_modes = tensor, get_other_modes(tensor.ndim, k)
            for j in sorted(other_modes, key=lambda j: self.ranks[j] / tensor.shape[j]):
                projection = compute_mode_product(
                    projection, self.factors[j].T, j, self.thread_count
                )
            values = compute_spectrum(projection, k, self.thread_count)
            rank = count_fitted_values(values, projection.size, sigma, tensor.dtype)
            ranks[k] = max(rank, ranks[k])
        return tuple(ranks)

    def exceeds_noise_margin(self, sigma: float, modes: Sequence[int]) -> bool:
        """Return whether the ranks are low and the weakest directions are far above the noise.

        The spectrum of the signal then ends at these ranks instead of decaying into the noise.
        """
        for k in modes:
            n, rank = self.shape[k], self.ranks[k]
            noise_edge = sigma * (math.sqrt(n) + math.sqrt(self.core.size / rank))
            if rank == min(n, math.prod(self.shape) // n) >= NOISE_LEVEL.min_length_for_median:
                return False
            values = self._core_spectra[k]
            if values[-1] <= max(
                _OPTIONS.min_noise_margin * noise_edge, NOISE_LEVEL.fit_accuracy * values[0]
            ):
                return False
        return True

    def shrink_core(self, sigma: float) -> TuckerFit:
        """Return the fit with its weak directions shrunk, for noise of standard deviation `sigma`.

        Each direction has the factor that minimizes the squared error of its unfolding after the
        projection on the other modes' factors (Gavish and Donoho, 2017). A core entry takes the
        smallest factor of its directions, since a product would shrink a matrix twice.
        """
        weights = []
        for k, (n, rank) in enumerate(zip(self.shape, self.ranks, strict=True)):
            energies = np.diag(compute_gram_matrix(self.core, k, self.thread_count)).clip(1e-300)
            roots = math.sqrt(n), math.sqrt(self.core.size / rank)
            upper = np.maximum(energies - (sigma * (roots[0] + roots[1])) ** 2, 0) / energies
            lower = np.maximum(energies - (sigma * (roots[0] - roots[1])) ** 2, 0) / energies
            weights.append(np.sqrt(upper * lower).astype(self.core.dtype))
        core = self.core * functools.reduce(np.minimum.outer, weights)
        return TuckerFit(core, self.factors, self.thread_count)

    def is_shrinkage_negligible(self, sigma: float) -> bool:
        """Return whether Wiener shrinkage of the core would barely reduce the squared error.

        The gain of each core entry is its noise variance divided by its signal variance.
        """
        norm = float(np.linalg.norm(self._core_spectra[0]))
        mode_variances = [np.square(values / norm) for values in self._core_spectra]
        signal_variances = functools.reduce(np.multiply.outer, mode_variances)
        noise_variance = max((sigma / norm) ** 2, np.finfo(float).tiny)
        gain = np.sum(noise_variance / np.maximum(signal_variances, noise_variance))
        parameter_count = count_tucker_parameters(self.shape, self.ranks)
        return bool(gain <= _OPTIONS.max_shrinkage_gain * parameter_count)


def fit_tucker(
    tensor: Array, ranks: Sequence[int], thread_count: int, max_sweeps: int = _OPTIONS.max_sweeps
) -> TuckerFit:
    """Fit a tensor with no missing entry by HOOI from the HOSVD. A rank of 0 counts as 1."""
    data, stopping = (
        FactorData.from_array(tensor, None, thread_count),
        StoppingCriteria(max_sweeps, _OPTIONS.tol),
    )
    core, factors, *_ = decompose_tucker_at_ranks(
        data, [max(r, 1) for r in ranks], stopping, thread_count
    )
    return TuckerFit(core, factors, thread_count)
