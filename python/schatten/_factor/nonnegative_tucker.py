"""The Tucker fit with a nonnegative core and nonnegative factors, by block coordinate descent."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._core import compute_mode_product, solve_nonnegative_rows
from .._tensor.algebra import unfold
from .._validation.arrays import Array
from .cp_model import normalize_columns
from .data import FactorData
from .stopping import StoppingCriteria
from .tucker_model import TuckerModel


@dataclass(frozen=True)
class NonnegativeTuckerOptions:
    """Tuning constants of the nonnegative Tucker fit."""

    core_step_count: int = 30
    """Accelerated projected gradient steps on the core in a sweep. They do not read the data."""
    exact_error: float = 1e-7
    """Relative error at which a fit counts as exact. Convergence to 0 is only linear."""


_OPTIONS = NonnegativeTuckerOptions()


class _NonnegativeTuckerFit:
    """The iterate of a fit to `data` divided by `scale_factor`. `factors` has the fitted modes."""

    def __init__(self, data: FactorData, core: Array | None, factors: Mapping[int, Array]) -> None:
        self._thread_count = data.thread_count
        self._missing_mask = ~data.compute_observed_mask()
        self._values = np.where(self._missing_mask, 0, data.get_dense_source()).astype(float)
        self.scale_factor = float(np.abs(self._values).max()) or 1.0
        self._values /= self.scale_factor
        self._norm = float(np.linalg.norm(self._values)) or 1.0
        self._values[self._missing_mask] = self._values.sum() / data.observed_count
        self.factors = {
            k: np.abs(data.convert_model_array(factor, "init")) for k, factor in factors.items()
        }
        shape = [self.factors[k].shape[1] if k in factors else n for k, n in enumerate(data.shape)]
        self.core = np.zeros(shape) if core is None else np.abs(core) / self.scale_factor
        self._normalize_factors()
        if core is None:
            self._update_core()

    def generate_errors(self) -> Iterator[float]:
        """Yield the relative error, and run a sweep before each further one."""
        while True:
            model = self._multiply_modes(self.core, self.factors)
            np.copyto(self._values, model, where=self._missing_mask)
            yield float(np.linalg.norm(self._values - model)) / self._norm
            for mode in self.factors:
                self._update_factor(mode)
            self._normalize_factors()
            self._update_core()

    def _multiply_modes(self, x: Array, matrices: Mapping[int, Array]) -> Array:
        for mode in sorted(matrices, key=lambda k: len(matrices[k]) / x.shape[k]):
            x = compute_mode_product(x, matrices[mode], mode, self._thread_count)
        return x

    def _normalize_factors(self) -> None:
        for mode, factor in self.factors.items():
            self.factors[mode], norms = normalize_columns(factor)
            self.core = self._multiply_modes(self.core, {mode: np.diag(norms)})

    def _update_factor(self, mode: int) -> None:
        others = {k: factor for k, factor in self.factors.items() if k != mode}
        projected = self._multiply_modes(self._values, {k: f.T for k, f in others.items()})
        weighted_core = self._multiply_modes(self.core, {k: f.T @ f for k, f in others.items()})
        core = unfold(self.core, mode)
        hessian, right_hand_side = (
            core @ unfold(weighted_core, mode).T,
            core @ unfold(projected, mode).T,
        )
        self.factors[mode] = solve_nonnegative_rows(
            hessian, right_hand_side, self.factors[mode].T, self._thread_count
        ).T

    def _update_core(self) -> None:
        grams = {k: factor.T @ factor for k, factor in self.factors.items()}
        target = self._multiply_modes(self._values, {k: f.T for k, f in self.factors.items()})
        step_size = 1 / math.prod(np.linalg.eigvalsh(gram)[-1] for gram in grams.values())
        core = point = self.core
        for step in range(_OPTIONS.core_step_count):
            gradient = self._multiply_modes(point, grams) - target
            previous, core = core, np.maximum(point - step_size * gradient, 0)
            point = core + step / (step + 3) * (core - previous)
        self.core = core


def fit_nonnegative_tucker(
    data: FactorData,
    core: Array | None,
    factors: Sequence[Array],
    modes: Sequence[int],
    criteria: StoppingCriteria,
) -> TuckerModel:
    """Fit the core and the factors of `modes`, from the absolute values of `core` and `factors`.

    The other factors are the identity. Missing entries are imputed from the model in each sweep.
    """
    fit = _NonnegativeTuckerFit(data, core, {k: factors[k] for k in sorted(modes)})
    outcome = criteria.run_sweeps(fit.generate_errors(), _OPTIONS.exact_error)
    fitted = [fit.factors.get(k, factor) for k, factor in enumerate(factors)]
    identity_modes = set(range(len(factors))) - set(modes)
    core = data.fill_empty_core_slices(fit.core * fit.scale_factor, identity_modes)
    for mode in data.fill_empty_rows(fitted, modes):
        fitted[mode], norms = normalize_columns(fitted[mode])
        core = compute_mode_product(core, np.diag(norms), mode, data.thread_count)
    return TuckerModel(
        core.astype(data.dtype), [f.astype(data.dtype, order="C") for f in fitted], *outcome
    )
