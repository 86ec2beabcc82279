"""The random split of observed entries into a training set and a holdout set."""

import math

import numpy as np

from .._validation.arrays import Array

# Fraction of the observed entries. It is large enough to rank candidate models, and small enough
# that a fit to the remaining entries behaves like a fit to all of them.
DEFAULT_HOLDOUT_FRACTION = 0.1


def select_holdout_indices(
    entry_count: int, fraction: float, rng: np.random.Generator, *, max_count: int | None = None
) -> Array:
    """Draw the indices of a holdout set uniformly, without replacement.

    Parameters
    ----------
    entry_count
        Number of observed entries.
    fraction
        Fraction of the entries to hold out, from 0 to 1. The count is rounded up.
    rng
        Source of randomness. It is advanced by one call of ``rng.choice``.
    max_count
        Upper limit on the size of the holdout set. ``fraction=1`` draws exactly this many.

    Returns
    -------
    ndarray of shape (holdout_count,)
        Distinct indices in ``range(entry_count)``, in random order.
    """
    holdout_count = math.ceil(fraction * entry_count)
    if max_count is not None:
        holdout_count = min(holdout_count, max_count)
    return rng.choice(entry_count, holdout_count, replace=False)
