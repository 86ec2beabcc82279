"""Approximate maximum likelihood estimation of a spectrum from tiles with missing entries.

The derivative of the log-likelihood by a variance is the squared coefficient of ``inv(K) y`` minus
its expectation, where K is the covariance of the observed entries y. A sample from the model under
the same mask estimates that expectation. Each parameter is multiplied by the ratio of the two sums,
which converges in a few rounds even where EM would need hundreds, as with 98% missing entries.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from ..._validation.arrays import Array
from .basis import Basis, multiply_axes
from .pyramid import impute_from_pyramid
from .solver import MaskedSolver
from .spectrum import MIN_SQUARED_WIDTH, SQUARED_WIDTH_RATIO, Spectrum


@dataclass(frozen=True)
class LearningOptions:
    """The size of the spectrum's table, and the steps of its estimation."""

    observations_per_knot: float = 200
    """The relative excess of the squared error from estimating the table is its reciprocal."""
    knot_exponent: float = 0.4
    """The knot counts of the axes are proportional to this power of their lengths."""
    round_count: int = 6
    """Updates of the spectrum. Twice as many change the error by about 1%."""
    sweep_count: int = 2
    """Updates of each group of parameters in a round. They need no imputation."""
    anisotropy_decay: float = 0.2
    """The factor on an initial mixture weight for each width by which it is off the diagonal."""
    prior_count: float = 2
    """Degrees of freedom at which a knot takes half of the step that its data call for."""
    initial_white_ratio: float = 1
    """The white variance at the start, over the least variance of the power law."""
    min_variance: float = 1e-7
    """The least white variance, relative to the data's. Stiffer systems stall in float32."""


_OPTIONS = LearningOptions()


def _choose_knot_counts(shape: tuple[int, ...], observed_count: int) -> list[int]:
    counts = [min(n, 2) for n in shape]
    # An axis with more knots would have some between its first and second frequency.
    while open_axes := [k for k, n in enumerate(shape) if counts[k] < min(n, 3 * math.sqrt(n))]:
        axis = min(open_axes, key=lambda k: counts[k] / shape[k] ** _OPTIONS.knot_exponent)
        knot_count = math.prod(counts) / counts[axis] * (counts[axis] + 1)
        if knot_count * _OPTIONS.observations_per_knot > observed_count:
            break
        counts[axis] += 1
    return counts


def _initialize_mixture(lengths: tuple[int, ...]) -> Array:
    """Return weights for about an exponential covariance: on one axis, a random walk's."""
    counts = [math.ceil(math.log(n**2 / MIN_SQUARED_WIDTH, SQUARED_WIDTH_RATIO)) for n in lengths]
    weights = np.zeros(counts)
    for index in range(max(counts)):
        weights[*(min(index, count - 1) for count in counts)] += SQUARED_WIDTH_RATIO ** (index / 2)
    # A multiplicative update cannot raise a weight from 0.
    distances = (abs(np.arange(count)[:, None] - np.arange(count)) for count in counts)
    weights = multiply_axes(weights, (_OPTIONS.anisotropy_decay**d for d in distances))
    return weights.astype(np.float32)


def _initialize_spectrum(imputed: Array, basis: Basis, observed_count: int) -> Spectrum:
    """Return a power law at the scale of `imputed`, with uncorrelated channels."""
    shape = imputed.shape
    log_factors = np.zeros(_choose_knot_counts(shape[1:], observed_count), np.float32)
    weights = _initialize_mixture(shape[1 + len(basis.components) :])
    mixture = Spectrum(basis, weights, log_factors, 0).compute_mixture(shape)
    scale = max(float(np.mean(basis.transform(imputed) ** 2 / mixture)), _OPTIONS.min_variance)
    white_variance = _OPTIONS.initial_white_ratio * scale * float(mixture.min())
    return Spectrum(basis, scale * weights, log_factors, white_variance)


def _find_components(imputed: Array, basis: Basis, variances: Array) -> Basis:
    """Return the principal components of `imputed` after whitening it along the ordered axes."""
    whitened = basis.transform(imputed) / np.sqrt(variances.mean(basis.channel_axes, keepdims=True))
    components = []
    for axis, matrix in enumerate(basis.components, 1):
        rows = np.moveaxis(whitened, axis, 0).reshape(len(matrix), -1).astype(float)
        components.append((np.linalg.eigh(rows @ rows.T)[1].T[::-1] @ matrix).astype(np.float32))
    return dataclasses.replace(basis, components=tuple(components))


def _compute_ratios(actual: Array, expected: Array) -> Array:
    """Return factors on parameters, bounded so that data of exactly 0 leave those positive."""
    ratios = np.divide(actual, expected, out=np.ones_like(actual), where=expected > 0)
    return np.asarray(ratios.clip(_OPTIONS.min_variance, 1 / _OPTIONS.min_variance))


def _update_mixture(spectrum: Spectrum, powers: Array, counts: Array) -> Spectrum:
    shape, channel_axes = (1, *powers.shape), tuple(range(len(spectrum.basis.components)))
    factors = spectrum.compute_factors(shape)
    variances = spectrum.compute_variances(shape)[0]
    scores = powers / variances / variances, counts / variances
    white_variance = spectrum.white_variance * float(scores[0].sum() / scores[1].sum())
    transposed = [matrix.T for matrix in spectrum.list_gaussians(shape)]
    sums = (multiply_axes((s * factors).sum(channel_axes, float), transposed) for s in scores)
    weights = spectrum.mixture_weights * _compute_ratios(*sums)
    return dataclasses.replace(
        spectrum,
        mixture_weights=weights.clip(_OPTIONS.min_variance**2).astype(np.float32),
        white_variance=max(white_variance, _OPTIONS.min_variance),
    )


def _update_table(spectrum: Spectrum, powers: Array, counts: Array) -> Spectrum:
    shape = (1, *powers.shape)
    variances = spectrum.compute_variances(shape)[0]
    shares = spectrum.compute_factors(shape) * spectrum.compute_mixture(shape) / variances
    transposed = [matrix.T for matrix in spectrum.list_knot_weights(shape)]
    actual, expected = (multiply_axes(s * shares, transposed) for s in (powers / variances, counts))
    steps = np.log(_compute_ratios(actual, expected)) * expected / (expected + _OPTIONS.prior_count)
    return dataclasses.replace(spectrum, log_factors=spectrum.log_factors + steps)


def _update_spectrum(spectrum: Spectrum, imputed: Array, simulated: Array) -> Spectrum:
    """Return the spectrum after one round, given the imputed data and the imputed simulation.

    The sweeps decrease ``sum(counts * log(variances) + powers / variances)``, whose gradient is
    that of the negative log-likelihood. `counts` are the degrees of freedom that the mask leaves.
    """
    basis, variances = spectrum.basis, spectrum.compute_variances(imputed.shape)
    counts = (np.square(basis.transform(simulated)) / variances).sum(0)
    if basis.components:
        spectrum = dataclasses.replace(spectrum, basis=_find_components(imputed, basis, variances))
    powers = np.square(spectrum.basis.transform(imputed)).sum(0)
    for _ in range(_OPTIONS.sweep_count):
        spectrum = _update_table(_update_mixture(spectrum, powers, counts), powers, counts)
    return spectrum


def learn_spectrum(
    tiles: Array, channel_axis_count: int, seed: int, thread_count: int
) -> tuple[Spectrum, float]:
    """Return the spectrum of `tiles`, and the RMSE that it implies for their missing entries.

    `tiles` has the axes of `Basis`, about unit variance, and NaN where an entry is missing.
    """
    missing_mask, channel_shape = np.isnan(tiles), tiles.shape[1 : 1 + channel_axis_count]
    missing_count = int(np.count_nonzero(missing_mask))
    basis = Basis(tuple(np.eye(n, dtype=np.float32) for n in channel_shape), thread_count)
    impute_from_pyramid(imputed := tiles.copy(), basis.get_ordered_axes(tiles))
    spectrum = _initialize_spectrum(imputed, basis, tiles.size - missing_count)
    # Coefficients of fixed magnitude add no sampling error where no entry is missing.
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), tiles.shape)
    solver, errors, error = MaskedSolver(missing_mask, basis, may_be_rough=True), tiles * 0, 0.0
    for _ in range(_OPTIONS.round_count):
        basis, variances = spectrum.basis, spectrum.compute_variances(tiles.shape)
        sample = basis.inverse_transform(signs * np.sqrt(variances))
        solver.solve(simulated := sample + errors, basis, precisions := 1 / variances, error)
        errors = simulated - sample
        error = math.sqrt(np.vdot(errors, errors) / max(missing_count, 1))
        solver.solve(imputed, basis, precisions, error)
        spectrum = _update_spectrum(spectrum, imputed, simulated)
    return spectrum, error
