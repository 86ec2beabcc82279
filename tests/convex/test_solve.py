"""Properties and known values, on problems large enough for every fast path."""

import pickle

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_outliers, hide, random_tucker
from support.samples import LOSSES, NORMS, make_loss_data, make_noisy_tensor
from verifier import compute_relative_error, compute_spectrum, solve_and_verify, verify_solution

SHAPES = [
    (40, 36, 30),
    (90, 80),
    (14, 12, 10, 16),
    (70, 90, 3),
    (3, 70, 90),
    (700, 6, 5),
    (5, 700, 6),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("missing_rate", [0, 0.4])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("norm", NORMS)
def test_certificate_is_valid(norm, shape, missing_rate, dtype):
    data = make_noisy_tensor(shape, 3, missing_rate=missing_rate).astype(dtype)
    solution = solve_and_verify(data, norm, 0.1 * st.vanishing_point(data, norm))
    assert solution.tensor.dtype == dtype


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("tol", [1e-4, 1e-8])
def test_certificate_is_valid_for_every_loss(norm, loss, tol):
    data = make_loss_data(loss, (24, 22, 20), 0.3)
    solve_and_verify(
        data, norm, 0.3 * st.vanishing_point(data, norm, loss=loss), loss=loss, tol=tol
    )


@pytest.mark.parametrize(
    ("p", "q"), [(1, np.inf), (1.5, 2), (3, 1), (np.inf, np.inf), (1.01, 50), (40, 1.01)]
)
@pytest.mark.parametrize("family", [st.Overlapped, st.Latent])
def test_certificate_is_valid_for_other_exponents(family, p, q):
    data, norm = make_noisy_tensor((24, 22, 20), missing_rate=0.3), family(p, q, "scaled")
    solve_and_verify(data, norm, 0.2 * st.vanishing_point(data, norm))


def test_certificate_is_valid_with_alpha():
    solve_and_verify(make_noisy_tensor((24, 22, 20)), "latent", 6, alpha=20)


@pytest.mark.parametrize(("norm", "count"), [("overlapped", 2), ("latent", 1)])
def test_matrix_reduces_to_thresholding(norm, count):
    data = make_noisy_tensor((30, 20))
    u, s, vt = np.linalg.svd(data, full_matrices=False)
    solution = st.solve(data, norm, 1.5, tol=1e-10)
    np.testing.assert_allclose(solution.tensor, u * np.maximum(s - count * 1.5, 0) @ vt, atol=1e-6)


def test_completion_recovers_a_low_rank_tensor():
    truth = random_tucker((30, 30, 20), (3, 4, 2))
    solution = solve_and_verify(hide(truth, 0.5), "overlapped", 0, tol=1e-7)
    assert compute_relative_error(solution.tensor, truth) < 1e-6
    assert solution.ranks == (3, 4, 2)


def test_absolute_loss_removes_outliers():
    truth = random_tucker((30, 30, 30), 3, rms=1)
    solution = solve_and_verify(
        add_outliers(truth, 0.05, 5), "overlapped", 8, loss="absolute", tol=1e-7
    )
    assert compute_relative_error(solution.tensor, truth) < 1e-5


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("family", [st.Overlapped, st.Latent])
def test_solution_is_equivariant_under_mode_permutation(family, missing_rate):
    data, weights, order = (
        make_noisy_tensor(missing_rate=missing_rate),
        np.array([1, 1.2, 1.5]),
        [2, 0, 1],
    )
    original = st.solve(data, family(weights=weights), 2, tol=1e-9)
    permuted = st.solve(data.transpose(order).copy(), family(weights=weights[order]), 2, tol=1e-9)
    assert compute_relative_error(permuted.tensor, original.tensor.transpose(order)) < 1e-4
    assert permuted.ranks == tuple(original.ranks[k] for k in order)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("norm", NORMS)
def test_warm_start_reduces_iteration_count(norm, missing_rate):
    data = make_noisy_tensor((20, 18, 16), 3, missing_rate=missing_rate)
    cold = st.solve(data, norm, 3, tol=1e-7, certificate=True)
    assert solve_and_verify(data, norm, 3, tol=1e-6, start=cold).n_iter <= max(cold.n_iter // 4, 2)
    for start in (
        cold.tensor,
        st.solve(data, norm, 4),
        np.zeros(data.shape),
        1e3 * make_noisy_tensor(data.shape, seed=1),
    ):
        assert solve_and_verify(data, norm, 3, start=start).objective == pytest.approx(
            cold.objective, rel=1e-4
        )


@pytest.mark.parametrize("max_iter", [1, 2])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("norm", NORMS)
def test_bounds_are_valid_at_max_iter(norm, missing_rate, max_iter):
    data = make_noisy_tensor(missing_rate=missing_rate)
    with pytest.warns(st.ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        solution = st.solve(data, norm, 2, tol=1e-9, max_iter=max_iter, certificate=True)
    assert caught[0].filename == __file__
    assert (solution.converged, solution.n_iter) == (False, max_iter)
    verify_solution(solution, data, norm, 2)


def test_vanishing_point_matches_closed_form():
    data, weights = make_noisy_tensor(), np.array([1, 2, 0.5])
    spectral_norms = np.array([compute_spectrum(data, k)[0] for k in range(3)])
    assert st.vanishing_point(data, st.Latent(weights=weights)) == pytest.approx(
        max(spectral_norms / weights)
    )
    assert st.vanishing_point(data, st.Overlapped(weights=weights)) == pytest.approx(
        1 / sum(weights / spectral_norms)
    )
    assert st.solve(data, "latent", 0.99 * spectral_norms.max()).tensor.any()


def test_callback_receives_every_record():
    records = []
    solution = st.solve(
        make_noisy_tensor(missing_rate=0.3), "overlapped", 1, progress=records.append
    )
    np.testing.assert_array_equal(records, solution.history)
    assert [record.iteration for record in records] == list(range(1, solution.n_iter + 1))
    assert (records[-1].objective, records[-1].gap) == (solution.objective, solution.gap)


def test_progress_bar_is_hidden_without_terminal_unless_requested(capsys):
    st.solve(make_noisy_tensor(), "overlapped", 1)
    assert capsys.readouterr() == ("", "")
    st.solve(make_noisy_tensor(), "overlapped", 1, progress=True)
    assert "100%" in capsys.readouterr().err


def test_unpickled_solution_has_components_and_predicts():
    solution = pickle.loads(pickle.dumps(st.solve(make_noisy_tensor(), "latent", 2)))
    np.testing.assert_allclose(sum(solution.components), solution.tensor, atol=1e-12)
    assert solution.predict([[1, 2, 3], [0, 9, 7]]).tolist() == [
        solution.tensor[1, 2, 3],
        solution.tensor[0, 9, 7],
    ]
    assert f"ranks {solution.ranks}: converged" in repr(solution)


@pytest.mark.parametrize("seed", range(20))
def test_converges_when_all_blocks_start_at_zero(seed):
    """Just below the vanishing point, every block stays at zero for the first iterations."""
    data = make_noisy_tensor((5, 3, 12, 7), missing_rate=0.5, seed=seed)
    lam = 0.9 * st.vanishing_point(data, "latent", loss="absolute")
    solve_and_verify(data, "latent", lam, loss="absolute")
