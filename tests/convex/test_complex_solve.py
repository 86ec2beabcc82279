"""Convex problems on complex data."""

import numpy as np
import pytest
import schatten as st
from support.cvxpy_oracle import solve_with_cvxpy
from support.samples import NORMS, draw_complex
from verifier import compute_relative_error, solve_and_verify, verify_solution

ALL_NORMS = [
    st.Overlapped(),
    st.Latent(),
    st.Overlapped(2, np.inf),
    st.Tubal(),
    st.Tubal("fft"),
    st.Tubal("fft", differences=(0, 2)),
]


def make_complex_tensor(shape, missing_rate=0.0):
    """Return a noisy tensor of Tucker rank 2."""
    rng = np.random.default_rng(0)
    x = draw_complex(rng, *(2,) * len(shape))
    for mode, length in enumerate(shape):
        x = st.mode_product(x, draw_complex(rng, length, 2) / 2, mode)
    x = x + 0.1 * draw_complex(rng, *shape)
    x[rng.random(shape) < missing_rate] = np.nan
    return x


@pytest.mark.parametrize(
    ("lam", "loss", "missing_rate"),
    [
        (0.5, "squared", 0),
        (0, "squared", 0.3),
        (0.9, "absolute", 0.2),
        *((0.15, loss, 0.2) for loss in ("squared", st.losses.Huber(0.3))),
    ],
    ids=str,
)
@pytest.mark.parametrize("norm", ALL_NORMS, ids=str)
def test_matches_cvxpy(norm, lam, loss, missing_rate):
    data = make_complex_tensor((4, 3, 3), missing_rate)
    solution = solve_and_verify(data, norm, lam, loss=loss, tol=1e-7)
    assert solution.tensor.any()
    assert solution.objective == pytest.approx(solve_with_cvxpy(data, norm, lam, loss=loss), 1e-6)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("loss", "missing_rate"), [("squared", 0), ("absolute", 0.2)])
@pytest.mark.parametrize("norm", [*NORMS, st.Tubal(differences=(0, 1))], ids=str)
def test_tensor_that_iterates_in_single_precision_is_certified(norm, loss, missing_rate, dtype):
    data = np.asfortranarray(make_complex_tensor((25, 21, 19), missing_rate), dtype)
    weights = {"entry_weights": np.linspace(1, 2, 19)} if missing_rate else {}
    assert solve_and_verify(data, norm, 4, loss=loss, **weights).tensor.dtype == dtype


@pytest.mark.parametrize("shape", [(20, 15, 10), (90, 5, 4), (4, 90, 5), (12, 9), (6, 5, 4, 7)])
@pytest.mark.parametrize("lam", [0.1, 2])
def test_latent_denoising_uses_newton_method(shape, lam):
    data = make_complex_tensor(shape)
    solution = solve_and_verify(data, "latent", lam, tol=1e-7)
    assert solution.solver == "newton"
    assert solve_and_verify(data, "latent", lam, start=solution).n_iter <= solution.n_iter


@pytest.mark.parametrize("norm", NORMS)
def test_phase_of_real_data_carries_over_to_the_solution(norm):
    data, phase = make_complex_tensor((9, 8, 7), 0.3).real.copy(), np.exp(0.7j)
    expected = st.solve(data, norm, 1, loss="absolute", tol=1e-8)
    solution = st.solve(phase * data, norm, 1, loss="absolute", tol=1e-8, start=expected)
    assert solution.objective == pytest.approx(expected.objective, rel=1e-7)
    assert compute_relative_error(solution.tensor, phase * expected.tensor) < 1e-3


@pytest.mark.parametrize("norm", NORMS)
def test_path_and_prox_are_certified(norm):
    data = make_complex_tensor((9, 8, 7))
    prox, out = st.Prox(norm, data.shape), np.empty_like(data)
    for solution in st.path(data, norm, n_lams=6, certificate=True):
        verify_solution(solution, data, norm, solution.lam)
        prox(data.real, solution.lam)  # A real call in between must not disturb the state.
        assert prox(data, solution.lam, out=out) is out
        assert prox.solution.objective == pytest.approx(solution.objective, rel=1e-4)
    with pytest.raises(TypeError, match="out must be a NumPy array of complex numbers"):
        prox(data, 1, out=data.real.copy())


@pytest.mark.parametrize(
    "options", [{"bounds": (0, None)}, {"loss": "poisson"}, {"loss": "logistic"}], ids=str
)
def test_rejects_options_without_complex_meaning(options):
    with pytest.raises(ValueError, match="requires real data"):
        st.solve(np.ones((3, 4), complex), "latent", 1, **options)


def test_rejects_complex_start_for_real_data():
    with pytest.raises(TypeError, match="start has dtype complex128"):
        st.solve(np.ones((3, 4)), "latent", 1, start=np.ones((3, 4), complex))
