"""Degenerate data and shapes, for which the exact output is known."""

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker
from support.entry_point_adapter import assert_close, get_output
from support.entry_points import (
    MEDIUM_SHAPE,
    parametrize_entry_points,
    parametrize_fits,
    parametrize_norms,
    parametrize_recovery_calls,
)
from support.factor_samples import make_cp_sample
from support.samples import make_noisy_tensor
from verifier import compute_relative_error, solve_and_verify


def make_single_nonzero(shape):
    data = np.zeros(shape)
    data[1, 2, 1] = -7
    return data


def make_rank_one(shape):
    return random_tucker(shape, 1, rms=1)


def get_output_with_outliers(result):
    """Return the output plus the outliers, since a single nonzero entry may be an outlier."""
    outliers = getattr(result, "outliers", None)
    return get_output(result) + (0 if outliers is None else outliers)


@parametrize_entry_points()
@pytest.mark.parametrize("make_data", [np.zeros, np.ones, make_single_nonzero, make_rank_one])
def test_output_is_exact_for_rank_zero_or_one(entry_point, make_data):
    data = make_data((9, 8, 7))
    assert_close(
        entry_point,
        get_output_with_outliers(entry_point(data)),
        entry_point.compute_expected(data),
        entry_point.exact_tolerance,
    )


@parametrize_entry_points()
@pytest.mark.parametrize("shape", [(1, 1), (6, 5), (1, 7), (7, 1, 5), (1, 1, 9, 1), (2,) * 8])
def test_output_is_exact_for_degenerate_shapes(entry_point, shape):
    data = make_rank_one(shape)
    if entry_point.has_trait("denoises"):  # Too few singular values to estimate the noise level.
        assert np.isfinite(entry_point.compute_output(data)).all()
        assert (
            data.size < 30
            or compute_relative_error(get_output_with_outliers(entry_point(data)), data) < 1e-2
        )
    else:
        assert_close(
            entry_point,
            get_output_with_outliers(entry_point(data)),
            entry_point.compute_expected(data),
            entry_point.exact_tolerance,
        )


@parametrize_entry_points(without="slow")
def test_tall_mode_needs_no_square_matrix(entry_point):
    data = make_rank_one((200_000, 2, 2))
    assert_close(
        entry_point,
        entry_point.compute_output(data),
        entry_point.compute_expected(data),
        entry_point.exact_tolerance,
    )


def test_cp_accepts_rank_above_every_mode_length():
    for data, rank in [(np.ones((2, 3, 4)), 2), (make_noisy_tensor((2, 3, 4)), 9)]:
        np.testing.assert_allclose(st.cp(data, rank).tensor, data, atol=1e-5)


@parametrize_norms
@pytest.mark.parametrize("shape", [(4, 5, 6), MEDIUM_SHAPE, (200, 3, 2)])
@pytest.mark.parametrize("kind", ["ones", "single nonzero", "rank one"])
def test_rank_one_solutions_are_exact_and_certified(norm, kind, shape):
    data = np.ones(shape) if kind == "ones" else np.zeros(shape)
    if kind == "single nonzero":
        data[1, 2, 1] = -7
    if kind == "rank one":
        data = st.datasets.random_tucker(shape, 1, rms=1)
    shrinkage = (3 if norm == "overlapped" else 1) * 0.5 / np.linalg.norm(data)
    assert (
        compute_relative_error(solve_and_verify(data, norm, 0.5).tensor, (1 - shrinkage) * data)
        < 1e-6
    )
    np.testing.assert_array_equal(solve_and_verify(data, norm, 0).tensor, data)


@parametrize_norms
@pytest.mark.parametrize("lam", [0, 1])
@pytest.mark.parametrize("shape", [(4, 5, 6), (200, 3, 2)])
def test_solution_is_zero_for_zero_data(norm, lam, shape):
    solution = solve_and_verify(np.zeros(shape), norm, lam)
    assert (solution.objective, solution.gap, solution.ranks) == (0, 0, (0, 0, 0))
    assert not solution.tensor.any()


@parametrize_norms
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 7), (7, 1, 5), (1, 1, 9, 1), (2, 3, 2, 2, 2, 3, 2, 2), (20000, 4, 3)]
)
@pytest.mark.parametrize("solver", ["auto", "admm"])
def test_degenerate_shapes_are_certified(norm, shape, solver):
    data = make_noisy_tensor(shape)
    solve_and_verify(data, norm, 0.2 * st.vanishing_point(data, norm), solver=solver)


@parametrize_norms
@pytest.mark.parametrize("factor", [1.001, 1e200])
@pytest.mark.parametrize(
    ("loss", "missing_rate"), [("squared", 0), ("squared", 0.3), ("absolute", 0.3)]
)
def test_solution_is_zero_in_one_iteration_above_vanishing_point(norm, loss, missing_rate, factor):
    data = make_noisy_tensor(MEDIUM_SHAPE, missing_rate=missing_rate)
    solution = solve_and_verify(
        data, norm, factor * st.vanishing_point(data, norm, loss=loss), loss=loss
    )
    assert not solution.tensor.any()
    assert solution.n_iter <= 1


@parametrize_recovery_calls
@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize("kind", ["zeros", "ones", "rank one"])
def test_recovery_preserves_noise_free_data(estimate, kind, missing_rate):
    truth = (
        random_tucker((9, 8, 7), 1) if kind == "rank one" else np.full((9, 8, 7), kind == "ones")
    )
    np.testing.assert_allclose(estimate(hide(truth, missing_rate)).tensor, truth, atol=1e-5)


@parametrize_recovery_calls
def test_recovery_preserves_single_nonzero_entry(estimate):
    data = np.zeros((9, 8, 7))
    data[1, 2, 3] = 5
    result = estimate(data)
    np.testing.assert_allclose(
        result.tensor + (0 if result.outliers is None else result.outliers), data, atol=1e-9
    )


@parametrize_recovery_calls
@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize(
    "shape", [(30, 20), (1, 1), (2, 2), (1, 9), (12, 1, 10), (3,) * 6, (2,) * 8, (3000, 4, 3)]
)
def test_recovery_accepts_degenerate_shapes(estimate, shape, missing_rate):
    truth = random_tucker(shape, 1, rms=1)
    result = estimate(hide(add_noise(truth, 0.05), missing_rate if truth.size > 1 else 0))
    assert np.isfinite(result.tensor).all()
    assert truth.size < 100 or compute_relative_error(result.tensor, truth) < 0.15


@parametrize_fits
@pytest.mark.parametrize("rank", [1, 2, "estimated"])
def test_degenerate_data_are_fitted_exactly(fit, rank):
    single_nonzero = np.zeros((4, 5, 6))
    single_nonzero[1, 2, 3] = -7
    if rank == "estimated":
        rank = "auto" if fit is st.cp else None
    for data in (
        np.zeros((4, 5, 6)),
        np.ones((4, 5, 6)),
        single_nonzero,
        make_cp_sample(rank=1)[0],
    ):
        model = fit(data, rank)
        np.testing.assert_allclose(model.tensor, data, atol=1e-9)
        assert model.converged and model.relative_error < 1e-9


@parametrize_fits
@pytest.mark.parametrize("shape", [(1, 1), (6, 5), (1, 5, 1, 4), (2,) * 8, (200_000, 12, 8)])
def test_degenerate_shapes_are_fitted_exactly(fit, shape):
    data = make_cp_sample(shape, 1)[0]
    assert fit(data, 1).relative_error < 1e-12
