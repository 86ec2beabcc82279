"""For random data, estimates and factor models are finite and report correct errors."""

import numpy as np
import pytest
import schatten as st
from support.entry_points import parametrize_fits, parametrize_recovery_calls
from support.random_problems import draw_data_problem, draw_factor_problem, given_problems

pytestmark = [
    pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning"),
    pytest.mark.filterwarnings("ignore::schatten.ConvergenceWarning"),
]


def call_and_check(call, data, *arguments):
    original_data = data.copy()
    result = call(data, *arguments)
    np.testing.assert_array_equal(data, original_data)
    assert (result.tensor.shape, result.tensor.itemsize) == (data.shape, data.itemsize)
    assert np.isfinite(result.tensor).all()
    return result


def assert_scaled(scaled, unscaled, scale_factor):
    limit = 1e-3 * np.abs(unscaled.tensor).max()
    np.testing.assert_allclose(scaled.tensor / scale_factor, unscaled.tensor, rtol=0, atol=limit)


@parametrize_recovery_calls
@given_problems(draw_data_problem, 25)
def test_estimate_is_finite_and_scale_equivariant(estimate, problem):
    data, observed_mask = problem.data, ~np.isnan(problem.data)
    result = call_and_check(estimate, data)
    assert np.isfinite(result.sigma).all()
    if estimate is st.complete:
        np.testing.assert_array_equal(result.tensor[observed_mask], data[observed_mask])
    assert_scaled(call_and_check(estimate, problem.scaled), result, problem.scale_factor)


@parametrize_fits
@given_problems(draw_factor_problem, 80)
def test_fit_reports_its_error_and_is_scale_equivariant(fit, problem):
    data, rank, observed_mask = problem.data, problem.options["rank"], ~np.isnan(problem.data)
    rank = rank if fit is st.cp else np.minimum(rank, data.shape)
    model, values = call_and_check(fit, data, rank), data[observed_mask].astype(float)
    error = np.linalg.norm(model.tensor[observed_mask] - values) / (np.linalg.norm(values) or 1)
    rounding = 1e-4 if data.itemsize == 4 else 1e-7
    assert model.relative_error == pytest.approx(error, rel=1e-3, abs=rounding)
    assert error <= 1 + rounding
    assert_scaled(call_and_check(fit, problem.scaled, rank), model, problem.scale_factor)
