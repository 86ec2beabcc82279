"""Random tensors with known structure, and functions that add noise, missing entries and outliers.

Each `seed` is a nonnegative integer or a `numpy.random.Generator`. Given an integer, each function
draws from its own random stream, so the same seed can be passed to all of them.
"""

import enum
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._runtime.memory import require_memory
from ._tensor.algebra import mode_product
from ._validation.arrays import Array, as_tensor
from ._validation.scalars import validate_integer, validate_ranks, validate_real, validate_shape

__all__ = ["add_noise", "add_outliers", "hide", "random_mixture", "random_tucker"]

type Seed = int | np.random.Generator


class _Stream(enum.IntEnum):
    """The second word of each function's seed. Changing a value changes the generated data."""

    TUCKER = 0
    MIXTURE = 1
    NOISE = 2
    MISSING = 3
    OUTLIERS = 4


def _create_generator(seed: Seed, stream: _Stream) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng([validate_integer(seed, "seed", minimum=0), stream.value])


def _validate_dense_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Validate `shape`, and check that two float64 tensors of that shape fit in memory."""
    lengths = validate_shape(shape)
    require_memory(2 * 8 * math.prod(lengths), f"a tensor of shape {lengths}")
    return lengths


def _draw_haar_basis(rng: np.random.Generator, length: int, rank: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((length, rank)))
    basis: Array = q * np.sign(np.diag(r))
    return basis


def _validate_rate(rate: float) -> float:
    if (probability := validate_real(rate, "rate")) > 1:
        raise ValueError(f"rate={rate}: it must be between 0 and 1")
    return probability


def random_tucker(
    shape: Sequence[int], ranks: int | Sequence[int], *, rms: float | None = None, seed: Seed = 0
) -> Array:
    """Generate a standard normal core multiplied by a Haar-distributed basis in each mode.

    Parameters
    ----------
    shape
        Shape of the tensor.
    ranks
        Shape of the core: one rank for each mode, or one for all modes.
    rms
        If it is not None, the tensor is scaled to this root mean square.
    seed
        Seed or random generator.

    Returns
    -------
    ndarray of shape `shape`
        The tensor, in float64.
    """
    lengths, rng = _validate_dense_shape(shape), _create_generator(seed, _Stream.TUCKER)
    x = rng.standard_normal(validate_ranks(ranks, lengths, "ranks"))
    if rms is not None:
        x *= validate_real(rms, "rms") * math.sqrt(math.prod(lengths)) / np.linalg.norm(x)
    for mode, length in enumerate(lengths):
        x = mode_product(x, _draw_haar_basis(rng, length, x.shape[mode]), mode)
    return np.ascontiguousarray(x)


def random_mixture(
    shape: Sequence[int], ranks: int | Sequence[int], *, seed: Seed = 0
) -> tuple[Array, tuple[Array, ...]]:
    """Generate a sum of components, of which component k has rank ``ranks[k]`` in mode k.

    Component k is a standard normal tensor multiplied by a Haar-distributed basis in mode k only.

    Parameters
    ----------
    shape
        Shape of the tensor.
    ranks
        One rank for each mode, or one for all modes. A rank of 0 gives a zero component.
    seed
        Seed or random generator.

    Returns
    -------
    tensor : ndarray of shape `shape`
        The sum of the components.
    components : tuple of ndarray of shape `shape`
        One component for each mode.
    """
    lengths, rng = _validate_dense_shape(shape), _create_generator(seed, _Stream.MIXTURE)
    components = []
    for mode, rank in enumerate(validate_ranks(ranks, lengths, "ranks", minimum=0)):
        if rank == 0:
            components.append(np.zeros(lengths))
            continue
        core = rng.standard_normal((*lengths[:mode], rank, *lengths[mode + 1 :]))
        components.append(mode_product(core, _draw_haar_basis(rng, lengths[mode], rank), mode))
    return sum(components[1:], components[0]), tuple(components)


def add_noise(x: ArrayLike, sigma: float, *, seed: Seed = 0) -> Array:
    """Add independent Gaussian noise to each entry.

    Parameters
    ----------
    x
        Tensor with at least 2 modes.
    sigma
        Standard deviation of the noise.
    seed
        Seed or random generator.

    Returns
    -------
    ndarray of shape x.shape
        A new array with the noise added.
    """
    tensor, rng = as_tensor(x, "x"), _create_generator(seed, _Stream.NOISE)
    noisy: Array = rng.standard_normal(tensor.shape, dtype=tensor.dtype)
    noisy *= validate_real(sigma, "sigma")
    noisy += tensor
    return noisy


def hide(x: ArrayLike, rate: float, *, seed: Seed = 0) -> Array:
    """Replace random entries by NaN, which marks them as missing.

    Parameters
    ----------
    x
        Tensor with at least 2 modes.
    rate
        Probability that an entry is replaced, from 0 to 1.
    seed
        Seed or random generator.

    Returns
    -------
    ndarray of shape x.shape
        A new array with NaN at the missing entries.
    """
    tensor, rng = as_tensor(x, "x"), _create_generator(seed, _Stream.MISSING)
    return np.where(rng.random(tensor.shape) < _validate_rate(rate), np.nan, tensor)


def add_outliers(x: ArrayLike, rate: float, height: float, *, seed: Seed = 0) -> Array:
    """Add `height` with a random sign to random entries.

    Parameters
    ----------
    x
        Tensor with at least 2 modes.
    rate
        Probability that an entry is an outlier, from 0 to 1.
    height
        Magnitude of the change.
    seed
        Seed or random generator.

    Returns
    -------
    ndarray of shape x.shape
        A new array with the outliers.
    """
    tensor, rng = as_tensor(x, "x").copy(), _create_generator(seed, _Stream.OUTLIERS)
    outlier_mask = rng.random(tensor.shape) < _validate_rate(rate)
    signs = rng.choice([-1, 1], int(outlier_mask.sum()))
    tensor[outlier_mask] += validate_real(height, "height") * signs
    return tensor
