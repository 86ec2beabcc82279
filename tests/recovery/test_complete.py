import pickle
from unittest import mock

import numpy as np
import pytest
import schatten as st
from schatten._recovery import complete
from schatten._recovery.candidates.base import Fit
from schatten._recovery.candidates.kriging import KrigingCandidate
from schatten._recovery.candidates.mixture import MixtureCandidate
from schatten.datasets import add_noise, hide, random_tucker
from scipy.ndimage import gaussian_filter
from tensorly.datasets import load_IL2data
from verifier import compute_relative_error

TRUTH = random_tucker((30, 28, 24), (4, 3, 3), rms=1)
DATA = add_noise(TRUTH, 0.2)


def compute_rmse(estimate, truth, mask):
    return np.sqrt(np.mean((estimate - truth)[mask] ** 2))


def generate_counts(seed=0):
    rng = np.random.default_rng(seed)
    factors = [rng.gamma(1, 1, (n, 3)) for n in (40, 30, 36)]
    return rng.poisson(5 * np.einsum("ir,jr,kr->ijk", *factors)).astype(float)


def test_recovers_exact_data_and_keeps_observed_entries():
    data = hide(TRUTH, 0.7)
    estimate = complete(data)
    assert compute_relative_error(estimate.tensor, TRUTH) < 1e-4
    assert estimate.ranks == (4, 3, 3)
    np.testing.assert_array_equal(estimate.tensor[~np.isnan(data)], TRUTH[~np.isnan(data)])


@pytest.mark.parametrize("pattern", [(30, 28, 24), (30, 28, 1)])
def test_matches_oracle_tucker_on_noisy_data(pattern):
    missing_mask = np.broadcast_to(np.random.default_rng(0).random(pattern) < 0.5, DATA.shape)
    estimate = complete(DATA, mask=~missing_mask)
    oracle = st.tucker(DATA, (4, 3, 3), mask=~missing_mask).tensor
    assert compute_rmse(estimate.tensor, TRUTH, missing_mask) < 1.15 * compute_rmse(
        oracle, TRUTH, missing_mask
    )
    assert estimate.expected_error == pytest.approx(
        compute_rmse(estimate.tensor, DATA, missing_mask), rel=0.1
    )
    assert estimate.solution.converged


def test_heavy_tailed_noise_does_not_inflate_ranks():
    noise = 0.2 * np.random.default_rng(1).standard_t(2.5, TRUTH.shape)
    missing_mask = np.isnan(data := hide(TRUTH + noise, 0.5))
    oracle = st.tucker(data, (4, 3, 3)).tensor
    assert compute_rmse(complete(data).tensor, TRUTH, missing_mask) < 1.2 * compute_rmse(
        oracle, TRUTH, missing_mask
    )


def test_recovers_high_cp_rank_from_fewer_entries_than_tucker_parameters():
    factors = np.random.default_rng(0).standard_normal((3, 24, 16))
    truth = np.einsum("ir,jr,kr->ijk", *factors) / 4
    missing_mask = np.isnan(data := hide(add_noise(truth, 0.1), 0.7))
    assert compute_rmse(complete(data).tensor, truth, missing_mask) < 0.1


def test_counts_get_nonnegative_values_and_uniform_interval_coverage():
    truth = generate_counts()
    missing_mask = np.isnan(data := hide(truth, 0.4))
    estimate = complete(data)
    lower, upper = estimate.interval(0.95)
    assert min(estimate.tensor.min(), lower.min()) >= 0
    np.testing.assert_array_equal(lower[~missing_mask], upper[~missing_mask])
    covered = ((lower <= truth) & (truth <= upper))[missing_mask][
        np.argsort(estimate.tensor[missing_mask])
    ]
    assert all(0.9 < quartile.mean() < 0.98 for quartile in np.array_split(covered, 4))
    assert estimate.expected_error == pytest.approx(
        compute_rmse(estimate.tensor, truth, missing_mask), rel=0.25
    )


def test_scattered_and_clustered_missing_entries_are_calibrated_separately():
    rng = np.random.default_rng(0)
    truth = generate_counts() + 10 * rng.standard_normal((40, 30, 1)).clip(0)
    fibre_mask = np.broadcast_to(rng.random((40, 30, 1)) < 0.15, truth.shape)
    scattered_mask = ~fibre_mask & (rng.random(truth.shape) < 0.15)
    estimate = complete(truth, mask=~fibre_mask & ~scattered_mask)
    for mask in (fibre_mask, scattered_mask):
        expected = compute_rmse(estimate.entry_errors(), 0, mask)
        assert expected == pytest.approx(compute_rmse(estimate.tensor, truth, mask), rel=0.25)


def generate_sensor_triples(group_sigma=0):
    """Return groups of three near-duplicate sensors, each predictable only from its group."""
    groups = add_noise(random_tucker((10, 60, 18), (8, 12, 4), rms=1), group_sigma, seed=1)
    return add_noise(np.repeat(groups, 3, axis=0), 0.05)


@pytest.mark.parametrize("group_count", [5, 9])
def test_depleted_slices_are_calibrated_separately(group_count):
    truth = generate_sensor_triples()
    block_mask = np.zeros(truth.shape, bool)
    block_mask[np.arange(30) // 3 < group_count, 20:27] = True
    fibre_mask = ~block_mask & (np.random.default_rng(0).random((30, 60, 1)) < 0.1)
    estimate = complete(truth, mask=~block_mask & ~fibre_mask)
    lower, upper = estimate.interval(0.95)
    assert ((lower <= truth) & (truth <= upper))[block_mask].mean() > 0.88
    assert compute_rmse(estimate.entry_errors(), 0, block_mask) == pytest.approx(
        compute_rmse(estimate.tensor, truth, block_mask), rel=0.35
    )


def test_entry_errors_increase_with_ensemble_variance():
    truth = generate_sensor_triples(group_sigma=0.3)
    missing_mask = np.broadcast_to(np.random.default_rng(0).random((30, 60, 1)) < 0.4, truth.shape)
    empty_group_mask = np.repeat(missing_mask.reshape(10, 3, 60, 18).all(1), 3, axis=0)
    errors = complete(truth, mask=~missing_mask).entry_errors()
    assert compute_rmse(errors, 0, empty_group_mask) > 1.3 * compute_rmse(
        errors, 0, missing_mask & ~empty_group_mask
    )


def test_nonfinite_candidate_is_excluded(monkeypatch):
    truth = generate_counts()
    missing_mask = np.isnan(data := hide(truth, 0.4))
    # Without its one NaN, which no holdout entry reveals, this prediction would get weight 1.
    prediction = truth.copy()
    prediction.flat[missing_mask.argmax()] = np.nan
    fit = mock.Mock(return_value=Fit(prediction, MixtureCandidate.name))
    monkeypatch.setattr(MixtureCandidate, "is_applicable", lambda *_: True)
    monkeypatch.setattr(MixtureCandidate, "fit", fit)
    estimate = complete(data)
    fit.assert_called_once()
    assert MixtureCandidate.name not in estimate.summary
    assert np.isfinite([estimate.tensor, *estimate.interval()]).all()
    error = compute_rmse(estimate.tensor, truth, missing_mask)
    assert estimate.expected_error == pytest.approx(error, rel=0.1)


def test_smooth_image_is_interpolated():
    image = gaussian_filter(np.random.default_rng(0).standard_normal((70, 60, 3)), (1.5, 1.5, 1))
    missing_mask = np.isnan(data := hide(image, 0.8))
    estimate, convex = complete(data), st.solve(data, "overlapped", 0).tensor
    assert "stationary kriging along modes 0 and 1" in estimate.summary
    assert compute_rmse(estimate.tensor, image, missing_mask) < 0.6 * compute_rmse(
        convex, image, missing_mask
    )


def test_global_candidates_see_only_a_crop_of_a_large_image(monkeypatch):
    sizes, fit = [], KrigingCandidate.fit

    def record_size(self, problem, guess):
        sizes.append(problem.values.size)
        return fit(self, problem, guess)

    monkeypatch.setattr(KrigingCandidate, "fit", record_size)
    image = gaussian_filter(np.random.default_rng(0).standard_normal((400, 360, 3)), (1.5, 1.5, 1))
    complete(hide(add_noise(image, 0.05 * image.std()), 0.3))
    assert 0 < max(sizes) < image.size / 8


def test_mixed_units_improve_on_linear_interpolation_in_every_variable():
    rng = np.random.default_rng(0)
    walks = (rng.standard_normal((1, 1500, 4)) + 0.3 * rng.standard_normal((3, 1500, 4))).cumsum(1)
    truth = walks * [1e-3, 1, 50, 1] + [0, -20, 0, 1e4]
    missing_mask = np.isnan(data := hide(truth, 0.3))
    estimate, hours = complete(data), np.arange(1500)
    interpolated = np.apply_along_axis(
        lambda v: np.interp(hours, hours[v == v], v[v == v]), 1, data
    )
    for v in range(4):
        error = compute_rmse(estimate.tensor[..., v], truth[..., v], missing_mask[..., v])
        assert error < 0.8 * compute_rmse(interpolated[..., v], truth[..., v], missing_mask[..., v])
        assert estimate.expected_error[v] == pytest.approx(error, rel=0.35)


def test_empty_slice_is_interpolated_if_ordered_and_otherwise_averaged():
    times = np.array([0, 1, 2, 3, 3.5, 9, 10, 11])
    truth = np.multiply.outer(random_tucker((9, 7), 2), times + 1)
    data = truth.copy()
    data[:, :, 4] = np.nan
    estimate = complete(data, ordered={2: times})
    np.testing.assert_array_equal(estimate.unsupported, np.isnan(data))
    np.testing.assert_allclose(estimate.tensor, truth, atol=1e-4)
    np.testing.assert_allclose(
        complete(data, ordered=()).tensor[..., 4], np.nanmean(data, 2), atol=1e-4
    )


def test_unstructured_data_are_imputed_by_slice_means():
    truth = add_noise(np.zeros((20, 20, 20)) + np.linspace(-1, 1, 20), 1)
    missing_mask = np.isnan(data := hide(truth, 0.3))
    estimate = complete(data)
    assert "No low-rank structure" in estimate.summary
    assert compute_rmse(estimate.tensor, truth, missing_mask) <= 1.002 * compute_rmse(
        np.nanmean(data, (0, 1)), truth, missing_mask
    )


def test_improves_on_tucker_of_equal_ranks_on_real_data():
    truth = load_IL2data().tensor
    data = hide(truth, 0.3)
    test_mask = np.isnan(data) & ~np.isnan(truth)
    fits = (st.tucker(data, rank, tol=1e-3).tensor for rank in (2, 3, 4))
    assert compute_rmse(complete(data).tensor, truth, test_mask) < min(
        compute_rmse(fit, truth, test_mask) for fit in fits
    )


def test_bounds_clip_imputed_values():
    missing_mask = np.isnan(data := hide(DATA, 0.3))
    assert np.abs(complete(data, bounds=(-0.5, 0.5)).tensor[missing_mask]).max() == 0.5


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("norm", "lam"), [("latent", 2), ("overlapped", 5)])
def test_solution_solves_requested_convex_problem(norm, lam, refine):
    data = hide(DATA, 0.3)
    solution = complete(data, norm=norm, lam=lam, refine=refine).solution
    assert solution.lam == lam
    np.testing.assert_array_equal(solution.tensor, st.solve(data, norm, lam).tensor)


def test_unrefined_estimate_is_convex_solution_without_intervals():
    missing_mask = np.isnan(data := hide(DATA, 0.3))
    estimate = complete(data, norm="latent", lam=2, refine=False)
    expected = st.solve(data, "latent", 2).tensor
    np.testing.assert_array_equal(estimate.tensor[missing_mask], expected[missing_mask])
    with pytest.raises(ValueError, match=r"interval\(\) requires .*refine=True"):
        estimate.interval()


def test_rejects_coordinates_that_are_not_monotonic():
    with pytest.raises(ValueError, match=r"ordered\[0\] has"):
        complete(hide(DATA, 0.3), ordered={0: np.zeros(30)})


@pytest.mark.parametrize("recover", [st.complete, st.denoise, st.robust_pca])
def test_estimate_survives_pickling(recover):
    estimate = recover(hide(DATA[:12, :12, :12], 0.3))
    restored = pickle.loads(pickle.dumps(estimate))
    np.testing.assert_array_equal(restored.tensor, estimate.tensor)
    np.testing.assert_array_equal(restored.solution.tensor, estimate.solution.tensor)
    assert repr(restored) == repr(estimate)
    if recover is st.complete:
        np.testing.assert_array_equal(restored.interval(), estimate.interval())
