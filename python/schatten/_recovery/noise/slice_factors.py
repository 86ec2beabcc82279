"""Noise levels that differ between the slices of a mode."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..._model_selection.slices import get_other_modes
from ..._validation.arrays import Array
from .model import multiply_entries
from .subspaces import (
    choose_crop,
    compute_high_frequency_power,
    estimate_row_variances,
    is_elongated,
    is_wide,
    project_on_weak_directions,
    take_crop,
    unfold_with_short_modes,
)


@dataclass(frozen=True)
class SliceFactorOptions:
    """The test for unequal slices, and the iteration that equalizes them."""

    min_spread: float = 0.15
    """The standard deviation of the logarithmic variances. Below it, weighting gains about 1%."""
    z_score: float = 4
    """Standard errors by which a spread must exceed that of sampling."""
    max_round_count: int = 4
    """Estimates of each mode. The noisiest slices perturb the directions of the other modes."""
    converged_spread: float = 0.1
    """The spread of a correction to the logarithmic variances that is not worth applying."""
    rounding_margin: float = 100
    """Machine epsilons of the largest entry. A lower noise level is rounding error."""
    min_observed_fraction: float = 0.05
    """Of a slice. With fewer entries it keeps the typical noise level."""


_OPTIONS = SliceFactorOptions()


def shrink_log_variances(logs: Array, sampling_variance: float) -> Array:
    """Return the part of `logs`, of any shape, that sampling errors do not explain, with mean 0.

    Each octave of DCT coefficients is shrunk by the James-Stein rule if it is significant. That
    keeps a smooth trend when single elements are too noisy, and needs no test for an order.
    """
    from scipy import fft, special

    coefficients = fft.dctn(logs - logs.mean(), norm="ortho")
    octaves = np.frexp(np.indices(logs.shape).max(0) // 2)[1]
    counts = np.bincount(octaves.ravel())
    energies = np.bincount(octaves.ravel(), coefficients.ravel() ** 2) / sampling_variance
    is_significant = energies > special.chdtri(counts, special.ndtr(-_OPTIONS.z_score))
    gains = is_significant * (1 - counts / np.maximum(energies, counts))
    return np.asarray(fft.idctn(coefficients * gains[octaves], norm="ortho"))


def _estimate_log_variances(
    crop: Array, mode: int, projected_modes: Collection[int], thread_count: int
) -> tuple[Array, float] | None:
    """Return the logarithmic noise variance of each slice, and the sampling variance of one.

    Return None if only rounding errors or signal remain after the projection.
    """
    length, longest = crop.shape[mode], int(np.argmax(crop.shape))
    if longest != mode and not is_wide(crop.shape, longest) and is_elongated(crop.shape, longest):
        # The regression then removes the signal, and does so better with all fibres as rows.
        projected_modes = [k for k in projected_modes if k == longest]
    elif crop.ndim == 2:  # the weak directions of one mode would be those of the other
        projected_modes = []
    projection = project_on_weak_directions(crop, projected_modes, thread_count)
    matrix = unfold_with_short_modes(projection, mode)
    variances = estimate_row_variances(matrix)
    floor = (_OPTIONS.rounding_margin * np.finfo(crop.dtype).eps * np.abs(crop).max()) ** 2
    if not floor < np.median(variances) < 2 * compute_high_frequency_power(crop):
        return None
    variances = np.where(variances > floor, variances, np.median(variances))
    # The regression about halves the degrees of freedom of a square matrix.
    sampling_variance = 2 * (1 + min(matrix.shape) / max(matrix.shape)) * length / projection.size
    return np.log(variances.reshape(length, -1).mean(1)), sampling_variance


def _correct_for_imputation(logs: Array, fractions: Array) -> tuple[Array, float]:
    """Return `logs` per observed entry, given observed `fractions`, and the correction's spread."""
    if not (is_observed := fractions > _OPTIONS.min_observed_fraction * fractions.max()).any():
        return np.zeros_like(logs), 0
    corrections = np.log(np.where(is_observed, fractions, 1))
    logs = np.where(is_observed, logs - corrections, np.median((logs - corrections)[is_observed]))
    return logs, float(corrections[is_observed].std())


@dataclass(frozen=True)
class _SliceTest:
    tensor: Array
    projected_modes: Collection[int]
    observed_mask: Array | None
    thread_count: int

    def find_correction(self, mode: int, scales: float | Array, is_accepted: bool) -> Array | None:
        """Return the logarithmic slice variances of ``tensor / scales``, unless they are equal."""
        shape = self.tensor.shape
        index, others = choose_crop(shape, mode), get_other_modes(len(shape), mode)
        crop = take_crop(self.tensor, index)
        if np.ndim(scales):
            crop = multiply_entries(crop, 1 / np.broadcast_to(scales, shape)[index])
        projected_modes = [k for k in others if k in self.projected_modes]
        result = _estimate_log_variances(crop, mode, projected_modes, self.thread_count)
        if result is None:
            return None
        logs, spread = result[0], 0.0
        if self.observed_mask is not None:
            logs, spread = _correct_for_imputation(logs, self.observed_mask[index].mean(others))
        logs = shrink_log_variances(logs, result[1])
        limit = _OPTIONS.converged_spread if is_accepted else _OPTIONS.min_spread + spread
        return np.expand_dims(logs, others) if logs.std() > limit else None


def estimate_slice_scales(
    tensor: Array,
    modes: Collection[int],
    required_mode: int | None,
    observed_mask: Array | None,
    thread_count: int,
) -> float | Array:
    """Return a product of factors for the slices of the modes in which the noise differs, or 1.

    Parameters
    ----------
    tensor
        Data without NaN.
    modes
        The modes along which the noise is uncorrelated.
    required_mode
        A mode that receives factors without a test.
    observed_mask
        False where `tensor` is imputed, and so has no noise.
    """
    test, accepted = _SliceTest(tensor, modes, observed_mask, thread_count), set[int]()
    scales: float | Array = 1.0
    if required_mode is not None:
        scales = np.ones([n if k == required_mode else 1 for k, n in enumerate(tensor.shape)])
        accepted.add(required_mode)
    for _ in range(_OPTIONS.max_round_count):
        corrections = {
            k: logs
            for k in sorted({*modes, *accepted})
            if tensor.shape[k] > 1
            and (logs := test.find_correction(k, scales, k in accepted)) is not None
        }
        if not corrections:
            break
        # A mode with very unequal slices distorts the tests of the others, so it comes first.
        largest = max(logs.std() for logs in corrections.values())
        accepted.update(k for k, logs in corrections.items() if 2 * logs.std() > largest)
        for k in sorted(accepted.intersection(corrections)):
            scales = scales * np.exp(corrections[k] / 2)
    return scales
