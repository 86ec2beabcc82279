import numpy as np
import pytest
import schatten as st
import tensorly
from numpy.testing import assert_allclose, assert_array_equal
from support.factor_samples import (
    compute_cp_gradients,
    compute_observed_error,
    make_cp_sample,
    to_sparse_tensor,
)
from tensorly.decomposition import parafac

with_and_without_missing_entries = pytest.mark.parametrize("missing_rate", [0, 0.5])


def distribute_weights(model):
    return [factor * model.weights ** (1 / len(model.factors)) for factor in model.factors]


@with_and_without_missing_entries
@pytest.mark.parametrize("shape", [(14, 12, 10), (9, 8, 7, 6), (5, 4, 6, 4, 5)])
def test_exact_factors_are_recovered_in_normal_form(shape, missing_rate):
    data, truth = make_cp_sample(shape, missing_rate=missing_rate)
    model = st.cp(data, 3)
    assert model.converged and model.relative_error < 1e-12
    assert st.factor_match_score(model, truth) > 1 - 1e-9
    assert (np.diff(model.weights) <= 0).all()
    for factor in model.factors:
        assert_allclose(np.linalg.norm(factor, axis=0), 1)
    for factor in model.factors[1:]:
        assert (factor.max(axis=0) >= -factor.min(axis=0)).all()


def test_matrix_fit_equals_truncated_svd_or_svt_with_ridge():
    data = make_cp_sample((20, 15), 4, sigma=0.3)[0]
    u, s, vt = np.linalg.svd(data, full_matrices=False)
    assert_allclose(st.cp(data, 2, tol=1e-14).tensor, u[:, :2] * s[:2] @ vt[:2], atol=1e-6)
    assert_allclose(st.cp(data, 15, ridge=3, tol=1e-15).tensor, st.svt(data, 3), atol=1e-5)


def test_sweep_matches_tensorly():
    data = make_cp_sample((9, 8, 7, 6), sigma=0.3)[0]
    start = parafac(data, 3, n_iter_max=2, init="random", random_state=0)
    model = st.cp(data, 3, init=start, max_iter=1, tol=0)
    expected = parafac(data, 3, n_iter_max=1, init=start.cp_copy(), tol=0)
    assert_allclose(tensorly.cp_to_tensor(model), expected.to_tensor(), atol=1e-9)


@with_and_without_missing_entries
@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("nonnegative", [(), (0, 2), (0, 1, 2)])
def test_fit_meets_the_optimality_conditions(missing_rate, ridge, nonnegative):
    data = make_cp_sample(sigma=0.3, missing_rate=missing_rate, nonnegative=True)[0]
    model = st.cp(data, 3, ridge=ridge, nonnegative=nonnegative, tol=1e-14)
    assert model.relative_error == pytest.approx(compute_observed_error(model.tensor, data))
    assert model.relative_error < 0.3
    factors = distribute_weights(model)
    for k, gradient in enumerate(compute_cp_gradients(data, factors)):
        optimality_residual = gradient + ridge * factors[k]
        if k in nonnegative:
            assert factors[k].min() >= 0
            optimality_residual = np.minimum(optimality_residual, factors[k])
        assert np.abs(optimality_residual).max() < 1e-3


@with_and_without_missing_entries
def test_fixed_modes_score_new_samples(missing_rate):
    data, (weights, factors) = make_cp_sample((20, 12, 10))
    model = st.cp(data[:14], 3)
    new_samples = st.datasets.hide(data[14:], missing_rate)
    scored = st.cp(new_samples, 3, init=model, fixed_modes=(1, 2))
    assert_array_equal(scored.factors[1], model.factors[1])
    assert_allclose(scored.tensor, data[14:], atol=1e-9)
    direct = st.cp(new_samples, 3, init=(None, factors), fixed_modes=(1, 2))
    assert_allclose(direct.factors[0] * direct.weights, factors[0][14:] * weights, atol=1e-9)


@with_and_without_missing_entries
def test_error_is_monotone_and_callback_receives_every_sweep(missing_rate):
    sweeps = []
    data = make_cp_sample(rank=6, sigma=0.2, missing_rate=missing_rate, nonnegative=True)[0]
    model = st.cp(data, 5, ridge=0, max_iter=60, tol=0, progress=sweeps.append)
    assert [sweep.iteration for sweep in sweeps] == list(range(1, 61))
    assert np.diff([sweep.relative_error for sweep in sweeps]).max() < 1e-12
    assert model.n_iter == 60 and sweeps[-1].relative_error == model.relative_error


def test_extrapolation_converges_faster_than_als_on_real_data():
    data = np.asarray(tensorly.datasets.load_covid19_serology().tensor)
    start = parafac(data, 3, n_iter_max=1)
    als_model = parafac(data, 3, n_iter_max=40, tol=0, init=start.cp_copy())
    model = st.cp(data, 3, init=start, max_iter=40, tol=0)
    assert model.relative_error < compute_observed_error(als_model.to_tensor(), data)


def test_restarts_return_lowest_error():
    data = np.random.default_rng(0).standard_normal((8, 8, 8))
    errors = [st.cp(data, 2, n_starts=n, tol=1e-5).relative_error for n in (1, 3, 12)]
    assert errors[0] >= errors[1] >= errors[2] and errors[0] > errors[2]


@pytest.mark.parametrize("convert", [np.asarray, to_sparse_tensor])
@pytest.mark.parametrize("rank", [1, 4])
def test_validation_finds_the_rank(rank, convert):
    data = make_cp_sample((20, 18, 16), rank, sigma=0.2, missing_rate=0.4)[0]
    assert st.cp(convert(data), "auto").rank == rank


def test_warns_at_max_iter():
    with pytest.warns(st.ConvergenceWarning, match="max_iter=2"):
        assert not st.cp(make_cp_sample(sigma=0.1)[0], 3, max_iter=2).converged


@with_and_without_missing_entries
def test_core_consistency_decreases_when_rank_is_too_high(missing_rate):
    data = make_cp_sample(sigma=0.1, missing_rate=missing_rate)[0]
    assert st.core_consistency(data, st.cp(data, 3)) > 99
    assert st.core_consistency(data, st.cp(data, 5, ridge=0, max_iter=200, tol=0)) < 90


def test_core_consistency_counts_only_observed_entries():
    core, factors = np.random.default_rng(0).standard_normal((3, 3, 3)), make_cp_sample()[1][1]
    data, model = tensorly.tucker_to_tensor((core, factors)), (None, factors)
    assert st.core_consistency(st.datasets.hide(data, 0.6), model) == pytest.approx(
        st.core_consistency(data, model)
    )


def test_core_consistency_matches_known_value():
    core = np.zeros((2, 2, 2))
    core[0, 0, 0], core[1, 1, 1], core[0, 1, 0] = 1, 1, 0.5
    assert st.core_consistency(core, (None, [np.eye(2)] * 3)) == pytest.approx(100 * (1 - 0.25 / 2))


def test_match_score_ignores_only_the_indeterminacies():
    weights, (a, b, c) = truth = make_cp_sample()[1]
    assert st.factor_match_score(
        truth, (weights, [-2 * a[:, ::-1], b[:, ::-1] / -2, c[:, ::-1]])
    ) == pytest.approx(1)
    assert st.factor_match_score(truth, (2 * weights, [a, b, c])) == pytest.approx(0.5)
    assert st.factor_match_score(
        truth, (2 * weights, [a, b, c]), use_weights=False
    ) == pytest.approx(1)
    assert st.factor_match_score(truth, make_cp_sample(seed=1)[1]) < 0.2


def test_top_k_returns_largest_entries_of_fibre():
    model = st.cp(make_cp_sample()[0], 3)
    indices, scores = model.top_k((2, None, 5), 4)
    assert_array_equal(indices, np.argsort(-model.tensor[2, :, 5])[:4])
    assert_allclose(scores, model.tensor[2, indices, 5])


@pytest.mark.parametrize("rank", [2, 5])
def test_rank_too_high_for_all_ones_gives_a_finite_exact_fit(rank):
    for init in ("svd", "random"):
        assert_allclose(st.cp(np.ones((2, 3, 4)), rank, init=init).tensor, 1, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rank_above_every_dimension_gives_exact_fit(dtype):
    data = np.random.default_rng(0).standard_normal((3, 4, 5)).astype(dtype)
    assert_allclose(st.cp(data, 25).tensor, data, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rank": 0}, ValueError, "rank=0"),
        ({"rank": 2.5}, TypeError, "rank=2.5"),
        ({"rank": "best"}, ValueError, "rank='best'"),
        ({"rank": 10**7}, MemoryError, "GiB"),
        ({"ridge": -1}, ValueError, "ridge=-1"),
        ({"init": "hosvd"}, ValueError, "init='hosvd'"),
        ({"init": 3}, TypeError, r"\(weights, factors\)"),
        ({"init": make_cp_sample(rank=2)[1]}, ValueError, "rank of init, 2"),
        ({"init": make_cp_sample((3, 12, 10))[1]}, ValueError, r"init has shape \(3, 12, 10\)"),
        ({"nonnegative": [3]}, ValueError, "nonnegative=3 is out of range"),
        ({"fixed_modes": 0}, ValueError, "needs a model as init"),
        ({"fixed_modes": range(3)}, ValueError, "no mode to fit"),
    ],
)
def test_rejects_invalid_options(options, error, message):
    with pytest.raises(error, match=message):
        st.cp(make_cp_sample()[0], **{"rank": 3} | options)
