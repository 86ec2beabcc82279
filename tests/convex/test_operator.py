"""`solve` and `path` with a linear operator."""

import numpy as np
import pytest
import schatten as st
import scipy.sparse
import xarray as xr
from scipy.sparse.linalg import LinearOperator
from support.cvxpy_oracle import solve_with_cvxpy
from support.operator_samples import OPERATOR_KINDS, make_regression
from support.samples import LOSSES, NORMS, make_noisy_tensor
from verifier import compute_relative_error, solve_and_verify, verify_solution

SHAPE = (4, 3, 3)
EXACT = {"tol": 1e-7}
ALL_NORMS = [st.Overlapped(), st.Latent(), st.Tubal(), st.Tubal("fft", differences=(0, 2))]


def assert_matches_cvxpy(targets, norm, lam, kind="dense", **problem):
    solution = solve_and_verify(
        targets, norm, lam, shape=SHAPE, convert_operator=OPERATOR_KINDS[kind], **EXACT, **problem
    )
    assert solution.tensor.any()
    expected = solve_with_cvxpy(targets, norm, lam, shape=SHAPE, **problem)
    assert solution.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("norm", ALL_NORMS, ids=str)
def test_each_norm_and_loss_matches_cvxpy(norm, loss):
    matrix, targets = make_regression(SHAPE, 30, loss)
    assert_matches_cvxpy(targets, norm, 0.1, operator=matrix, loss=loss)


@pytest.mark.parametrize("loss", LOSSES[:3], ids=str)
@pytest.mark.parametrize("norm", ALL_NORMS, ids=str)
def test_each_norm_and_complex_loss_matches_cvxpy(norm, loss):
    matrix, targets = make_regression(SHAPE, 30, is_complex=True)
    assert_matches_cvxpy(targets, norm, 0.2, operator=matrix, loss=loss)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("row_count", [20, 60])
@pytest.mark.parametrize("kind", OPERATOR_KINDS)
def test_each_operator_kind_matches_cvxpy(kind, row_count, is_complex):
    matrix, targets = make_regression(SHAPE, row_count, is_complex=is_complex)
    assert_matches_cvxpy(targets, st.Latent(), 0.1, kind, operator=matrix)


@pytest.mark.parametrize(
    ("norm", "options"),
    [
        (st.Overlapped(), {"bounds": (0, None)}),
        (st.Latent(), {"bounds": (-0.2, 0.5), "loss": "absolute"}),
        (st.Overlapped(), {"bounds": (0.1, 2)}),
        (st.Tubal(differences=(1,)), {"bounds": (None, 0.3)}),
        (st.Latent(), {"alpha": 1.0}),
        (st.Latent(weights=(1, np.inf, 2)), {"alpha": 1.0, "bounds": (-0.5, None)}),
        (st.Latent(2, 2), {}),
        (st.Overlapped(np.inf, 2, (1, 0, 2)), {}),
        (st.Overlapped(), {"entry_weights": np.linspace(0, 3, 30)}),
    ],
    ids=str,
)
def test_options_match_cvxpy(norm, options):
    matrix, targets = make_regression(SHAPE, 30)
    targets[::7] = np.nan
    assert_matches_cvxpy(targets, norm, 0.1, operator=matrix, **options)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("is_float32", [False, True])
def test_matrix_larger_than_the_caches_is_certified(loss, is_float32):
    shape = (12, 10, 10)
    matrix, targets = make_regression(shape, 701, loss)
    if is_float32:
        matrix, targets = matrix.astype(np.float32), targets.astype(np.float32)
    tol = 1e-4 if is_float32 else 1e-8
    solution = solve_and_verify(
        targets, "latent", 0.5, operator=matrix, shape=shape, loss=loss, tol=tol
    )
    assert solution.tensor.dtype == targets.dtype


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    "norm", [st.Overlapped(weights=(1, 2, 0)), st.Latent(), st.Tubal()], ids=str
)
def test_large_random_matrix_needs_few_admm_iterations(norm, is_complex):
    shape = (8, 7, 6)
    matrix, targets = make_regression(shape, 801, is_complex=is_complex)
    matrix, targets = 1e6 * matrix, 1e-6 * targets
    for solution in st.path(
        targets, norm, n_lams=4, operator=matrix, shape=shape, certificate=True
    ):
        assert solution.converged and solution.n_iter <= 15
        verify_solution(solution, targets, norm, solution.lam, operator=matrix)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rejects_large_matrix_with_one_nonfinite_entry(value):
    matrix = np.ones((801, 400))
    matrix[700, 399] = value
    with pytest.raises(ValueError, match="operator must be finite"):
        st.solve(np.ones(801), "latent", 1, operator=matrix, shape=(20, 20))


def test_ill_conditioned_matrix_converges():
    shape = (8, 8, 6)
    matrix, targets = make_regression(shape, 700)
    matrix = (matrix + 1) * np.geomspace(1, 1e-3, matrix.shape[1])
    assert solve_and_verify(targets, "overlapped", 0.01, operator=matrix, shape=shape).n_iter < 500


@pytest.mark.parametrize("norm", NORMS)
def test_selection_operator_gives_the_completion(norm):
    data = make_noisy_tensor(missing_rate=0.4)
    indices = np.flatnonzero(~np.isnan(data))
    selection = scipy.sparse.eye_array(data.size, format="csr")[indices]
    solution = st.solve(
        data.flat[indices], norm, 0.5, operator=selection, shape=data.shape, **EXACT
    )
    assert solution.objective == pytest.approx(st.solve(data, norm, 0.5, **EXACT).objective, 1e-6)


@pytest.mark.parametrize("norm", ALL_NORMS, ids=str)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_path_is_certified_and_saves_iterations(norm, loss):
    shape = (8, 7, 6)
    matrix, targets = make_regression(shape, 200, loss)
    problem = {"operator": matrix, "loss": loss}
    solutions = list(st.path(targets, norm, shape=shape, certificate=True, **problem))
    for solution in solutions:
        assert solution.converged
        verify_solution(solution, targets, norm, solution.lam, **problem)
    cold_count = sum(
        st.solve(targets, norm, s.lam, shape=shape, **problem).n_iter for s in solutions
    )
    assert sum(solution.n_iter for solution in solutions) < cold_count


@pytest.mark.parametrize("norm", ALL_NORMS, ids=str)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_start_from_certified_solution_saves_iterations(norm, loss):
    matrix, targets = make_regression(SHAPE, 30)
    problem = {"operator": 8 * matrix, "shape": SHAPE, "loss": loss}
    start = solve_and_verify(targets, norm, 1, **problem, **EXACT)
    assert solve_and_verify(targets, norm, 1, start=start, **problem).n_iter <= 3
    solve_and_verify(targets, norm, 1, start=start.tensor, **problem)


def test_solution_vanishes_at_the_vanishing_point():
    matrix, targets = make_regression(SHAPE, 30)
    problem = {"operator": matrix, "shape": SHAPE}
    lam = st.vanishing_point(targets, "latent", **problem)
    assert lam == pytest.approx(st.Latent().dual()((matrix.T @ targets).reshape(SHAPE)))
    assert solve_and_verify(targets, "latent", lam, **problem).n_iter == 0
    assert solve_and_verify(targets, "latent", 0.99 * lam, **problem).tensor.any()


@pytest.mark.parametrize("kind", OPERATOR_KINDS)
def test_zero_operator_gives_zero(kind):
    operator = OPERATOR_KINDS[kind](np.zeros((5, 36)))
    solution = st.solve(np.ones(5), "latent", 0.1, operator=operator, shape=SHAPE)
    assert solution.converged and not solution.tensor.any() and solution.objective == 2.5


@pytest.mark.parametrize("kind", OPERATOR_KINDS)
@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1e6, 1e150])
def test_solution_scales_inversely_with_operator(kind, scale):
    matrix, targets = make_regression(SHAPE, 30)
    expected = st.solve(targets, "overlapped", 0.1, operator=matrix, shape=SHAPE, **EXACT)
    operator = OPERATOR_KINDS[kind](scale * matrix)
    solution = st.solve(targets, "overlapped", 0.1 * scale, operator=operator, shape=SHAPE, **EXACT)
    assert compute_relative_error(scale * solution.tensor, expected.tensor) < 1e-4
    assert solution.n_iter < 2 * expected.n_iter


@pytest.mark.parametrize("kind", OPERATOR_KINDS)
def test_real_operator_accepts_complex_data(kind):
    matrix, targets = make_regression(SHAPE, 30)
    problem = {
        "operator": matrix,
        "shape": SHAPE,
        "convert_operator": OPERATOR_KINDS[kind],
        **EXACT,
    }
    expected = solve_and_verify(targets, "overlapped", 0.1, **problem).tensor
    solution = solve_and_verify(1j * targets, "overlapped", 0.1, **problem)
    assert compute_relative_error(solution.tensor, 1j * expected) < 1e-4


def test_data_keep_their_shape_and_labels_do_not_apply_to_the_solution():
    matrix, targets = make_regression(SHAPE, 30)
    data, mask = np.asfortranarray(targets.reshape(5, 6)), np.arange(6) > 0
    problem = {"operator": np.asfortranarray(matrix), "shape": SHAPE, "bounds": (np.zeros(3), None)}
    expected = solve_and_verify(data, "latent", 0.1, mask=mask, **problem)
    assert expected.certificate.point.shape == (5, 6)
    labelled_mask = xr.DataArray(mask, dims="b")
    solution = st.solve(
        xr.DataArray(data, dims=("a", "b")), "latent", 0.1, mask=labelled_mask, **problem
    )
    np.testing.assert_array_equal(solution.tensor, expected.tensor)


def test_exception_in_operator_propagates():
    matrix, targets = make_regression(SHAPE, 30)
    call_limit = iter(range(10))

    def multiply_until_limit(x):
        if next(call_limit, None) is None:
            raise KeyError("call limit")
        return matrix @ x

    operator = LinearOperator(matrix.shape, multiply_until_limit, matrix.T.dot, dtype=float)
    with pytest.raises(KeyError, match="call limit"):
        st.solve(targets, "latent", 0.1, operator=operator, shape=SHAPE)


ONES = np.ones((5, 36))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": None}, "operator requires shape"),
        ({"operator": None}, r"shape=\(4, 3, 3\) requires operator"),
        ({"shape": (36,)}, "at least 2 modes"),
        ({"operator": ONES[:, 1:]}, r"operator has shape \(5, 35\)"),
        ({"operator": ONES[0]}, r"operator has shape \(36,\)"),
        ({"operator": ONES[1:]}, r"data has shape \(5,\)"),
        ({"operator": np.nan * ONES}, "operator must be finite"),
        ({"operator": scipy.sparse.csr_array(np.inf * ONES)}, "operator must be finite"),
        ({"operator": np.ma.masked_equal(ONES, 1)}, "operator is masked"),
        ({"operator": LinearOperator((5, 36), ONES.dot, (2 * ONES.T).dot)}, "adjoint of operator"),
        ({"operator": 1j * ONES, "bounds": (0, 1)}, "bounds requires real data"),
        ({"data": [1, 2, np.inf, 4, 5]}, r"inf at index \(2,\)"),
        ({"start": np.ones((3, 3))}, r"start has shape \(3, 3\)"),
        ({"alpha": 1, "bounds": (1, 2)}, "bounds must contain 0"),
        ({"solver": "newton"}, "solver='newton' needs"),
        ({"lam": 0}, "lam=0 is not allowed with operator"),
    ],
)
def test_rejects_invalid_arguments(arguments, message):
    valid = {"data": np.ones(5), "norm": "latent", "lam": 0.1, "operator": ONES, "shape": SHAPE}
    with pytest.raises(ValueError, match=message):
        st.solve(**valid | arguments)
