"""Stationary kriging and linear interpolation, alone and through `complete`."""

import numpy as np
import pytest
from schatten import complete
from schatten._recovery.candidates.base import FitProblem
from schatten._recovery.candidates.interpolation import InterpolationCandidate
from schatten._recovery.candidates.stationary import StationaryCandidate
from schatten._recovery.stationary.basis import Basis
from schatten._recovery.stationary.solver import MaskedSolver
from schatten._recovery.stationary.tiling import cover_targets
from scipy import fft
from support.recovery_fields import (
    interpolate_biharmonically,
    interpolate_bilinearly,
    interpolate_linearly,
    make_photo,
    make_random_walks,
    make_smooth_field,
)


def make_problem(values, ordered, needs_signal=False, sigma=None):
    if not isinstance(ordered, dict):
        ordered = {k: np.arange(values.shape[k], dtype=float) for k in ordered}
    return FitProblem(values, ordered, tuple(range(values.ndim)), needs_signal, sigma, 0, 1)


def fit_stationary(values, ordered, **options):
    return StationaryCandidate().fit(
        make_problem(values, ordered, **options), np.zeros_like(values)
    )


def mask_randomly(tensor, rate, mask_shape=None):
    uniform = np.random.default_rng(7).random(mask_shape or tensor.shape)
    return np.where(uniform < rate, np.nan, tensor)


def add_noise(tensor, sigma):
    return tensor + sigma * np.random.default_rng(8).standard_normal(tensor.shape)


def compute_rmse(estimate, truth, data=None):
    """Return the RMSE at the NaN of `data`, or at all entries."""
    return np.sqrt(np.mean((estimate - truth)[... if data is None else np.isnan(data)] ** 2))


@pytest.mark.parametrize("shape", [(1, 3, 140), (2, 3, 12, 10)])
def test_solver_matches_dense_conditional_mean(shape):
    rng = np.random.default_rng(0)
    components = np.linalg.qr(rng.standard_normal((3, 3)))[0].astype(np.float32)
    transform = components
    for n in shape[2:]:
        transform = np.kron(transform, fft.dct(np.eye(n), axis=0, norm="ortho"))
    variances = (1 + np.indices(shape[1:], np.float32).sum(0)[None]) ** -2
    covariance = transform.T * variances.ravel() @ transform
    data = mask_randomly(rng.standard_normal(shape, np.float32), 0.4)
    data[..., 2:8] = np.nan
    basis = Basis((components,), 1)
    MaskedSolver(np.isnan(data), basis).solve(solution := data.copy(), basis, 1 / variances, 0)
    for tile, actual in zip(data.reshape(len(data), -1), solution, strict=True):
        known = ~np.isnan(tile)
        weights = np.linalg.solve(covariance[known][:, known], tile[known])
        assert compute_rmse(actual.ravel(), covariance[:, known] @ weights) < 2e-3


@pytest.mark.parametrize(
    ("widths", "rate", "sigma"), [((2, 2), 0.3, 0.05), ((1.5, 4), 0.8, 0.1), ((3, 3), 0, 0.3)]
)
def test_error_is_near_that_of_kriging_with_the_true_covariance(widths, rate, sigma):
    truth = make_smooth_field((36, 32, 5), (*widths, 0))
    data = mask_randomly(add_noise(truth, sigma), rate, (36, 32, 1))
    lags = [np.arange(n)[:, None] - np.arange(n) for n in truth.shape[:2]]
    covariance = np.kron(*(np.exp(-((h / 2 / w) ** 2)) for h, w in zip(lags, widths, strict=True)))
    known = ~np.isnan(data[..., 0].ravel())
    system = covariance[known][:, known] + sigma**2 * np.eye(known.sum())
    oracle = covariance[:, known] @ np.linalg.solve(system, data.reshape(-1, 5)[known])
    fit = fit_stationary(data, (0, 1), needs_signal=True)
    assert compute_rmse(fit.tensor, truth) < 1.2 * compute_rmse(oracle.reshape(truth.shape), truth)
    assert fit.sigma == pytest.approx(sigma, rel=0.25)


@pytest.mark.parametrize("shape", [(3000, 1), (60, 50), (16, 20, 18), (8, 10, 9, 11)])
def test_denoises_one_to_four_ordered_modes(shape):
    ordered = [k for k, n in enumerate(shape) if n > 1]
    truth = make_smooth_field(shape, [8 / len(ordered) * (n > 1) for n in shape])
    fit = fit_stationary(mask_randomly(add_noise(truth, 0.3), 0.2), ordered, needs_signal=True)
    assert compute_rmse(fit.tensor, truth) < 0.12
    assert fit.sigma == pytest.approx(0.3, rel=0.1)


def test_known_sigma_keeps_the_rough_part_of_a_signal():
    truth = make_random_walks((3, 1000, 4))
    fit = fit_stationary(add_noise(truth, 0.05), [1], needs_signal=True, sigma=0.05)
    assert fit.sigma == pytest.approx(0.05)
    assert compute_rmse(fit.tensor, truth) < 0.051


@pytest.mark.parametrize("rate", [0.1, 0.98])
def test_large_holes_and_sparse_pixels_match_a_biharmonic_solve(rate):
    truth = make_photo(128)
    data = mask_randomly(truth, rate, (128, 128, 1))
    data[20:60, 50:85] = np.nan
    expected = compute_rmse(interpolate_biharmonically(data), truth, data)
    assert compute_rmse(fit_stationary(data, (0, 1)).tensor, truth, data) < 1.05 * expected


def test_hole_in_a_very_smooth_field_beats_a_biharmonic_solve():
    truth = make_smooth_field((90, 80), 6)
    data = mask_randomly(truth, 0.2)
    data[30:54, 25:49] = np.nan
    expected = compute_rmse(interpolate_biharmonically(data), truth, data)
    assert compute_rmse(fit_stationary(data, (0, 1)).tensor, truth, data) < 0.75 * expected


def test_missing_fibre_is_predicted_from_correlated_channels():
    truth = make_random_walks((12, 300, 1)) + 0.1 * make_random_walks((12, 300, 5), seed=1)
    truth -= truth.mean(1, keepdims=True)
    data = truth.copy()
    data[3, :, 2] = np.nan
    assert compute_rmse(fit_stationary(data, [1]).tensor, truth, data) < 0.3 * truth[3, :, 2].std()


def test_uneven_coordinates_reduce_the_error():
    times = np.flatnonzero(np.random.default_rng(0).random(3000) < 0.4)
    truth = make_smooth_field((3, 3000), (0, 8))[:, times]
    data = mask_randomly(add_noise(truth, 0.01), 0.3)
    expected = compute_rmse(interpolate_linearly(data, 1, times), truth, data)
    assert compute_rmse(fit_stationary(data, {1: 0.1 * times}).tensor, truth, data) < 0.5 * expected


@pytest.mark.parametrize("shape", [(300, 400), (1000, 1500)])
def test_tiles_around_a_scratch_do_not_grow_with_the_image(shape):
    mask = np.zeros((1, 3, *shape), bool)
    mask[..., 293:297, 100:400] = True
    (tiles,) = cover_targets(mask, mask, 2)
    gathered, restored = tiles.gather(mask), np.zeros_like(mask)
    tiles.scatter_cores(gathered, restored)
    assert gathered.size < 20 * mask.sum()
    np.testing.assert_array_equal(restored, mask)


def test_refit_uses_the_added_entries():
    truth = make_smooth_field((300, 280, 2), (2, 2, 0))
    data, training = add_noise(truth, 0.02), add_noise(truth, 0.02)
    data[100:102, 50:200] = training[97:105, 50:200] = np.nan
    previous = fit_stationary(training, (0, 1))
    refit = StationaryCandidate().refit(make_problem(data, (0, 1)), previous)
    assert (
        compute_rmse(refit.tensor, truth, data) < 0.04 < compute_rmse(previous.tensor, truth, data)
    )


def test_constant_fibres_have_no_fit():
    assert fit_stationary(mask_randomly(np.ones((20, 3)), 0.2), [0]) is None


def test_linear_interpolation_matches_numpy():
    times = np.random.default_rng(0).random(30).cumsum()
    data = mask_randomly(make_random_walks((6, 30, 4)), 0.6)
    expected = interpolate_linearly(data, 1, times)
    data[2, :, 1], expected[2, :, 1] = np.nan, 5
    fit = InterpolationCandidate().fit(make_problem(data, {1: times}), np.full(data.shape, 5.0))
    np.testing.assert_allclose(fit.tensor, expected)


def test_complete_imputes_absent_table_rows():
    truth = make_random_walks((3, 2000, 4))
    data = mask_randomly(truth, 0.45, (3, 2000, 1))
    estimate = complete(data)
    error = compute_rmse(estimate.tensor, truth, data)
    assert error < 1.05 * compute_rmse(interpolate_linearly(data, 1), truth, data)
    assert estimate.expected_error == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize("pattern", ["checkerboard", "bayer"])
def test_complete_imputes_periodic_pixel_mask(pattern):
    truth = make_photo(64)
    row, column, channel = np.indices(truth.shape)
    mask = row % 2 + column % 2 != channel if pattern == "bayer" else (row + column) % 2 == 1
    data = np.where(mask, np.nan, truth)
    expected = compute_rmse(interpolate_bilinearly(data), truth, data)
    assert compute_rmse(complete(data).tensor, truth, data) < 1.3 * expected


def test_complete_imputes_every_other_time_step():
    truth = make_random_walks((6, 301, 4))
    data = truth.copy()
    data[:, 1::2] = np.nan
    expected = compute_rmse(interpolate_linearly(data, 1), truth, data)
    assert compute_rmse(complete(data).tensor, truth, data) < 1.05 * expected
