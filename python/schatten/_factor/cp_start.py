"""The starting point of a CP fit, and the scale of its fixed factors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._validation.arrays import Array
from .cp_data import get_observed_values
from .cp_model import CPLike, CPModel, compute_phases, normalize_columns, unpack_cp_model
from .data import FactorData
from .initialization import initialize_factors

# Added to each entry of a Poisson start, as a fraction of its column's mean. A mean of 0 would give
# a positive count an infinite loss.
_MIN_POISSON_ENTRY = 0.1


@dataclass(frozen=True)
class InitialModel:
    """A validated model that is passed as `init`."""

    weights: Array
    factors: list[Array]
    ridge: float = 0
    ridge_norms: Array | None = None
    """The column norms that each factor has in the objective, or None for those of `factors`."""

    @classmethod
    def from_model(cls, model: CPLike) -> Self:
        """Validate `model`. Unless its weights are None, they are distributed over all modes."""
        weights, factors = unpack_cp_model(model, "init")
        ridge = model.ridge if isinstance(model, CPModel) else 0
        if isinstance(model, CPModel) and model.ridge_norms is not None:
            return cls(weights, factors, ridge, np.asarray(model.ridge_norms, float))
        if next(iter(model)) is None:
            return cls(weights, factors)
        norms = [np.abs(weights), *(normalize_columns(factor)[1] for factor in factors)]
        return cls(weights, factors, ridge, np.prod(np.power(norms, 1 / len(factors)), axis=0))

    def compute_fixed_multipliers(self, mode: int, model_scale: float) -> Array:
        """Return the numbers that convert the columns of a fixed factor to those of the objective,
        for a model that is divided by `model_scale`."""
        norms = normalize_columns(self.factors[mode])[1]
        multipliers = np.ones(len(norms))
        if self.ridge_norms is not None:
            np.divide(
                self.ridge_norms, norms, out=multipliers, where=(norms > 0) & (self.ridge_norms > 0)
            )
        return np.asarray(multipliers / model_scale ** (1 / len(self.factors)))


@dataclass(frozen=True)
class StartGenerator:
    """Creates initial factors for a model of `data` that is divided by `model_scale`."""

    data: FactorData
    rank: int
    init: str | InitialModel
    fixed_modes: frozenset[int]
    loss: str
    model_scale: float
    rng: np.random.Generator

    def create_start(self, is_first: bool) -> list[Array]:
        """Return the first start or a random one, with equal column norms in all free modes."""
        data, init = self.data, self.init
        factors = initialize_factors(data, self.rank, is_first and init == "svd", self.rng)
        if self.loss == "poisson":
            factors = [_make_positive(factor) for factor in factors]
        free_modes = [k for k in range(len(factors)) if k not in self.fixed_modes]
        weights = self._estimate_weights(factors)
        if isinstance(init, InitialModel):
            given_factors = [data.convert_model_array(factor, "init") for factor in init.factors]
            given_weights = data.convert_model_array(init.weights, "init")
            magnitudes = np.abs(given_weights) / self.model_scale
            reused_modes = [
                k for k in free_modes if is_first and len(given_factors[k]) == data.shape[k]
            ]
            for k in [*reused_modes, *self.fixed_modes]:
                factors[k], norms = normalize_columns(given_factors[k])
                magnitudes *= norms
            if reused_modes == free_modes:
                weights = np.where(magnitudes > 0, magnitudes, weights)
                factors[free_modes[0]] *= compute_phases(given_weights)
            for k in self.fixed_modes:
                factors[k] = given_factors[k] * init.compute_fixed_multipliers(k, self.model_scale)
                norms = normalize_columns(factors[k])[1]
                weights = weights / np.where(norms > 0, norms, 1)
        for k in free_modes:
            factors[k] *= weights ** (1 / len(free_modes))
        return factors

    def _estimate_weights(self, unit_factors: list[Array]) -> Array:
        """Return weights that give the model about the size of the data."""
        data = self.data
        size = math.prod(data.shape)
        if self.loss == "poisson":
            total = get_observed_values(data).sum(dtype=float) * (size / data.observed_count)
            sums = np.prod([factor.sum(axis=0) for factor in unit_factors], axis=0)
            return np.asarray(total / self.model_scale / self.rank / sums)
        norm = math.sqrt(size) if self.loss == "logistic" else data.estimate_scaled_norm()
        return np.full(self.rank, norm / math.sqrt(self.rank))


def _make_positive(factor: Array) -> Array:
    magnitudes = np.abs(factor)
    return normalize_columns(magnitudes + _MIN_POISSON_ENTRY * magnitudes.mean(axis=0))[0]
