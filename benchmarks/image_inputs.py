"""Photos, video and diffusion series for the benchmarks of the recovery calls."""

import numpy as np
from scipy import ndimage


def load_photo(shape, index=0):
    """Return one of scikit-learn's two photos in [0, 1], resampled to `shape` rows and columns."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    image = Image.fromarray(load_sample_images().images[index])
    return np.asarray(image.resize(shape[::-1], Image.Resampling.LANCZOS)) / 255


def make_panning_video(length, frame_count, index=0):
    """Return grey frames, in the last mode, of a slow pan with one object that moves against it."""
    scene = load_photo((427, 640), index).mean(-1)[100:, 150:]
    rows, columns = np.indices((length, length))
    frames = []
    for t in range(frame_count):
        frame = ndimage.map_coordinates(scene, (rows + 0.3 * t, columns + 0.7 * t), order=3)
        is_object = np.hypot(rows - length / 2, columns - length / 4 - 1.5 * t) < length / 8
        frames.append(
            np.where(is_object, 0.5 + 0.3 * np.sin((rows + columns - 1.5 * t) / 2), frame)
        )
    return np.stack(frames, -1)


def simulate_diffusion_series(shape, volume_count, seed=0):
    """Return the signals of three tissues in folded regions, with smooth fibre directions."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.standard_normal((6, *shape)), (0, 3, 3, 3))
    fractions = np.exp(8 * fields[:3] / fields.std())
    fractions /= fractions.sum(0)
    gradients = rng.standard_normal((3, volume_count))
    gradients /= np.linalg.norm(gradients, axis=0)
    weights = np.minimum(np.arange(volume_count), 1)  # the first volume has no diffusion weighting
    series = np.moveaxis(fields[3:] / np.linalg.norm(fields[3:], axis=0), 0, -1) @ gradients
    series = np.exp(-weights * (0.3 + 1.4 * series**2)) * (0.55 * fractions[0, ..., None])
    for fraction, density, diffusivity in zip(fractions[1:], (0.7, 1), (0.8, 3), strict=True):
        series += fraction[..., None] * (density * np.exp(-weights * diffusivity))
    return series


def make_noise_map(shape, sigma):
    """Return deviations that fall from 2.5 `sigma` at the centre of modes 0 and 1 to `sigma`."""
    rows, columns = np.ix_(*(np.linspace(-1, 1, n) for n in shape[:2]))
    sigmas = sigma * (1 + 1.5 * np.exp(-3 * (rows**2 + columns**2)))
    return np.expand_dims(sigmas, tuple(range(2, len(shape))))


def add_varying_noise(signal, sigmas, seed=1):
    data = np.random.default_rng(seed).standard_normal(signal.shape)
    data *= sigmas
    data += signal
    return data
