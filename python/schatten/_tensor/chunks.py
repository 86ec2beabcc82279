"""Evaluation of many entries of a factored tensor in chunks that fit in the cache."""

from collections.abc import Callable

import numpy as np

from .._validation.arrays import Array

CHUNK_SIZE = 2**18  # Scalars in each temporary array: 2 MiB in float64.


def get_chunk_length(scalars_per_entry: int) -> int:
    """Return the number of entries whose temporary arrays hold about CHUNK_SIZE scalars."""
    return max(CHUNK_SIZE // max(scalars_per_entry, 1), 1)


def evaluate_in_chunks(
    evaluate: Callable[[Array], Array], coords: Array, scalars_per_entry: int
) -> Array:
    """Compute ``evaluate(coords)`` on consecutive chunks of the rows of `coords`."""
    length = get_chunk_length(scalars_per_entry)
    if len(coords) <= length:
        return evaluate(coords)
    return np.concatenate([evaluate(coords[i : i + length]) for i in range(0, len(coords), length)])
