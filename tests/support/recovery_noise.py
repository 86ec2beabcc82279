"""Signals and a reference estimator for the tests of the noise model and of the domain."""

import numpy as np
from scipy import ndimage


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def truncate_hosvd(tensor, ranks):
    """Project each mode of `tensor` in turn on its leading `ranks` singular vectors."""
    for mode, rank in enumerate(ranks):
        unfolding = np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
        basis = np.linalg.svd(unfolding, full_matrices=False)[0][:, :rank]
        tensor = np.moveaxis(np.tensordot(basis @ basis.T, tensor, (1, mode)), 0, mode)
    return tensor


def make_positive_tensor(shape, rank, seed=0, gamma_shape=2):
    """Return a CP tensor of 3 modes and mean 1, whose entries span orders of magnitude."""
    rng = np.random.default_rng(seed)
    tensor = np.einsum("ir,jr,kr->ijk", *(rng.gamma(gamma_shape, size=(n, rank)) for n in shape))
    return tensor / tensor.mean()


def make_smooth_field(shape, modes, seed=0):
    """Return a field of RMS 1 that is smooth at two scales along `modes`, and has full rank."""
    rng = np.random.default_rng(seed)
    fields = (ndimage.gaussian_filter(rng.normal(size=shape), w, axes=modes) for w in (1.5, 5))
    field = sum(part / compute_rms(part) for part in fields)
    return field / compute_rms(field)


def make_volume_series(shape, frame_count, rank, seed=0):
    """Return smooth mixtures, over a grid of `shape`, of `rank` series from 200 to 1000."""
    weights = np.exp(make_smooth_field((*shape, rank), tuple(range(len(shape))), seed))
    series = np.random.default_rng(seed).uniform(200, 1000, (rank, frame_count))
    return weights / weights.sum(-1, keepdims=True) @ series
