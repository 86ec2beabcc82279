"""Patch groups make the recovery calls better than any global model on images and volumes."""

import numpy as np
import pytest
import schatten as st
from schatten._recovery.candidates.patches import PatchCandidate
from schatten._recovery.patches.block_noise import estimate_block_noise
from schatten._recovery.patches.layout import PatchLayout
from schatten.datasets import add_noise, hide, random_tucker
from scipy import ndimage
from support.recovery_images import load_photo, make_noise_map, make_phantom, make_video
from support.recovery_noise import compute_rms


def compare_with_global_models(function, data, truth, monkeypatch, test_mask=...):
    """Return the estimate, and its error over that of the call without patch groups."""
    estimate = function(data)
    monkeypatch.setattr(PatchCandidate, "is_applicable", lambda *_: False)
    errors = (compute_rms((e.tensor - truth)[test_mask]) for e in (estimate, function(data)))
    return estimate, next(errors) / next(errors)


def make_pulse_trains(length=6000, seed=0):
    """Return two channels with the same two waveforms at irregular times."""
    rng, times = np.random.default_rng(seed), np.arange(24)
    waveforms = [np.sign(np.sin(times * 0.7)), np.exp(-times / 5.0) * 2]
    series = np.zeros(length)
    for start in np.arange(0, length - 60, 50) + rng.integers(25, size=(length - 11) // 50):
        series[start : start + 24] = waveforms[rng.integers(2)]
    return np.outer(series, [1, 0.6])


SIGNALS = {
    "colour photo": (load_photo, 0.08, "modes (0, 1)", 0.87),
    "grey photo": (lambda: load_photo(112).mean(-1), 0.08, "modes (0, 1)", 0.87),
    "video": (make_video, 0.08, "modes (0, 1), matched along mode 2", 0.7),
    "volume": (lambda: make_phantom((32, 30, 28), 1)[..., 0], 0.1, "modes (0, 1, 2)", 0.85),
    "many channels": (lambda: make_phantom((48, 40), 30), 0.1, "modes (0, 1)", 0.8),
    "channels first": (lambda: make_phantom((48, 40), 30).T, 0.1, "modes (1, 2)", 0.8),
    "series": (make_pulse_trains, 0.2, "modes (0,)", 0.7),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_denoise_finds_the_layout_and_the_noise_level(name, monkeypatch):
    make_signal, sigma, layout, max_ratio = SIGNALS[name]
    truth = make_signal()
    data = add_noise(truth, sigma)
    estimate, ratio = compare_with_global_models(st.denoise, data, truth, monkeypatch)
    assert f"patch groups in {layout}, which" in estimate.summary
    assert estimate.sigma == pytest.approx(sigma, rel=0.2)
    assert ratio < max_ratio


def test_four_ordered_modes_are_denoised():
    truth = make_phantom((14, 12, 12, 12), 1)[..., 0]
    estimate = st.denoise(add_noise(truth, 0.1), ordered=range(4))
    assert "patch groups" in estimate.summary
    assert compute_rms(estimate.tensor - truth) < 0.06


def test_results_do_not_depend_on_the_run_or_the_units():
    data = add_noise(load_photo(64), 0.08)
    expected = st.denoise(data, n_threads=2).tensor
    np.testing.assert_array_equal(st.denoise(data, n_threads=2).tensor, expected)
    for scale in (2.0**-600, 2.0**600):
        assert compute_rms(st.denoise(data * scale).tensor / scale - expected) < 1e-3
    single = st.denoise(data.astype(np.float32) + 100).tensor
    assert single.dtype == np.float32 and compute_rms(single - 100 - expected) < 0.01


def test_unordered_data_never_reach_the_patch_filters(monkeypatch):
    monkeypatch.setattr(PatchCandidate, "fit", None)
    monkeypatch.setattr(PatchCandidate, "create_fit", None)
    data = add_noise(random_tucker((50, 40, 30), (20, 20, 20), rms=1), 1)
    for estimate in (st.denoise(data), st.complete(hide(data, 0.3)), st.robust_pca(data)):
        assert "patch" not in estimate.summary


def test_smooth_data_of_low_rank_keep_their_model():
    grids = np.ix_(*(np.linspace(0, 1, n) for n in (50, 45, 40)))
    truth = sum(np.prod(np.broadcast_arrays(*(np.cos(k * x) for x in grids)), 0) for k in (3, 8))
    estimate = st.denoise(add_noise(truth, 0.5))
    assert compute_rms(estimate.tensor - truth) < 1.1 * 0.5 * np.sqrt(
        2 * 135 / truth.size
    )  # of a CP fit


@pytest.mark.parametrize("has_background", [False, True])
def test_noise_map_of_a_scan_is_estimated(has_background):
    truth = make_phantom((40, 40, 10), 24)
    sigmas = np.broadcast_to(make_noise_map(truth.shape, 0.04), truth.shape)
    is_inside = np.broadcast_to(sigmas > 0.04 if has_background else True, truth.shape)
    estimate = st.denoise(
        np.where(is_inside, add_noise(truth, 1) - truth, 0) * sigmas + truth * is_inside
    )
    assert "patch groups" in estimate.summary and not estimate.tensor[~is_inside].any()
    assert compute_rms(np.log(estimate.sigma / sigmas)[is_inside]) < 0.12
    assert compute_rms((estimate.tensor - truth)[is_inside]) < 0.25 * compute_rms(sigmas[is_inside])


def test_given_noise_map_is_used():
    truth = load_photo()
    sigmas = make_noise_map(truth.shape, 0.04) ** 2 / 0.08
    data = truth + sigmas * np.random.default_rng(0).standard_normal(truth.shape)
    errors = [
        compute_rms(st.denoise(data, sigma=s).tensor - truth) for s in (sigmas, sigmas.mean())
    ]
    assert errors[0] < 0.8 * errors[1]


def test_rician_bias_is_removed_under_a_noise_map():
    truth = make_phantom((40, 40, 10), 24) - 0.1
    sigmas, rng = make_noise_map(truth.shape, 0.05), np.random.default_rng(0)
    real, imaginary = sigmas * rng.standard_normal((2, *truth.shape))
    data = np.hypot(truth + real, imaginary)
    estimate, is_dark = st.denoise(data, noise="rician"), truth < 0.3
    assert compute_rms(np.log(estimate.sigma / sigmas)) < 0.12
    assert abs((estimate.tensor - truth)[is_dark].mean()) < 0.25 * (data - truth)[is_dark].mean()


def test_channels_with_different_noise_get_their_own_levels():
    truth, sigmas = make_phantom((56, 56), 20), np.geomspace(0.02, 0.2, 20)
    data = truth + sigmas * np.random.default_rng(0).standard_normal(truth.shape)
    noise = estimate_block_noise(data, PatchLayout((0, 1))).noise
    np.testing.assert_allclose(noise.compute_deviations().ravel()[4:], sigmas[4:], rtol=0.2)


@pytest.mark.parametrize("noise", ["auto", "poisson"])
def test_photon_counts_are_denoised(noise, monkeypatch):
    truth = 30 * load_photo()
    data = np.random.default_rng(0).poisson(truth).astype(float)
    denoise = lambda x: st.denoise(x, noise=noise)  # noqa: E731
    assert compare_with_global_models(denoise, data, truth, monkeypatch)[1] < 0.9


def test_photo_without_noise_is_nearly_unchanged():
    truth = load_photo()
    assert compute_rms(st.denoise(truth).tensor - truth) < 0.01


def test_denoise_imputes_scattered_missing_entries(monkeypatch):
    truth = load_photo()
    data = hide(add_noise(truth, 0.05), 0.2)
    assert compare_with_global_models(st.denoise, data, truth, monkeypatch)[1] < 0.95


@pytest.mark.parametrize("name", ["pixels", "scratches", "video"])
def test_complete_gains_from_patch_groups(name, monkeypatch):
    truth, rng = make_video() if name == "video" else load_photo(), np.random.default_rng(0)
    missing_mask = rng.random(truth.shape if name == "video" else (96, 96, 1)) < 0.6
    if name == "scratches":
        missing_mask = np.abs(ndimage.gaussian_filter(missing_mask - 0.6, (8, 8, 0))) < 0.0015
    missing_mask = np.broadcast_to(missing_mask, truth.shape)
    data = np.where(missing_mask, np.nan, truth)
    estimate, ratio = compare_with_global_models(
        st.complete, data, truth, monkeypatch, missing_mask
    )
    assert ratio < (0.6 if name == "video" else 0.95)
    np.testing.assert_array_equal(estimate.tensor[~missing_mask], truth[~missing_mask])
    error = compute_rms((estimate.tensor - truth)[missing_mask])
    assert 1 / 1.5 < estimate.expected_error / error < 1.5


@pytest.mark.parametrize("sigma", [0, 0.04])
def test_salt_and_pepper_is_found_by_its_values(sigma):
    truth, uniform = load_photo(), np.random.default_rng(1).random((96, 96, 3))
    is_impulse = uniform < 0.2
    estimate = st.robust_pca(np.where(is_impulse, uniform < 0.1, add_noise(truth, sigma)))
    assert "impulses of a fixed value" in estimate.summary
    assert (estimate.outliers != 0)[is_impulse].mean() > 0.99
    # The reference is the mean of the four true neighbours, at the true positions of the impulses.
    kernel = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])[..., None] / 4
    reference = np.where(is_impulse, ndimage.convolve(truth, kernel), add_noise(truth, sigma))
    assert compute_rms(estimate.tensor - truth) < 0.8 * compute_rms(reference - truth)


def test_saturated_area_is_no_impulse():
    truth, uniform = load_photo(), np.random.default_rng(1).random((96, 96, 3))
    truth[40:52, 40:52] = 1
    estimate = st.robust_pca(np.where(uniform < 0.1, uniform < 0.05, truth))
    assert compute_rms(estimate.tensor[42:50, 42:50] - 1) < 0.02


def test_stripes_and_random_impulses_are_removed_from_a_noisy_cube():
    truth, rng = make_phantom((48, 48), 30), np.random.default_rng(0)
    stripes = (rng.random((1, 48, 30)) < 0.05) * rng.choice([-0.2, 0.2], (1, 48, 30))
    data = add_noise(truth, 0.05) + stripes
    data = np.where(rng.random(truth.shape) < 0.05, rng.uniform(-1, 2, truth.shape), data)
    assert compute_rms(st.robust_pca(data).tensor - truth) < 0.02


@pytest.mark.parametrize("function", [st.denoise, st.robust_pca])
def test_low_rank_steps_with_missing_entries_keep_their_model(function):
    rng = np.random.default_rng(0)
    truth = np.einsum("ir,jr,kr->ijk", *rng.standard_normal((3, 7, 3)).repeat(5, 1))
    estimate = function(hide(add_noise(truth, 0.01), 0.2))
    assert compute_rms(estimate.tensor - truth) < 0.002
