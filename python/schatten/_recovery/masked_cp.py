"""CP fits to a tensor with missing entries, by alternating ridge regressions.

The core estimates a Gaussian prior for each component from the factors, so no penalty needs tuning.
"""

import functools
from collections.abc import Sequence

import numpy as np

from .._core import FactorData, PriorSweepSpec, compute_mode_product, run_prior_sweeps
from .._validation.arrays import Array

type Factors = list[Array]
"""For each mode k, a matrix of shape (rank, shape[k])."""


def evaluate_cp(factors: Factors, coords: Sequence[Array]) -> Array:
    """Return the model's values at `coords`, which has an index array for each mode."""
    products = factors[0].T[coords[0]]
    for factor, indices in zip(factors[1:], coords[1:], strict=True):
        products *= factor.T[indices]  # in place, which halves the peak memory
    return np.asarray(np.einsum("er->e", products))


def expand_cp(factors: Factors, dtype: np.dtype, thread_count: int) -> Array:
    """Return the model as a dense tensor."""
    mode = int(np.argmax([factor.shape[1] for factor in factors]))
    others = [factor.T for k, factor in enumerate(factors) if k != mode]
    products = functools.reduce(lambda left, right: left[..., None, :] * right, others)
    products = np.ascontiguousarray(np.moveaxis(products, -1, mode), dtype)
    return compute_mode_product(products, factors[mode].T, mode, thread_count)


class MaskedCPFitter:
    """Updates CP factors to fit the entries of `values` that are not NaN."""

    def __init__(self, values: Array, thread_count: int) -> None:
        self._data = FactorData.from_array(values, None, thread_count)
        self._thread_count = thread_count

    def run_sweeps(self, start: Factors, sigma: float, sweep_count: int) -> Factors:
        """Return the factors after `sweep_count` updates of each mode, at noise level `sigma`."""
        spec = PriorSweepSpec(sigma=sigma, sweep_count=sweep_count)
        return run_prior_sweeps(self._data, start, spec, self._thread_count)
