import itertools

import numpy as np
import pytest
import schatten as st
from support.cvxpy_oracle import solve_with_cvxpy
from support.samples import LOSSES, make_loss_data, make_noisy_tensor
from verifier import solve_and_verify

FAMILIES = [st.Overlapped, st.Latent]
EXPONENTS = [1, 1.5, 2, 3, np.inf]


def assert_matches_cvxpy(data, norm, lam, solver="auto", **problem):
    solution = solve_and_verify(data, norm, lam, tol=1e-6, solver=solver, **problem)
    assert solution.objective == pytest.approx(
        solve_with_cvxpy(data, norm, lam, **problem), rel=1e-5
    )
    return solution


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_loss_matches_cvxpy(family, loss, missing_rate):
    assert assert_matches_cvxpy(
        make_loss_data(loss, (4, 3, 3), missing_rate), family(), 0.25, loss=loss
    ).tensor.any()


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_loss_with_entry_weights_and_bounds_matches_cvxpy(family, loss):
    weights = np.random.default_rng(0).uniform(0.5, 3, (4, 1, 3))
    bounds = (-0.3, np.array([0.2, 0.5, 0.9]))
    data = make_loss_data(loss, (4, 3, 3), 0.2)
    solution = assert_matches_cvxpy(
        data, family(), 0.3, loss=loss, entry_weights=weights, bounds=bounds
    )
    assert np.isclose(solution.tensor, bounds[0]).any()


@pytest.mark.parametrize("bounds", [(0, None), (None, 0.1), (0.5, 2), (-1e30, 1e30)])
@pytest.mark.parametrize("family", FAMILIES)
def test_one_sided_and_inactive_bounds_match_cvxpy(family, bounds):
    data = make_noisy_tensor((4, 3, 3), missing_rate=0.3)
    solution = solve_and_verify(data, family(), 0.3, bounds=bounds, tol=1e-6)
    finite_bounds = [None if bound is None or abs(bound) > 1e9 else bound for bound in bounds]
    assert solution.objective == pytest.approx(
        solve_with_cvxpy(data, family(), 0.3, bounds=finite_bounds), rel=1e-5
    )


@pytest.mark.parametrize("shape", [(5, 4), (4, 3, 3), (3, 2, 2, 3), (9, 2, 2), (2, 9, 2)])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("lam", [0, 0.5])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore::schatten.EmptySliceWarning")
def test_every_order_matches_cvxpy(family, lam, missing_rate, shape):
    assert_matches_cvxpy(
        make_noisy_tensor(shape, missing_rate=missing_rate),
        family(weights=np.linspace(1, 1.5, len(shape))),
        lam,
    )


@pytest.mark.parametrize(("p", "q"), list(itertools.product(EXPONENTS, EXPONENTS)))
@pytest.mark.parametrize("family", FAMILIES)
def test_every_pair_of_exponents_matches_cvxpy(family, p, q):
    norm, data = (
        family(p, q, [1, 0.7, 1.3]),
        make_noisy_tensor((3, 2, 3), missing_rate=0.15, seed=1),
    )
    assert assert_matches_cvxpy(data, norm, 0.3 * st.vanishing_point(data, norm)).tensor.any()


@pytest.mark.parametrize("solver", ["auto", "admm"])
@pytest.mark.parametrize(
    "norm", [st.Overlapped(weights=[1, 0, 2]), st.Latent(weights=[1, np.inf, 2])]
)
def test_excluded_mode_matches_cvxpy(norm, solver):
    assert_matches_cvxpy(make_noisy_tensor((4, 3, 3)), norm, 0.5, solver)


@pytest.mark.parametrize(
    ("norm", "loss", "missing_rate", "bounds"),
    [
        (st.Latent(), "squared", 0, (None, None)),
        (st.Latent(), "absolute", 0.2, (None, None)),
        (st.Latent(), "poisson", 0.2, (-0.5, 1)),
        (st.Latent(2, 1.5, [1, np.inf, 2]), "squared", 0, (None, None)),
    ],
)
def test_alpha_constraint_matches_cvxpy(norm, loss, missing_rate, bounds):
    data = make_loss_data(loss, (4, 3, 3), missing_rate)
    constrained = assert_matches_cvxpy(data, norm, 0.4, loss=loss, alpha=0.5, bounds=bounds)
    assert (
        constrained.objective > 1.01 * st.solve(data, norm, 0.4, loss=loss, bounds=bounds).objective
    )
