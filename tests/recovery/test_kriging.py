"""The Kronecker kriging candidates, and the reweighted start for missing fibres."""

import dataclasses
import pickle

import numpy as np
import pytest
import schatten as st
from schatten._recovery.candidates.additive import AdditiveCandidate
from schatten._recovery.candidates.base import FitProblem, Holdout
from schatten._recovery.candidates.kriging import KrigingCandidate, SquareRootKrigingCandidate
from schatten._recovery.candidates.reweighted import ReweightedCandidate
from schatten._recovery.missing_fibres import find_missing_fibres
from schatten.datasets import add_noise, hide, random_mixture, random_tucker

SHAPE = (30, 28, 24)
SIGMA = 0.1


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def sample_kronecker_model(shape, seed=0):
    """Return a signal of unit RMS, and the square root of each mode's covariance."""
    rng = np.random.default_rng(seed)
    roots = [np.linalg.qr(rng.standard_normal((n, n)))[0] / np.arange(1, n + 1) for n in shape]
    signal = np.einsum("ai,bj,ck,ijk->abc", *roots, rng.standard_normal(shape), optimize=True)
    return signal / compute_rms(signal), [roots[0] / compute_rms(signal), *roots[1:]]


SIGNAL, ROOTS = sample_kronecker_model(SHAPE)
NOISY = add_noise(SIGNAL, SIGMA)


def compute_oracle_error():
    """Return the expected RMSE of the Wiener filter that knows the covariances."""
    variances = np.einsum("i,j,k->ijk", *(np.sum(root**2, 0) for root in ROOTS))
    return np.sqrt(np.mean(variances * SIGMA**2 / (variances + SIGMA**2)))


def make_trip_counts(zone_count, day_count, period, seed=0):
    """Return heavy-tailed counts of (origin, destination, time), and a mask of whole days."""
    rng = np.random.default_rng(seed)
    rates = np.exp(1.2 * np.add.outer(*rng.standard_normal((2, zone_count))))
    phases = rng.uniform(0, 2, (zone_count, 1, 1))
    profiles = 1.2 + np.sin(2 * np.pi * np.arange(day_count * period) / period + phases)
    is_missing = rng.random((zone_count, zone_count, day_count)) < 0.4
    return rng.poisson(3 * rates[..., None] * profiles).astype(float), is_missing.repeat(period, 2)


def make_problem(data, needs_signal=False, sigma=None):
    return FitProblem(data, {}, tuple(range(data.ndim)), needs_signal, sigma, 0, 1)


def hold_out(problem, unit_shape=None):
    """Return `problem` without a tenth of its observed entries, drawn in `unit_shape`."""
    is_drawn = np.random.default_rng(5).random(unit_shape or problem.values.shape) < 0.1
    indices, values = np.flatnonzero(is_drawn & ~problem.missing_mask), problem.values.copy()
    holdout = Holdout(indices, values.take(indices))
    values.flat[indices] = np.nan
    return dataclasses.replace(problem, values=values, holdout=holdout)


def fit_and_refit(problem, *candidates, unit_shape=None):
    """Fit each candidate from the previous one, and return the refit of the last."""
    training = hold_out(problem, unit_shape)
    fit = AdditiveCandidate().fit(training, None)
    for candidate in candidates:
        fit = candidate.fit(training, fit.tensor)
    return fit and candidates[-1].refit(problem, fit)


def hide_fibres(tensor, rate):
    is_missing = np.random.default_rng(0).random((*tensor.shape[:-1], 1)) < rate
    return np.where(is_missing, np.nan, tensor)


@pytest.mark.parametrize("sigma", [None, SIGMA])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wiener_filter_is_near_the_oracle(sigma, dtype):
    fit = KrigingCandidate().fit(make_problem(NOISY.astype(dtype), True, sigma), NOISY)
    assert fit.tensor.dtype == dtype
    assert compute_rms(fit.tensor - SIGNAL) < 1.25 * compute_oracle_error()
    assert fit.sigma == pytest.approx(SIGMA, rel=0.1)


def test_refit_to_complete_data_learns_the_bases_again():
    candidate, other = KrigingCandidate(), make_problem(NOISY[::-1].copy(), True, SIGMA)
    previous = candidate.fit(make_problem(NOISY, True, SIGMA), NOISY)
    expected = candidate.fit(other, other.values).tensor
    np.testing.assert_array_equal(candidate.refit(other, previous).tensor, expected)


@pytest.mark.parametrize("sigma", [None, SIGMA])
def test_signal_is_estimated_at_observed_and_missing_entries(sigma):
    problem = make_problem(hide(NOISY, 0.3), True, sigma)
    errors = fit_and_refit(problem, KrigingCandidate()).tensor - SIGNAL
    assert compute_rms(errors[~problem.missing_mask]) < 1.5 * compute_oracle_error()
    assert compute_rms(errors[problem.missing_mask]) < 1.8 * compute_oracle_error()


def test_refit_continues_from_the_wiener_filter_without_removed_outliers():
    candidate, data = KrigingCandidate(), hide(NOISY, 0.03)
    previous = candidate.fit(make_problem(np.nan_to_num(data, nan=5), True), NOISY)
    refit = candidate.refit(make_problem(data, True), previous)
    assert compute_rms(refit.tensor - SIGNAL) < 1.5 * compute_oracle_error()


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize(
    "signal", [random_tucker(SHAPE, (4, 3, 3), rms=1), 3 * random_mixture(SHAPE, 2)[0]]
)
def test_noise_level_of_tucker_tensors_and_mixtures(signal, missing_rate):
    problem, candidate = (
        make_problem(hide(add_noise(signal, SIGMA), missing_rate)),
        KrigingCandidate(),
    )
    fit = fit_and_refit(problem, candidate) if missing_rate else candidate.fit(problem, signal)
    assert fit.sigma == pytest.approx(SIGMA, rel=0.15)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_imputation_scales_with_the_data(scale):
    data = hide(NOISY, 0.3)
    fits = [fit_and_refit(make_problem(x), KrigingCandidate()) for x in (data, scale * data)]
    assert compute_rms(fits[1].tensor.astype(float) / scale - fits[0].tensor) < 0.01 * SIGMA


def test_refit_from_a_pickled_fit_is_identical():
    problem, candidate = make_problem(hide(NOISY, 0.3)), KrigingCandidate()
    fit = fit_and_refit(problem, candidate)
    refits = [candidate.refit(problem, f).tensor for f in (fit, pickle.loads(pickle.dumps(fit)))]
    np.testing.assert_array_equal(*refits)


def test_imputation_is_bounded_with_95_percent_missing():
    fit = fit_and_refit(make_problem(hide(NOISY, 0.95)), KrigingCandidate())
    assert compute_rms(fit.tensor - SIGNAL) < 0.8
    assert np.abs(fit.tensor).max() < 1.2 * np.abs(NOISY).max()


def test_missing_fibres_are_found_beyond_chance_only():
    assert find_missing_fibres(np.isnan(hide_fibres(NOISY, 0.2)), range(3)).mode == 2
    assert find_missing_fibres(np.isnan(hide(NOISY[..., :2], 0.8)), range(3)) is None
    assert not ReweightedCandidate().is_applicable(make_problem(hide(NOISY, 0.3)))


def test_kriging_improves_on_the_reweighted_fit_of_missing_fibres():
    problem, unit_shape = make_problem(hide_fibres(NOISY, 0.3)), (*SHAPE[:2], 1)
    errors = [
        compute_rms((fit.tensor - SIGNAL)[problem.missing_mask])
        for later in ([], [KrigingCandidate()])
        for fit in [fit_and_refit(problem, ReweightedCandidate(), *later, unit_shape=unit_shape)]
    ]
    assert errors[1] < errors[0] < 0.5


def test_square_roots_are_fitted_only_if_the_variance_grows_with_the_level():
    counts, _ = make_trip_counts(12, 6, 6)
    candidates = KrigingCandidate(), SquareRootKrigingCandidate()
    assert fit_and_refit(make_problem(hide(counts, 0.3)), *candidates).tensor.min() >= 0
    assert fit_and_refit(make_problem(hide(NOISY - NOISY.min(), 0.3)), *candidates) is None


@pytest.mark.parametrize("seed", range(3))
def test_trip_counts_with_missing_days_are_imputed_within_their_range(seed):
    counts, missing_mask = make_trip_counts(8, 10, 6, seed)
    data = np.where(missing_mask, np.nan, counts)
    period_means = np.tile(np.nanmean(data.reshape(8, 8, 10, 6), 2), 10)
    result = st.complete(data).tensor
    assert compute_rms(result - counts) < 1.5 * compute_rms((period_means - counts)[missing_mask])
    assert result.max() < 1.5 * counts.max()
