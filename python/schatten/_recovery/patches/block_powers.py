"""The power of the noise in small blocks, from their highest frequencies."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..._validation.arrays import Array
from ..noise.model import transform_cosine


@dataclass(frozen=True)
class BlockPowerOptions:
    """The bands of a block, and what tells detail from noise."""

    band_edges: tuple[float, float] = (0.35, 0.75)
    """Fractions of the frequencies that divide them into low, middle and high ones."""
    max_detail_ratio: float = 1.2
    """Of a block's middle frequencies to the noise. With more, its weight falls."""
    level_width: float = 2
    """Blocks. Of the Gaussian kernel that gives the local level."""
    min_detail_covariance: float = 0.1
    """Between the powers at low and middle frequencies. With less, nothing leaks."""
    max_leakage: float = 0.5
    """Of the detail in the high frequencies, over that in the middle ones."""
    min_noise_share: float = 0.05
    """Of the power at the high frequencies, however much detail explains."""
    max_flat_ratio: float = 1.6
    """Between each band of a block and the local level, for the block to be only noise."""
    min_flat_share: float = 0.1
    """Of such blocks, in the half of the blocks that has the most noise."""
    prior_weight: float = 0.05
    """Of the overall level in each local mean, over the mean weight of a block."""


_OPTIONS = BlockPowerOptions()
MIN_RELATIVE_VARIANCE = 0.01  # of the mean variance, so that no pixel appears to be free of noise


@dataclass(frozen=True)
class BlockPowers:
    """Arrays with a value for each block."""

    powers: Array
    """Unbiased, so some may be negative."""
    weights: Array
    """1 for a block without detail."""
    levels: Array
    """A local mean of the power at the high frequencies."""
    is_confirmed: bool
    """Whether some blocks are only noise where `levels` is high. If not, it may be fine texture."""


def split_blocks(flattened: Array, sides: list[int], steps: list[int]) -> Array:
    """Return a float32 copy with the modes (channel, *block, pixel), of every `steps`-th block."""
    counts = [n // side for n, side in zip(flattened.shape, sides, strict=False)]
    whole = flattened[tuple(slice(c * side) for c, side in zip(counts, sides, strict=True))]
    blocks = whole.reshape(*np.column_stack([counts, sides]).ravel(), -1)
    blocks = blocks[*(part for step in steps for part in np.s_[::step, :])]
    counts = list(blocks.shape[:-1:2])
    blocks = blocks.transpose(-1, *range(0, blocks.ndim - 1, 2), *range(1, blocks.ndim - 1, 2))
    return np.array(blocks, np.float32, order="C").reshape(len(blocks), *counts, -1)


def compute_bands(blocks: Array, sides: list[int]) -> list[Array]:
    """Return the DCT coefficients of `blocks`: the first, and low, middle and high frequencies."""
    basis = functools.reduce(np.kron, [transform_cosine(np.eye(side), 0) for side in sides])
    # An edge has low frequencies along itself, so the product separates it best from noise.
    frequencies = functools.reduce(np.kron, [np.arange(side) + 0.5 for side in sides])
    basis = basis[np.argsort(frequencies, kind="stable")].astype(np.float32)
    bands = np.split(basis, [1, *(math.ceil(edge * len(basis)) for edge in _OPTIONS.band_edges)])
    rows = blocks.reshape(-1, len(basis))
    return [(rows @ band.T).reshape(*blocks.shape[:-1], -1) for band in bands]


def smooth_powers(powers: Array, weights: Array, width: float) -> tuple[Array, Array]:
    """Return the local weighted means of `powers`, with and without each block itself."""
    from scipy import ndimage

    mean, prior_weight = np.average(powers, weights=weights), _OPTIONS.prior_weight * weights.mean()
    sums, totals = (
        ndimage.gaussian_filter(x, width, mode="constant") for x in (powers * weights, weights)
    )
    sums, totals = sums + prior_weight * mean, totals + prior_weight
    own_weights = weights * ndimage.gaussian_filter([1.0], width, mode="constant") ** powers.ndim
    floor = MIN_RELATIVE_VARIANCE * mean
    others = (sums - own_weights * powers) / (totals - own_weights)
    return np.maximum(sums / totals, floor), np.maximum(others, floor)


def measure_blocks(bands: list[Array], axes: Array, fractions: Array) -> BlockPowers:
    """Return the power of the noise along `axes` of the channels, from the last three `bands`.

    `fractions` of the blocks are observed. The middle frequencies show the detail that leaks into
    the high ones, and their noise is independent.
    """

    def compute_powers(band: Array) -> Array:
        rows = (axes @ band.reshape(len(band), -1)).reshape(len(axes), fractions.size, -1)
        sums = np.einsum("cbf,cbf->b", rows, rows).reshape(fractions.shape)
        counts = rows.size / fractions.size * np.maximum(fractions, 0.5)
        return np.asarray(sums / counts + np.finfo(np.float32).tiny)

    contrasts, details, powers = map(compute_powers, bands[-3:])
    is_used = fractions > 0.5
    levels = smooth_powers(powers, is_used * 1.0, _OPTIONS.level_width)[0]
    weights = is_used * np.minimum(_OPTIONS.max_detail_ratio * levels / details, 1) ** 4
    ratios = np.array([contrasts, details, powers])[:, is_used] / levels[is_used]
    # The low frequencies are an instrument, since errors of `details` would flatten a regression.
    _, detail_slope, slope = np.cov([np.log(ratios[0]), *ratios[1:]])[0]
    is_related = detail_slope > _OPTIONS.min_detail_covariance
    leakage = min(max(slope / detail_slope, 0), _OPTIONS.max_leakage) if is_related else 0
    corrected = (powers - leakage * details) / (1 - leakage)
    min_power = _OPTIONS.min_noise_share * np.average(powers, weights=weights)
    if np.average(corrected, weights=weights) < min_power:
        corrected = np.full_like(powers, min_power)
    ratios = ratios[:, levels[is_used] >= np.median(levels[is_used])]
    is_flat = (np.abs(np.log(ratios)) < math.log(_OPTIONS.max_flat_ratio)).all(0)
    return BlockPowers(corrected, weights, levels, bool(is_flat.mean() > _OPTIONS.min_flat_share))
