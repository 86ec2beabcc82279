"""Images, video and volumes with edges and texture."""

import functools

import numpy as np
from scipy import ndimage


@functools.cache
def _load_photos():
    from sklearn.datasets import load_sample_images

    return load_sample_images().images


def load_photo(size=96, top=120, left=130, index=0):
    """Return a colour crop in [0, 1] at half the resolution, which removes its JPEG artefacts."""
    crop = _load_photos()[index][top : top + 2 * size, left : left + 2 * size] / 255
    return crop.reshape(size, 2, size, 2, 3).mean((1, 3))


def make_video(size=48, frame_count=16):
    """Return grey frames in the last mode, of a scene that moves by one pixel in each."""
    scene = load_photo(size + frame_count).mean(-1)
    return np.stack([scene[t : t + size, t // 2 : t // 2 + size] for t in range(frame_count)], -1)


def make_phantom(shape, channel_count, seed=0):
    """Return five materials in irregular regions, each with its own value in each channel."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.standard_normal((5, *shape)), (0, *[3] * len(shape)))
    return rng.uniform(0.2, 1, (5, channel_count))[fields.argmax(0)]


def make_noise_map(shape, sigma):
    """Return deviations that rise from `sigma` at the border of modes 0 and 1 to three times it."""
    rows, columns = np.ix_(*(np.linspace(-1, 1, n) for n in shape[:2]))
    sigmas = sigma * (1 + 2 * np.maximum(1 - np.hypot(rows, columns), 0))
    return np.expand_dims(sigmas, tuple(range(2, len(shape))))
