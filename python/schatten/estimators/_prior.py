"""A Gaussian model of samples, which applies the structure found by `fit` to new samples."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .._factor.tucker import tucker
from .._tensor.algebra import mode_product
from .._validation.arrays import Array


@dataclass(frozen=True)
class PriorOptions:
    """The numerical constants of `SamplePrior`."""

    min_relative_noise: float = 1e-4
    """Lower limit of the noise level, as a fraction of the spread of the samples. It bounds the
    condition number of the posterior equations."""
    full_rank_samples_per_entry: int = 4
    """From this many samples for each entry of a sample, the covariance needs no truncation."""
    max_direct_entry_count: int = 256
    """Samples with at most this many entries are solved with a dense covariance matrix, because
    call overhead dominates an iterative solve of that size."""
    cg_tolerance: float = 1e-10
    """Relative residual at which conjugate gradients stop, for each sample."""
    max_cg_iterations: int = 1000
    """Iteration limit of conjugate gradients, for each sample."""


_OPTIONS = PriorOptions()


def multiply_modes(samples: Array, matrices: list[Array]) -> Array:
    """Multiply mode ``k + 1`` of `samples` by ``matrices[k]``, for each k."""
    for mode, matrix in enumerate(matrices, start=1):
        samples = mode_product(samples, matrix, mode)
    return samples


class SamplePrior:
    """Models a sample as a mean, plus a signal in the mode subspaces of `samples`, plus noise.

    The signal covariance is a weighted mean of the empirical covariance, which confines a new
    sample to the span of `samples`, and of its diagonal in the mode bases, which does not. The
    weight of the diagonal is the rank of `samples` divided by their count, which approximates the
    probability that a new sample lies outside their span.

    Parameters
    ----------
    samples
        Denoised samples, of shape (sample_count, *sample_shape).
    sigma
        Noise standard deviations, of shape sample_shape.
    """

    def __init__(self, samples: Array, sigma: Array) -> None:
        self._mean = samples.mean(axis=0, dtype=float)
        centred = samples - self._mean
        spread = float(np.abs(centred).max()) or 1
        self._sigma = np.where(sigma > 0, sigma, _OPTIONS.min_relative_noise * spread)
        self._sigma *= max(1, _OPTIONS.min_relative_noise * float(np.std(centred / self._sigma)))
        entry_count = self._mean.size
        is_full_rank = len(samples) >= _OPTIONS.full_rank_samples_per_entry * entry_count
        ranks = (entry_count, *self._mean.shape) if is_full_rank else None
        core, (_, *self._bases) = tucker(centred / self._sigma, ranks, max_iter=0, progress=False)
        self._core = core.reshape(len(core), -1) / np.sqrt(len(samples))
        self._diagonal_weight = len(core) / len(samples)
        self._variances = np.sum(self._core**2, axis=0)

    def _apply_covariance(self, rows: Array) -> Array:
        """Multiply flattened samples by the signal covariance, in units of the noise variance."""
        samples = rows.reshape(-1, *self._mean.shape)
        cores = multiply_modes(samples, [basis.T for basis in self._bases])
        flat_cores = cores.reshape(len(cores), -1)
        flat_cores = (1 - self._diagonal_weight) * (flat_cores @ self._core.T) @ self._core + (
            self._diagonal_weight * self._variances * flat_cores
        )
        return multiply_modes(flat_cores.reshape(cores.shape), self._bases).reshape(rows.shape)

    def _solve_iteratively(self, observed_mask: Array, right_side: Array) -> Array:
        def apply_system(vector: Array) -> Array:
            padded = np.zeros(len(observed_mask))
            padded[observed_mask] = vector
            return np.asarray(self._apply_covariance(padded)[observed_mask] + vector)

        system = LinearOperator((len(right_side),) * 2, apply_system, dtype=float)
        solution, _ = cg(
            system, right_side, rtol=_OPTIONS.cg_tolerance, maxiter=_OPTIONS.max_cg_iterations
        )
        return np.asarray(solution)

    def compute_posterior_mean(self, samples: Array) -> Array:
        """Return the posterior mean of each of `samples`, in which NaN marks a missing entry.

        It is ``covariance @ a``, where ``(covariance + I) a = sample`` on the observed entries.
        Each sample is solved separately, so its result does not depend on the others.
        """
        rows = ((samples - self._mean) / self._sigma).reshape(len(samples), -1)
        solve = self._solve_iteratively
        if self._mean.size <= _OPTIONS.max_direct_entry_count:
            identity = np.eye(self._mean.size)
            solve = functools.partial(_solve_directly, self._apply_covariance(identity) + identity)
        solutions = np.zeros(rows.shape)
        for row, observed_mask, solution in zip(rows, ~np.isnan(rows), solutions, strict=True):
            solution[observed_mask] = solve(observed_mask, row[observed_mask])
        signals = self._apply_covariance(solutions).reshape(samples.shape)
        return np.asarray(self._mean + self._sigma * signals, samples.dtype)


def _solve_directly(system: Array, observed_mask: Array, right_side: Array) -> Array:
    return np.linalg.solve(system[observed_mask][:, observed_mask], right_side)
