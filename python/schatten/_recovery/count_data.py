"""Estimates of Poisson rates, and the test whether data are rare counts."""

from collections.abc import Sequence

import numpy as np

from .._validation.arrays import Array
from .candidates.base import Candidate
from .context import RecoveryContext
from .noise.distributions import compute_poisson_scales, has_poisson_variance, may_be_rare_counts
from .noise.model import NoiseModel, multiply_entries
from .noise.modulation import sample_entries
from .preparation import PreparedData
from .signal_fit import SignalEstimator, SignalFit
from .signal_preparation import find_ignored_entries


def fit_poisson_rates(
    context: RecoveryContext, prepared: PreparedData, candidates: Sequence[Candidate]
) -> SignalFit:
    """Fit `candidates` under noise whose variance, in the units of the data, is the signal."""
    standardizer = prepared.standardizer
    unit = standardizer.scale_factor * standardizer.slice_scales
    scales = compute_poisson_scales(standardizer.inverse_transform(prepared.problem.values)) / unit

    def compute_variances(signal: Array) -> Array:
        return multiply_entries(np.maximum(standardizer.inverse_transform(signal), 0), unit**-2)

    sigma = float(scales.mean())
    noise = NoiseModel(sigma, scales / sigma)
    estimator = SignalEstimator(
        context,
        candidates,
        noise,
        compute_variances=compute_variances,
        ignored_mask=find_ignored_entries(prepared.domain),
    )
    return estimator.fit(prepared.problem)


def fit_if_rare_counts(
    context: RecoveryContext, prepared: PreparedData, candidates: Sequence[Candidate]
) -> SignalFit | None:
    """Return `fit_poisson_rates` for counts with many zeros, unless its residuals reject it.

    A slice of such data has too few events to estimate its variance apart from its mean.
    """
    if not may_be_rare_counts(context.data[sample_entries(context.data.shape)]):
        return None
    index = sample_entries(prepared.problem.values.shape)
    counts = prepared.standardizer.inverse_transform(prepared.problem.values)[index]
    if not may_be_rare_counts(counts.round(3)):  # the zeros were in constant parts
        return None
    fitted = fit_poisson_rates(context, prepared, candidates)
    rates = prepared.standardizer.inverse_transform(fitted.signal)[index]
    return fitted if has_poisson_variance(counts, rates) else None
