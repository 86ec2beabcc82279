"""Compares denoisers on a crop, by two copies of the data whose noise is uncorrelated.

For noise z with the covariance of the data's noise, ``data + a z`` is the input and
``data - z / a`` the target (Pang et al., 2021). Unlike Stein's estimate, this takes one fit of each
denoiser, and holds for discontinuous steps such as block matching.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._model_selection.noise_level import compute_spectrum
from ..._model_selection.stacking import compute_rms
from ..._validation.arrays import Array
from ..noise.model import NoiseModel
from ..noise.subspaces import Crop, choose_crop
from .filters import denoise_by_patches
from .layout import MAX_SPATIAL_MODE_COUNT, PatchLayout, divide_size


@dataclass(frozen=True)
class PatchValidationOptions:
    """The crop, and the noise that is added to it."""

    crop_size: int = 2**15
    """Entries, which give a difference of two risks to about 0.004 noise variances."""
    min_crop_pixel_count: int = 1600
    added_noise_ratio: float = 0.5
    """The factor a. It raises the noise of the input by 12%."""
    max_channel_count: int = 4
    """Of data in which an ordered mode may hold channels too, as the bands of a spectrum do."""


_OPTIONS = PatchValidationOptions()


def find_noise_layout(
    values: Array, ordered_modes: Sequence[int], thread_count: int
) -> PatchLayout:
    """Return the layout that has the most channels.

    Of three or more ordered modes, the one whose slices are the most dependent holds channels.
    """
    layout = PatchLayout(tuple(sorted(ordered_modes[:MAX_SPATIAL_MODE_COUNT])))
    modes = layout.spatial_modes
    if len(modes) < 3 or layout.count_channels(values.shape) > _OPTIONS.max_channel_count:
        return layout
    crop = values[choose_crop(values.shape, None, _OPTIONS.crop_size)]
    crop = crop - crop.mean()

    def compute_flatness(mode: int) -> float:
        spectrum = compute_spectrum(crop, mode, thread_count) + np.finfo(float).tiny
        return float(np.log(spectrum / compute_rms(spectrum)).mean())

    layouts = [
        PatchLayout(tuple(k for k in modes if k != mode))
        for mode in sorted(modes, key=compute_flatness)
    ]
    return next((other for other in layouts if other.is_applicable(values.shape)), layout)


def list_layouts(noise_layout: PatchLayout, ordered_modes: Sequence[int]) -> Iterator[PatchLayout]:
    """Yield `noise_layout` and, if there are three ordered modes, the layouts that span them."""
    yield noise_layout
    modes = tuple(sorted(ordered_modes[:MAX_SPATIAL_MODE_COUNT]))
    if modes != noise_layout.spatial_modes:
        yield PatchLayout(modes)
        for mode in modes:
            yield PatchLayout((mode, *(k for k in modes if k != mode)), is_thin=True)


def choose_patch_crop(
    shape: Sequence[int], spatial_modes: Sequence[int], centre: Sequence[int], size: int = 0
) -> Crop:
    """Return about `size` entries around `centre`, with all slices of the other modes."""
    channel_count = PatchLayout(tuple(spatial_modes)).count_channels(shape)
    pixel_count = max((size or _OPTIONS.crop_size) / channel_count, _OPTIONS.min_crop_pixel_count)
    lengths = divide_size(pixel_count, [shape[k] for k in spatial_modes])
    crop = [slice(0, n) for n in shape]
    for k, length in zip(spatial_modes, lengths, strict=True):
        start = min(max(centre[k] - length // 2, 0), shape[k] - length)
        crop[k] = slice(start, start + length)
    return tuple(crop)


def crop_noise(noise: NoiseModel, crop: Crop) -> NoiseModel:
    """Return the model of the noise in the entries at `crop`."""

    def crop_factor(factor: float | Array) -> float | Array:
        if not isinstance(factor, np.ndarray):
            return factor
        return factor[
            *(s if n > 1 else slice(None) for s, n in zip(crop, factor.shape, strict=True))
        ]

    scales, modulation = crop_factor(noise.scales), crop_factor(noise.modulation)
    return dataclasses.replace(noise, scales=scales, modulation=modulation)


@dataclass(frozen=True)
class DenoisingTrial:
    """An input with the noise `noise`, and a target whose noise is uncorrelated with it."""

    values: Array
    target: Array
    noise: NoiseModel

    @classmethod
    def create(cls, values: Array, noise: NoiseModel, seed: int) -> Self:
        """Return the trial for `values`, which have `noise`."""
        added = np.random.default_rng(seed).standard_normal(values.shape, np.float32)
        added *= noise.compute_deviations()
        values = values.astype(np.float32)
        ratio = _OPTIONS.added_noise_ratio
        noise = dataclasses.replace(noise, sigma=(noise.sigma or 0) * math.hypot(1, ratio))
        return cls(values + ratio * added, values - added / ratio, noise)

    def crop(self, crop: Crop) -> Self:
        values = np.ascontiguousarray(self.values[crop])
        return type(self)(values, self.target[crop], crop_noise(self.noise, crop))

    def compute_errors(self, estimate: Array) -> Array:
        """Return a vector whose mean square is the risk plus a constant, in channel deviations."""
        return np.asarray((estimate - self.target) / self.noise.scales, float).ravel()

    def choose_layout(
        self, layouts: Sequence[PatchLayout], thread_count: int
    ) -> tuple[PatchLayout, Crop, Array]:
        """Return the layout with the least risk, the crop on which they compete, and its errors.

        The first layout sees all of the trial, since it gains from all of its channels.
        """
        shape = self.values.shape
        crop = choose_patch_crop(shape, layouts[-1].spatial_modes, [n // 2 for n in shape])
        part = self.crop(crop)
        first = denoise_by_patches(self.values, layouts[0], self.noise, thread_count)
        errors = {layouts[0]: part.compute_errors(first[crop])}
        for layout in layouts[1:]:
            estimate = denoise_by_patches(part.values, layout, part.noise, thread_count)
            errors[layout] = part.compute_errors(estimate)
        best = min(errors, key=lambda layout: compute_rms(errors[layout]))
        return best, crop, errors[best]
