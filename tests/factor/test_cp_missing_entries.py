"""The default ridge, empty slices, and the scoring of new samples."""

import numpy as np
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose
from support.entry_points import parametrize_fits
from support.factor_samples import make_cp_sample, make_spectra, to_sparse_tensor


def compute_rms(x):
    return np.sqrt(np.mean(np.square(x)))


def make_ratings():
    """Return ratings from 1 to 5, of which about 6% are observed."""
    rng = np.random.default_rng(0)
    scores = 3.5 + 0.4 * rng.normal(size=(200, 3)) @ rng.normal(size=(3, 150))
    ratings = np.rint(scores + 0.7 * rng.normal(size=scores.shape)).clip(1, 5)
    frequencies = np.outer(*(rng.lognormal(0, 0.8, length) for length in scores.shape))
    return np.where(
        rng.random(scores.shape) < 0.06 * frequencies / frequencies.mean(), ratings, np.nan
    )


@pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")
def test_default_ridge_keeps_predictions_near_range_of_ratings():
    model = st.cp(to_sparse_tensor(make_ratings()), 5)
    assert model.converged and model.ridge > 0
    assert model.tensor.min() >= -3 and model.tensor.max() <= 9


def test_default_ridge_recovers_spectra_with_missing_region():
    data, truth, is_scatter = make_spectra()
    model = st.cp(np.where(is_scatter, np.nan, data), 4, nonnegative=True)
    assert compute_rms(model.tensor - truth.tensor) < 0.1
    assert st.factor_match_score(model, truth) > 0.95


def test_learned_ridge_is_that_of_the_fit_and_scales_with_data():
    data = make_cp_sample(sigma=0.3, missing_rate=0.5)[0]
    model = st.cp(data, 3, tol=1e-13)
    assert_allclose(st.cp(data, 3, ridge=model.ridge, tol=1e-13).tensor, model.tensor, atol=1e-4)
    assert st.cp(1e6 * data, 3).ridge == pytest.approx(1e8 * model.ridge)
    assert st.cp(data, 3, ridge=0).ridge == st.cp(np.nan_to_num(data), 3).ridge == 0


@pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")
@pytest.mark.parametrize("ridge", [None, 1])
@pytest.mark.parametrize("empty_count", [0, 40])
@pytest.mark.parametrize("shape", [(60, 40), (60, 8, 7)])
def test_training_samples_keep_their_scores(shape, empty_count, ridge):
    data = 10 * make_cp_sample(shape, 2, sigma=0.3, missing_rate=0.5, nonnegative=True)[0]
    data[len(data) - empty_count :] = np.nan
    model = st.cp(data, 2, ridge=ridge, tol=1e-13)
    scored = st.cp(data[:2], 2, init=model, fixed_modes=range(1, data.ndim))
    assert_allclose(scored.tensor, model.tensor[:2], atol=1e-3)
    rescored = st.cp(data[2:3], 2, init=scored, fixed_modes=range(1, data.ndim))
    assert_allclose(rescored.tensor, model.tensor[2:3], atol=1e-3)


def test_scoring_aligns_coordinates_and_keeps_ridge_of_saved_model(tmp_path):
    values = make_cp_sample(sigma=0.3, missing_rate=0.5)[0]
    data = xr.DataArray(values, dict(zip("abc", map(range, values.shape), strict=True)))
    model = st.cp(data, 3, tol=1e-13)
    st.save(tmp_path / "model.npz", model)
    scored = st.cp(data[3:4, ::-1], 3, init=st.load(tmp_path / "model.npz"), fixed_modes=("b", "c"))
    assert scored.ridge == pytest.approx(model.ridge)
    assert_allclose(scored.tensor[:, ::-1], model.tensor[3:4], atol=1e-4)


@parametrize_fits
@pytest.mark.parametrize("phase", [1, 1j])
def test_empty_slice_gets_mean_row(fit, phase):
    data = phase * make_cp_sample(sigma=0.1, nonnegative=True)[0]
    data[:, 4] = data[:, 7] = np.nan
    with pytest.warns(st.EmptySliceWarning):
        model = fit(data, 3)
    assert_allclose(model.tensor[:, 4], np.delete(model.tensor, [4, 7], 1).mean(axis=1), atol=1e-12)
    assert_allclose(np.linalg.norm(model.factors[1], axis=0), 1)
    error = np.sqrt(np.nansum(np.abs(model.tensor - data) ** 2) / np.nansum(np.abs(data) ** 2))
    assert model.relative_error == pytest.approx(error)


def test_zero_sweeps_return_initial_model():
    data, truth = make_cp_sample(sigma=0.1, missing_rate=0.2)
    model = st.cp(data, 3, init=truth, max_iter=0)
    assert model.n_iter == 0 and 0.05 < model.relative_error < 0.2
    assert_allclose(model.tensor, st.CPModel(*truth).tensor, atol=1e-12)
