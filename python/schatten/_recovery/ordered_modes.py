"""Finds the ordered modes, such as time and pixel axes, by a permutation test of the variogram."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._validation.arrays import Array, as_real_array, validate_entries
from .._validation.label_coordinates import LabelCoordinates
from .._validation.scalars import validate_mode
from .arguments import Ordered


@dataclass(frozen=True)
class OrderTestOptions:
    """The sample from which a mode's variogram is estimated, and the level of its test."""

    min_mode_length: int = 6
    """Slices. A shorter mode has too few permutations for its order to be significant."""
    segment_length: int = 128
    """Slices in a sampled part of a fibre."""
    sample_size: int = 2**17
    """Entries. With 98% of them missing, about 800 pairs remain within the largest lag."""
    first_sample_size: int = 2**14
    """Entries of a first test, which settles the matter only for a clear order."""
    clear_variogram_ratio: float = 0.7
    """The ratio below which an order is clear."""
    clear_pair_count: int = 90
    """Of adjacent slices with several common entries, beyond which a clear order needs no test."""
    max_lag: int = 16
    """Slices. Sparse and periodic masks leave no pair of entries at the smallest lags."""
    permutation_count: int = 1000
    """The reciprocal of the rate of false positives."""
    max_variogram_ratio: float = 0.98
    """Of small lags to all lags. A weaker order is of no use, even if it is significant."""
    min_segment_count: int = 8
    """Observed entries of the median segment, for ranks within segments to be informative."""


_OPTIONS = OrderTestOptions()


def _sample_segments(
    tensor: Array, mode: int, stride: int, size: int, rng: np.random.Generator
) -> Array:
    """Return parts of fibres of `mode`, with every `stride`-th slice, as the rows of a matrix."""
    fibres = np.moveaxis(tensor, mode, -1)
    length = min(fibres.shape[-1] // stride, _OPTIONS.segment_length)
    grid = (*fibres.shape[:-1], fibres.shape[-1] // (stride * length), stride)
    count = min(math.prod(grid), size // length)
    chosen = rng.choice(math.prod(grid), count, replace=False)
    *others, block, phase = np.unravel_index(chosen[:, None], grid)
    return np.asarray(fibres[*others, (block * length + np.arange(length)) * stride + phase])


def _compute_ranks(rows: Array) -> Array:
    """Return the centred ranks within each row, scaled to (-1, 1). Ties share a rank; NaN is 0."""
    order = np.argsort(rows)
    values, positions = np.take_along_axis(rows, order, 1), np.arange(rows.shape[1])
    is_first = np.ones(rows.shape, bool)
    is_first[:, 1:] = values[:, 1:] != values[:, :-1]
    first = np.maximum.accumulate(np.where(is_first, positions, 0), 1)
    last = np.where(np.roll(is_first, -1, 1), positions, len(positions))
    last = np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    counts = np.maximum(np.count_nonzero(~np.isnan(rows), 1, keepdims=True), 1)
    ranks = np.empty(rows.shape)
    np.put_along_axis(ranks, order, (first + last + 1) / counts - 1, 1)
    return np.where(np.isnan(rows), 0, ranks)


def _compare_slices(segments: Array) -> tuple[Array, Array]:
    """Return, for each pair of columns, the sum of squared rank differences and its term count.

    Ranks bound the influence of outliers and, within segments, give all units the same weight.
    """
    observed = (~np.isnan(segments)).astype(float)
    is_dense = np.median(observed.sum(1)) >= _OPTIONS.min_segment_count
    ranks = _compute_ranks(segments if is_dense else segments.reshape(1, -1))
    ranks = ranks.reshape(segments.shape)
    squares, counts = (ranks**2).T @ observed, observed.T @ observed
    np.fill_diagonal(counts, 0)
    return np.where(counts > 0, squares + squares.T - 2 * ranks.T @ ranks, 0), counts


def _test_order(segments: Array, max_ratio: float, rng: np.random.Generator) -> tuple[float, bool]:
    """Return the variogram at small lags over that at all lags, and whether it shows an order.

    Whole slices are permuted, because the entries of a low-rank tensor's slice are dependent.
    """
    differences, counts = _compare_slices(segments)
    if not differences.sum() > 0:
        return 1, False
    length, expected = len(counts), counts * differences.sum() / counts.sum()
    lags = range(1, min(_OPTIONS.max_lag, max(length // 3, 1)) + 1)
    totals, observed = (
        np.cumsum([np.trace(m, lag) for lag in lags]) for m in (expected, differences)
    )
    ratio = 1 - ((totals - observed) / np.where(totals > 0, totals, np.inf)).max()
    if ratio > max_ratio:
        return float(ratio), False
    # Chance gives no clear ratio over so many pairs of slices and entries.
    pair_counts = np.diagonal(counts, 1)
    if (
        ratio < _OPTIONS.clear_variogram_ratio
        and np.sum(pair_counts > 2) > _OPTIONS.clear_pair_count
    ):
        return float(ratio), True
    orders = np.tile(np.arange(length), (_OPTIONS.permutation_count + 1, 1))
    orders[1:] = rng.permuted(orders[1:], axis=1)
    deficits, offsets = (expected - differences).astype(np.float32), orders * length
    sums, squares = np.zeros((2, len(lags), len(orders)))
    for lag in lags:
        terms = deficits.take(offsets[:, lag:] + orders[:, :-lag])
        sums[lag - 1], squares[lag - 1] = terms.sum(1), np.vecdot(terms, terms)
    # Studentising keeps the level where the mask leaves only pairs at small lags.
    scores = (sums.cumsum(0) / np.sqrt(squares.cumsum(0) + np.finfo(float).tiny)).max(0)
    # The tolerance admits the reversed order, whose score differs only by rounding.
    is_significant = scores[0] > 0 and scores[0] * (1 + 1e-5) >= scores.max()
    return float(ratio), bool(is_significant)


def _test_mode(tensor: Array, mode: int, seed: int) -> tuple[float, bool]:
    """Test adjacent slices and, if they show no order, slices spread over the whole mode."""
    rng, length = np.random.default_rng(seed), tensor.shape[mode]
    if length < _OPTIONS.min_mode_length:
        return 1, False
    size, max_ratio = _OPTIONS.sample_size, _OPTIONS.max_variogram_ratio
    tests = [(1, size, max_ratio)]
    if tensor.size > 2 * _OPTIONS.first_sample_size:
        tests.insert(0, (1, _OPTIONS.first_sample_size, _OPTIONS.clear_variogram_ratio))
    if (stride := length // _OPTIONS.segment_length) > 1:
        tests.append((stride, size, max_ratio))
    for stride, size, max_ratio in tests:
        segments = _sample_segments(tensor, mode, stride, size, rng)
        if (result := _test_order(segments, max_ratio, rng))[1]:
            break
    return result


def _validate_coordinates(coordinates: ArrayLike, mode: int, length: int) -> Array:
    """Return the coordinates of `mode` in float64, negated if they decrease."""
    name = f"ordered[{mode}]"
    values = as_real_array(coordinates, name).astype(float)
    if values.shape != (length,):
        raise ValueError(
            f"{name} has shape {values.shape}; it must be ({length},), one coordinate per slice"
        )
    validate_entries(values, np.isfinite(values), name, "each must be finite")
    values = values if values[-1] >= values[0] else -values
    is_increasing = np.diff(values, prepend=-np.inf) > 0
    validate_entries(values, is_increasing, name, "the coordinates must be strictly monotonic")
    return values


def resolve_ordered_modes(
    tensor: Array, shape: tuple[int, ...], ordered: Ordered, seed: int
) -> dict[int, Array]:
    """Return the coordinates of each ordered mode, smoothest mode first.

    `tensor` holds some slices of data of `shape`, and the coordinates are those of the data.
    The modes that `ordered` omits are tested only if it is None or comes from labels.
    """
    if isinstance(ordered, Mapping):
        by_mode = {validate_mode(k, tensor.ndim, "ordered"): value for k, value in ordered.items()}
        given = {k: _validate_coordinates(c, k, shape[k]) for k, c in by_mode.items()}
    else:
        requested = () if ordered is None else ordered
        modes = requested if isinstance(requested, Iterable) else [requested]
        indices = (validate_mode(k, tensor.ndim, "ordered") for k in modes)
        given = {k: np.arange(shape[k], dtype=float) for k in indices}
    is_open = ordered is None or isinstance(ordered, LabelCoordinates)
    tests = {k: _test_mode(tensor, k, seed) for k in (range(tensor.ndim) if is_open else given)}
    return {
        k: given[k] if k in given else np.arange(shape[k], dtype=float)
        for k in sorted(tests, key=lambda k: tests[k][0])
        if shape[k] > 1 and (k in given or tests[k][1])
    }
