import numpy as np
import pytest
import schatten as st
from support.copy_functions import parametrize_copy_functions
from support.samples import NORMS, make_noisy_tensor
from verifier import compute_relative_error


@pytest.mark.parametrize("shape", [(24, 22, 20), (200, 5, 4)])
@pytest.mark.parametrize("norm", NORMS)
def test_each_call_matches_cold_solve(norm, shape):
    prox, x = st.Prox(norm, shape, tol=1e-8), make_noisy_tensor(shape)
    calls = [
        (x, 3),
        (x + 0.01, 3),
        (x, 5),
        (1e9 * x, 3e9),
        (np.asfortranarray(x), 3),
        (x, 1e5),
        (make_noisy_tensor(shape, seed=1), 2),
        (1e-9 * x, 3e-9),
    ]
    for argument, lam in calls:
        expected = st.solve(argument, norm, lam, tol=1e-8).tensor
        assert np.linalg.norm(prox(argument, lam) - expected) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("norm", NORMS)
def test_nearby_call_takes_fewer_iterations(norm):
    x = make_noisy_tensor((24, 22, 20), 3)
    prox = st.Prox(norm, x.shape, tol=1e-7)
    first = prox(x, 6)
    first_copy, cold_iteration_count = first.copy(), prox.solution.n_iter
    prox(x + 1e-5 * make_noisy_tensor(x.shape, seed=1), 6)
    assert prox.solution.n_iter <= cold_iteration_count / 2
    np.testing.assert_array_equal(first, first_copy)


@pytest.mark.parametrize("family", [st.Overlapped, st.Latent])
def test_residual_lies_on_dual_norm_sphere(family):
    """Moreau: x - prox(x) is the projection onto the ball of the dual norm."""
    x, norm = make_noisy_tensor((6, 5, 4)), family(weights=[1, 2, 1.5])
    assert norm.dual()(x - st.Prox(norm, x.shape, tol=1e-11)(x, 0.7)) == pytest.approx(
        0.7, rel=1e-4
    )


def test_accepts_aliased_out_and_zero_lam():
    x = make_noisy_tensor()
    prox = st.Prox("latent", x.shape)
    np.testing.assert_array_equal(prox(x, 0), x)
    expected = prox(x, 2)
    assert prox(x, 2, out=x) is x
    assert compute_relative_error(x, expected) < 1e-2


def test_accepts_float32_after_float64():
    x, prox = make_noisy_tensor((24, 22, 20)), st.Prox("overlapped", (24, 22, 20))
    result_float64, result_float32 = prox(x, 3), prox(x.astype(np.float32), 3)
    assert result_float32.dtype == np.float32
    assert compute_relative_error(result_float32, result_float64) < 1e-2


def test_rejects_invalid_arguments():
    prox = st.Prox("overlapped", (12, 10, 8))
    with pytest.raises(ValueError, match=r"x has shape \(3, 3\)"):
        prox(np.ones((3, 3)), 1)
    with pytest.raises(ValueError, match="x has nan at index"):
        prox(make_noisy_tensor(missing_rate=0.1), 1)
    with pytest.raises(TypeError, match="out must be"):
        prox(make_noisy_tensor(), 1, out=np.zeros((12, 10, 8), int))


@parametrize_copy_functions
@pytest.mark.parametrize("family", [st.Overlapped, st.Latent])
def test_copy_keeps_options_and_has_no_warm_start(family, copy_function):
    x, norm = make_noisy_tensor(), family(weights=[1, 2, 1.5])
    prox = st.Prox(norm, x.shape, tol=1e-8, solver="admm")
    expected, cold_iteration_count = prox(x, 2), prox.solution.n_iter
    restored = copy_function(prox)
    np.testing.assert_array_equal(restored.solution.tensor, expected)
    np.testing.assert_array_equal(restored(x, 2), expected)
    assert (restored.solution.n_iter, restored.solution.solver) == (cold_iteration_count, "admm")
    prox(x, 2)
    assert prox.solution.n_iter < cold_iteration_count
