"""CP with entry weights, and with the Poisson and logistic losses."""

import numpy as np
import pytest
import schatten as st
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy
from support.factor_samples import make_cp_sample, to_sparse_tensor
from tensorly.tenalg import unfolding_dot_khatri_rao

SHAPE = (16, 14, 12)


def make_observations(loss, missing_rate=0):
    rng = np.random.default_rng(0)
    signal, truth = make_cp_sample(SHAPE, nonnegative=loss == "poisson")
    samples = {
        "squared": lambda: signal + 0.2 * rng.standard_normal(SHAPE),
        "poisson": lambda: rng.poisson(3 * signal),
        "logistic": lambda: rng.random(SHAPE) < expit(3 * signal),
    }
    return st.datasets.hide(samples[loss]().astype(float), missing_rate), truth


def compute_deviances(loss, x, y):
    if loss == "poisson":
        return 2 * (x - y + xlogy(y, y) - xlogy(y, x))
    return 2 * (np.logaddexp(0, x) - y * x) if loss == "logistic" else np.abs(x - y) ** 2


def compute_slopes(loss, x, y):
    if loss == "poisson":
        return 1 - y / np.maximum(x, 1e-300)
    return (expit(x) if loss == "logistic" else x) - y


def assert_stationary(model, data, weights, loss):
    factors = [factor * model.weights ** (1 / 3) for factor in model.factors]
    slopes = np.where(np.isnan(data), 0, weights * compute_slopes(loss, model.tensor, data))
    for k, factor in enumerate(factors):
        gradient = unfolding_dot_khatri_rao(slopes, (None, factors), k) + model.ridge * factor
        assert np.abs(np.minimum(gradient, factor) if loss == "poisson" else gradient).max() < 1e-2


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("ridge", [None, 0.5])
def test_fit_is_stationary_and_recovers_factors(loss, missing_rate, is_weighted, ridge):
    data, truth = make_observations(loss, missing_rate)
    weights = np.random.default_rng(1).integers(0, 5, SHAPE) if is_weighted else np.ones(SHAPE)
    options = {"loss": loss, "entry_weights": weights if is_weighted else None, "ridge": ridge}
    model = st.cp(np.asfortranarray(data), 3, tol=1e-13, n_starts=2, **options)
    assert_stationary(model, data, weights, loss)
    assert st.factor_match_score(model, truth, use_weights=False) > 0.7

    mean = np.nansum(weights * data) / weights[~np.isnan(data)].sum()
    constant = {
        "squared": 0,
        "poisson": mean,
        "logistic": loss == "logistic" and np.log(mean / (1 - mean)),
    }[loss]
    is_used = (weights > 0) & ~np.isnan(data)
    errors = [
        weights[is_used] @ compute_deviances(loss, x, data)[is_used]
        for x in (model.tensor, constant)
    ]
    assert model.relative_error == pytest.approx(np.sqrt(errors[0] / errors[1]))

    sparse = to_sparse_tensor(data, "missing" if missing_rate else "zero")
    assert_stationary(st.cp(sparse, 3, tol=1e-13, **options), data, weights, loss)


def test_weights_apply_to_complex_data():
    rng = np.random.default_rng(0)
    data = make_observations("squared", 0.2)[0] * np.exp(1j * rng.random(SHAPE[-1]))
    weights = rng.random(SHAPE[1:])
    assert_stationary(st.cp(data, 3, entry_weights=weights, tol=1e-13), data, weights, "squared")


@pytest.mark.parametrize("scale_factor", [1e-150, 1e150])
def test_scale_of_weights_does_not_matter(scale_factor):
    data, weights = make_observations("squared", 0.2)[0], np.linspace(1, 9, SHAPE[-1])
    expected = st.cp(data, 3, entry_weights=weights).tensor
    assert_allclose(
        st.cp(data, 3, entry_weights=scale_factor * weights).tensor, expected, atol=1e-9
    )


@pytest.mark.parametrize("scale_factor", [1e-150, 1e150])
def test_poisson_fit_scales_with_counts(scale_factor):
    counts = make_observations("poisson")[0]
    expected = st.cp(counts, 3, loss="poisson", ridge=1, tol=1e-13).tensor
    model = st.cp(
        scale_factor * counts, 3, loss="poisson", ridge=scale_factor ** (1 / 3), tol=1e-13
    )
    assert_allclose(model.tensor / scale_factor, expected, atol=1e-3)


def test_sparse_weights_match_dense_weights_and_zero_hides_entry():
    data = make_observations("squared", 0.5)[0]
    weights = np.where(np.isnan(data), np.nan, np.random.default_rng(0).integers(0, 4, SHAPE))
    options = {"init": make_cp_sample(SHAPE)[1], "ridge": 0.1}
    expected = st.cp(data, 3, entry_weights=np.nan_to_num(weights), **options)
    data[weights == 0] = 1e30
    model = st.cp(to_sparse_tensor(data), 3, entry_weights=to_sparse_tensor(weights), **options)
    assert_allclose(model.tensor, expected.tensor, atol=1e-9)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_scores_new_samples_and_keeps_float32(loss):
    data = make_observations(loss, 0.2)[0].astype(np.float32)
    model = st.cp(data, 3, loss=loss, tol=1e-12)
    scored = st.cp(data[:2], 3, loss=loss, init=model, fixed_modes=(1, 2), tol=1e-12)
    assert scored.tensor.dtype == np.float32
    assert_allclose(scored.tensor, model.tensor[:2], atol=1e-2)


def test_poisson_fit_to_huge_counts_is_sparse_and_matches_total():
    rng = np.random.default_rng(0)
    counts = st.SparseTensor(
        rng.integers(0, 30, (2000, 3)), np.ones(2000), (15000, 15000, 10000), "zero"
    )
    weights, factors = st.cp(counts, 2, loss="poisson", tol=1e-10)
    assert weights @ np.prod([factor.sum(axis=0) for factor in factors], axis=0) == pytest.approx(
        2000, rel=1e-4
    )


@pytest.mark.parametrize("value", [0, 1])
def test_constant_data_give_finite_fit(value):
    data = np.full((4, 3, 5), value)
    assert_allclose(st.cp(data, 2, loss="poisson").tensor, value, atol=1e-5)
    assert_allclose(expit(st.cp(data, 2, loss="logistic").tensor), value, atol=0.2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, -1]], {"loss": "poisson"}, r"-1 at index \(0, 1\).*at least 0"),
        ([[1, 2]], {"loss": "logistic"}, "from 0 to 1"),
        ([[1, 1j]], {"loss": "poisson"}, "requires real data"),
        ([[1, 2]], {"loss": "huber"}, "loss='huber'"),
        ([[1, 2]], {"loss": "poisson", "init": ([-1], [[[1]], [[1], [1]]])}, "negative entry"),
        ([[1, 2]], {"loss": "poisson", "rank": "auto"}, "rank='auto' requires"),
        ([[1, 2]], {"entry_weights": [1, -1]}, "entry_weights has -1"),
        ([[1, 2]], {"entry_weights": 0}, "no observed entry"),
        (st.SparseTensor([[0, 0]], [1], (10**5,) * 2, "zero"), {"loss": "logistic"}, "to_dense"),
    ],
)
def test_rejects_invalid_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        st.cp(data, **{"rank": 1} | options)
