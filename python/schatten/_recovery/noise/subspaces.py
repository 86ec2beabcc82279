"""Crops of bounded size, and the directions of their modes that contain little signal.

Every process of a distributed call receives the same crop, and so makes the same choices.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..._core import compute_gram_matrix, compute_mode_product
from ..._tensor.random_matrix import count_values_above_noise, estimate_sigma_from_median
from ..._validation.arrays import Array
from .model import transform_cosine


@dataclass(frozen=True)
class SubspaceOptions:
    """The size of a crop, and the test for a smooth mode."""

    max_length: int = 256
    """Slices. It bounds the time of an eigendecomposition."""
    max_size: int = 2**20
    """Entries. In a smaller crop of three modes, ordinary ranks would fill half of each mode."""
    min_slice_size: int = 64
    """Entries in each slice of a mode that is kept whole, even beyond `max_size`."""
    max_high_frequency_power: float = 0.5
    """Of the mean power. With less in the upper half of its frequencies, a mode is smooth."""
    rank_margin: int = 2
    """Directions removed for each one above the noise, since a spectrum may decay into it."""
    min_coefficient_count: int = 500
    """High-frequency coefficients, which give a noise level to 3%."""
    max_aspect_ratio: float = 0.25
    """Of an unfolding whose singular values and vectors have small sampling errors."""
    min_edge_ratio: float = 2
    """Of an eigenvalue to the Marchenko-Pastur edge, to be signal whatever the noise's tails."""


_OPTIONS = SubspaceOptions()

type Crop = tuple[slice, ...]


def choose_crop(
    shape: tuple[int, ...], whole_mode: int | None = None, size: float = _OPTIONS.max_size
) -> Crop:
    """Return the index of about `size` central entries, with all slices of `whole_mode`."""
    lengths = list(shape)
    if whole_mode is not None:
        size = max(size / shape[whole_mode], _OPTIONS.min_slice_size)
    modes = [k for k in np.argsort(shape).tolist() if k != whole_mode]
    for position, k in enumerate(modes):
        length = round(size ** (1 / (len(modes) - position)))
        lengths[k] = max(min(shape[k], length, _OPTIONS.max_length), 1)
        size /= lengths[k]
    return tuple(slice((n - m) // 2, (n + m) // 2) for n, m in zip(shape, lengths, strict=True))


def take_crop(tensor: Array, crop: Crop) -> Array:
    """Return the entries of `tensor`, which may be distributed, at `crop`."""
    if isinstance(tensor, np.ndarray):
        return tensor[crop]
    return tensor[np.ix_(*(np.arange(part.start, part.stop) for part in crop))]


def is_wide(shape: tuple[int, ...], mode: int) -> bool:
    """Return whether the unfolding along `mode` has no more rows than columns."""
    return shape[mode] ** 2 <= math.prod(shape)


def is_elongated(shape: tuple[int, ...], mode: int) -> bool:
    """Return whether the unfolding along `mode` is far from square, either tall or wide."""
    ratio = shape[mode] ** 2 / math.prod(shape)
    return min(ratio, 1 / ratio) <= _OPTIONS.max_aspect_ratio


def compute_high_frequency_power(crop: Array) -> float:
    """Return the mean square of the highest frequencies of the smooth modes of `crop`.

    Under uncorrelated noise, it is an upper bound on the mean noise variance.
    """
    power = float(np.mean(np.square(crop), dtype=float))
    for k in np.argsort(crop.shape)[::-1].tolist():
        length = crop.shape[k]
        count = max(length // 4, math.ceil(_OPTIONS.min_coefficient_count * length / crop.size))
        if 2 * count <= length:
            high = transform_cosine(crop, k).take(np.arange(length - count, length), k)
            high_power = float(np.mean(np.square(high), dtype=float))
            if high_power < _OPTIONS.max_high_frequency_power * power:
                crop, power = high, high_power
    return power


def decompose_mode(tensor: Array, mode: int, thread_count: int) -> tuple[Array, Array]:
    """Return the mean squares along the principal axes of a wide `mode`, and the axes as rows.

    The weakest direction is first.
    """
    eigenvalues, vectors = np.linalg.eigh(compute_gram_matrix(tensor, mode, thread_count))
    return eigenvalues.clip(0) * tensor.shape[mode] / tensor.size, vectors.T


def count_strong_directions(variances: Array, tensor: Array) -> int:
    """Count the `variances` from `decompose_mode` that are above the noise of their median."""
    values = np.sqrt(variances[::-1] * tensor.size / len(variances))
    sigma = estimate_sigma_from_median(values, tensor.size)
    return count_values_above_noise(values, tensor.size, sigma, tensor.dtype)


def project_on_weak_directions(tensor: Array, modes: Iterable[int], thread_count: int) -> Array:
    """Remove the strong principal axes, at most half, of each wide mode in `modes`.

    A tall mode has no such axes. It keeps the upper half of its frequencies if it is smooth.
    """
    projection = tensor
    for k in modes:
        length = tensor.shape[k]
        if length > 2 and is_wide(tensor.shape, k):
            variances, axes = decompose_mode(tensor, k, thread_count)
            # Removing directions of noise would make the slices of the other modes look alike.
            rank = count_strong_directions(variances, tensor)
            axes = axes[: length - min(_OPTIONS.rank_margin * rank, length // 2)]
            projection = compute_mode_product(projection, axes, k, thread_count)
        elif length > 2:
            high = transform_cosine(projection, k).take(np.arange(length // 2, length), k)
            if np.mean(high**2) < _OPTIONS.max_high_frequency_power * np.mean(projection**2):
                projection = high
    return projection


def _regress_rows(matrix: Array) -> Array:
    """Return the variance of each row of `matrix` that a ridge regression on the others leaves.

    This is the Dyson equalizer (Landa and Kluger, 2023). A low-rank signal is predictable from the
    other rows, whereas noise is not.
    """
    row_count, column_count = matrix.shape
    has_few_rows = row_count <= column_count
    eigenvalues, vectors = np.linalg.eigh(matrix @ matrix.T if has_few_rows else matrix.T @ matrix)
    ridge = np.median(eigenvalues) * min(row_count / column_count, 1)
    if not (ridge := max(ridge, 1e-13 * eigenvalues[-1])) > 0:
        return np.zeros(row_count)
    weights = 1 / (eigenvalues.clip(0) + ridge)
    if has_few_rows:
        return np.asarray(np.asarray(1 / (vectors**2 @ weights) - ridge).clip(0) / column_count)
    leverages = np.minimum((matrix @ vectors) ** 2 @ weights, 1 - 1e-12)
    return np.asarray(ridge * leverages / (1 - leverages) / column_count)


def _compute_signal_leverages(covariance: Array, rank: int, variances: Array) -> Array:
    """Return each row's share of the `rank` signal directions, given its noise `variances`."""
    deviations, noise_count = np.sqrt(variances), len(covariance) - rank
    eigenvalues, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
    gains = 1 - eigenvalues[:noise_count].mean() / eigenvalues[noise_count:]
    return np.asarray(vectors[:, noise_count:] ** 2 @ gains).clip(0, 1 - 1e-9)


def estimate_row_variances(matrix: Array) -> Array:
    """Return the noise variance of each row of a low-rank `matrix`, up to a common factor."""
    matrix = matrix.astype(float, copy=False)
    variances, (row_count, column_count) = _regress_rows(matrix), matrix.shape
    is_accurate = row_count <= _OPTIONS.max_aspect_ratio * column_count
    if not (is_accurate and variances.all() and matrix.any(1).all()):
        return variances
    # A row that carries much of the signal is predicted less well, even under white noise. The
    # signal directions are counted after scaling, so that a noisy row is not one of them.
    covariance, deviations = matrix @ matrix.T, np.sqrt(variances)
    eigenvalues = np.linalg.eigvalsh(covariance / deviations / deviations[:, None])
    edge = (1 + math.sqrt(row_count / column_count)) ** 2 * eigenvalues[(row_count - 1) // 2]
    if not (rank := int(np.sum(eigenvalues > _OPTIONS.min_edge_ratio * max(edge, column_count)))):
        return variances
    white, weighted = (
        variances * (1 - _compute_signal_leverages(covariance, rank, assumed))
        for assumed in (np.ones(row_count), variances)
    )
    corrected: Array = min(variances, weighted, key=lambda rows: np.log(rows).std())
    return np.asarray(white) if 2 * np.log(white).std() < np.log(corrected).std() else corrected


def unfold_with_short_modes(tensor: Array, mode: int) -> Array:
    """Return a matrix whose rows run over `mode`, slowest, and over all modes but a tall one.

    Without another mode that is tall, this is the unfolding along `mode`. With one, the additional
    rows let a regression remove a signal that has low rank only in the tall mode.
    """
    longest = int(np.argmax(tensor.shape))
    if longest == mode or is_wide(tensor.shape, longest):
        return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
    return np.moveaxis(tensor, (mode, longest), (0, -1)).reshape(-1, tensor.shape[longest])
