import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, random_mixture, random_tucker
from support.samples import make_noisy_tensor
from verifier import compute_relative_error, solve_and_verify


def create_random_problem(seed):
    rng = np.random.default_rng(seed)
    shape = list(rng.integers(1, 11, rng.integers(2, 6)).tolist()[:4])
    if seed % 5 == 0:
        shape[rng.integers(len(shape))] = 150
    ranks = [int(rng.integers(1, min(n, 5) + 1)) for n in shape]
    if seed % 3 == 0:
        x = random_mixture(shape, ranks, seed=seed)[0]
    elif seed % 3 == 1:
        x = random_tucker(shape, ranks, rms=1, seed=seed)
    else:  # A superdiagonal core gives repeated singular values.
        x = np.zeros(shape)
        x[(np.arange(min(ranks)),) * len(shape)] = 5
        for k, n in enumerate(shape):
            x = st.mode_product(x, np.linalg.qr(rng.standard_normal((n, n)))[0], k)
    data = add_noise(x, rng.choice([0, 1e-3, 0.1, 1]), seed=seed)
    norm = st.Latent(weights=rng.uniform(0.5, 2, len(shape)) if seed % 2 else None)
    return data, norm, st.vanishing_point(data, norm) * 10 ** rng.uniform(-4, 0)


@pytest.mark.parametrize("seed", range(120))
def test_newton_and_admm_agree(seed):
    data, norm, lam = create_random_problem(seed)
    newton = solve_and_verify(data, norm, lam, solver="newton", tol=1e-6)
    admm = solve_and_verify(data, norm, lam, solver="admm", tol=1e-5)
    assert newton.objective == pytest.approx(admm.objective, rel=1e-5)
    # The objective is 1-strongly convex, so the duality gaps bound the distance.
    max_distance = sum(np.sqrt(2 * (s.gap + 1e-14) * s.objective) for s in (newton, admm))
    assert np.linalg.norm(newton.tensor - admm.tensor) <= max_distance


def test_newton_rarely_falls_back_to_admm():
    solvers = [st.solve(*create_random_problem(seed), tol=1e-6).solver for seed in range(200)]
    assert solvers.count("admm") <= 6


def test_auto_selects_newton_where_applicable():
    solution = st.solve(make_noisy_tensor((40, 30, 20), 4), "latent", 8, tol=1e-8)
    assert solution.solver == "newton"
    assert solution.n_iter <= 12
    assert st.solve(make_noisy_tensor(missing_rate=0.1), "latent", 2).solver == "admm"
    with pytest.raises(ValueError, match="solver='newton' needs"):
        st.solve(make_noisy_tensor(missing_rate=0.1), "latent", 2, solver="newton")


@pytest.mark.parametrize("fraction", [1e-8, 1e-12])
def test_tiny_lam_reproduces_data(fraction):
    data = make_noisy_tensor()
    solution = solve_and_verify(data, "latent", fraction * st.vanishing_point(data, "latent"))
    assert compute_relative_error(solution.tensor, data) < 1e-6


def test_falls_back_to_admm_near_float32_precision():
    solution = solve_and_verify(
        make_noisy_tensor((30, 20, 20)).astype(np.float32), "latent", 6, tol=5e-6
    )
    assert solution.solver == "admm"


@pytest.mark.parametrize("norm", ["latent", "overlapped"])
def test_long_modes_give_low_ranks(norm):
    solution = solve_and_verify(
        make_noisy_tensor((400, 380, 4), 3), norm, {"latent": 170, "overlapped": 25}[norm]
    )
    assert max(solution.ranks) <= 4


@pytest.mark.parametrize("shape", [(12, 10, 8), (300, 5, 4)])
def test_components_do_not_depend_on_later_changes_to_the_arrays(shape):
    data = make_noisy_tensor(shape)
    solution = st.solve(data, "latent", 2)
    expected = solution.tensor.copy()
    data[...] = solution.tensor[...] = 0
    np.testing.assert_allclose(sum(solution.components), expected, atol=1e-12)
