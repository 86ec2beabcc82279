"""The initial factors of alternating least squares."""

import numpy as np

from .._core import compute_spectral_initialization
from .._validation.arrays import Array
from .data import FactorData


def initialize_factors(
    data: FactorData, rank: int, use_svd: bool, rng: np.random.Generator
) -> list[Array]:
    """Create a factor of shape (length, rank) with unit columns for each mode.

    With `use_svd`, the first columns are the leading singular vectors of the unfolding. The other
    columns are random with mean 0, which makes them nearly orthogonal. A purely random start for
    data with missing entries is positive instead, which keeps the model near the mean of positive
    data.
    """
    offset = 0.5 if use_svd or not data.has_missing else 0
    factors: list[Array] = [rng.random((length, rank)) - offset for length in data.shape]
    if data.is_complex:
        factors = [factor + 1j * (rng.random(factor.shape) - 0.5) for factor in factors]
    if use_svd:
        seed = int(rng.integers(2**63))
        bases = compute_spectral_initialization(data.native, rank, seed, data.thread_count)
        for factor, basis in zip(factors, bases, strict=True):
            vectors = data.unpack_factor(basis)
            factor[:, : vectors.shape[1]] = vectors
    return [factor / np.linalg.norm(factor, axis=0) for factor in factors]
