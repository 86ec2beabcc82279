"""Synthetic inputs of the asv suites, and their regularization weights."""

import numpy as np
import schatten as st

SHAPES = {
    "small": (50, 50, 20),
    "large": (200, 200, 200),
    "tall": (20000, 30, 24),
    "4-way": (60, 50, 40, 30),
}
# Maximum mode length of an input under `--tiny`.
TINY_LENGTH = 12


def make_noisy_tucker(shape, ranks=8, sigma=0.5, dtype=np.float64):
    """Return a Tucker tensor of unit RMS plus Gaussian noise of standard deviation `sigma`."""
    signal = st.datasets.random_tucker(shape, ranks, rms=1).astype(dtype)
    return st.datasets.add_noise(signal, sigma)


def compute_noise_lam(shape, norm, sigma=0.5):
    """Return approximately the smallest `lam` that removes noise of standard deviation `sigma`."""
    noise_spectral_norms = sigma * (np.sqrt(shape) + np.sqrt(np.prod(shape) / np.array(shape)))
    if norm == "latent":
        return 1.05 * noise_spectral_norms.max()
    return 1.25 / np.sum(1 / noise_spectral_norms)


def limit_to_tiny(lengths):
    return tuple(min(length, TINY_LENGTH) for length in lengths)


def crop_to_tiny(tensor):
    return tensor[tuple(map(slice, limit_to_tiny(tensor.shape)))].copy()
