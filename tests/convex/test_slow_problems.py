"""Ill-conditioned problems, on which ADMM without acceleration converges slowly."""

import numpy as np
import pytest
import schatten as st
from support.samples import make_noisy_tensor
from verifier import solve_and_verify


@pytest.mark.parametrize(
    ("weights", "missing_rate", "offset", "max_iteration_count"),
    [
        (None, 0.3, 3, 300),
        (None, 0.7, 30, 900),
        ("scaled", 0.3, 1e3, 250),
        ("scaled", 0.7, 30, 200),
    ],
)
def test_latent_solve_with_offset_has_bounded_iteration_count(
    weights, missing_rate, offset, max_iteration_count
):
    data = make_noisy_tensor((24, 22, 20), missing_rate=missing_rate) + offset
    assert solve_and_verify(data, st.Latent(weights=weights), 3).n_iter < max_iteration_count


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fraction", [None, 0.3])
def test_float32_absolute_loss_with_small_lam_fits_entries_exactly(fraction, seed):
    data = make_noisy_tensor((13, 4, 6), missing_rate=0.3, seed=seed).astype(np.float32)
    lam = 1e-4 * st.vanishing_point(data, "latent", loss="absolute")
    alpha = fraction and fraction * np.sqrt(np.nansum(data**2))
    solution = solve_and_verify(data, "latent", lam, loss="absolute", alpha=alpha)
    assert np.mean(solution.tensor == data) > 0.6


def test_single_latent_component_reproduces_observed_entries():
    data = np.random.default_rng(0).poisson(0.3, (110, 80)) * 1e-6
    np.testing.assert_array_equal(st.solve(data, st.Latent(weights=[np.inf, 1]), 0).tensor, data)
