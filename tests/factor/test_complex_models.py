"""CP and Tucker models of complex data."""

import numpy as np
import pytest
import schatten as st
import tensorly as tl
from numpy.testing import assert_allclose
from support.samples import draw_complex
from tensorly.tenalg import unfolding_dot_khatri_rao


def make_cp_model(shape, rank):
    rng = np.random.default_rng(0)
    return st.CPModel(np.ones(rank), [draw_complex(rng, length, rank) for length in shape])


def make_tucker_tensor(shape, ranks):
    rng = np.random.default_rng(0)
    factors = [draw_complex(rng, n, rank) for n, rank in zip(shape, ranks, strict=True)]
    return tl.tucker_to_tensor((draw_complex(rng, *ranks), factors))


def corrupt_tensor(x, sigma=0, missing_rate=0):
    rng = np.random.default_rng(1)
    noisy = x + sigma * draw_complex(rng, *x.shape)
    return np.where(rng.random(x.shape) < missing_rate, np.nan, noisy)


def compute_relative_error(x, expected):
    return np.linalg.norm(x - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(9, 8), (12, 7, 30), (5, 4, 6, 3), (3, 2500, 2)])
def test_mttkrp_matches_tensorly(shape):
    x, model = draw_complex(np.random.default_rng(1), *shape), make_cp_model(shape, 3)
    for mode in range(x.ndim):
        for data in (x, np.asfortranarray(x), x.real):
            expected = unfolding_dot_khatri_rao(data, (None, model.factors), mode)
            assert_allclose(st.mttkrp(data, model.factors, mode), expected, atol=1e-10, strict=True)


@pytest.mark.parametrize("missing_rate", [0, 0.5])
@pytest.mark.parametrize(("dtype", "tolerance"), [("c16", 1e-7), ("c8", 1e-4)])
@pytest.mark.parametrize("shape", [(20, 15, 10), (8, 9, 7, 6)])
def test_cp_recovers_exact_model(shape, dtype, tolerance, missing_rate):
    true_model = make_cp_model(shape, 5)
    model = st.cp(corrupt_tensor(true_model.tensor, 0, missing_rate).astype(dtype), 5)
    assert model.tensor.dtype == model.factors[0].dtype == dtype
    assert model.weights.dtype == np.finfo(dtype).dtype
    assert compute_relative_error(model.tensor, true_model.tensor) < tolerance
    assert model.relative_error < tolerance
    assert st.factor_match_score(model, true_model) > 0.9999
    assert_allclose(tl.cp_to_tensor(model), model.tensor, atol=tolerance)
    largest = model.factors[1][np.abs(model.factors[1]).argmax(axis=0), range(5)]
    assert_allclose(largest, np.abs(largest), atol=1e-7)


@pytest.mark.parametrize("missing_rate", [0, 0.4])
@pytest.mark.parametrize("shape", [(14, 12), (10, 9, 8)])
def test_cp_is_stationary_point_with_ridge(shape, missing_rate):
    data = corrupt_tensor(make_cp_model(shape, 2).tensor + (2 - 1j), 0.3, missing_rate)
    model = st.cp(data, 3, ridge=0.5, tol=1e-14, max_iter=20000)
    factors = [factor * model.weights ** (1 / data.ndim) for factor in model.factors]
    residual = np.where(np.isnan(data), 0, data - model.tensor)
    assert model.relative_error == pytest.approx(
        np.linalg.norm(residual) / np.linalg.norm(np.nan_to_num(data))
    )
    for mode, factor in enumerate(factors):
        assert_allclose(
            unfolding_dot_khatri_rao(residual, (None, factors), mode), 0.5 * factor, atol=1e-3
        )


def test_cp_scores_new_samples_and_selects_rank():
    true_model = make_cp_model((20, 15, 10), 3)
    model = st.cp(corrupt_tensor(true_model.tensor, 0.1), "auto")
    assert model.rank == 3
    scored = st.cp(true_model.tensor[:4], 3, init=model, fixed_modes=(1, 2))
    assert compute_relative_error(scored.tensor, true_model.tensor[:4]) < 0.02


@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_core_consistency_separates_ranks(missing_rate):
    data = corrupt_tensor(make_cp_model((12, 11, 10), 2).tensor, 0.3, missing_rate)
    assert st.core_consistency(data, st.cp(data, 2)) > 99
    data = corrupt_tensor(make_tucker_tensor((12, 11, 10), (3, 3, 3)), 0.3, missing_rate)
    assert st.core_consistency(data, st.cp(data, 4, tol=1e-4)) < 90


def test_factor_match_score_ignores_phases_that_cancel():
    weights, (a, b, c) = model = make_cp_model((6, 5, 4), 3)
    assert st.factor_match_score(
        model, (-1j * weights, [1j * a, 1j * b, -1j * c])
    ) == pytest.approx(1)
    assert st.factor_match_score(model, (weights, [1j * a, b, c])) < 0.5


@pytest.mark.parametrize("missing_rate", [0, 0.4])
@pytest.mark.parametrize(("dtype", "tolerance"), [("c16", 1e-7), ("c8", 1e-4)])
@pytest.mark.parametrize("shape", [(20, 15, 10), (400, 8, 7), (150, 150, 6)])
def test_tucker_recovers_exact_model(shape, dtype, tolerance, missing_rate):
    x = make_tucker_tensor(shape, (2, 3, 4))
    model = st.tucker(corrupt_tensor(x, 0, missing_rate).astype(dtype), (2, 3, 4))
    assert model.core.dtype == model.factors[0].dtype == model.tensor.dtype == dtype
    assert compute_relative_error(model.tensor, x) < tolerance
    assert_allclose(model.predict([[1, 2, 3]]), model.tensor[1, 2, 3], rtol=tolerance)
    for factor in model.factors:
        assert_allclose(factor.conj().T @ factor, np.eye(factor.shape[1]), atol=tolerance)


def test_tucker_matches_tensorly_on_noise():
    data = corrupt_tensor(make_tucker_tensor((12, 11, 10), (3, 3, 3)), 2)
    expected = tl.tucker_to_tensor(tl.decomposition.tucker(data, (3, 3, 3), tol=0, n_iter_max=50))
    model = st.tucker(data, 3, tol=1e-14)
    assert compute_relative_error(model.tensor, expected) < 1e-5
    assert st.tucker(data, init=model).n_iter == 1


@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_tucker_selects_ranks(missing_rate):
    data = corrupt_tensor(make_tucker_tensor((20, 18, 16), (2, 3, 4)), 0.05, missing_rate)
    assert st.tucker(data).ranks == st.tucker(data, max_error=0.03).ranks == (2, 3, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: st.cp(model.tensor, 2, nonnegative=True), "nonnegative=.* requires real"),
        (lambda model: st.cp(model.tensor.real, 2, init=model), "init is complex"),
        (
            lambda model: st.tucker(model.tensor.real, init=st.tucker(model.tensor, 2)),
            "init is complex",
        ),
        (lambda model: model.top_k((0, 0, None), 2), "top_k requires a real model"),
    ],
)
def test_rejects_options_without_complex_meaning(call, message):
    with pytest.raises(ValueError, match=message):
        call(make_cp_model((6, 5, 4), 2))
