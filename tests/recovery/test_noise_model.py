"""Each term of the noise model is found when it is present, and only then."""

import numpy as np
import pytest
from schatten._recovery import denoise
from schatten._recovery.noise.distributions import invert_rician_mean
from schatten.datasets import add_noise, hide, random_tucker
from scipy import ndimage, signal, stats
from support.recovery_noise import (
    compute_rms,
    make_positive_tensor,
    make_smooth_field,
    make_volume_series,
    truncate_hosvd,
)

SHAPE, RANKS = (40, 30, 20), (4, 3, 3)
TRUTH = random_tucker(SHAPE, RANKS, rms=1)
NOISE = np.random.default_rng(7).standard_normal(SHAPE)


def compute_error_ratio(estimate, data, truth, ranks):
    return compute_rms(estimate.tensor - truth) / compute_rms(truncate_hosvd(data, ranks) - truth)


def compute_log_error(estimate, deviations):
    return compute_rms(np.log(estimate.sigma / deviations))


@pytest.mark.parametrize(("missing_fraction", "tolerance"), [(0, 0.1), (0.2, 0.2)])
@pytest.mark.parametrize(
    "truth",
    [
        pytest.param(TRUTH, id="low_rank"),
        pytest.param(random_tucker((8, 600, 4), (6, 6, 4), rms=1), id="tall_mode"),
        pytest.param(make_smooth_field((48, 40, 6), (0, 1)), id="smooth"),
        pytest.param(make_smooth_field((8, 500, 4), (1,)), id="smooth_in_one_mode"),
        pytest.param(make_smooth_field((120, 100), (0, 1)), id="smooth_matrix"),
    ],
)
def test_white_noise_has_scalar_sigma(truth, missing_fraction, tolerance):
    estimate = denoise(hide(add_noise(truth, 0.2), missing_fraction))
    assert isinstance(estimate.sigma, float)
    assert estimate.sigma == pytest.approx(0.2, rel=tolerance)
    assert "The noise" not in estimate.summary


def test_estimates_slice_factors_of_two_modes():
    deviations = 0.3 * np.geomspace(0.3, 3, 40)[:, None, None] * np.tile([0.5, 2], 10)
    data = TRUTH + deviations * NOISE
    estimate = denoise(data)
    assert estimate.sigma.shape == (40, 1, 20)
    assert compute_log_error(estimate, deviations) < 0.1
    assert compute_error_ratio(estimate, data, TRUTH, RANKS) < 0.7


def test_noisy_rows_of_smooth_matrix_are_removed_without_loss_of_smoothness():
    truth = make_smooth_field((120, 100), (0, 1))
    noise = add_noise(np.zeros(truth.shape), 1) * np.tile([[0.1], [0.5], [0.2]], (40, 1))
    white_error = compute_rms(denoise(truth + noise, sigma=compute_rms(noise)).tensor - truth)
    estimate = denoise(truth + noise)
    assert "differs along mode 0" in estimate.summary
    assert compute_rms(estimate.tensor - truth) < 1.02 * white_error


def test_mixed_units_give_the_error_of_common_units():
    units, data = 10.0 ** np.linspace(-3, 4, 20), TRUTH + 0.3 * NOISE
    estimate = denoise(data * units)
    assert compute_log_error(estimate, 0.3 * units) < 0.1
    assert compute_rms(estimate.tensor / units - TRUTH) < 1.2 * compute_rms(
        denoise(data).tensor - TRUTH
    )


def test_estimates_smooth_variance_map():
    truth = make_volume_series((48, 48), 16, 3)
    rows, columns = np.indices((48, 48, 1))[:2] / 47
    deviations = 20 * np.exp(np.cos(2 * np.pi * (rows + columns)) / 2)  # equal in all slices
    estimate = denoise(truth + deviations * add_noise(np.zeros(truth.shape), 1))
    assert "varies smoothly over modes (0, 1)" in estimate.summary
    assert compute_log_error(estimate, deviations) < 0.15


@pytest.mark.parametrize("kind", ["auto", "poisson"])
def test_poisson_variance_follows_the_rates(kind):
    rates = 20 * make_positive_tensor(SHAPE, 3)
    counts = np.random.default_rng(1).poisson(rates)
    estimate = denoise(counts, noise=kind)
    assert compute_log_error(estimate, np.sqrt(rates)) < 0.1
    assert compute_error_ratio(estimate, counts, rates, (3, 3, 3)) < 1


def test_multiplicative_noise_follows_the_signal():
    truth = make_positive_tensor(SHAPE, 3)
    data = truth * (1 + 0.2 * NOISE)
    estimate = denoise(data)
    assert compute_log_error(estimate, 0.2 * truth) < 0.15
    assert compute_error_ratio(estimate, data, truth, (3, 3, 3)) < 0.7
    assert "signal level" not in denoise(data, noise="gaussian").summary


@pytest.mark.parametrize("seed", range(3))
def test_multiplicative_noise_of_wide_range_is_equalized(seed):
    truth = make_positive_tensor(SHAPE, 3, seed, gamma_shape=1)
    data = truth * (1 + 0.2 * NOISE)
    assert compute_error_ratio(denoise(data), data, truth, (3, 3, 3)) < 1


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_rare_counts_are_recognized(missing_fraction):
    rates = make_positive_tensor((24, 24, 60), 2)
    rates *= 0.05 / rates.mean()
    counts = np.random.default_rng(1).poisson(rates).astype(float)
    estimate = denoise(hide(counts, missing_fraction))
    assert "variance of each count" in estimate.summary
    assert "region" not in estimate.summary
    assert compute_rms(estimate.tensor - rates) < compute_rms(counts.mean((0, 1)) - rates)


def test_integers_with_zeros_and_constant_variance_are_not_counts():
    data = np.round(4 * np.abs(random_tucker(SHAPE, 1, rms=1)) + 0.5 * NOISE).clip(0)
    assert "variance of each count" not in denoise(data).summary


@pytest.mark.parametrize(("missing_fraction", "max_ratio"), [(0, 1), (0.2, 1.5)])
@pytest.mark.parametrize("coefficient", [0.6, -0.5])
def test_autoregressive_noise_is_whitened(coefficient, missing_fraction, max_ratio):
    noise = signal.lfilter([1], [1, -coefficient], NOISE, axis=0)
    data = TRUTH + 0.3 * noise / compute_rms(noise)
    estimate = denoise(hide(data, missing_fraction))
    assert "between adjacent slices of mode 0" in estimate.summary
    assert compute_rms(estimate.sigma) == pytest.approx(0.3, rel=0.15)
    assert compute_error_ratio(estimate, data, TRUTH, RANKS) < max_ratio


def test_correlated_noise_along_tall_mode_is_whitened():
    truth = random_tucker((6, 2000, 5), 3, rms=1)
    noise = ndimage.gaussian_filter1d(add_noise(np.zeros(truth.shape), 0.3), 0.8, 1)
    estimate = denoise(truth + noise)
    assert "between adjacent slices of mode 1" in estimate.summary
    assert compute_error_ratio(estimate, truth + noise, truth, (3, 3, 3)) < 1.1


def test_band_limited_noise_is_removed():
    truth = make_volume_series((20, 20, 6), 24, 3)
    spectrum = np.fft.fft2(add_noise(np.zeros(truth.shape), 90), axes=(0, 1))
    spectrum[5:-4] = spectrum[:, 5:-4] = 0
    data = truth + np.fft.ifft2(spectrum, axes=(0, 1)).real
    assert compute_error_ratio(denoise(data), data, truth, (20, 20, 6, 3)) < 1.5


@pytest.mark.parametrize("sigma", [None, 1])
def test_rician_bias_is_removed(sigma):
    amplitudes = 2 * make_positive_tensor(SHAPE, 2)
    magnitudes = np.hypot(amplitudes + NOISE, np.random.default_rng(8).standard_normal(SHAPE))
    estimate, is_dark = denoise(magnitudes, noise="rician", sigma=sigma), amplitudes < 1.5
    expected_bias = np.mean(stats.rice.mean(amplitudes[is_dark][::50]) - amplitudes[is_dark][::50])
    uncorrected_bias = np.mean((denoise(magnitudes).tensor - amplitudes)[is_dark])
    assert uncorrected_bias == pytest.approx(expected_bias, rel=0.1)
    assert abs(np.mean((estimate.tensor - amplitudes)[is_dark])) < 0.1 * expected_bias
    assert estimate.sigma == pytest.approx(1, rel=0.05)


def test_rician_inversion_matches_closed_form_mean():
    amplitudes = np.linspace(0, 20, 101)
    means = 3 * stats.rice.mean(amplitudes)
    np.testing.assert_allclose(invert_rician_mean(means, 3), 3 * amplitudes, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "laplace"}, "noise='laplace'"),
        ({"noise": "poisson"}, "needs nonnegative entries"),
        ({"noise": "rician"}, "needs nonnegative entries"),
        ({"noise": "poisson", "sigma": 1}, "sigma must be None"),
    ],
)
def test_invalid_noise_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        denoise(TRUTH, **options)
