import itertools

import numpy as np
import pytest
import schatten as st
from support.copy_functions import parametrize_copy_functions
from support.cvxpy_oracle import solve_with_cvxpy
from support.samples import make_noisy_tensor
from verifier import compute_lp_norm, compute_spectrum

PAIRS = list(itertools.product([1, 1.5, 2, 3, np.inf], repeat=2))
WEIGHTS = [1, 0.6, 1.4]


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_values_equal_their_definitions(p, q):
    x = make_noisy_tensor((3, 2, 3))
    mode_norms = [w * compute_lp_norm(compute_spectrum(x, k), p) for k, w in enumerate(WEIGHTS)]
    assert st.Overlapped(p, q, WEIGHTS)(x) == pytest.approx(compute_lp_norm(mode_norms, q))
    latent = st.Latent(p, q, WEIGHTS)
    assert latent(x) == pytest.approx(solve_with_cvxpy(x, latent, 0), rel=1e-5)


@pytest.mark.parametrize("weights", [WEIGHTS, "scaled", [1, np.inf, 2]], ids=str)
@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_lemma_1_the_dual_bound_holds_and_is_attained(p, q, weights):
    x, other, latent = (
        make_noisy_tensor((5, 4, 3)),
        make_noisy_tensor((5, 4, 3), seed=1),
        st.Latent(p, q, weights),
    )
    decomposition, dual = latent.decompose(x, certificate=True), latent.dual()
    np.testing.assert_allclose(sum(decomposition.components), x, atol=1e-12)
    assert np.vdot(x, other) <= decomposition.objective * dual(other)
    witness = decomposition.certificate.point
    assert np.vdot(x, witness) == pytest.approx(decomposition.objective * dual(witness), rel=1e-5)


def test_dual_has_conjugate_exponents_and_reciprocal_weights():
    assert st.Overlapped(1, 3, [2, 0, 1]).dual() == st.Latent(np.inf, 1.5, [0.5, np.inf, 1])
    assert st.Latent(weights="scaled").dual().dual() == st.Latent(weights="scaled")


def test_scaled_weights_are_proportional_to_noise_edges():
    edges = np.array([2 + 6, 2 + 6, 3 + 4])
    np.testing.assert_allclose(
        st.Latent(weights="scaled").mode_weights((4, 4, 9)), edges / edges.mean()
    )


@pytest.mark.parametrize("ranks", [(1, 1, 1), (2, 3, 4), (8, 7, 2), (9, 8, 7)])
def test_inequality_3_and_lemma_2(ranks):
    x = st.datasets.random_tucker((9, 8, 7), ranks)
    frobenius = np.linalg.norm(x) * (1 + 1e-6)
    assert st.Overlapped()(x) <= np.sqrt(ranks).sum() * frobenius
    assert st.Latent()(x) <= np.sqrt(ranks).min() * frobenius


@pytest.mark.parametrize(
    ("create_object", "message"),
    [
        (lambda: st.Overlapped(p=0.5), r"p=0\.5"),
        (lambda: st.Latent(q=0), "q=0"),
        (lambda: st.Latent(p=np.nan), "p=nan"),
        (lambda: st.Latent(weights=[1, 0]), r"weights has 0 at index \(1,\)"),
        (lambda: st.Overlapped(weights=[np.inf, 1]), "weights has inf"),
        (lambda: st.Overlapped(weights=[1, -1]), "weights has -1"),
        (lambda: st.Overlapped(weights=[1, np.nan]), "weights has nan"),
        (lambda: st.Overlapped(weights=[0, 0]), "no mode"),
        (lambda: st.Latent(weights=[np.inf, np.inf]), "no mode"),
        (lambda: st.Latent(weights="equal"), "weights='equal'"),
        (lambda: st.losses.Huber(0), "delta=0"),
    ],
)
def test_rejects_invalid_parameters(create_object, message):
    with pytest.raises(ValueError, match=message):
        create_object()


@parametrize_copy_functions
@pytest.mark.parametrize(
    "value",
    [
        st.Overlapped(1.5, 2, WEIGHTS),
        st.Latent(weights="scaled"),
        st.losses.Squared(),
        st.losses.Absolute(),
        st.losses.Huber(0.3),
        st.losses.Logistic(),
        st.losses.Poisson(),
    ],
    ids=repr,
)
def test_copy_of_norm_or_loss_equals_original(value, copy_function):
    assert copy_function(value) == value
