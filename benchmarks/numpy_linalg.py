"""Mode-wise linear algebra in NumPy on C-ordered float64 arrays, for the baselines."""

import math

import numpy as np


def unfold_mode(tensor, mode):
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def multiply_mode(tensor, matrix, mode):
    """Return the mode product. It is a batched matrix product, so no unfolding is copied."""
    batch_count, length = math.prod(tensor.shape[:mode]), tensor.shape[mode]
    result_shape = (*tensor.shape[:mode], len(matrix), *tensor.shape[mode + 1 :])
    if mode == tensor.ndim - 1:
        return (tensor.reshape(batch_count, length) @ matrix.T).reshape(result_shape)
    return (matrix @ tensor.reshape(batch_count, length, -1)).reshape(result_shape)


def compute_gram(tensor, mode):
    is_last_mode = mode == tensor.ndim - 1
    matrix = tensor.reshape(-1, tensor.shape[-1]).T if is_last_mode else unfold_mode(tensor, mode)
    return matrix @ matrix.T


def is_tall(tensor, mode):
    """Return whether the unfolding has more rows than columns."""
    return tensor.shape[mode] ** 2 > tensor.size


def compute_singular_values(tensor, mode):
    """Return the singular values of an unfolding in ascending order, from its smaller Gram matrix.

    Values below sqrt(eps) times the largest are inaccurate.
    """
    if is_tall(tensor, mode):
        tensor, mode = unfold_mode(tensor, mode), 1
    return np.sqrt(np.maximum(np.linalg.eigvalsh(compute_gram(tensor, mode)), 0))


def compute_nuclear_norm(tensor, mode):
    """Return the nuclear norm of an unfolding by QR and SVD, which is backward stable."""
    matrix = unfold_mode(tensor, mode)
    triangular = np.linalg.qr(matrix if is_tall(tensor, mode) else matrix.T, mode="r")
    return np.linalg.svd(triangular, compute_uv=False).sum()


def threshold_singular_values(tensor, mode, threshold):
    """Soft-threshold the singular values of an unfolding; return the result and their sum."""
    if is_tall(tensor, mode):
        matrix, nuclear_norm = threshold_singular_values(unfold_mode(tensor, mode), 1, threshold)
        moved_shape = np.moveaxis(tensor, mode, 0).shape
        return np.moveaxis(matrix.reshape(moved_shape), 0, mode), nuclear_norm
    eigenvalues, basis = np.linalg.eigh(compute_gram(tensor, mode))
    keep_mask = eigenvalues > threshold**2
    if not keep_mask.any():
        return np.zeros_like(tensor), 0.0
    singular_values, basis = np.sqrt(eigenvalues[keep_mask]), basis[:, keep_mask]
    scaled_basis = basis * (1 - threshold / singular_values)
    if 2 * len(singular_values) < len(basis):  # two thin products take fewer flops
        result = multiply_mode(multiply_mode(tensor, basis.T, mode), scaled_basis, mode)
    else:
        result = multiply_mode(tensor, scaled_basis @ basis.T, mode)
    return result, (singular_values - threshold).sum()
