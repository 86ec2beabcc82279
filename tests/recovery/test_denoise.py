import numpy as np
import pytest
import schatten as st
from schatten._recovery import denoise
from schatten.datasets import add_noise, hide, random_mixture, random_tucker
from tensorly.datasets import load_kinetic
from verifier import compute_relative_error

SHAPE, RANKS = (40, 30, 20), (5, 4, 3)
TRUTH = random_tucker(SHAPE, RANKS, rms=1)
DATA = add_noise(TRUTH, 0.3)


def compute_oracle_error(data, truth, ranks):
    return compute_relative_error(st.tucker(data, ranks).tensor, truth)


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        (SHAPE, RANKS),
        ((30, 30, 15), (24, 24, 2)),
        ((900, 8, 6), (4, 3, 3)),
        ((12, 11, 10, 9), (2, 3, 2, 2)),
    ],
)
def test_matches_oracle_tucker(shape, ranks):
    truth = random_tucker(shape, ranks, rms=1)
    data = add_noise(truth, 0.2)
    estimate = denoise(data)
    assert estimate.ranks == ranks
    assert estimate.sigma == pytest.approx(0.2, rel=0.05)
    assert compute_relative_error(estimate.tensor, truth) < 1.05 * compute_oracle_error(
        data, truth, ranks
    )
    assert estimate.solution.converged
    assert "does not certify" in estimate.summary
    assert compute_relative_error(estimate.to_tucker().tensor, estimate.tensor) < 0.02


@pytest.mark.parametrize(
    ("shape", "ranks", "sigma"),
    [((12, 11, 10, 9), (2, 3, 2, 2), 0.2), ((20, 20, 20), (3, 3, 3), 2)],
)
def test_mean_error_is_near_oracle_for_small_tensors_and_weak_signal(shape, ranks, sigma):
    def compute_error_ratio(seed):
        truth = random_tucker(shape, ranks, rms=1, seed=seed)
        data = add_noise(truth, sigma, seed=100 + seed)
        return compute_relative_error(denoise(data).tensor, truth) / compute_oracle_error(
            data, truth, ranks
        )

    assert np.mean([compute_error_ratio(seed) for seed in range(8)]) < 1.04


def test_high_cp_rank_error_matches_degrees_of_freedom():
    truth = np.einsum("ir,jr,kr->ijk", *np.random.default_rng(0).standard_normal((3, 30, 16)))
    estimate = denoise(add_noise(truth, 0.3))
    assert np.linalg.norm(estimate.tensor - truth) < 1.1 * 0.3 * np.sqrt(16 * 88)


def test_mixture_error_matches_degrees_of_freedom():
    truth = 3 * random_mixture((40, 40, 40), 2)[0]
    estimate = denoise(add_noise(truth, 0.3))
    degrees_of_freedom = 40**3 - 38**3 + 3 * 2 * 38
    assert np.linalg.norm(estimate.tensor - truth) < 1.05 * 0.3 * np.sqrt(degrees_of_freedom)
    assert "mixture refit of ranks (2, 2, 2)" in estimate.summary


def test_improves_on_tucker_of_equal_ranks_on_real_data():
    truth = load_kinetic().tensor[:32]
    data = add_noise(truth, 0.2 * np.sqrt(np.mean(truth**2)))
    min_error = min(compute_oracle_error(data, truth, rank) for rank in range(2, 9))
    assert compute_relative_error(denoise(data).tensor, truth) < min_error


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_estimates_noise_level_of_each_slice(missing_fraction):
    sigmas = np.geomspace(0.03, 2, 20)
    data = hide(TRUTH + sigmas * add_noise(np.zeros(SHAPE), 1), missing_fraction)
    estimate = denoise(data)
    assert np.median(np.abs(np.log(estimate.sigma.ravel() / sigmas))) < 0.2
    assert compute_relative_error(estimate.tensor, TRUTH) < 1.2 * compute_relative_error(
        denoise(data, sigma=sigmas).tensor, TRUTH
    )
    assert compute_relative_error(estimate.tensor, TRUTH) < 0.7 * compute_oracle_error(
        data, TRUTH, RANKS
    )


def test_exact_data_with_only_short_modes_are_unchanged():
    data = random_tucker((2,) * 8, 1, rms=1)
    np.testing.assert_allclose(denoise(data).tensor, data, atol=1e-12)


def test_matches_oracle_tucker_with_missing_entries():
    data = hide(DATA, 0.5)
    estimate = denoise(data)
    assert (estimate.ranks, estimate.sigma) == (RANKS, pytest.approx(0.3, rel=0.05))
    assert compute_relative_error(estimate.tensor, TRUTH) < 1.1 * compute_oracle_error(
        data, TRUTH, RANKS
    )


@pytest.mark.parametrize("distribution", ["standard_normal", "random"])
def test_unstructured_data_are_unchanged(distribution):
    data = getattr(np.random.default_rng(0), distribution)(SHAPE)
    estimate = denoise(data)
    np.testing.assert_array_equal(estimate.tensor, data)
    assert not np.shares_memory(estimate.tensor, data)
    assert "No low-rank structure" in estimate.summary


def test_arguments_override_automatic_selection():
    assert denoise(DATA, sigma=0.35).sigma == 0.35
    assert denoise(DATA, modes=[2]).ranks == (40, 30, 3)
    assert denoise(DATA, bounds=(0, None)).tensor.min() == 0
    assert denoise(DATA, noise_mode=1).sigma.shape == (1, 30, 1)
    convex = denoise(DATA, norm="overlapped", lam=4, refine=False)
    np.testing.assert_array_equal(convex.tensor, st.solve(DATA, "overlapped", 4).tensor)
    assert "does not certify" not in convex.summary


def test_requested_problem_determines_the_estimate():
    refit = denoise(DATA, norm="overlapped", lam=5)
    assert compute_relative_error(refit.tensor, TRUTH) < compute_relative_error(
        refit.solution.tensor, TRUTH
    )
    assert not denoise(DATA, lam=1e6).tensor.any()


def test_convex_problem_is_solved_on_first_access():
    data, stages = DATA.copy(), []
    estimate = denoise(data, progress=stages.append)
    assert not any("convex" in stage.name for stage in stages)
    data[:] = 0
    assert compute_relative_error(estimate.solution.tensor, TRUTH) < 0.3
