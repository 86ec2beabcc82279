"""The tubal norm: its value, its dual, and certified solves."""

import numpy as np
import pytest
import schatten as st
from support.cvxpy_oracle import solve_with_cvxpy
from support.samples import LOSSES, draw_complex, make_layouts, make_loss_data, make_noisy_tensor
from support.tubal_reference import compute_tubal_norm, compute_tubal_values
from verifier import compute_relative_error, solve_and_verify, verify_solution

TUBAL_NORMS = [
    st.Tubal(),
    st.Tubal("fft", modes=(2, 0)),
    st.Tubal(differences=(0, 1)),
    st.Tubal("fft", differences=(0, -1)),
]
parametrize_tubal_norms = pytest.mark.parametrize("norm", TUBAL_NORMS, ids=str)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("transform", ["dct", "fft"])
@pytest.mark.parametrize(
    ("shape", "modes", "differences"),
    [
        ((5, 4), (0, 1), ()),
        ((5, 7, 4), (0, 1), (0, 1, 2)),
        ((4, 3, 5, 6), (3, 1), ()),
        ((4, 3, 1, 5, 2), (-1, 1), (0, 4)),
    ],
)
def test_value_matches_definition(shape, modes, differences, transform, is_complex):
    x = draw_complex(np.random.default_rng(0), *shape)
    x, norm = x if is_complex else x.real, st.Tubal(transform, modes, differences)
    for array in (x, np.asfortranarray(x)):
        assert norm(array) == pytest.approx(compute_tubal_norm(x, norm), rel=1e-12)


@pytest.mark.parametrize("norm", TUBAL_NORMS[:2], ids=str)
def test_dual_is_the_largest_singular_value_and_the_vanishing_point(norm):
    x = make_noisy_tensor()
    expected = compute_tubal_values(x, norm).max()
    assert norm.dual()(x) == pytest.approx(expected, rel=1e-12)
    assert norm.dual().dual() == norm
    assert st.vanishing_point(x, norm) == pytest.approx(expected, rel=1e-12)
    assert solve_and_verify(x, norm, 1.001 * expected).ranks == (0, 0, 0)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@parametrize_tubal_norms
def test_each_loss_matches_cvxpy(norm, loss):
    data = make_loss_data(loss, (4, 5, 3), missing_rate=0.2)
    lam = 1.2 if loss == "absolute" else 0.3
    solution = solve_and_verify(data, norm, lam, loss=loss, tol=1e-7)
    assert solution.objective == pytest.approx(solve_with_cvxpy(data, norm, lam, loss=loss), 1e-6)


@pytest.mark.parametrize(
    ("lam", "missing_rate", "options"),
    [
        (0.3, 0, {}),
        (0, 0.4, {}),
        (0.3, 0.3, {"bounds": (-0.5, None)}),
        (0.3, 0.3, {"bounds": (0.1, 1), "entry_weights": np.arange(1, 4)}),
    ],
)
@parametrize_tubal_norms
def test_denoising_completion_and_bounds_match_cvxpy(norm, lam, missing_rate, options):
    data = make_noisy_tensor((4, 5, 3), missing_rate=missing_rate)
    solution = solve_and_verify(data, norm, lam, tol=1e-7, **options)
    assert solution.objective == pytest.approx(solve_with_cvxpy(data, norm, lam, **options), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("lam", "loss"), [(0, "squared"), (1, "squared"), (4, "absolute")])
@parametrize_tubal_norms
def test_tensor_that_iterates_in_float32_is_certified(norm, lam, loss, dtype):
    data = make_noisy_tensor((30, 24, 12), missing_rate=0.3).astype(dtype)
    assert solve_and_verify(data, norm, lam, loss=loss).tensor.dtype == dtype


def test_ranks_are_the_tubal_rank():
    x, norm = make_noisy_tensor(), st.Tubal(modes=(0, 2))
    rank = (compute_tubal_values(x, norm) > 2).sum(axis=1).max()
    assert st.solve(x, norm, 2).ranks == (rank, x.shape[1], rank)


@parametrize_tubal_norms
def test_memory_layout_does_not_change_the_solution(norm):
    data = make_noisy_tensor(missing_rate=0.3)
    expected = st.solve(data, norm, 0.5, tol=1e-9).tensor
    for array in make_layouts(data).values():
        assert compute_relative_error(st.solve(array, norm, 0.5, tol=1e-9).tensor, expected) < 1e-5


@parametrize_tubal_norms
def test_path_and_prox_are_certified(norm):
    data = make_noisy_tensor()
    prox = st.Prox(norm, data.shape)
    for solution in st.path(data, norm, n_lams=6, certificate=True):
        assert solution.converged
        verify_solution(solution, data, norm, solution.lam)
        prox(data, solution.lam)
        assert prox.solution.objective == pytest.approx(solution.objective, rel=1e-4)


@pytest.mark.parametrize(("lam", "loss"), [(0, "squared"), (1, "squared"), (1, "absolute")])
@pytest.mark.parametrize("value", [0.0, 1.0, 0.1])
def test_constant_data_are_returned_exactly_with_differences(value, lam, loss):
    data = st.datasets.hide(np.full((6, 5, 4), value), 0.2)
    solution = st.solve(data, st.Tubal(differences=(0, 1)), lam, loss=loss)
    assert solution.converged
    np.testing.assert_allclose(solution.tensor, value, rtol=1e-14)


def test_differences_ignore_an_offset():
    data, norm = make_noisy_tensor((30, 24, 12), missing_rate=0.3), st.Tubal(differences=(0, 1))
    expected = st.solve(data, norm, 1).tensor
    assert compute_relative_error(st.solve(data + 1e6, norm, 1).tensor - 1e6, expected) < 0.01


def test_differences_interpolate_an_empty_slice_without_warning():
    truth = np.add.outer(np.sin(np.arange(20) / 5), np.ones((6, 3)))
    data = truth.copy()
    data[9] = np.nan
    solution = solve_and_verify(data, st.Tubal(differences=(0,)), 0)
    assert compute_relative_error(solution.tensor, truth) < 0.01
    with pytest.warns(st.EmptySliceWarning, match="only the norm determines"):
        st.solve(data, st.Tubal(), 0)


def test_solution_is_saved_and_loaded(tmp_path):
    data, norm = make_noisy_tensor(), st.Tubal("fft", (2, 1), (0,))
    st.save(tmp_path / "solution.npz", st.solve(data, norm, 1, certificate=True))
    loaded = st.load(tmp_path / "solution.npz")
    assert loaded.norm == norm
    assert solve_and_verify(data, norm, 1, start=loaded).n_iter < loaded.n_iter


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: st.Tubal("dst"), "transform='dst'"),
        (lambda x: st.Tubal(modes=(1, 1)), "pair of distinct modes"),
        (lambda x: st.Tubal(modes=(0, 1, 2)), "pair of distinct modes"),
        (lambda x: st.Tubal(modes=(2, -1))(x), "repeats a mode"),
        (lambda x: st.Tubal(modes=(0, 3))(x), "modes=3 is out of range"),
        (lambda x: st.solve(x, st.Tubal(differences=(0, 0)), 1), "repeats a mode"),
        (lambda x: st.Prox(st.Tubal(differences=(1,)), x.shape), "has length 1"),
        (lambda x: st.Tubal(differences=(0,)).dual(), "no dual norm"),
        (lambda x: st.vanishing_point(x, st.Tubal(differences=(0,))), "no lam"),
        (lambda x: st.solve(x, "tubal", 1, alpha=1), "requires the latent norm"),
        (lambda x: st.complete(x, norm="tubal"), "norm='tubal'"),
    ],
)
def test_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((4, 1, 3)))
