"""Missing entries that are marked by NaN, a mask or a masked array."""

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker
from support.entry_point_adapter import assert_close, get_output_and_diagnostics
from support.entry_points import (
    MEDIUM_SHAPE,
    parametrize_entry_points,
    parametrize_norms,
    parametrize_recovery_calls,
)
from support.factor_samples import compute_observed_error, make_factor_data
from support.samples import make_noisy_tensor
from verifier import solve_and_verify


@parametrize_entry_points("missing")
def test_missing_entry_markers_give_bitwise_equal_output(entry_point):
    data = entry_point.make_sample(missing_rate=0.3)
    observed_mask, expected = ~np.isnan(data), get_output_and_diagnostics(entry_point(data))
    np.testing.assert_array_equal(data, entry_point.make_sample(missing_rate=0.3))
    for sentinel in (np.nan, 0, np.inf, 1e30, -1e300):
        with_sentinel = np.where(observed_mask, data, sentinel)
        results = [entry_point(np.ma.array(with_sentinel, mask=~observed_mask))]
        if entry_point.has_trait("mask"):
            results += [
                entry_point(with_sentinel, mask=observed_mask),
                entry_point(with_sentinel, mask=observed_mask.astype(int)),
            ]
        for result in results:
            np.testing.assert_equal(get_output_and_diagnostics(result), expected)
        np.testing.assert_array_equal(with_sentinel, np.where(observed_mask, data, sentinel))


@parametrize_entry_points("mask")
@pytest.mark.filterwarnings("ignore::schatten.ConvergenceWarning")
def test_mask_broadcasts(entry_point):
    data = entry_point.make_sample()
    mask = np.random.default_rng(0).random((*data.shape[:2], 1)) > 0.2
    expected = entry_point.compute_output(np.where(mask, data, np.nan))
    np.testing.assert_array_equal(entry_point.compute_output(data, mask=mask), expected)


@parametrize_entry_points(without="missing")
def test_rejects_masked_entry_if_all_entries_are_required(entry_point):
    with pytest.raises(ValueError, match=r"masked.*needs every entry"):
        entry_point(np.ma.masked_invalid(entry_point.make_sample(missing_rate=0.1)))


@parametrize_entry_points("propagates")
def test_nan_propagates_through_algebra(entry_point):
    data = entry_point.make_sample(missing_rate=0.01)
    np.testing.assert_allclose(
        entry_point.compute_output(data), entry_point.compute_expected(data), atol=1e-9
    )


@parametrize_entry_points("missing")
def test_zeros_are_observed_entries(entry_point):
    data = np.nan_to_num(entry_point.make_sample(missing_rate=0.2))
    perturbed_output = entry_point.compute_output(np.where(data == 0, 1e-200, data))
    assert_close(entry_point, entry_point.compute_output(data), perturbed_output)
    if st.vanishing_point not in entry_point.covers:  # It treats missing entries as 0.
        assert not np.allclose(
            entry_point.compute_output(entry_point.make_sample(missing_rate=0.2)),
            perturbed_output,
            rtol=1e-3,
        )


@parametrize_entry_points("missing")
@pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")
@pytest.mark.parametrize("mode", [0, 2])
def test_output_is_finite_with_empty_slice(entry_point, mode):
    data = entry_point.make_sample(missing_rate=0.1)
    np.moveaxis(data, mode, 0)[4] = np.nan
    assert np.isfinite(entry_point.compute_output(data)).all()


@parametrize_norms
def test_broadcast_mask_and_zero_weight_mark_missing_entries(norm):
    data, mask = make_noisy_tensor(), np.random.default_rng(0).random((12, 10, 1)) > 0.3
    expected = st.solve(np.where(mask, data, np.nan), norm, 2).tensor
    np.testing.assert_array_equal(st.solve(data, norm, 2, mask=mask).tensor, expected)
    np.testing.assert_array_equal(st.solve(data, norm, 2, entry_weights=mask).tensor, expected)


@parametrize_norms
def test_exact_fit_preserves_zeros(norm):
    data = np.maximum(make_noisy_tensor(missing_rate=0.2), 0)
    assert not solve_and_verify(data, norm, 0).tensor[data == 0].any()


@parametrize_norms
@pytest.mark.parametrize("order", ["C", "F"])
def test_solve_sets_empty_slice_to_zero_and_warns(norm, order):
    data = np.array(make_noisy_tensor() + 3, order=order)
    data[:, 4] = np.nan
    with pytest.warns(st.EmptySliceWarning, match="slice 4 of mode 1;"):
        assert not solve_and_verify(data, norm, 1).tensor[:, 4].any()
    with pytest.warns(st.EmptySliceWarning, match="slice 4 of mode 1;"):
        assert not any(s.tensor[:, 4].any() for s in st.path(data, norm, [2, 1]))


@parametrize_recovery_calls
def test_recovery_imputes_empty_slice_and_marks_it_unsupported(estimate):
    data = hide(add_noise(random_tucker((18, 16, 14), 2, rms=1), 0.1), 0.2) + 3
    data[:, 5] = np.nan
    result = estimate(data)
    assert result.unsupported[:, 5].all()
    assert result.unsupported.sum() == data[:, 5].size
    assert result.tensor[:, 5].mean() == pytest.approx(3, abs=0.2)


@parametrize_entry_points("factors")
def test_factor_model_warning_names_empty_slice(entry_point):
    data = np.asfortranarray(make_factor_data())
    data[:, :, 4] = np.nan
    with pytest.warns(st.EmptySliceWarning, match="slice 4 of mode 2"):
        model = entry_point(data)
    assert np.isfinite(model.tensor).all() and compute_observed_error(model.tensor, data) < 0.2


@parametrize_norms
def test_constant_tensor_is_imputed_exactly(norm):
    np.testing.assert_allclose(
        solve_and_verify(st.datasets.hide(np.ones(MEDIUM_SHAPE), 0.3), norm, 0).tensor, 1, atol=1e-6
    )
