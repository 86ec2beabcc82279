"""Synthetic sparse (COO) inputs. Each `make_*_entries` returns coordinates and values."""

import numpy as np
import schatten as st

from .measurement import compute_rms

SIGMA = 0.1


def draw_coordinates(shape, count, rng, skew=0.0):
    """Return `count` distinct coordinates in random order.

    The probability of slice i is proportional to ``(i + 3) ** -skew``.
    """
    weights = [np.arange(3.0, length + 3) ** -skew for length in shape]
    draw_count = count * 8 // 5  # enough to leave `count` after duplicates are removed
    columns = [rng.choice(len(weight), draw_count, p=weight / weight.sum()) for weight in weights]
    flat_indices = np.sort(np.ravel_multi_index(columns, shape))
    flat_indices = rng.permutation(flat_indices[np.diff(flat_indices, prepend=-1) > 0])[:count]
    return np.column_stack(np.unravel_index(flat_indices, shape))


def make_cp_signal(coords, shape, rng, rank=5, factor_mean=0.0, weight_decay=0.0):
    """Return the values at `coords` of a random CP model, scaled to unit standard deviation."""
    factors = [factor_mean + rng.standard_normal((length, rank)) for length in shape]
    signal = st.CPModel(np.arange(1.0, rank + 1) ** -weight_decay, factors).predict(coords)
    return signal / signal.std()


def make_tucker_entries(shape, count, rng, rank=5):
    coords = draw_coordinates(shape, count, rng)
    factors = [rng.standard_normal((length, rank)) for length in shape]
    signal = st.TuckerModel(rng.standard_normal((rank,) * len(shape)), factors).predict(coords)
    return coords, signal / compute_rms(signal) + SIGMA * rng.standard_normal(count)


def make_cp_entries(shape, count, rng):
    coords = draw_coordinates(shape, count, rng)
    signal = make_cp_signal(coords, shape, rng, factor_mean=1)
    return coords, signal + SIGMA * rng.standard_normal(count)


def make_rating_entries(shape, count, rng):
    """Simulate ratings from 1 to 5 over (user, item, context).

    They sum noise, a weak three-way term, a user-item term with decaying weights and slice offsets.
    """
    coords = draw_coordinates(shape, count, rng, skew=0.8)
    ratings = 3.5 + 0.6 * rng.standard_normal(count) + 0.25 * make_cp_signal(coords, shape, rng, 3)
    ratings += 0.6 * make_cp_signal(coords[:, :2], shape[:2], rng, 20, weight_decay=0.7)
    for offset_scale, length, column in zip((0.4, 0.5, 0.1), shape, coords.T, strict=True):
        ratings += offset_scale * rng.standard_normal(length)[column]
    return coords, np.clip(np.round(ratings), 1, 5)
