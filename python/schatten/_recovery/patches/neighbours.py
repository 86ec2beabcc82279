"""What the entries next to an entry say about it."""

from collections.abc import Iterable

import numpy as np

from ..._validation.arrays import Array
from ..candidates.base import FitProblem
from ..outliers.shapes import sum_neighbourhoods

_PAIR_COUNT = 1024  # which give a mean difference to about 3%
# Of the differences of adjacent entries to those of distant ones. With more, the noise hides an
# image, or the mode has no order.
_MAX_DIFFERENCE_RATIO = 0.85
_MIN_SERIES_LENGTH = 1000  # a shorter mode has too few patches without a second ordered mode
_MAX_MISSING_FRACTION = 0.5
_MAX_DISTANCE = 2  # from a missing entry to an observed one; a larger hole needs validated models


def has_similar_neighbours(values: Array, seed: int) -> bool:
    """Return whether `values` may have enough ordered modes for patches. It takes microseconds."""
    rng, count = np.random.default_rng(seed), 0
    index = list(rng.integers(values.shape, size=(_PAIR_COUNT, values.ndim)).T)
    entries = values[*index]
    for k, length in enumerate(values.shape):
        others = np.stack([np.abs(index[k] - 1), rng.integers(length, size=_PAIR_COUNT)]) % length
        differences = np.abs(values[*index[:k], others, *index[k + 1 :]] - entries)
        adjacent, distant = differences[:, ~np.isnan(differences).any(0)].sum(1)
        if adjacent < _MAX_DIFFERENCE_RATIO * distant:
            count += 1 + (length >= _MIN_SERIES_LENGTH)
    return count >= 2


def impute_from_neighbours(
    problem: FitProblem, ignored_mask: Array | None
) -> tuple[Array, Array] | None:
    """Return the values with the mean of the neighbours at each NaN, and a sample of its errors.

    Return None unless the missing entries outside `ignored_mask` are few and near observed ones.
    """
    modes, missing_mask = tuple(problem.coordinates), problem.missing_mask
    ignored_count = 0 if ignored_mask is None else np.count_nonzero(ignored_mask)
    if problem.observed_count < (1 - _MAX_MISSING_FRACTION) * (missing_mask.size - ignored_count):
        return None
    values, errors = np.where(missing_mask, 0, problem.values), None
    mean = values.sum(modes, keepdims=True) / (~missing_mask).sum(modes, keepdims=True)
    for _ in range(_MAX_DISTANCE):
        sums = sum_neighbourhoods(values, modes)
        counts = sum_neighbourhoods((~missing_mask).astype(np.uint8), modes)
        if errors is None:
            sample = np.s_[:: values.size // 2**15 | 1]
            x, total, count = (a.ravel()[sample] for a in (problem.values, sums, counts))
            errors = ((total - x) / np.maximum(count - 1.0, 1) - x)[count > 1]
            errors = errors[~np.isnan(errors)]
        np.divide(sums, counts, out=values, where=missing_mask & (counts > 0))
        missing_mask = missing_mask & (counts == 0)
    if (missing_mask if ignored_mask is None else missing_mask & ~ignored_mask).any():
        return None
    np.copyto(values, mean, where=missing_mask)
    assert errors is not None
    return values, errors


def compute_local_means(values: Array, modes: Iterable[int]) -> Array:
    """Return a weighted mean of the 5 entries around each entry in each of `modes`."""
    repeated = tuple(modes) * 2
    return np.asarray(sum_neighbourhoods(values, repeated) / 3 ** len(repeated))
