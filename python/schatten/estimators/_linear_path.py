"""Warm-started fits of a linear model at decreasing lam, and cross-validation along them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._convex.dense_problem import DenseProblem
from .._convex.linear_map import LinearMap
from .._convex.norm_base import SolverNorm
from .._convex.solution import Solution
from .._validation.arrays import Array
from ._design import Design

type Split = tuple[Array, Array]  # the indices of the training and of the validation samples


@dataclass(frozen=True)
class CrossValidationOptions:
    """Limits on the work of `cross_validate`."""

    min_tol: float = 1e-3
    """Relative duality gap of the fits on the folds. Its effect on the validation loss is far below
    the differences between neighbouring values of lam."""
    max_worse_count: int = 4
    """The path stops after this many values of lam without a new smallest validation loss."""


_OPTIONS = CrossValidationOptions()


@dataclass(frozen=True)
class LinearModelSpec:
    """Everything that defines a fit, apart from the samples and lam."""

    norm: SolverNorm
    loss: Literal["squared", "logistic"]
    shape: tuple[int, ...]
    fit_intercept: bool
    tol: float
    options: dict[str, Any]
    """Further keyword arguments of `DenseProblem`."""


class LinearPath:
    """The fits to one set of samples. Each starts from the previous ones."""

    def __init__(self, spec: LinearModelSpec, design: Design, targets: Array, tol: float) -> None:
        operator, self._column_means = design.create_operator(center=spec.fit_intercept)
        # With centred columns, the intercept of the squared loss is the mean of the targets.
        is_squared = spec.loss == "squared"
        self._offset = float(targets.mean()) if spec.fit_intercept and is_squared else 0.0
        linear_map = LinearMap(operator, spec.shape, spec.fit_intercept and not is_squared)
        self._problem = DenseProblem(
            spec.norm, loss=spec.loss, tol=tol, keep_state=True, **spec.options
        )
        self._problem.set_data(targets - self._offset, linear_map=linear_map)

    def compute_lambda_max(self) -> float:
        """Compute the value of lam at which a path starts."""
        return self._problem.compute_lambda_max() or 1

    def fit_model(self, lam: float) -> tuple[Solution, float]:
        """Return the solution at `lam`, and the intercept for the uncentred samples."""
        solution = self._problem.solve(lam)
        shift = float(self._column_means @ solution.tensor.ravel())
        return solution, self._offset + self._problem.intercept - shift


def _sum_losses(loss: str, predictions: Array, targets: Array) -> float:
    if loss == "squared":
        return float(np.sum((predictions - targets) ** 2))
    return float(np.sum(np.logaddexp(0, predictions) - targets * predictions))


def cross_validate(
    spec: LinearModelSpec, design: Design, targets: Array, lams: Array, splits: Sequence[Split]
) -> Array:
    """Return the mean squared error or log loss on the validation samples, for the first `lams`.

    The folds advance together, so that the path can stop once their mean loss has passed its
    minimum. A fold's lam is in proportion to its number of training samples.
    """
    tol = max(spec.tol, _OPTIONS.min_tol)
    folds = [
        (
            LinearPath(spec, design.select_samples(training), targets[training], tol),
            len(training) / len(targets),
            design.select_samples(validation),
            targets[validation],
        )
        for training, validation in splits
        # With one class in the training samples, the intercept would be infinite.
        if spec.loss == "squared" or np.ptp(targets[training]) > 0
    ]
    losses: list[float] = []
    for lam in lams:
        total = 0.0
        for path, fraction, validation_design, validation_targets in folds:
            solution, intercept = path.fit_model(lam * fraction)
            predictions = validation_design.apply_coefficients(solution.tensor) + intercept
            total += _sum_losses(spec.loss, predictions, validation_targets)
        losses.append(total)
        # While the coefficients are zero the loss is constant, which is not an increase.
        if len(losses) - np.argmin(losses) > _OPTIONS.max_worse_count and total > min(losses):
            break
    return np.array(losses) / max(sum(len(fold[-1]) for fold in folds), 1)


def create_splits(strata: Array, fold_count: int, seed: int) -> list[Split]:
    """Return random folds, among which the samples of each stratum are divided evenly."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    ordered = shuffled[np.argsort(strata[shuffled], kind="stable")]
    folds = np.empty(len(strata), int)
    folds[ordered] = np.arange(len(strata)) % fold_count
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(fold_count)]
