"""Moves tensors into and out of the form in which the core filters their patch groups."""

import math
from dataclasses import dataclass

import numpy as np

from ..._core import complete_patches, compute_mode_product, denoise_patches
from ..._validation.arrays import Array
from ..noise.model import NoiseModel
from ..noise.modulation import interpolate_cells
from ..outliers.shapes import sum_neighbourhoods
from .layout import PatchLayout, PatchSizes, pad_modes


@dataclass(frozen=True)
class FilterOptions:
    """The sizes of patches and groups, and the principal components that are kept."""

    coarse_weight: float = 0.5
    """At the lowest frequencies of an image, of the estimate at half its resolution. The noise
    there is wider than a patch."""
    max_separate_channel_count: int = 4
    """With more principal components, the second filter's patches span them all, and those below
    the noise are dropped."""
    joint_patch_size: int = 40
    """Entries of such a patch."""
    edge_margin: float = 1.02
    """Of a kept component's variance over the largest that noise has."""
    covariance_sample_size: int = 2**21
    """Entries."""
    max_completion_patch_size: int = 192
    """Entries in all channels of a patch of the imputation."""


_OPTIONS = FilterOptions()
# Doubling the overlap, the search or the group gains under 1%.
_IMAGE_SIZES = PatchSizes(pixel_count=52, overlap=3, search_size=1200, group_size=32)
# For thin patches, which have more groups for each pixel, and for many channels.
_REDUCED_SIZES = _IMAGE_SIZES._replace(overlap=1.5, search_size=512)
# Twice as large a group gains 2% at 2.5 times the cost.
_COMPLETION_SIZES = PatchSizes(pixel_count=64, overlap=1.8, search_size=256, group_size=16)


def _split_deviations(
    noise: NoiseModel, layout: PatchLayout, shape: tuple[int, ...]
) -> tuple[Array, Array | None]:
    """Return the deviation of each channel, and the relative variance of each pixel or None."""
    assert noise.sigma is not None
    factors = [np.array(f, ndmin=len(shape), copy=None) for f in (noise.scales, noise.modulation)]
    channel_modes, variances = layout.get_channel_modes(len(shape)), np.ones((1,) * len(shape), "f")
    deviations = np.full([n if k in channel_modes else 1 for k, n in enumerate(shape)], noise.sigma)
    for squares in map(np.square, factors):
        means = squares.mean(layout.spatial_modes, float, keepdims=True)
        deviations = deviations * np.sqrt(means)
        squares /= means
        variances = variances * squares.mean(channel_modes, np.float32, keepdims=True)
    spatial_shape = pad_modes(layout.get_spatial_shape(variances.shape))
    variances = layout.flatten_channels(variances).reshape(spatial_shape)
    return layout.flatten_channels(deviations).ravel(), variances if variances.size > 1 else None


def _find_components(pixels: Array, deviations: Array) -> tuple[Array, Array]:
    """Return the mean of the rows of `pixels`, and their principal axes after whitening."""
    sample = pixels[:: (pixels.size // _OPTIONS.covariance_sample_size) | 1]
    mean = sample.mean(0, float)
    sample = sample - mean.astype(sample.dtype)
    covariance = sample.T @ sample / len(sample) / deviations / deviations[:, None]
    variances, axes = np.linalg.eigh(covariance)
    edge = _OPTIONS.edge_margin * (1 + math.sqrt(len(mean) / len(sample))) ** 2
    count = max(int(np.count_nonzero(variances > edge)), _OPTIONS.max_separate_channel_count)
    return mean, axes[:, ::-1][:, :count]


def _halve_resolution(images: Array) -> Array:
    """Return the means of the blocks of 2 x 2 entries in the last two modes, if they vary."""
    for mode in (-1, -2):
        slices = np.moveaxis(images, mode, 0)
        halved = (slices[:-1:2] + slices[1::2]) / 2 if len(slices) > 1 else slices
        images = np.moveaxis(halved, 0, mode)
    return np.ascontiguousarray(images)


def _filter_components(
    noisy: Array,
    variances: Array | None,
    layout: PatchLayout,
    shape: tuple[int, ...],
    thread_count: int,
) -> Array:
    """Return the signal of the whitened principal components `noisy` of a tensor of `shape`."""
    has_many_channels, joint = len(noisy) > _OPTIONS.max_separate_channel_count, None
    sizes = _REDUCED_SIZES if has_many_channels or layout.is_thin else _IMAGE_SIZES
    if has_many_channels:
        pixel_count = _OPTIONS.joint_patch_size / len(noisy)
        joint = layout.create_geometry(shape, sizes._replace(pixel_count=pixel_count))
    geometry = layout.create_geometry(shape, sizes)
    signal = denoise_patches(noisy, variances, geometry, joint, thread_count)
    coarse_shape = [n // 2 if k in layout.spatial_modes else n for k, n in enumerate(shape)]
    if (
        has_many_channels
        or len(layout.spatial_modes) != 2
        or not layout.is_applicable(coarse_shape)
    ):
        return signal
    variances = np.full(1, 0.25, "f") if variances is None else _halve_resolution(variances) / 4
    geometry = layout.create_geometry(coarse_shape, sizes)
    changes = denoise_patches(_halve_resolution(noisy), variances, geometry, None, thread_count)
    changes -= _halve_resolution(signal)
    changes = sum_neighbourhoods(changes, (-2, -1)) * (_OPTIONS.coarse_weight / 9)
    for mode in (-1, -2):
        edges = 2 * np.arange(changes.shape[mode] + 1)
        changes = interpolate_cells(changes, signal.ndim + mode, edges, signal.shape[mode])
    signal += changes
    return signal


def denoise_by_patches(
    values: Array, layout: PatchLayout, noise: NoiseModel, thread_count: int
) -> Array:
    """Return the signal of `values`, which have no NaN, under `noise` without correlations."""
    shape, dtype = values.shape, values.dtype
    deviations, variances = _split_deviations(noise, layout, shape)
    pixels = layout.flatten_channels(values).reshape(-1, len(deviations))
    mean, axes = _find_components(pixels, deviations)
    analysis, count = axes.T / deviations, axes.shape[1]
    channels = np.empty((count, len(pixels)), np.float32)
    components = compute_mode_product(pixels, analysis, 1, thread_count)
    np.subtract(components.T, (analysis @ mean)[:, None], out=channels)
    del pixels, components

    channels = channels.reshape(count, *pad_modes(layout.get_spatial_shape(shape)))
    channels = _filter_components(channels, variances, layout, shape, thread_count)
    # A last component of ones adds the mean in the same pass.
    components = np.ones((channels[0].size, count + 1), dtype)
    components[:, :count] = channels.reshape(count, -1).T
    del channels
    synthesis = np.column_stack([axes * deviations[:, None], mean])
    pixels = compute_mode_product(components, synthesis, 1, thread_count)
    return np.ascontiguousarray(layout.restore_channels(pixels, shape))


class PatchImputer:
    """Improves the entries of `start` at `missing_mask`, in rounds."""

    def __init__(
        self, start: Array, missing_mask: Array, layout: PatchLayout, thread_count: int
    ) -> None:
        self._layout, self._shape, self._thread_count = layout, start.shape, thread_count
        self._channels = self._arrange(start, np.float32)
        self._missing_mask = self._arrange(missing_mask, bool)
        sizes = _COMPLETION_SIZES
        pixel_count = min(
            sizes.pixel_count, _OPTIONS.max_completion_patch_size / len(self._channels)
        )
        self._geometry = layout.create_geometry(
            start.shape, sizes._replace(pixel_count=pixel_count)
        )

    def _arrange(self, tensor: Array, dtype: type) -> Array:
        channels = np.moveaxis(self._layout.flatten_channels(tensor), -1, 0)
        return np.array(channels, dtype, order="C").reshape(-1, *pad_modes(channels.shape[1:]))

    @property
    def tensor(self) -> Array:
        """A float32 view of the current estimate, in the shape of the data."""
        return self._layout.restore_channels(np.moveaxis(self._channels, 0, -1), self._shape)

    def run_round(self, initial_error: float, final_error: float, iteration_count: int) -> None:
        """Match the patches, and filter them as if the error of the imputed entries fell."""
        complete_patches(
            self._channels,
            self._missing_mask,
            self._geometry,
            initial_error,
            final_error,
            iteration_count,
            self._thread_count,
        )
