"""The noise of each channel and pixel of an image, from the powers of its blocks.

The estimates from singular values count the detail of an image as noise, and the residuals of a
global model vary with that detail.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._validation.arrays import Array
from ..noise.model import NoiseModel
from ..noise.modulation import LEVEL_DEPENDENCE_NOTE, describe_variance_map, interpolate_cells
from ..noise.subspaces import estimate_row_variances
from .block_powers import (
    MIN_RELATIVE_VARIANCE,
    BlockPowers,
    compute_bands,
    measure_blocks,
    smooth_powers,
    split_blocks,
)
from .layout import PatchLayout, divide_size
from .neighbours import compute_local_means


@dataclass(frozen=True)
class BlockNoiseOptions:
    """The blocks, and the evidence that a noise level for each channel or pixel needs."""

    many_channel_count: int = 5
    """From which the other channels predict the detail of one."""
    block_sizes: tuple[int, int] = (52, 27)
    """Pixels, for few channels and for many. Blocks of 8 x 8 would coincide with those whose high
    frequencies JPEG removes."""
    sample_size: int = 2**22
    """Entries, beyond which blocks are skipped."""
    min_channel_spreads: tuple[float, float] = (0.15, 0.06)
    """The standard deviation of the channels' log deviations beyond sampling, likewise."""
    channel_sample_size: int = 2**20
    """Coefficients from which many channels are regressed on each other."""
    range_margin: float = 1.3
    """On the range of the eigenvalues of noise, since it need not be the same in all blocks."""
    min_channel_power: float = 0.1
    """Of the weakest combination of few channels, over their mean. With less the channels may
    share their noise, as in a compressed photo."""
    smoothing_widths: tuple[float, ...] = (4, 2, 1, 0.5)
    """Blocks. The Gaussian kernels among which cross-validation chooses."""
    min_map_gain: float = 0.015
    """Log-likelihood per coefficient: that of a standard deviation that varies by 12%."""
    min_level_gain: float = 0.007
    """The same for a dependence on the signal level, of which the blocks show only a part."""
    texture_quantile: float = 0.1
    """Of a map that may be texture. It is taken as the uniform level of the noise."""


_OPTIONS = BlockNoiseOptions()


@dataclass(frozen=True)
class BlockNoise:
    """The noise model, and the index of the entry around which the data have the most detail."""

    noise: NoiseModel
    detail_centre: list[int]
    is_known: bool = False
    """Whether the caller gave the noise model."""


def _estimate_channel_variances(rows: Array, covariance: Array, sample_count: float) -> Array:
    """Return the relative variance of each channel's noise. They are 1 unless they differ."""
    variances = np.diag(covariance)
    if has_many := len(variances) >= _OPTIONS.many_channel_count:
        sample = rows[:, :: (rows.size // _OPTIONS.channel_sample_size) | 1]
        variances, sample_count = estimate_row_variances(sample), sample.shape[1]
    if not variances.all():  # a channel is a combination of the others
        return np.ones(len(variances))
    spread = np.log(variances).var() / 4 - 0.5 / max(sample_count - len(variances), 1)
    is_uniform = spread < _OPTIONS.min_channel_spreads[has_many] ** 2
    return np.ones(len(variances)) if is_uniform else variances / variances.mean()


def _separate_channels(bands: list[Array], fractions: Array) -> tuple[Array, Array]:
    """Return the channels' relative variances, and rows that whiten them and remove detail."""
    rows = bands[-1].reshape(len(bands[-1]), -1)
    count, sample_count = rows.shape[0], float(rows.shape[1])
    if count < _OPTIONS.many_channel_count:
        norms = np.linalg.norm(rows, axis=1)
        blocks = measure_blocks(bands, np.diag(norms.max() / norms), fractions)
        weights = blocks.weights / blocks.weights.max()
        rows = (bands[-1] * np.sqrt(weights, dtype=np.float32)[..., None]).reshape(count, -1)
        sample_count *= weights.mean() ** 2 / np.mean(weights**2)
    covariance = np.asarray(rows @ rows.T, float)
    variances = _estimate_channel_variances(rows, covariance, sample_count)
    scales, counts = variances**-0.5, np.arange(1, count + 1)
    eigenvalues, vectors = np.linalg.eigh(covariance * scales * scales[:, None])
    if count >= _OPTIONS.many_channel_count:
        # The most eigenvalues whose range is that of the Marchenko-Pastur law.
        widths = _OPTIONS.range_margin * 4 * np.sqrt(counts / sample_count)
        is_noise = eigenvalues - eigenvalues[0] <= widths * eigenvalues.cumsum() / counts
        count = int(counts[is_noise].max(initial=count // 4))
    elif (
        not blocks.is_confirmed or eigenvalues[0] > _OPTIONS.min_channel_power * eigenvalues.mean()
    ):
        count = (count + 1) // 2
    return variances, np.asarray(vectors[:, :count].T * scales, np.float32)


def _compute_loss(blocks: BlockPowers, variances: float | Array) -> float:
    """Return the negative Gaussian log-likelihood per coefficient."""
    losses = np.log(variances) + np.maximum(blocks.powers, 0) / variances
    return float(np.average(losses, weights=blocks.weights)) / 2


def _fit_level_line(blocks: BlockPowers, means: Array, variance: float) -> tuple[Array, float]:
    """Return the line that predicts the powers from the blocks' `means`, and its loss."""
    variances, design = np.full(means.shape, variance), np.vander(means.ravel(), 2)
    for _ in range(2):
        weighted = design.T * (blocks.weights / variances**2).ravel()
        line = np.linalg.lstsq(weighted @ design, weighted @ blocks.powers.ravel())[0]
        variances = np.maximum(np.polyval(line, means), 10 * MIN_RELATIVE_VARIANCE * variance)
    return line, _compute_loss(blocks, variances)


def _fit_pixel_variances(
    blocks: BlockPowers,
    means: Array | None,
    values: Array,
    layout: PatchLayout,
    grid: list[tuple[int, int]],
) -> tuple[Array, tuple[str, ...]]:
    """Return a constant, a smooth map or a function of the level, whichever predicts the blocks.

    `means` is None if the variance cannot depend on the level. `grid` has the side of a block
    and the step between sampled blocks in each spatial mode. The result has those modes.
    """
    variance = float(np.average(blocks.powers, weights=blocks.weights))
    constant_loss = _compute_loss(blocks, variance)
    maps = (smooth_powers(blocks.powers, blocks.weights, w) for w in _OPTIONS.smoothing_widths)
    map_loss, smoothed = min(
        ((_compute_loss(blocks, others), smoothed) for smoothed, others in maps), key=lambda p: p[0]
    )
    if means is not None:
        line, loss = _fit_level_line(blocks, means, variance)
        if loss < min(map_loss + _OPTIONS.min_level_gain, constant_loss - _OPTIONS.min_level_gain):
            image = layout.flatten_channels(values).mean(-1, np.float32)
            variances = (
                compute_local_means(image, range(image.ndim)) * line[0].item() + line[1].item()
            )
            return np.maximum(variances, MIN_RELATIVE_VARIANCE * variance), (LEVEL_DEPENDENCE_NOTE,)
    if map_loss > constant_loss - _OPTIONS.min_map_gain:
        return np.asarray(variance), ()
    variances = smoothed.astype(np.float32)
    for axis, (k, (side, step)) in enumerate(zip(layout.spatial_modes, grid, strict=True)):
        edges = side * (step * np.arange(variances.shape[axis] + 1) - (step - 1) / 2)
        variances = interpolate_cells(variances, axis, edges, values.shape[k])
    return variances, (describe_variance_map(layout.spatial_modes),)


def _find_detail_centre(
    details: Array, blocks: BlockPowers, shape: tuple[int, ...], layout: PatchLayout
) -> list[int]:
    from scipy import ndimage

    activity = np.log1p(np.einsum("c...f,c...f->...", details, details) / blocks.levels)
    activity = ndimage.gaussian_filter(activity * (blocks.weights > 0), 4)
    block, centre = np.unravel_index(activity.argmax(), activity.shape), [n // 2 for n in shape]
    for k, index, count in zip(layout.spatial_modes, block, activity.shape, strict=True):
        centre[k] = int((index + 0.5) * shape[k] / count)
    return centre


def estimate_block_noise(
    values: Array,
    layout: PatchLayout,
    missing_mask: Array | None = None,
    may_depend_on_level: bool = True,
) -> BlockNoise | None:
    """Return the noise of `values`, or None if a channel has none.

    The entries at `missing_mask` must be imputed without noise.
    """
    shape, has_many = (
        values.shape,
        layout.count_channels(values.shape) >= _OPTIONS.many_channel_count,
    )
    limits = [n // 2 for n in layout.get_spatial_shape(shape)]
    sides = divide_size(_OPTIONS.block_sizes[has_many], limits)
    counts = np.floor_divide(layout.get_spatial_shape(shape), sides)
    sampled = divide_size(counts.prod() * _OPTIONS.sample_size / values.size, counts.tolist())
    steps = np.round(counts / sampled).astype(int).tolist()
    bands = compute_bands(split_blocks(layout.flatten_channels(values), sides, steps), sides)
    fractions = np.ones(bands[0].shape[1:-1])
    if missing_mask is not None:
        fractions -= split_blocks(layout.flatten_channels(missing_mask), sides, steps).mean((0, -1))
    rows = bands[-1].reshape(len(bands[-1]), -1)
    if not np.vecdot(rows, rows).all() or np.count_nonzero(fractions > 0.5) < 2:
        return None
    channel_variances, axes = _separate_channels(bands, fractions)
    blocks = measure_blocks(bands, axes, fractions)
    means = bands[0].mean((0, -1)) / math.sqrt(math.prod(sides)) if may_depend_on_level else None
    centre = _find_detail_centre(bands[-2], blocks, shape, layout)
    del bands, rows
    variances, notes = _fit_pixel_variances(
        blocks, means, values, layout, list(zip(sides, steps, strict=True))
    )
    if not (has_many or len(axes) < len(channel_variances) or blocks.is_confirmed):
        variances, notes = np.asarray(np.quantile(variances, _OPTIONS.texture_quantile)), ()

    variance = float(variances.mean())
    scales: float | Array = 1.0
    modulation: float | Array = 1.0
    if np.ptp(channel_variances):
        channel_shape = [1 if k in layout.spatial_modes else n for k, n in enumerate(shape)]
        scales = layout.restore_channels(np.sqrt(channel_variances, dtype="f"), channel_shape)
    if notes:
        spatial_shape = [n if k in layout.spatial_modes else 1 for k, n in enumerate(shape)]
        modulation = layout.restore_channels(np.sqrt(variances / variance), spatial_shape)
    return BlockNoise(NoiseModel(math.sqrt(variance), scales, {}, modulation, notes), centre)
