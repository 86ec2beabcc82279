"""`denoise`, `complete` and `robust_pca` on complex data."""

import math
import pickle

import numpy as np
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from schatten._cli.main import main
from scipy.ndimage import gaussian_filter
from support.entry_points import parametrize_recovery_calls
from support.samples import draw_complex

SIGMA = 0.2


def compute_rms(x):
    return math.sqrt(np.mean(np.abs(x) ** 2))


def make_sample(shape=(24, 16, 20), missing_rate=0):
    """Return noisy data and their signal, which has complex rank 2 in each mode and an RMS of 1."""
    rng = np.random.default_rng(0)
    factors = [draw_complex(rng, length, 2) for length in shape]
    signal = st.TuckerModel(draw_complex(rng, *[2] * len(shape)), factors).tensor
    signal /= compute_rms(signal)
    data = signal + SIGMA * draw_complex(rng, *shape)
    return np.where(rng.random(shape) < missing_rate, np.nan, data), signal


@pytest.mark.parametrize(("shape", "parts_mode"), [((24, 16, 20), 1), ((90, 80), 1)])
def test_denoise_is_near_complex_model_of_true_ranks(shape, parts_mode):
    data, signal = make_sample(shape)
    estimate, reference = st.denoise(data), st.tucker(data, 2)
    assert (estimate.ranks, estimate.parts_mode) == ((2,) * len(shape), parts_mode)
    assert estimate.sigma == pytest.approx(SIGMA, rel=0.05)
    assert compute_rms(estimate.tensor - signal) < 1.4 * compute_rms(reference.tensor - signal)
    assert compute_rms(estimate.to_tucker().tensor - signal) < compute_rms(estimate.tensor - signal)


def test_joins_parts_along_new_mode_for_ordered_modes_and_incomplete_matrix():
    rng = np.random.default_rng(0)
    volume = gaussian_filter(draw_complex(rng, 20, 12, 16), 2)
    assert st.complete(make_sample((30, 20), 0.3)[0]).parts_mode == 2
    assert st.denoise(volume).parts_mode == 3
    assert st.denoise(volume * draw_complex(rng, 16)).parts_mode == 2


@pytest.mark.parametrize("shape", [(24, 16, 20), (90, 80)])
def test_sigma_is_that_of_complex_noise(shape):
    data, signal = make_sample(shape)
    assert st.denoise(data, sigma=SIGMA).sigma == pytest.approx(SIGMA)
    levels = np.linspace(1, 5, shape[1]).reshape(-1, *[1] * (len(shape) - 2))
    data = signal + levels * (data - signal)
    assert_allclose(st.denoise(data, sigma=SIGMA * levels).sigma.ravel(), SIGMA * levels.ravel())
    estimate = st.denoise(data, noise_mode=1 - len(shape))
    assert compute_rms(np.log(estimate.sigma / (SIGMA * levels))) < 0.15
    assert estimate.ranks == (2,) * len(shape)


def test_complete_calibrates_errors_and_rectangles():
    data, values = make_sample(missing_rate=0.5)[0], make_sample()[0]
    missing_mask, estimate = np.isnan(data), st.complete(data)
    assert_array_equal(estimate.tensor[~missing_mask], data[~missing_mask])
    error = compute_rms((estimate.tensor - values)[missing_mask])
    assert error < 1.1 * SIGMA
    assert estimate.expected_error == pytest.approx(error, rel=0.1)
    assert compute_rms(estimate.entry_errors()[missing_mask]) == pytest.approx(error, rel=0.1)
    lower, upper = estimate.interval(0.8)
    is_inside = [(f(lower) <= f(values)) & (f(values) <= f(upper)) for f in (np.real, np.imag)]
    assert np.all(is_inside, axis=0)[missing_mask].mean() == pytest.approx(0.8, abs=0.04)
    assert estimate.ranks == (2, 2, 2)


def test_complete_marks_empty_slice_and_keeps_entries_outside_domain():
    data = make_sample(missing_rate=0.2)[0]
    data[:, 3], data[0], data[0, 0, 0] = np.nan, 100j, np.inf
    estimate = st.complete(data, domain=np.arange(len(data))[:, None, None] > 0)
    assert_array_equal(estimate.tensor[0], data[0])
    assert np.isfinite(estimate.tensor[1:]).all()
    assert estimate.unsupported[1:, 3].all()
    assert estimate.unsupported.mean() < 0.1


@parametrize_recovery_calls
def test_large_offset_does_not_change_estimate(estimate):
    data, offset = make_sample(missing_rate=0.3)[0], 1e6 * SIGMA * (1 - 2j)
    signal, is_observed = make_sample()[1], ~np.isnan(data)
    expected, result = estimate(data), estimate(data + offset)
    errors = [
        compute_rms((x - signal)[~is_observed]) for x in (result.tensor - offset, expected.tensor)
    ]
    assert errors[0] < 1.15 * errors[1]
    if estimate is st.complete:
        assert_array_equal(result.interval()[0][is_observed], (data + offset)[is_observed])


def test_robust_pca_finds_outliers_of_any_phase():
    (data, signal), rng = make_sample(), np.random.default_rng(1)
    is_outlier = rng.random(data.shape) < 0.03
    data = data + 5 * is_outlier * 1j ** (rng.integers(8, size=data.shape) / 2)
    estimate = st.robust_pca(data)
    assert compute_rms(estimate.tensor - signal) < 0.25 * SIGMA
    assert_array_equal(estimate.outliers[is_outlier], (data - estimate.tensor)[is_outlier])
    assert np.mean(estimate.outliers[~is_outlier] != 0) < 0.002
    assert compute_rms(estimate.outlier_scores[~is_outlier]) == pytest.approx(1, rel=0.1)
    assert np.median(estimate.outlier_scores[is_outlier]) == pytest.approx(5 / SIGMA, rel=0.15)


@parametrize_recovery_calls
def test_estimate_is_labelled_saved_and_pickled(estimate, tmp_path):
    data = xr.DataArray(make_sample((12, 10, 8), 0.2)[0].astype("c8"), dims=list("abc"))
    result = estimate(data, ordered="c")
    st.save(tmp_path / "estimate.npz", result)
    for copy in (st.load(tmp_path / "estimate.npz"), pickle.loads(pickle.dumps(result))):
        assert isinstance(copy, st.ComplexEstimate)
        xr.testing.assert_identical(copy.tensor, result.tensor)
        assert (copy.tensor.dtype, copy.ranks, copy.parts_mode) == ("c8", result.ranks, 1)
        if estimate is st.complete:
            xr.testing.assert_identical(copy.interval()[1], result.interval()[1])
        with pytest.raises(ValueError, match="no convex solution"):
            _ = copy.solution


@pytest.mark.parametrize("verb", ["denoise", "complete", "robust-pca"])
def test_command_matches_function(verb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", data := make_sample((12, 10, 8), 0.2)[0])
    assert main([verb, "in.npy", "-o", "out.npy", "--json"]) == 0
    assert_array_equal(np.load("out.npy"), getattr(st, verb.replace("-", "_"))(data).tensor)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (0, None)},
        {"noise": "poisson"},
        {"noise": "rician"},
        {"norm": "latent"},
        {"lam": 0},
        {"refine": False},
    ],
)
def test_rejects_options_without_complex_meaning(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* requires real data"):
        st.denoise(np.ones((3, 4), complex), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": 2}, "modes=2"),
        ({"sigma": -1}, "sigma=-1"),
        ({"sigma": [1, 2]}, r"the data's \(3, 4\)"),
        ({"domain": [1, 0]}, r"the data's \(3, 4\)"),
    ],
)
def test_errors_refer_to_complex_data(options, message):
    with pytest.raises(ValueError, match=message):
        st.denoise(np.ones((3, 4), complex), **options)
