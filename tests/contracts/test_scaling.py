"""Data with an extreme scale, a large offset, or a dtype other than float64."""

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker
from support.entry_point_adapter import assert_close
from support.entry_points import (
    MEDIUM_SHAPE,
    parametrize_entry_points,
    parametrize_fits,
    parametrize_norms,
    parametrize_recovery_calls,
)
from support.factor_samples import compute_observed_error, make_cp_sample, make_factor_data
from support.samples import make_layouts, make_noisy_tensor
from verifier import compute_relative_error, solve_and_verify, verify_solution

SIGMA = 0.1
TRUTH = random_tucker((18, 16, 14), 2, rms=1)
COMPLETE_DATA = add_noise(TRUTH, SIGMA)
DATA = hide(COMPLETE_DATA, 0.2)


def compute_missing_rmse(tensor):
    return np.sqrt(np.mean((tensor - TRUTH)[np.isnan(DATA)] ** 2))


@parametrize_entry_points()
def test_output_is_scale_equivariant(entry_point):
    data = entry_point.make_sample(missing_rate=0.2 * entry_point.has_trait("missing"))
    expected = entry_point.compute_output(data)
    for scale_factor in (1e-150, 1e-6, 1e6, 1e150):
        assert_close(
            entry_point,
            entry_point.compute_output(data * scale_factor, scale_factor)
            / scale_factor**entry_point.degree,
            expected,
        )


@parametrize_entry_points()
@pytest.mark.filterwarnings("ignore::schatten.ConvergenceWarning")
def test_other_dtypes_are_converted(entry_point):
    values = np.clip(100 * make_factor_data(shape=(6, 5, 4)), 0, 255).round()
    for dtype in (np.uint8, np.uint16, np.int64, bool, np.float16, ">f8", ">i2"):
        argument = values.astype(dtype)
        expected = entry_point.compute_output(argument.astype(float))
        np.testing.assert_array_equal(entry_point.compute_output(argument), expected, strict=True)
        assert expected.dtype == np.float64 or not entry_point.has_trait("float32")
    np.testing.assert_array_equal(
        entry_point.compute_output(values.tolist()), expected, strict=True
    )
    np.testing.assert_array_equal(
        entry_point.compute_output(values.astype(int).tolist()), expected, strict=True
    )


@parametrize_entry_points()
def test_float32_is_preserved(entry_point):
    data = entry_point.make_sample(missing_rate=0.2 * entry_point.has_trait("missing")).astype(
        np.float32
    )
    expected = entry_point.compute_output(data.astype(float))
    for argument in (data, data.astype(">f4")):
        output = entry_point.compute_output(argument)
        assert output.dtype == np.float32 or not entry_point.has_trait("float32")
        assert_close(entry_point, output, expected, max(entry_point.tolerance, 1e-3))


@parametrize_norms
@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e6, 1e150])
@pytest.mark.parametrize(
    ("loss", "missing_rate", "lam"),
    [("squared", 0, 3), ("squared", 0.3, 3), ("squared", 0.3, 0), ("absolute", 0.3, 8)],
)
def test_solve_iteration_count_is_scale_invariant(norm, loss, missing_rate, lam, scale):
    data = make_noisy_tensor(MEDIUM_SHAPE, missing_rate=missing_rate)
    unscaled = st.solve(data, norm, lam, loss=loss)
    scaled = solve_and_verify(
        data * scale, norm, lam * (scale if loss == "squared" else 1), loss=loss
    )
    assert compute_relative_error(scaled.tensor / scale, unscaled.tensor) < 1e-3
    assert scaled.n_iter <= 1.5 * unscaled.n_iter + 2


@parametrize_norms
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e6), (np.float32, 1e3)])
def test_large_offset_does_not_stop_solve_early(norm, dtype, offset, missing_rate):
    sigma = 0.2
    data = (
        make_noisy_tensor(MEDIUM_SHAPE, sigma=sigma, missing_rate=missing_rate) + offset * sigma
    ).astype(dtype)
    reference = st.solve(data.astype(float), norm, 3, tol=min(1e-2 / offset, 1e-6)).tensor
    assert np.sqrt(np.mean((solve_and_verify(data, norm, 3).tensor - reference) ** 2)) < 0.1 * sigma


@parametrize_norms
def test_float32_stops_when_it_stalls(norm):
    data = make_noisy_tensor(MEDIUM_SHAPE, missing_rate=0.3).astype(np.float32)
    with pytest.warns(st.ConvergenceWarning, match="precision of float32"):
        solution = st.solve(data, norm, 3, tol=1e-13, certificate=True)
    assert solution.n_iter < 1000
    assert solution.gap < 1e-6
    verify_solution(solution, data, norm, 3, tol=1e-7)


@parametrize_recovery_calls
@pytest.mark.parametrize("data", [COMPLETE_DATA, DATA], ids=["complete", "missing"])
def test_recovery_error_is_invariant_to_scale_offset_layout_and_mode_order(estimate, data):
    unscaled = estimate(data)
    max_rmse = 1.25 * compute_missing_rmse(unscaled.tensor)
    for scale in (1e-150, 1e-6, 1e6, 1e150):
        scaled = estimate(data * scale)
        assert compute_missing_rmse(scaled.tensor / scale) < max_rmse
        assert scaled.sigma / scale == pytest.approx(unscaled.sigma, rel=0.1)
    for dtype, offset in [(np.float64, 1e6 * SIGMA), (np.float32, 1e3 * SIGMA)]:
        shifted = estimate((data + offset).astype(dtype)).tensor
        assert shifted.dtype == dtype
        assert compute_missing_rmse(shifted - offset) < max_rmse
    assert (
        compute_missing_rmse(estimate(data.transpose(2, 0, 1).copy()).tensor.transpose(1, 2, 0))
        < max_rmse
    )
    for argument in make_layouts(data).values():
        assert compute_missing_rmse(estimate(argument).tensor) < max_rmse


@parametrize_recovery_calls
def test_recovery_accepts_uint8_and_reports_completion(estimate):
    stages = []
    result = estimate(
        np.round(20 * COMPLETE_DATA + 128).clip(0, 255).astype(np.uint8),
        mask=~np.isnan(DATA),
        progress=stages.append,
    )
    assert compute_missing_rmse((result.tensor - 128) / 20) < SIGMA
    assert stages[-1] == ("done", 1)


@parametrize_fits
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e6, 1e150])
def test_fit_sweep_count_is_scale_invariant(fit, scale, missing_rate):
    def get_ridge_option(factor):
        return {"ridge": factor ** (4 / 3)} if fit is st.cp else {}

    unscaled, scaled = (
        fit(make_factor_data(missing_rate), 2, **get_ridge_option(1)),
        fit(scale * make_factor_data(missing_rate), 2, **get_ridge_option(scale)),
    )
    np.testing.assert_allclose(scaled.tensor / scale, unscaled.tensor, atol=1e-8)
    assert scaled.n_iter == unscaled.n_iter


@parametrize_fits
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e5), (np.float32, 100)])
def test_one_extra_rank_fits_large_offset(fit, dtype, offset, missing_rate):
    data = (make_factor_data(missing_rate) + offset).astype(dtype)
    model = fit(data, 3)
    assert model.tensor.dtype == dtype
    assert np.std(model.tensor - make_cp_sample(rank=2)[0]) < 0.05
    assert model.relative_error == pytest.approx(
        compute_observed_error(model.tensor, data), rel=1e-3
    )


@parametrize_fits
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_rank_selection_tolerates_large_offset(fit, missing_rate):
    model = fit(make_factor_data(missing_rate) + 1e5, "auto" if fit is st.cp else None)
    assert np.std(model.tensor - make_cp_sample(rank=2)[0]) < 0.05
