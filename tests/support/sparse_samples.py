"""Sparse (COO) training data, with test entries on which to score predictions."""

from typing import NamedTuple

import numpy as np
import schatten as st

OVERSIZED_SHAPE = (15000, 15000, 10000)


class SparseSample(NamedTuple):
    data: st.SparseTensor
    coords: np.ndarray
    truth: np.ndarray
    """The noise-free values at `coords`."""

    def compute_rmse(self, result):
        return compute_rms(result.predict(self.coords) - self.truth)

    def map_values(self, transform):
        data = st.SparseTensor(self.data.coords, transform(self.data.values), self.data.shape)
        return SparseSample(data, self.coords, transform(self.truth))


def compute_rms(x):
    return float(np.sqrt(np.mean(np.square(x, dtype=float))))


def make_cp_evaluator(rank, mean=0.0):
    def evaluate_entries(coords, shape, rng):
        factors = [mean + rng.standard_normal((length, rank)) for length in shape]
        return st.CPModel(np.ones(rank), factors).predict(coords)

    return evaluate_entries


def make_mixture_evaluator(ranks):
    def evaluate_entries(coords, shape, rng):
        return st.datasets.random_mixture(shape, ranks, seed=1)[0][tuple(coords.T)]

    return evaluate_entries


def make_sparse_sample(shape, count, values=None, sigma=0.1, skew=0.0, seed=0):
    """Sample a signal of unit variance. Slice i has a probability proportional to i ** -skew."""
    rng = np.random.default_rng(seed)
    weights = [np.arange(1.0, length + 1) ** -skew for length in shape]
    indices = [rng.choice(len(p), 4 * count, p=p / p.sum()) for p in weights]
    flat_indices = rng.permutation(np.unique(np.ravel_multi_index(indices, shape)))[
        : count * 6 // 5
    ]
    coords = np.column_stack(np.unravel_index(flat_indices, shape))
    truth = (values or make_cp_evaluator(3))(coords, shape, rng)
    truth /= truth.std()
    noisy_values = truth[:count] + sigma * rng.standard_normal(count)
    return SparseSample(
        st.SparseTensor(coords[:count], noisy_values, shape), coords[count:], truth[count:]
    )


def dilate_coordinates(sample, shape=OVERSIZED_SHAPE):
    """Return the same entries with strided coordinates, in a shape too large to be dense."""
    strides = np.array(shape) // sample.data.shape
    data = st.SparseTensor(sample.data.coords * strides, sample.data.values, shape)
    return SparseSample(data, sample.coords * strides, sample.truth)
