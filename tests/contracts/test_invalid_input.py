"""Invalid input raises an error that names the parameter and its value."""

import numpy as np
import pytest
import schatten as st
from schatten.datasets import add_noise, hide, random_tucker
from support.entry_points import (
    parametrize_entry_points,
    parametrize_norms,
    parametrize_recovery_calls,
)
from support.samples import make_noisy_tensor


def make_tensor_with_value(value, index=(1, 2, 3), base=0.0):
    data = np.full((3, 4, 5), base)
    data[index] = data[2, 0, 0] = value
    return np.asfortranarray(data)


@parametrize_entry_points(without="propagates sparse sklearn")
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_error_names_first_nonfinite_entry(entry_point, value):
    data, message = make_tensor_with_value(value), rf"{value} at index \(1, 2, 3\)"
    if entry_point.has_trait("missing") and np.isnan(value):
        data[...], message = np.nan, "no observed entry"
    with pytest.raises(ValueError, match=message):
        entry_point(data)
    if entry_point.has_trait("missing"):
        data[0, 0, 1] = np.nan
        with pytest.raises(ValueError, match=message):
            entry_point(data)


@parametrize_entry_points("sparse")
def test_rejects_nonfinite_sparse_values(entry_point):
    with pytest.raises(ValueError, match=r"values has inf at index \(33,\)"):
        entry_point(make_tensor_with_value(np.inf))
    with pytest.raises(ValueError, match="no observed entry"):
        entry_point(np.full((3, 4), np.nan))


@parametrize_entry_points("mask")
@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (False, "no observed entry"),
        (np.ones(4, bool), r"mask has shape \(4,\), which does not broadcast"),
        (np.ones(3), "does not broadcast"),
        (make_tensor_with_value(2), r"mask has 2 at index \(1, 2, 3\)"),
        (2, "mask=2"),
    ],
)
def test_rejects_invalid_mask(entry_point, mask, message):
    with pytest.raises(ValueError, match=message):
        entry_point(np.ones((3, 4, 5)), mask=mask)


@parametrize_entry_points(without="sklearn")
def test_rejects_nonnumeric_dtype(entry_point):
    for data, message in [
        (np.ones((3, 4), object), "object"),
        ([["1", "2"]], "real numbers"),
    ]:
        with pytest.raises(TypeError, match=message):
            entry_point(data)


@parametrize_entry_points(without="sklearn vectors matrices sparse")
def test_rejects_invalid_tensor_shape(entry_point):
    for data, message in [
        ([[1, 2], [3]], "rectangular"),
        (np.ones(5), "at least 2 modes"),
        (1.0, "at least 2 modes"),
        (np.ones((3, 0, 2)), "none of them empty"),
        (np.ones((0, 3)), "none of them empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            entry_point(data)


@parametrize_entry_points("matrices")
def test_rejects_invalid_matrix_shape(entry_point):
    for data in (np.ones(5), 1.0):
        with pytest.raises(ValueError, match=r"has shape \((5,)?\)"):
            entry_point(data)


@parametrize_entry_points("sklearn")
def test_transformers_reject_input_with_scikit_learn_messages(entry_point):
    for data, message in [
        (make_tensor_with_value(np.inf), r"inf at index \(1, 2, 3\)"),
        (np.full((3, 4), np.nan), "no observed entry"),
        (np.ones((3, 4), complex), "Complex data"),
        ([["a", "b"]], "string"),
        (np.ones(5), "1D array"),
        (np.ones((0, 3)), "0 sample"),
        (np.ones((3, 0, 2)), "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            entry_point(data)


@parametrize_entry_points(without="sparse view")
@pytest.mark.parametrize("one", [1.0, np.uint8(1)], ids=["float64", "uint8"])
def test_memory_error_reports_required_size(entry_point, one):
    with pytest.raises(MemoryError, match=r"(needs about|to allocate) [0-9,.]+ [GT]iB"):
        entry_point(
            np.broadcast_to(
                one, (10**6, 10**6) if entry_point.has_trait("matrices") else (10**4,) * 3
            )
        )


@parametrize_entry_points("threads")
def test_rejects_invalid_thread_count(entry_point):
    for count, error in [(0, ValueError), (-1, ValueError), (1.5, TypeError), (10**6, ValueError)]:
        with pytest.raises(error, match=f"n_threads={count}"):
            entry_point(np.ones((3, 4, 5)), n_threads=count)


@parametrize_entry_points("progress")
def test_rejects_invalid_progress(entry_point):
    with pytest.raises(TypeError, match="progress='bar'"):
        entry_point(entry_point.make_sample(), progress="bar")


ONES, OVERFLOWING_SHAPE = np.ones((3, 4, 5)), (2**32,) * 3
FACTORS = [np.ones((n, 2)) for n in ONES.shape]


@pytest.mark.parametrize("value", [-1, np.nan])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        (r"lams\[1\]", lambda value: st.path(ONES, "latent", [1, value])),
        ("tol", lambda value: st.path(ONES, "latent", tol=value)),
        ("lam", lambda value: st.Prox("latent", ONES.shape)(ONES, value)),
        ("tol", lambda value: st.Prox("latent", ONES.shape, tol=value)),
        ("tol", lambda value: st.Latent()(ONES, tol=value)),
        ("weights", lambda value: st.Latent(weights=[1, value, 1])),
        ("weights", lambda value: st.Overlapped(weights=[1, value, 1])),
        ("delta", st.losses.Huber),
        ("tol", lambda value: st.cp(ONES, 1, tol=value)),
        ("ridge", lambda value: st.cp(ONES, 1, ridge=value)),
        ("tol", lambda value: st.tucker(ONES, 1, tol=value)),
        ("max_error", lambda value: st.tucker(ONES, max_error=value)),
        ("tol", lambda value: st.coupled_cp([st.DataTerm(ONES, "abc")], 1, tol=value)),
        ("weight", lambda value: st.coupled_cp([st.DataTerm(ONES, "abc", value)], 1)),
        ("threshold", lambda value: st.svt(ONES, value)),
        ("tol", lambda value: st.Thresholder(tol=value)),
        ("tol", lambda value: st.tucker_rank(ONES, value)),
        ("tol", lambda value: st.theory.latent_rank(ONES, tol=value)),
        ("sigma", lambda value: st.theory.lam(ONES.shape, value)),
        ("sigma", lambda value: add_noise(ONES, value)),
        ("rate", lambda value: hide(ONES, value)),
    ],
)
def test_rejects_negative_or_nan_parameter(name, call, value):
    with pytest.raises(ValueError, match=f"{name}(=| has ){value}"):
        call(value)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("weights has 0", lambda: st.Latent(weights=[1, 0, 1])),
        ("weights has inf", lambda: st.Overlapped(weights=[1, np.inf, 1])),
        ("no mode", lambda: st.Latent(weights=[np.inf] * 3)),
        ("no mode", lambda: st.Overlapped(weights=[0] * 3)),
        ("p=0.5", lambda: st.Latent(p=0.5)),
        ("q=0.5", lambda: st.Overlapped(q=0.5)),
        ("p=0.5", lambda: st.schatten_norm(ONES, 0, 0.5)),
        ("bounds cross", lambda: st.path(ONES, "latent", bounds=(1, 0))),
        ("mode=3", lambda: st.svt(ONES, 1, 3)),
        ("mode=3", lambda: st.singular_values(ONES, 3)),
        ("mode=-4", lambda: st.schatten_norm(ONES, -4)),
        ("mode=3", lambda: st.unfold(ONES, 3)),
        ("mode=3", lambda: st.fold(np.ones((3, 20)), 3, ONES.shape)),
        ("mode=3", lambda: st.mode_product(ONES, np.eye(3), 3)),
        ("mode=3", lambda: st.mttkrp(ONES, FACTORS, 3)),
        ("nonnegative=3", lambda: st.cp(ONES, 1, nonnegative=3)),
        ("sample_mode=3", lambda: st.estimators.TensorImputer(sample_mode=3).fit(ONES)),
        ("largest possible is 4", lambda: st.tucker(ONES, (3, 5, 5))),
        ("largest possible is 4", lambda: st.estimators.TuckerTransformer(5).fit(ONES)),
        ("largest possible is 3", lambda: random_tucker(ONES.shape, 4)),
        (r"7.92e\+28 entries", lambda: st.Prox("latent", OVERFLOWING_SHAPE)),
        (
            r"7.92e\+28 entries",
            lambda: st.cp(st.SparseTensor([[0, 0, 0]], [1], OVERFLOWING_SHAPE), 1),
        ),
        (r"7.92e\+28 entries", lambda: st.fold(np.ones((3, 20)), 0, OVERFLOWING_SHAPE)),
        (r"7.92e\+28 entries", lambda: st.datasets.random_mixture(OVERFLOWING_SHAPE, 1)),
        ("no mode may exceed", lambda: st.cp(st.SparseTensor([[0, 0]], [1], (2**31, 2)), 1)),
    ],
)
def test_rejects_out_of_range_argument(message, call):
    with pytest.raises(ValueError, match=message):
        call()


@parametrize_norms
@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"lam": -1}, ValueError, "lam=-1"),
        ({"lam": np.nan}, ValueError, "lam=nan"),
        ({"lam": "1"}, TypeError, "lam='1'"),
        ({"tol": -1}, ValueError, "tol=-1"),
        ({"tol": np.nan}, ValueError, "tol=nan"),
        ({"max_iter": 0}, ValueError, "max_iter=0"),
        ({"norm": "nuclear"}, ValueError, "norm='nuclear'"),
        ({"norm": st.Latent(weights=[1, 1])}, ValueError, "needs 3"),
        ({"loss": "hinge"}, ValueError, "loss='hinge'"),
        (
            {"entry_weights": make_tensor_with_value(-1)},
            ValueError,
            r"entry_weights has -1 at index \(1, 2, 3\)",
        ),
        ({"entry_weights": np.nan}, ValueError, "entry_weights=nan"),
        ({"bounds": (1, 0)}, ValueError, "bounds cross"),
        ({"bounds": (np.nan, 0)}, ValueError, r"bounds\[0\]=nan"),
        ({"bounds": 0}, TypeError, "pair"),
        ({"bounds": (2, 3), "lam": 0}, ValueError, r"1 at index \(0, 0, 0\).*within its bounds"),
        ({"start": np.ones((3, 4))}, ValueError, "start has shape"),
        ({"start": make_tensor_with_value(np.nan)}, ValueError, "start has nan"),
        (
            {"data": make_tensor_with_value(-1), "loss": "poisson"},
            ValueError,
            r"-1 at index \(1, 2, 3\); the poisson",
        ),
        (
            {"data": make_tensor_with_value(2), "loss": "logistic"},
            ValueError,
            r"2 at index \(1, 2, 3\); the logistic",
        ),
        ({"loss": "poisson", "lam": 0}, ValueError, "lam=0"),
        ({"data": np.zeros((3, 4)), "loss": "logistic", "lam": 0}, ValueError, "lam=0"),
        ({"norm": "latent", "alpha": -1}, ValueError, "alpha=-1"),
        ({"norm": "latent", "alpha": np.nan}, ValueError, "alpha=nan"),
        ({"norm": "latent", "alpha": 1, "lam": 0}, ValueError, "alpha=1 needs lam > 0"),
        ({"norm": "latent", "alpha": 1, "bounds": (1, 2)}, ValueError, "must contain 0"),
        ({"norm": "overlapped", "alpha": 1}, ValueError, "alpha=1"),
    ],
)
def test_solve_rejects_invalid_options(norm, overrides, error, message):
    with pytest.raises(error, match=message):
        st.solve(**{"data": np.ones((3, 4, 5)), "norm": norm, "lam": 1} | overrides)


@parametrize_recovery_calls
@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"sigma": -1}, ValueError, "sigma=-1"),
        ({"sigma": np.ones(5)}, ValueError, "sigma has shape"),
        ({"modes": [3]}, ValueError, "modes=3"),
        ({"modes": []}, ValueError, "at least one mode"),
        ({"ordered": [7]}, ValueError, "ordered=7"),
        ({"noise_mode": 3}, ValueError, "noise_mode=3"),
        ({"bounds": (1, 0)}, ValueError, "bounds cross"),
        ({"lam": -1}, ValueError, "lam=-1"),
    ],
)
def test_recovery_rejects_invalid_options(estimate, overrides, error, message):
    with pytest.raises(error, match=message):
        estimate(make_noisy_tensor(missing_rate=0.2), **overrides)
