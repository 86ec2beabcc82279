"""The tubal norm from its definition, with NumPy and SciPy."""

import numpy as np
from scipy import fft


def transform_to_matrices(x, norm):
    """Return the transformed matrices of `x`, of shape (count, rows, cols)."""
    x = np.moveaxis(x, norm.modes, (-2, -1))
    transform = fft.dct if norm.transform == "dct" else fft.fft
    for axis in range(x.ndim - 2):
        x = transform(x, axis=axis, norm="ortho")
    return x.reshape(-1, *x.shape[-2:])


def list_tubal_arguments(x, norm):
    """Return the tensors over which the norm is the mean."""
    return [np.diff(x, axis=mode) for mode in norm.differences] or [x]


def compute_tubal_values(x, norm):
    return np.linalg.svd(transform_to_matrices(x, norm), compute_uv=False)


def compute_tubal_norm(x, norm):
    return np.mean([compute_tubal_values(d, norm).sum() for d in list_tubal_arguments(x, norm)])


def sum_difference_adjoints(blocks, norm):
    """Return the sum of the adjoints of the differences, each applied to its block."""
    if not norm.differences:
        return blocks[0]
    pairs = zip(blocks, norm.differences, strict=True)
    return sum(-np.diff(block, axis=mode, prepend=0, append=0) for block, mode in pairs)
