import numpy as np
import pytest
import schatten as st
from schatten import theory
from schatten.datasets import add_noise, random_mixture, random_tucker
from verifier import compute_relative_error, compute_spectrum

SHAPE = (50, 50, 20)


def test_formulas_match_known_values():
    edge = 50 + np.sqrt(50) + np.sqrt(np.log(3))
    assert theory.lam(SHAPE, 0.1, alpha=1, c0=3) == pytest.approx(0.3 * edge + 2)
    tr = ((2 / np.sqrt(50) + 1 / np.sqrt(20)) / 3) ** 2 * 3**2
    assert theory.tr_complexity(SHAPE, (4, 9, 16)) == pytest.approx(tr)
    assert theory.lr_complexity(SHAPE, (1, 0, 4)) == 0.25
    assert theory.component_error_bound(2, (1, 0, 4), c=3) == 60
    assert theory.error_bound(2, (1, 0, 4), c=3) == 180
    f = (1 + np.sqrt(50 * 20 / 50000) + (np.sqrt(np.log(3)) + 2 / 0.3) * np.sqrt(20 / 50000)) ** 2
    options = {"alpha": 1, "c0": 3, "c1": 5}
    assert theory.component_mse_bound(SHAPE, 0.1, (1, 0, 4), **options) == pytest.approx(
        5 * f * 0.01 * 0.25
    )
    assert theory.latent_mse_bound(SHAPE, 0.1, (4, 9, 16), **options) == pytest.approx(
        15 * f * 0.01 * 0.2
    )
    assert theory.overlapped_mse_bound(SHAPE, 0.1, (4, 9, 16), c1=5) == pytest.approx(0.05 * tr)


def test_lam_exceeds_twice_the_dual_norm_of_noise():
    noise = add_noise(np.zeros(SHAPE), 0.1)
    assert 1 < theory.lam(SHAPE, 0.1) / (2 * st.Latent().dual()(noise)) < 1.15


def test_theorem_1_the_estimate_is_consistent():
    truth = random_mixture((12, 11, 10), 2)[0]
    for sigma in (1e-1, 1e-3, 1e-5):
        estimate = st.solve(
            add_noise(truth, sigma), "latent", theory.lam(truth.shape, sigma), tol=1e-8
        )
        assert compute_relative_error(estimate.tensor, truth) < 3 * sigma / truth.std()


def test_theorem_2_holds_for_the_constrained_estimator():
    truth, components = random_mixture((20, 20, 20), (2, 1, 2))
    alpha = theory.incoherence(components)
    assert alpha == pytest.approx(
        max(compute_spectrum(components[k], m)[0] for k in range(3) for m in range(3) if m != k)
    )
    lam = theory.lam(truth.shape, 0.01, alpha=alpha)
    estimated_components = st.solve(add_noise(truth, 0.01), "latent", lam, alpha=alpha).components
    error = sum(np.sum((a - b) ** 2) for a, b in zip(estimated_components, components, strict=True))
    assert error <= theory.component_error_bound(lam, (2, 1, 2), c=4)


def test_latent_rank_selects_the_lower_rank_decomposition():
    assert theory.latent_rank(random_tucker((20, 20, 10), (9, 8, 2))) == (0, 0, 2)
    assert theory.latent_rank(random_mixture((20, 20, 20), (2, 1, 0))[0]) == (2, 1, 0)


@pytest.mark.parametrize("ranks", [(2, 3, 0), (1, 1, 1), (0, 7, 6)])
def test_theorem_4_two_components_are_not_identifiable(ranks):
    x, components = random_mixture((8, 7, 6), ranks)
    result = theory.identifiability(components)
    assert not result
    np.testing.assert_allclose(sum(result.witness), x, atol=1e-12)
    assert (
        tuple(st.tucker_rank(component)[k] for k, component in enumerate(result.witness)) == ranks
    )
    assert max(np.linalg.norm(a - b) for a, b in zip(components, result.witness, strict=True)) > 0.1


def test_theorem_4_one_component_is_identifiable():
    result = theory.identifiability(random_mixture((8, 7, 6), (0, 3, 0))[1])
    assert result
    assert (result.ranks, result.witness) == ((0, 3, 0), None)


@pytest.mark.parametrize(
    ("norm", "lam", "published"), [("overlapped", 0.89, 18.7), ("latent", 3.79, 11.3)]
)
def test_figure_2_agrees_with_the_authors_solver(norm, lam, published):
    truths = [random_tucker(SHAPE, (40, 40, 3), seed=seed) for seed in range(10)]
    errors = [
        np.linalg.norm(st.solve(add_noise(x, 0.1, seed=seed), norm, lam).tensor - x)
        for seed, x in enumerate(truths)
    ]
    assert np.mean(errors) == pytest.approx(published, rel=0.03)
