"""The ridge of a CP fit: its conversion between scales, and its default."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .data import FactorData

_MAX_LOG_RIDGE = 600  # Keeps a rescaled ridge finite: float64 overflows at exp(709.8).


@dataclass(frozen=True)
class RidgeOptions:
    """Tuning constants of the default ridge.

    A Gaussian prior on the factor entries corresponds to the noise variance divided by the prior
    variance. The latter is that of a random model with the mean square of the data.
    """

    multiple: float = 3
    """The learned ridge over that ratio. On sparse ratings and on spectra with a missing region,
    the prediction error falls up to about this multiple."""
    max_noise_fraction: float = 0.1
    """Upper bound on the noise variance in that ratio, over the mean square of the data. A larger
    ridge can shrink the whole model to zero."""
    min_residual_fraction: float = 0.25
    """Lower bound on the degrees of freedom of the residual, over the observed count."""
    underdetermined_ratio: float = 3
    """Observed entries per parameter below which the ridge starts at its upper bound, because a
    first sweep without it would interpolate the data. Otherwise it starts at 0."""
    likelihood_multiple: float = 1
    """The fixed ridge of the Poisson and logistic losses, times the prior variance."""


_OPTIONS = RidgeOptions()


class RidgeSchedule(NamedTuple):
    """A ridge that starts at `initial`, and if `error_ratio` is positive approaches that multiple
    of the squared error, up to `maximum`."""

    initial: float
    error_ratio: float = 0
    maximum: float = math.inf


def rescale_ridge(ridge: float, log_ratio: float) -> float:
    """Return ``ridge * exp(log_ratio)``, limited to a finite value."""
    return ridge and math.exp(min(math.log(ridge) + log_ratio, _MAX_LOG_RIDGE))


def compute_log_ridge_ratio(data: FactorData, model_scale: float, loss: str) -> float:
    """Return the logarithm of the core's ridge over the caller's, for equivalent fits.

    The core divides the model by `model_scale`, and so the squared norm of each of the K factors by
    ``model_scale**(2 / K)``, and the loss by `model_scale` to the power of its degree. It also
    divides the entry weights by their mean.
    """
    log_weight = math.log(data.native.weight_scale or 1)
    degree = 1 if loss == "poisson" else 2
    return (2 / len(data.shape) - degree) * math.log(model_scale) - log_weight


def select_default_ridge(data: FactorData, rank: int, loss: str) -> RidgeSchedule:
    """Return the default ridge in the units of the core."""
    order, count = len(data.shape), data.observed_count
    mean_square = data.native.squared_norm / count
    if loss == "logistic":  # Log-odds have a magnitude of about 1.
        return RidgeSchedule(_OPTIONS.likelihood_multiple * rank ** (1 / order))
    if not data.has_missing or mean_square == 0:
        return RidgeSchedule(0)
    prior_variance = (mean_square / rank) ** (1 / order)
    if loss == "poisson":
        return RidgeSchedule(_OPTIONS.likelihood_multiple / (prior_variance * data.scale_factor))
    parameter_count = rank * (sum(data.shape) - order + 1)
    residual_count = max(count - parameter_count, _OPTIONS.min_residual_fraction * count)
    maximum = _OPTIONS.multiple * _OPTIONS.max_noise_fraction * mean_square / prior_variance
    initial = maximum if count < _OPTIONS.underdetermined_ratio * parameter_count else 0
    return RidgeSchedule(initial, _OPTIONS.multiple / (residual_count * prior_variance), maximum)
