"""Inputs of the comparisons with baselines. Real data come from TensorLy's package.

The seeds are fixed, because the recorded step sizes and ranks of the baselines depend on the data.
"""

import numpy as np
import schatten as st

from .measurement import compute_rms

_NOISE_SEED, _MASK_SEED, _OUTLIER_SEED = 101, 102, 103


def normalize_rms(tensor):
    return np.ascontiguousarray(tensor / compute_rms(tensor))


def make_tucker(shape, ranks, rms=None, seed=0):
    """Return a standard normal core times Haar-distributed factors, scaled to `rms` if given."""
    return st.datasets.random_tucker(shape, ranks, rms=rms, seed=np.random.default_rng(seed))


def make_cube(length, rank):
    return make_tucker((length,) * 3, rank, rms=1)


def make_mixture(shape, rank):
    """Return a sum with unit RMS of one tensor for each mode, of rank `rank` in that mode only."""
    components = (
        make_tucker(shape, (*shape[:mode], rank, *shape[mode + 1 :]), seed=mode)
        for mode in range(len(shape))
    )
    return normalize_rms(sum(components))


def load_indian_pines():
    """Return a 100x100x100 crop of the hyperspectral image, with unit RMS."""
    from tensorly import datasets  # imported late to keep it out of memory measurements

    return normalize_rms(datasets.load_indian_pines().tensor[:100, :100, ::2])


def load_kinetic():
    """Return the 64x12x10x60 fluorescence data, with unit RMS."""
    from tensorly import datasets

    return normalize_rms(datasets.load_kinetic().tensor)


def add_noise(tensor, sigma):
    return st.datasets.add_noise(tensor, sigma, seed=np.random.default_rng(_NOISE_SEED))


def mask_entries(tensor, missing_rate):
    return st.datasets.hide(tensor, missing_rate, seed=np.random.default_rng(_MASK_SEED))


def add_outliers(tensor, rate=0.05, magnitude=5):
    rng = np.random.default_rng(_OUTLIER_SEED)
    outlier_mask = rng.random(tensor.shape) < rate
    return tensor + outlier_mask * rng.choice([-magnitude, magnitude], tensor.shape)
