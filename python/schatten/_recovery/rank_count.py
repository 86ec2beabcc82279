"""`Estimate.ranks` for an estimate whose models have no ranks."""

import functools
from collections.abc import Callable

import numpy as np

from .._model_selection.noise_level import estimate_ranks_and_noise
from .._validation.arrays import Array


def count_ranks(tensor: Array, modes: tuple[int, ...], sigma: float | None) -> tuple[int, ...]:
    """Return the number of directions of each mode that exceed noise of level `sigma`."""
    return estimate_ranks_and_noise(tensor, modes, 0, sigma).ranks


def defer_rank_count(
    tensor: Array, modes: tuple[int, ...], sigma: float | None
) -> Callable[[], tuple[int, ...]]:
    """Return a function that counts the directions of a copy of `tensor` above the noise.

    On long modes the count takes longer than a local model does.
    """
    return functools.partial(count_ranks, tensor.astype(np.float32), modes, sigma)
