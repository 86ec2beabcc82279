"""The latent norm on sparse (COO) entries agrees with the dense solver, CVXPY and NumPy."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import cvxpy
import numpy as np
import pytest
import schatten as st
from support.sparse_samples import (
    OVERSIZED_SHAPE,
    dilate_coordinates,
    make_cp_evaluator,
    make_sparse_sample,
)
from verifier import verify_solution

pytestmark = pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")

SMALL = make_sparse_sample((20, 16, 6), 900)
CASES = {
    "3 modes": (SMALL.data, st.Latent()),
    "weights": (SMALL.data, st.Latent(weights=(1, 1.2, np.inf))),
    "scaled": (SMALL.data, st.Latent(weights="scaled")),
    "matrix": (make_sparse_sample((40, 25), 500).data, st.Latent()),
    "weighted matrix": (make_sparse_sample((40, 25), 500).data, st.Latent(weights=(0.5, 1))),
    "5 modes": (make_sparse_sample((6, 5, 4, 3, 4), 700).data, st.Latent()),
    "a mode of length 1": (make_sparse_sample((20, 1, 15), 150).data, st.Latent()),
    "skewed": (make_sparse_sample((40, 30, 8), 1200, skew=1).data, st.Latent(weights=(1, 1, 2))),
    "a long mode": (make_sparse_sample((700, 12, 5), 9000).data, st.Latent(weights=(1, 2, np.inf))),
}


def verify_sparse_solution(solution, data, tol=1e-4):
    """Recompute both objective bounds from dense arrays."""
    point = solution.certificate.point.to_dense()
    names = ("tensor", "components", "objective", "lower_bound", "gap", "converged")
    dense = SimpleNamespace(
        certificate=st.Certificate(point, (point,) * data.ndim),
        **{name: getattr(solution, name) for name in names},
    )
    verify_solution(dense, data.to_dense(), solution.norm, solution.lam, tol=tol)
    return solution


@pytest.mark.parametrize("fraction", [0.5, 0.1, 0.02])
@pytest.mark.parametrize("case", CASES)
def test_objective_matches_dense_solver(case, fraction):
    data, norm = CASES[case]
    lambda_max = st.vanishing_point(data, norm)
    assert lambda_max == pytest.approx(st.vanishing_point(data.to_dense(), norm), rel=1e-6)
    solution = verify_sparse_solution(
        st.solve(data, norm, fraction * lambda_max, certificate=True), data
    )
    assert solution.converged
    assert solution.solver == "sparse"
    assert solution.gap_is_estimate == (case == "a long mode")
    assert ("estimated" in repr(solution)) == solution.gap_is_estimate
    dense = st.solve(data.to_dense(), norm, fraction * lambda_max)
    assert solution.objective == pytest.approx(dense.objective, rel=1e-4)


def test_objective_matches_cvxpy():
    data = make_sparse_sample((6, 5, 4), 70).data
    components, fit = [], 0
    for k, length in enumerate(data.shape):
        components.append(cvxpy.Variable((length, 120 // length)))
        others = np.ravel_multi_index(np.delete(data.coords, k, 1).T, np.delete(data.shape, k))
        fit += components[k][data.coords[:, k], others]
    objective = cvxpy.sum_squares(fit - data.values) / 2 + sum(map(cvxpy.normNuc, components))
    expected = cvxpy.Problem(cvxpy.Minimize(objective)).solve(cvxpy.CLARABEL)
    assert st.solve(data, "latent", 1, tol=1e-8).objective == pytest.approx(expected, rel=1e-7)


def test_predictions_equal_tensor_in_unobserved_fibres_and_slices():
    data = st.SparseTensor(SMALL.data.coords[::3] + 1, SMALL.data.values[::3], (22, 18, 8))
    with pytest.warns(st.EmptySliceWarning, match="slice 0 of mode 0.* and 1 more"):
        solution = st.solve(data, st.Latent(weights="scaled"), 1)
    all_coords = np.argwhere(np.ones(data.shape))
    np.testing.assert_allclose(solution.predict(all_coords), solution.tensor.ravel(), atol=1e-12)
    np.testing.assert_allclose(sum(solution.components), solution.tensor, atol=1e-12)
    assert solution.tensor.any()
    assert not solution.tensor[0].any()
    assert solution.predict(np.empty((0, 3), int)).shape == (0,)
    with pytest.raises(ValueError, match="outside the shape"):
        solution.predict([[22, 0, 0]])


def test_shape_too_large_to_densify_gives_same_solution():
    huge = dilate_coordinates(SMALL)
    solution, expected = (st.solve(sample.data, "latent", 2) for sample in (huge, SMALL))
    np.testing.assert_array_equal(solution.predict(huge.coords), expected.predict(SMALL.coords))
    with pytest.raises(MemoryError, match=r"\(15000, 15000, 10000\) needs about 16,763"):
        _ = solution.tensor


def test_path_is_certified_and_takes_fewer_iterations_than_cold_starts():
    path = list(st.path(SMALL.data, "latent", n_lams=12, lam_ratio=0.05, certificate=True))
    assert path[0].ranks == (0, 0, 0)
    cold = [st.solve(SMALL.data, "latent", verify_sparse_solution(s, SMALL.data).lam) for s in path]
    assert sum(s.n_iter for s in path) < sum(s.n_iter for s in cold)


def test_solution_warm_starts_sparse_and_dense_solvers():
    solution = st.solve(SMALL.data, "latent", 2, certificate=True)
    assert st.solve(SMALL.data, "latent", 2, start=solution).n_iter < solution.n_iter / 2
    assert st.solve(SMALL.data.to_dense(), "latent", 2, start=solution).converged
    with pytest.raises(ValueError, match="start has shape"):
        st.solve(dilate_coordinates(SMALL).data, "latent", 2, start=solution)


OPTIONS_REQUIRING_DENSE = {
    "the overlapped norm": {"norm": "overlapped"},
    "p=2": {"norm": st.Latent(p=2)},
    "exact fit": {"lam": 0},
    "loss": {"loss": "absolute"},
    "bounds": {"bounds": (-1, 1)},
    "alpha": {"alpha": 3.0},
    "solver": {"solver": "admm"},
    "entry_weights": {"entry_weights": 2.0},
}


@pytest.mark.parametrize("reason", OPTIONS_REQUIRING_DENSE)
def test_dense_only_option_densifies_small_tensor_and_rejects_large_one(reason):
    options = {"norm": "latent", "lam": 2} | OPTIONS_REQUIRING_DENSE[reason]
    expected = st.solve(SMALL.data.to_dense(), **options)
    np.testing.assert_array_equal(st.solve(SMALL.data, **options).tensor, expected.tensor)
    with pytest.raises(ValueError, match=f"{reason}.* needs the dense tensor.*16,763.8 GiB"):
        st.solve(dilate_coordinates(SMALL).data, **options)


def test_absent_zeros_are_observations():
    data = st.SparseTensor(SMALL.data.coords, SMALL.data.values, SMALL.data.shape, "zero")
    expected = st.solve(data.to_dense(), "latent", 2).tensor
    np.testing.assert_array_equal(st.solve(data, "latent", 2).tensor, expected)
    with pytest.raises(ValueError, match=r"absent='zero'.*GiB"):
        st.solve(st.SparseTensor(data.coords, data.values, OVERSIZED_SHAPE, "zero"), "latent", 2)


@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e6, 1e150])
def test_solution_scales_with_data(scale):
    unscaled = st.solve(SMALL.data, "latent", 2)
    scaled = st.solve(SMALL.map_values(lambda x: scale * x).data, "latent", 2 * scale)
    assert scaled.converged
    assert scaled.n_iter <= 1.5 * unscaled.n_iter
    np.testing.assert_allclose(scaled.tensor / scale, unscaled.tensor, atol=1e-2)


@pytest.mark.parametrize("weights", [None, (1, 1, np.inf), (1, 1, 2)])
def test_default_tol_is_accurate_with_large_offset(weights):
    sample = make_sparse_sample((30, 20, 4), 1500).map_values(lambda x: x + 1e5)
    huge, norm = dilate_coordinates(sample), st.Latent(weights=weights)
    solution = st.solve(huge.data, norm, 1.5)
    assert solution.converged
    expected = st.solve(sample.data.to_dense(), norm, 1.5, tol=1e-9)
    errors = solution.predict(huge.data.coords) - expected.predict(sample.data.coords)
    assert np.sqrt(np.mean(errors**2)) < 0.01


def test_preserves_float32():
    solution = st.solve(SMALL.map_values(np.float32).data, "latent", 2)
    assert solution.tensor.dtype == solution.predict(SMALL.coords).dtype == np.float32
    assert solution.objective == pytest.approx(st.solve(SMALL.data, "latent", 2).objective, 1e-4)


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_constant_entries_are_certified(value, count):
    data = st.SparseTensor(SMALL.data.coords[:count], np.full(count, value), SMALL.data.shape)
    assert verify_sparse_solution(st.solve(data, "latent", 0.25, certificate=True), data).converged


def test_lam_above_vanishing_point_gives_zero_in_one_iteration():
    for lam in (1.001 * st.vanishing_point(SMALL.data, "latent"), 1e300):
        solution = st.solve(SMALL.data, "latent", lam)
        assert (solution.n_iter, solution.gap, solution.tensor.any()) == (1, 0, False)


def test_rejects_data_without_observed_entries():
    with pytest.raises(ValueError, match="no observed entry"):
        st.solve(st.SparseTensor([[0, 0]], [np.nan], (3, 3)), "latent", 1)


def test_warns_and_has_valid_bounds_at_max_iter():
    with pytest.warns(st.ConvergenceWarning, match="max_iter=4"):
        solution = st.solve(SMALL.data, "latent", 2, certificate=True, max_iter=4)
    assert not verify_sparse_solution(solution, SMALL.data).converged
    assert solution.n_iter <= 4


@pytest.mark.filterwarnings("ignore:.*stalled")
def test_zero_tol_terminates_at_precision_limit():
    solution = st.solve(SMALL.data, "latent", 2, tol=0)
    assert solution.gap < 1e-10
    assert solution.n_iter < 1000


def test_parallel_solve_is_reproducible_and_matches_serial():
    sample = make_sparse_sample((600, 80, 5), 60_000, make_cp_evaluator(2))
    norm = st.Latent(weights=(1, np.inf, np.inf))
    serial, parallel, repeated = (st.solve(sample.data, norm, 4, n_threads=n) for n in (1, 2, 2))
    np.testing.assert_array_equal(parallel.predict(sample.coords), repeated.predict(sample.coords))
    assert serial.objective == pytest.approx(parallel.objective, rel=1e-4)


def test_exception_in_a_callback_propagates():
    def raise_at_third_iteration(record):
        if record.iteration == 3:
            raise KeyError("stop")

    with pytest.raises(KeyError):
        st.solve(SMALL.data, "latent", 2, progress=raise_at_third_iteration)
    assert st.solve(SMALL.data, "latent", 2).converged


def test_solution_is_saved_and_pickled_in_factored_form(tmp_path):
    huge = dilate_coordinates(SMALL)
    solution = st.solve(huge.data, "latent", 2, certificate=True)
    st.save(tmp_path / "solution.npz", solution)
    for copy in (st.load(tmp_path / "solution.npz"), pickle.loads(pickle.dumps(solution))):
        assert repr(copy) == repr(solution)
        np.testing.assert_array_equal(copy.predict(huge.coords), solution.predict(huge.coords))


def test_rejects_component_with_out_of_range_indices():
    component = next(filter(None, st.solve(SMALL.data, "latent", 2).factored))
    with pytest.raises(ValueError, match="is inconsistent"):
        replace(component, rows=component.rows + 1000)


def test_small_ill_conditioned_problem_uses_dense_solver():
    data = make_sparse_sample((48, 29), 40).map_values(lambda x: x + 1e5).data
    solution = st.solve(data, "latent", 0.02)
    assert (solution.solver, solution.converged) == ("admm", True)


def test_rejects_shape_whose_entry_count_overflows():
    data = st.SparseTensor([[0, 1, 2]], [1], (2**22,) * 3)
    with pytest.raises(ValueError, match=r"data\.shape=.*2\^63"):
        st.solve(data, "latent", 1)
