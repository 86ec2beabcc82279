"""`complete` with spikes, padding, unusual masks and values that are missing not at random."""

import pickle

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker
from scipy.ndimage import gaussian_filter

SHAPE = (40, 30, 20)
NOISY = add_noise(random_tucker(SHAPE, (4, 3, 3), rms=1), 0.1)
DATA = hide(NOISY, 0.3)
MISSING_MASK = np.isnan(DATA)


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def compute_coverage_mask(estimate, truth):
    lower, upper = estimate.interval(0.95)
    return (lower <= truth) & (truth <= upper)


@pytest.mark.parametrize("spike", [100, -9999, 1e30])
def test_spike_is_returned_but_does_not_affect_the_imputed_values(spike):
    data, index = DATA.copy(), np.unravel_index(np.argmin(MISSING_MASK[3:]), SHAPE)
    data[3:][index] = spike
    estimate = st.complete(data)
    assert estimate.tensor[3:][index] == spike
    assert compute_rms((estimate.tensor - NOISY)[MISSING_MASK]) < 0.11
    assert "1 isolated extreme" in estimate.summary


def test_spike_does_not_affect_sparse_completion():
    truth = random_tucker((150, 120, 80), 2, rms=1)
    observed_mask = np.random.default_rng(0).random(truth.shape) < 0.01
    values = add_noise(truth, 0.1)[observed_mask]
    values[7] = -9999
    estimate = st.complete(st.SparseTensor(np.argwhere(observed_mask), values, truth.shape))
    coords = np.argwhere(~observed_mask)[::100]
    assert isinstance(estimate, st.SparseEstimate)
    assert compute_rms(estimate.predict(coords) - truth[tuple(coords.T)]) < 0.1


def test_padding_and_duplicates_do_not_change_the_result():
    expected, indices = st.complete(DATA).tensor, np.r_[:40, 3, 3]
    result = st.complete(np.pad(DATA[indices], 2)).tensor
    np.testing.assert_allclose(result, np.pad(expected[indices], 2), atol=0.02)


def test_entries_outside_the_domain_are_ignored_and_returned_unchanged():
    domain = np.random.default_rng(1).random((40, 30, 1)) < 0.8
    data = np.where(domain, DATA, np.where(MISSING_MASK, np.nan, -999))
    estimate = st.complete(data, domain=domain)
    outside_mask = np.broadcast_to(~domain, SHAPE)
    np.testing.assert_array_equal(estimate.tensor[outside_mask], data[outside_mask])
    assert compute_rms((estimate.tensor - NOISY)[MISSING_MASK & domain]) < 0.11
    assert estimate.expected_error == pytest.approx(0.1, rel=0.1)
    assert not estimate.unsupported.any()
    with pytest.raises(ValueError, match="domain has shape"):
        st.complete(data, domain=np.ones(7, bool))


def test_errors_are_calibrated_when_whole_pixels_are_missing():
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((96, 96, 1)), (1, 1, 0))
    image = np.sign(field) * [1, 0.8, 0.6] + 0.05 * rng.standard_normal((96, 96, 3))
    missing_mask = np.broadcast_to(rng.random((96, 96, 1)) < 0.5, image.shape)
    estimate = st.complete(image, mask=~missing_mask)
    error = compute_rms((estimate.tensor - image)[missing_mask])
    assert estimate.expected_error == pytest.approx(error, rel=0.2)
    assert 0.92 < compute_coverage_mask(estimate, image)[missing_mask].mean() < 0.98


@pytest.mark.parametrize(
    ("shape", "make_mask"),
    [
        (SHAPE, lambda row, column, _: (row < 20) != (column < 15)),
        ((60, 50), lambda row, column: abs(row - column) > 12),
    ],
    ids=["disconnected blocks", "band"],
)
def test_extrapolation_is_unsupported_or_covered(shape, make_mask):
    truth = add_noise(random_tucker(shape, 3, rms=1), 0.05)
    missing_mask = make_mask(*np.indices(shape))
    estimate = st.complete(truth, mask=~missing_mask)
    is_reported = estimate.unsupported | compute_coverage_mask(estimate, truth)
    assert is_reported[missing_mask].mean() > 0.85


@pytest.mark.parametrize("index", [np.s_[3], np.s_[:, 1::2]])
def test_expected_error_of_empty_slices_is_the_spread_of_the_data(index):
    data = NOISY.copy()
    data[index] = np.nan
    assert st.complete(data).expected_error == pytest.approx(np.nanstd(data), rel=0.05)


def test_negative_values_are_imputed_if_they_are_the_missing_ones():
    truth = 2 + random_tucker((20, 16, 12), 2, rms=1, seed=1)
    missing_mask = (noisy := add_noise(truth, 0.02)) < 0
    errors = (st.complete(noisy, mask=~missing_mask).tensor - truth)[missing_mask]
    assert compute_rms(errors) < 0.2 * compute_rms(truth[missing_mask])


def test_lam_determines_the_estimate():
    estimate = st.complete(DATA, norm="latent", lam=1e6)
    assert not estimate.tensor[MISSING_MASK].any()
    assert estimate.expected_error == pytest.approx(1, rel=0.15)


def test_solution_is_computed_on_access_from_the_original_data():
    data = DATA.copy()
    estimate = st.complete(data)
    copy = pickle.loads(pickle.dumps(estimate))
    data[:] = 0
    expected = st.solve(DATA, "overlapped", 0).objective
    assert estimate.solution is estimate.solution
    assert estimate.solution.objective == copy.solution.objective == pytest.approx(expected)


def test_slice_that_is_observed_only_in_its_padding_is_unsupported():
    data = NOISY.copy()
    data[5] = np.nan
    estimate = st.complete(np.pad(data, 3))
    assert estimate.unsupported[8, 3:-3, 3:-3].all()
    assert estimate.entry_errors()[8, 3:-3, 3:-3].min() > 0.5


def test_large_region_that_is_never_observed_does_not_count_in_the_expected_error():
    rng = np.random.default_rng(0)
    truth = add_noise(gaussian_filter(rng.standard_normal((8, 60, 80)), (0, 3, 3)), 0.003)
    is_cloudy = gaussian_filter(rng.standard_normal(truth.shape), (0, 1, 1)) > 0.2
    is_land = np.broadcast_to(np.add(*np.ogrid[:60, :80]) < 55, truth.shape)
    estimate = st.complete(np.where(is_cloudy | is_land, np.nan, truth))
    assert estimate.unsupported[is_land].all()
    assert estimate.unsupported[~is_land].mean() < 0.01
    assert np.isfinite(estimate.tensor).all()
    error = compute_rms((estimate.tensor - truth)[is_cloudy & ~is_land])
    assert estimate.expected_error == pytest.approx(error, rel=0.2)
    assert "`domain` can exclude it" in estimate.summary


def test_spike_that_is_alone_in_its_slice_does_not_affect_the_other_slices():
    data = DATA.copy()
    data[3] = np.nan
    data[3, 4, 5] = 1e6
    errors = (st.complete(data).tensor - NOISY)[4:]
    assert compute_rms(errors[MISSING_MASK[4:]]) < 0.11


def test_summary_of_a_requested_norm_reports_no_choice():
    summary = st.complete(DATA, norm="overlapped", lam=1).summary
    assert "Its error was measured on" in summary
    assert "chosen" not in summary


@pytest.mark.parametrize(("dtype", "max_error"), [(np.float64, 1e-7), (np.float32, 1e-4)])
def test_exact_data_are_recovered_in_their_own_precision(dtype, max_error):
    truth = random_tucker(SHAPE, (4, 3, 3), rms=1).astype(dtype)
    assert compute_rms(st.complete(hide(truth, 0.3)).tensor - truth) < max_error
