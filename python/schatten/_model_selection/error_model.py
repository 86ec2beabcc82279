"""A regression of the size of held-out errors on covariates, for dense and sparse data."""

import math
from dataclasses import dataclass

import numpy as np

from .._validation.arrays import Array


@dataclass(frozen=True)
class ErrorModelOptions:
    """The regularisation of `fit_error_model`."""

    slope_deviation: float = 0.4
    """The prior standard deviation of the power with which a covariate scales the error."""
    max_extrapolation: float = 0.7
    """How far a logarithmic covariate is followed beyond the range of the holdout."""
    tuned_parameter_count: int = 25
    """About how many choices the holdout makes: ranks, stacking weights and slopes. Its errors are
    too small by this number over its size."""
    max_optimism: float = 0.25
    """The limit of that correction, for holdouts that are too small to make so many choices."""
    max_newton_steps: int = 30
    """About 5 are typical."""
    quantile_count: int = 201


_OPTIONS = ErrorModelOptions()


@dataclass(frozen=True)
class ErrorModel:
    """Errors are ``exp(intercept + slopes @ covariates)`` times a variable of unit mean square."""

    intercept: float
    slopes: Array
    covariate_range: tuple[Array, Array]
    max_log_error: float
    """Of the largest held-out error. Extreme covariates would multiply to more than that."""
    quantiles: Array
    """Of the absolute value of that variable, at levels evenly spaced from 0 to 1."""
    inflation: float
    """The factor by which the model exceeds the held-out errors, which are optimistic."""

    def predict_log_errors(self, covariates: Array) -> Array:
        """Return the logarithm of the RMS error for each column of `covariates`."""
        predicted = self.intercept + self.slopes @ covariates.clip(*self.covariate_range)
        return np.asarray(np.minimum(predicted, self.max_log_error))


def compute_quantiles(sizes: Array) -> Array:
    """Return quantiles at evenly spaced levels, ranked among n + 1 as in conformal prediction."""
    return np.quantile(sizes, np.linspace(0, 1, _OPTIONS.quantile_count), method="weibull")


def _fit_slopes(sizes: Array, centred: Array, ridge: float) -> Array:
    """Minimize the penalized gamma deviance, without its intercept, by damped Newton steps."""
    slopes = np.zeros(len(centred))
    for _ in range(_OPTIONS.max_newton_steps):
        weights = sizes * np.exp(-slopes @ centred)
        weights /= weights.sum()
        means = centred @ weights
        hessian = (centred * weights) @ centred.T - np.outer(means, means)
        step = np.linalg.solve(hessian + ridge * np.eye(len(slopes)), means - ridge * slopes)
        # The curvature changes by at most exp(change) along the step, so this one is a descent.
        if (change := np.ptp(step @ centred)) < 1e-2:
            break
        slopes += step * math.log1p(change) / change
    return slopes


def fit_error_model(
    errors: Array, covariates: Array, independent_count: int, prior_slopes: Array | float = 0
) -> ErrorModel:
    """Fit a gamma regression with a logarithmic link and a ridge penalty to ``abs(errors)``.

    `covariates` has a column for each error, and logarithms in its rows. The errors hold as much
    information as `independent_count` independent ones. The penalty shrinks the slopes towards
    `prior_slopes`.
    """
    scale = max(float(np.abs(errors).mean()), np.finfo(float).tiny)
    sizes = np.abs(errors) / scale + 1e-6
    centre = covariates.mean(1, float)
    centred = covariates - centre[:, None]
    ridge = 1 / (independent_count * _OPTIONS.slope_deviation**2)
    slopes = np.zeros(len(centre)) + prior_slopes
    slopes += _fit_slopes(sizes * np.exp(-slopes @ centred), centred, ridge)
    predicted = np.exp(slopes @ centred)
    limit = sizes.max() / np.mean(sizes / predicted)
    predicted = np.minimum(predicted, limit)
    factor = math.sqrt(np.square(sizes).sum() / np.square(predicted).sum())
    optimism = min(_OPTIONS.tuned_parameter_count / independent_count, _OPTIONS.max_optimism)
    margin = _OPTIONS.max_extrapolation
    log_scale = math.log(scale * factor * (1 + optimism))
    return ErrorModel(
        log_scale - slopes @ centre,
        slopes,
        (covariates.min(1, keepdims=True) - margin, covariates.max(1, keepdims=True) + margin),
        log_scale + math.log(limit),
        compute_quantiles(sizes / (factor * predicted)),
        1 + optimism,
    )
