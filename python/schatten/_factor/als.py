"""The objective of CP and coupled CP, minimised by the core's alternating least squares (ALS)."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core import CpLoss, Factor, GroupMeanSpec, RidgeRule, TensorFitSpec, fit_cp
from .._validation.arrays import Array
from .data import FactorData
from .stopping import StoppingCriteria


@dataclass(frozen=True)
class AlsOptions:
    """Tuning constants of alternating least squares."""

    screening_sweep_count: int = 3
    """Sweeps after which the objective shows whether the SVD start or a random one is better."""


_OPTIONS = AlsOptions()


class TensorFitTerm(NamedTuple):
    """``weight / 2 * |scale_factor * data.native - CP(factors[factor_indices])|^2``.

    With another `loss`, the deviance replaces the squared error.
    """

    data: FactorData
    factor_indices: Sequence[int]
    weight: float = 1
    scale_factor: float = 1
    loss: str = "squared"


class GroupMeanPenalty(NamedTuple):
    """A validated `GroupMeanTerm`, with factor indices in place of names."""

    means_index: int
    factor_index: int
    groups: Sequence[int]
    weight: float


class AlsResult(NamedTuple):
    """The factors of a fit. `squared_errors` starts with one item for each TensorFitTerm."""

    factors: list[Array]
    squared_errors: list[float]
    objective: float
    relative_error: float
    """Of the first term."""
    ridge: float
    """The final ridge, if it is uniform."""
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class AlsObjective:
    """The terms of the objective, and the constraints on the factors."""

    fit_terms: Sequence[TensorFitTerm]
    group_mean_terms: Sequence[GroupMeanPenalty]
    ridges: Sequence[Array]
    """For each factor, the ridge weight of each row."""
    nonnegative_indices: frozenset[int]
    fixed_indices: frozenset[int]
    thread_count: int
    ridge_error_ratio: float = 0
    """If positive, a uniform ridge approaches this multiple of the squared error."""
    max_ridge: float = math.inf

    def minimize(
        self,
        create_start: Callable[[bool], list[Array]],
        init_kind: str,
        start_count: int,
        criteria: StoppingCriteria,
        min_tol: float = 0,
    ) -> AlsResult:
        """Run ALS from `start_count` starts, and return the fit with the lowest objective.

        ``create_start(True)`` returns the first start, whose `init_kind` is "svd", "random" or
        "model". ``create_start(False)`` returns a random start.
        """
        has_missing = any(term.data.has_missing for term in self.fit_terms)
        first_start, damp_first_start = create_start(True), has_missing and init_kind != "model"
        if has_missing and init_kind == "svd":
            # With many missing entries, all singular vectors but the first may be sampling noise.
            screening = StoppingCriteria("cp", _OPTIONS.screening_sweep_count, 0, False)
            starts = (first_start, create_start(False))
            results = [self._run_als(start, screening, 0, damped=True) for start in starts]
            first_start = self._select_best(results).factors
            damp_first_start = False

        def run_start(index: int) -> AlsResult:
            if index == 0:
                return self._run_als(first_start, criteria, min_tol, damped=damp_first_start)
            return self._run_als(create_start(False), criteria, min_tol, damped=has_missing)

        return functools.reduce(
            lambda *pair: self._select_best(pair), map(run_start, range(start_count))
        )

    def _select_best(self, results: Sequence[AlsResult]) -> AlsResult:
        """Return the result with the lowest objective, at the lowest of any learned ridges."""
        ridge = min(result.ridge for result in results)

        def compute_objective(result: AlsResult) -> float:
            if result.ridge == ridge:
                return result.objective
            data_term = result.squared_errors[0] / 2
            return data_term + (result.objective - data_term) * ridge / result.ridge

        return min(results, key=compute_objective)

    def _run_als(
        self, start: list[Array], criteria: StoppingCriteria, min_tol: float, *, damped: bool
    ) -> AlsResult:
        """Run ALS from `start`. If `damped`, the core begins with proximally damped sweeps."""
        fit_terms = [
            TensorFitSpec(
                term.data.native,
                term.factor_indices,
                term.weight,
                term.scale_factor,
                CpLoss[term.loss],
            )
            for term in self.fit_terms
        ]
        group_mean_terms = [
            GroupMeanSpec(term.means_index, term.factor_index, term.groups, term.weight)
            for term in self.group_mean_terms
        ]
        factors, data = [], self.fit_terms[0].data
        for k, (factor, ridge) in enumerate(zip(start, self.ridges, strict=True)):
            is_nonnegative, is_fixed = k in self.nonnegative_indices, k in self.fixed_indices
            rows = data.pack_factor(np.abs(factor) if is_nonnegative and not is_fixed else factor)
            factors.append(Factor(rows, ridge, is_nonnegative, is_fixed))
        ridge_rule = RidgeRule(self.ridge_error_ratio, self.max_ridge)
        with criteria.open_fit(min_tol) as stopping:
            result = fit_cp(
                fit_terms,
                group_mean_terms,
                factors,
                stopping,
                damped,
                ridge_rule,
                self.thread_count,
            )
        return AlsResult(
            [data.unpack_factor(rows) for rows in result.factors],
            result.squared_errors,
            result.objective,
            result.relative_error,
            result.ridge,
            result.n_iter,
            result.converged,
        )
