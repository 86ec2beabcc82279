"""Data whose outliers have shapes: moving objects, stripes and spikes."""

import numpy as np
from scipy import ndimage


def make_smooth_field(shape, width, seed=0):
    """Return filtered white noise with standard deviation 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), width)
    return field / field.std()


def make_positive_tensor(shape, rank, seed=0):
    """Return a CP tensor of 3 modes with log-normal factors, scaled to standard deviation 1."""
    rng = np.random.default_rng(seed)
    tensor = np.einsum("ir,jr,kr->ijk", *(rng.lognormal(size=(n, rank)) for n in shape))
    return tensor / tensor.std()


def make_spectral_cube(shape=(32, 32, 24), component_count=3):
    """Return rows x columns x bands: smooth abundances of smooth spectra, of magnitude near 1."""
    abundances = np.exp(0.5 * make_smooth_field((*shape[:2], component_count), (2, 2, 0)))
    offsets = np.linspace(0, 1, shape[2]) - np.linspace(0, 1, component_count)[:, None]
    return abundances @ (0.2 + np.exp(-10 * offsets**2)) / 2


def make_video_with_object(frame_count=48, size=28):
    """Return frames x rows x columns under varying light, the background, and the object's mask.

    The object has soft edges, and covers a pixel for about a fifth of the frames.
    """
    scene = 100 + 20 * make_smooth_field((size, size), 1)
    background = np.multiply.outer(1 + 0.05 * np.sin(np.arange(frame_count) / 4), scene)
    frames, rows, columns = np.indices(background.shape)
    distances = np.hypot((rows - size / 2) / 2, columns - 4 - 0.4 * frames)
    opacity = np.clip(3 - distances, 0, 1)
    return background + opacity * (200 - background), background, opacity > 0.5
