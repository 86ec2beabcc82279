import numpy as np
import pytest
import schatten as st
from schatten._recovery import robust_pca
from schatten.datasets import add_noise, add_outliers, hide, random_tucker
from support.recovery_outliers import (
    make_positive_tensor,
    make_smooth_field,
    make_spectral_cube,
    make_video_with_object,
)
from verifier import compute_relative_error

TRUTH = random_tucker((40, 36, 32), 4, rms=1)
SMALL_TRUTH = random_tucker((24, 20, 16), 3, rms=1)
SMALL_DATA = add_outliers(add_noise(SMALL_TRUTH, 0.1), 0.03, 5)


def compute_rmse(tensor, expected, index=...):
    return np.sqrt(np.mean((tensor - expected)[index] ** 2))


@pytest.mark.parametrize(
    ("fraction", "magnitude"), [(0.05, 5), (0.2, 5), (0.02, 0.1), (0.01, 1e30)]
)
def test_recovers_exact_data(fraction, magnitude):
    data = add_outliers(TRUTH, fraction, magnitude)
    estimate = robust_pca(data)
    assert compute_relative_error(estimate.tensor, TRUTH) < 1e-6
    assert estimate.ranks == (4, 4, 4)
    np.testing.assert_array_equal(estimate.outliers != 0, data != TRUTH)


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_handles_outliers_noise_and_missing_entries(sigma):
    clean = add_noise(TRUTH, 0.1)
    data = hide(add_outliers(clean, 0.05, 5), 0.2)
    estimate = robust_pca(data, sigma=sigma)
    assert compute_relative_error(estimate.tensor, TRUTH) < 1.3 * compute_relative_error(
        st.tucker(clean, 4).tensor, TRUTH
    )
    assert estimate.sigma == pytest.approx(0.1, rel=0.1)
    assert np.mean((estimate.outliers != 0) != (np.abs(data - clean) > 1)) < 1e-3


@pytest.mark.parametrize("sigma", [0, 0.01])
def test_recovers_background_with_low_rank_in_one_mode(sigma):
    rng = np.random.default_rng(0)
    background = np.multiply.outer(1 + 0.1 * np.sin(np.arange(60) / 5), rng.random((32, 36)))
    video = background.copy()
    for frame in range(60):
        video[frame, frame % 27 : frame % 27 + 5, frame // 2 : frame // 2 + 5] = 2
    estimate = robust_pca(add_noise(video, sigma))
    assert estimate.ranks[0] == 1
    assert compute_relative_error(estimate.tensor, background) < 1e-5 + sigma / 2


def test_improves_on_convex_stage_for_decaying_spectrum():
    truth = np.random.default_rng(0).standard_normal((24, 24, 24))
    for k in range(3):
        basis = np.linalg.qr(np.random.default_rng(k).standard_normal((24, 24)))[0]
        truth = st.mode_product(truth, basis / np.arange(1, 25), k)
    truth /= truth.std()
    data = add_outliers(clean := add_noise(truth, 0.1), 0.05, 5)
    estimate = robust_pca(data)
    convex = robust_pca(data, refine=False).tensor
    assert compute_relative_error(estimate.tensor, truth) < 0.6 * compute_relative_error(
        convex, truth
    )
    assert np.mean((estimate.outliers != 0) != (data != clean)) < 3e-3


def test_unstructured_data_are_unchanged():
    data = np.random.default_rng(0).standard_normal((20, 20, 20))
    estimate = robust_pca(data)
    assert "No low-rank structure" in estimate.summary
    assert np.mean(estimate.tensor == data) > 0.99


def test_result_is_finite_for_few_observed_entries():
    for seed in range(40):
        data = hide(np.random.default_rng(seed).standard_cauchy((5, 5, 1)), 0.75, seed=seed)
        assert np.isfinite(robust_pca(data).tensor).all()


def test_scores_are_residuals_in_noise_deviations():
    domain = np.arange(16) != 3
    data = hide(SMALL_DATA, 0.1)
    estimate = robust_pca(data, domain=domain)
    scores = estimate.outlier_scores
    np.testing.assert_array_equal(np.isnan(scores), np.isnan(data) & domain)
    np.testing.assert_array_equal(scores[..., 3], 0)
    np.testing.assert_array_equal(estimate.tensor[..., 3], data[..., 3])
    np.testing.assert_array_equal(estimate.outliers != 0, np.abs(scores) > 4)
    expected = (data - estimate.tensor) / 0.1
    np.testing.assert_allclose(scores[..., domain], expected[..., domain], rtol=0.1)


@pytest.mark.parametrize(("threshold", "is_found"), [(4, True), (12, False)])
def test_threshold_is_in_noise_deviations(threshold, is_found):
    data = add_noise(SMALL_TRUTH, 0.1)
    data[1, 2, 3] = SMALL_TRUTH[1, 2, 3] + 0.8
    assert (robust_pca(data, threshold=threshold).outliers[1, 2, 3] != 0) == is_found


@pytest.mark.parametrize("threshold", [0, -1, np.nan, np.inf])
def test_rejects_invalid_threshold(threshold):
    with pytest.raises(ValueError, match="threshold="):
        robust_pca(SMALL_DATA, threshold=threshold)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tolerates_outliers_near_overflow(dtype):
    data = (1e-3 * SMALL_DATA).astype(dtype)
    data[::5, 3, 2] = np.finfo(dtype).max
    estimate = robust_pca(data)
    assert compute_rmse(1e3 * estimate.tensor, SMALL_TRUTH) < 0.025
    assert np.isfinite(estimate.outlier_scores).all()
    assert estimate.outliers[::5, 3, 2].all()


@pytest.mark.parametrize("option", ["detected", "noise_mode", "sigma"])
def test_finds_outliers_of_variables_in_different_units(option):
    units = np.logspace(-3, 3, 16)
    options = {"detected": {}, "noise_mode": {"noise_mode": 2}, "sigma": {"sigma": 0.1 * units}}
    estimate = robust_pca(SMALL_DATA * units, **options[option])
    assert compute_rmse(estimate.tensor / units, SMALL_TRUTH) < 0.03
    np.testing.assert_allclose(np.median(estimate.sigma / units), 0.1, rtol=0.2)


def test_keeps_peaks_of_heavy_tailed_signal():
    truth = make_positive_tensor((30, 24, 20), 3)
    estimate = robust_pca(add_outliers(add_noise(truth, 0.02), 0.05, 5))
    assert compute_rmse(estimate.tensor, truth) < 0.005


def test_keeps_steep_edges_of_image():
    image = np.tanh(4 * make_smooth_field((64, 64), 4)) + 0.3 * make_smooth_field((64, 64), 3, 1)
    data = add_outliers(clean := add_noise(image, 0.02), 0.02, 10)
    is_outlier = robust_pca(data).outliers != 0
    assert is_outlier[data != clean].mean() > 0.95
    assert is_outlier[data == clean].mean() < 0.01


def test_leaves_padding_unchanged():
    estimate, interior = robust_pca(np.pad(SMALL_DATA, 4)), np.s_[4:-4, 4:-4, 4:-4]
    expected = robust_pca(SMALL_DATA)
    np.testing.assert_allclose(estimate.tensor, np.pad(expected.tensor, 4), atol=1e-9)
    assert np.count_nonzero(estimate.outliers) == np.count_nonzero(estimate.outliers[interior])


def test_leaves_zeroed_background_unchanged():
    truth = make_spectral_cube()
    is_inside = np.hypot(*(np.indices((32, 32)) - 15.5)) < 12
    estimate = robust_pca(add_outliers(add_noise(truth, 0.05), 0.02, 3) * is_inside[..., None])
    assert not estimate.tensor[~is_inside].any() and not estimate.outliers[~is_inside].any()
    assert compute_rmse(estimate.tensor, truth, is_inside) < 0.02


def test_rare_counts_are_not_outliers():
    rates = 0.3 * make_positive_tensor((30, 24, 20), 2)
    counts = np.random.default_rng(0).poisson(rates)
    estimate = robust_pca(counts)
    assert np.count_nonzero(estimate.outliers) < 0.02 * np.count_nonzero(counts)
    assert compute_rmse(estimate.tensor, rates) < 0.5 * compute_rmse(counts, rates)


def test_removes_spikes_from_poisson_counts():
    peaks = np.exp(-(((np.arange(120) - np.array([[30], [55], [90]])) / 6) ** 2))
    rates = np.random.default_rng(1).uniform(0, 2000, (80, 3)) @ (0.01 + peaks)
    counts = np.random.default_rng(0).poisson(rates)
    data = counts + np.abs(add_outliers(np.zeros(rates.shape), 0.005, 3000))
    estimate = robust_pca(data)
    assert np.mean((estimate.outliers != 0) != (data != counts)) < 1e-3
    assert compute_rmse(estimate.tensor, rates) < 0.5 * compute_rmse(counts, rates)


@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_removes_slow_object_from_video(missing_rate):
    video, background, object_mask = make_video_with_object()
    estimate = robust_pca(hide(add_noise(video, 2), missing_rate))
    assert compute_rmse(estimate.tensor, background, object_mask) < 1
    assert "connected regions" in estimate.summary


def test_keeps_texture_of_static_scene():
    scene = make_smooth_field((28, 28), 3) + 2 * (np.random.default_rng(0).random((28, 28)) < 0.05)
    truth = np.broadcast_to(scene, (32, 28, 28))
    estimate = robust_pca(add_outliers(add_noise(truth, 0.05), 0.02, 5))
    assert compute_rmse(estimate.tensor, truth) < 0.02


def test_removes_stripes_below_threshold():
    truth, rng = make_spectral_cube(), np.random.default_rng(0)
    stripes = rng.choice([0, 0.15, -0.15], truth.shape[1:], p=[0.94, 0.03, 0.03])
    estimate = robust_pca(add_noise(truth, 0.05) + stripes)
    assert compute_rmse(estimate.tensor, truth, np.s_[:, stripes != 0]) < 0.03
    assert "lines with an offset" in estimate.summary


@pytest.mark.parametrize("index", [np.s_[:, [7, 8, 20], 5:12], np.s_[:, 9]], ids=["lines", "slice"])
@pytest.mark.parametrize("padding", [0, 3])
def test_repairs_dead_lines(index, padding):
    data = add_noise(truth := make_spectral_cube(), 0.05)
    data[index] = 0
    estimate = robust_pca(np.pad(data, padding))
    interior = tuple(slice(padding, padding + n) for n in data.shape)
    assert compute_rmse(estimate.tensor[interior], truth, index) < 0.05
    assert estimate.outliers[interior][index].all()


def test_keeps_constant_slice_of_unordered_mode():
    data = SMALL_DATA.copy()
    data[:, 9] = 0
    assert not robust_pca(data).tensor[:, 9].any()


def test_solves_convex_problem_only_on_request():
    stages = []
    estimate = robust_pca(SMALL_DATA, progress=stages.append)
    assert not any("convex" in stage.name for stage in stages)
    unrefined = robust_pca(SMALL_DATA, refine=False)
    np.testing.assert_array_equal(unrefined.tensor, estimate.solution.tensor)


def test_refits_solution_of_given_lam():
    lam = robust_pca(SMALL_DATA, refine=False).solution.lam
    estimate = robust_pca(SMALL_DATA, lam=lam)
    error = compute_rmse(estimate.tensor, SMALL_TRUTH)
    assert error < 0.7 * compute_rmse(estimate.solution.tensor, SMALL_TRUTH)
    assert not robust_pca(SMALL_DATA, lam=1e6).tensor.any()


def test_saves_outlier_scores(tmp_path):
    estimate = robust_pca(SMALL_DATA)
    st.save(tmp_path / "estimate.npz", estimate)
    loaded = st.load(tmp_path / "estimate.npz")
    np.testing.assert_array_equal(loaded.outlier_scores, estimate.outlier_scores)
