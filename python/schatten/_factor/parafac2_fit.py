"""The alternating fit of a PARAFAC2 model, on all slices at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._runtime.memory import require_memory
from .._validation.arrays import Array
from .als import AlsObjective, TensorFitTerm
from .data import FactorData
from .stopping import StoppingCriteria


@dataclass(frozen=True)
class Parafac2Options:
    """Tuning constants of the PARAFAC2 fit."""

    inner_sweep_count: int = 3
    """CP sweeps on the projected slices for each update of the projections, which costs more."""
    momentum_offset: float = 3
    """After k successes in a row the factors are extrapolated by k / (k + momentum_offset) times
    their last step."""
    warm_up_tol: float = 1e-3
    """A is nonnegative until a sweep decreases the error by less than this fraction. An entry of A
    that takes the wrong sign early leads to a local minimum, because its projection follows it."""
    min_expanded_error: float = 1e-3
    """Relative error below which a difference of squared norms has too few digits, so that the
    residual is formed."""


_OPTIONS = Parafac2Options()


class SliceStack:
    """The slices divided by `scale_factor`, padded with zero rows to one array `values`.

    Without missing entries, a slice with more rows than columns is replaced by the triangular
    factor of its QR factorization, which has the same fit.
    """

    def __init__(self, slices: Sequence[Array], rank: int) -> None:
        self.has_missing = any(np.isnan(matrix).any() for matrix in slices)
        self.scale_factor = (
            max(float(np.fmax.reduce(np.abs(m), None, initial=0)) for m in slices) or 1.0
        )
        column_count = slices[0].shape[1]
        row_count = max(map(len, slices))
        if not self.has_missing:
            row_count = min(row_count, max(column_count, rank))
        shape = (len(slices), row_count, column_count)
        require_memory(32.0 * math.prod(shape), f"a PARAFAC2 fit to shape {shape}")
        self.values = np.zeros(shape)
        for padded, matrix in zip(self.values, slices, strict=True):
            scaled = np.divide(matrix, self.scale_factor, dtype=float)
            rows = np.linalg.qr(scaled, "r") if len(matrix) > row_count else scaled
            padded[: len(rows)] = rows
        self.missing_mask = np.isnan(self.values)
        self.values[self.missing_mask] = 0
        self.squared_norm = float(np.vdot(self.values, self.values))


def compute_projections(values: Array, factors: Sequence[Array]) -> Array:
    """Return the orthonormal matrices that best map the CP slices of `factors` to `values`."""
    a, b, c = factors
    left, _, right = np.linalg.svd(((values @ c) * a[:, None]) @ b.T, full_matrices=False)
    return np.asarray(left @ right)


class Parafac2Fit:
    """The iterate of a fit from `factors`. `values` has the model at the missing entries."""

    def __init__(
        self,
        stack: SliceStack,
        factors: list[Array],
        nonnegative_modes: frozenset[int],
        thread_count: int,
    ) -> None:
        self._stack, self._nonnegative_modes, self._thread_count = (
            stack,
            nonnegative_modes,
            thread_count,
        )
        self._constrained_modes = nonnegative_modes | {0}
        self.factors = factors
        self.values = stack.values.copy() if stack.has_missing else stack.values
        self.projections = compute_projections(self.values, factors)

    def generate_errors(self) -> Iterator[float]:
        """Yield the relative error, and run a sweep before each further one."""
        previous, success_count = self.factors, 0
        error = self._compute_error(self.projections.mT @ self.values, self.factors)
        while True:
            if self._stack.has_missing:
                np.copyto(
                    self.values, self._expand_model(self.factors), where=self._stack.missing_mask
                )
            yield error
            momentum = success_count / (success_count + _OPTIONS.momentum_offset)
            factors = self._extrapolate_factors(previous, momentum)
            projected = self._project_slices(factors)
            success_count += 1
            if momentum and self._compute_error(projected, factors) > error:
                factors, success_count = self.factors, 0
                projected = self._project_slices(factors)
            previous, self.factors = self.factors, self._fit_factors(projected, factors)
            previous_error, error = error, self._compute_error(projected, self.factors)
            if error > (1 - _OPTIONS.warm_up_tol) * previous_error:
                self._constrained_modes = self._nonnegative_modes

    def _extrapolate_factors(self, previous: list[Array], momentum: float) -> list[Array]:
        pairs = zip(self.factors, previous, strict=True)
        factors = [factor + momentum * (factor - earlier) for factor, earlier in pairs]
        return [
            np.maximum(f, 0) if k in self._constrained_modes else f for k, f in enumerate(factors)
        ]

    def _project_slices(self, factors: list[Array]) -> Array:
        self.projections = compute_projections(self.values, factors)
        return np.asarray(self.projections.mT @ self.values)

    def _fit_factors(self, projected: Array, start: list[Array]) -> list[Array]:
        data = FactorData(projected, None, self._thread_count)
        objective = AlsObjective(
            fit_terms=[TensorFitTerm(data, range(3), 1, data.scale_factor)],
            group_mean_terms=[],
            ridges=[np.zeros(length) for length in projected.shape],
            nonnegative_indices=self._constrained_modes,
            fixed_indices=frozenset(),
            thread_count=self._thread_count,
        )
        criteria = StoppingCriteria("parafac2", _OPTIONS.inner_sweep_count, 0, False)
        return objective.minimize(lambda _: start, "model", 1, criteria).factors

    def _expand_model(self, factors: list[Array]) -> Array:
        a, b, c = factors
        return np.asarray(self.projections @ (b * a[:, None]) @ c.T)

    def _compute_error(self, projected: Array, factors: list[Array]) -> float:
        """Return the relative error of `factors` with the projections that gave `projected`."""
        (a, b, c), squared_norm = factors, self._stack.squared_norm or 1.0
        if not self._stack.has_missing:
            inner_product = np.vdot(projected @ c, b * a[:, None])
            model_norm = np.sum((a.T @ a) * (b.T @ b) * (c.T @ c))
            squared_error = float(1 + (model_norm - 2 * inner_product) / squared_norm)
            if squared_error >= _OPTIONS.min_expanded_error**2 and self._stack.squared_norm:
                return math.sqrt(squared_error)
        residual = np.where(self._stack.missing_mask, 0, self.values - self._expand_model(factors))
        return math.sqrt(np.vdot(residual, residual) / squared_norm)
