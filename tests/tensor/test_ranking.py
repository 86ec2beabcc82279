"""`top_k` and `fold_in` by index, against the dense tensor."""

import functools

import numpy as np
import pytest
import schatten as st
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
MODEL = st.CPModel(np.ones(3), [RNG.standard_normal((length, 3)) for length in (40, 30, 4)])
DATA = st.datasets.hide(MODEL.tensor, 0.6)
SPARSE_DATA = st.SparseTensor(np.argwhere(~np.isnan(DATA)), DATA[~np.isnan(DATA)], DATA.shape)
RESULT_FACTORIES = {
    "CPModel": lambda: MODEL,
    "TuckerModel": lambda: st.tucker(MODEL.tensor, 3),
    "CoupledModel": lambda: st.coupled_cp([st.DataTerm(MODEL.tensor, "abc")], 3),
    "Solution": lambda: st.solve(MODEL.tensor, "overlapped", 1e-6),
}
parametrize_results = pytest.mark.parametrize("name", RESULT_FACTORIES)


@functools.cache
def get_result(name):
    return RESULT_FACTORIES[name]()


def create_vector_model(values):
    return st.CPModel(np.ones(1), [np.ones((1, 1)), np.asarray(values, float)[:, None]])


@parametrize_results
@pytest.mark.parametrize("index", [(None, 3, 1), (39, None, 0), (0, 29, None)])
@pytest.mark.parametrize(
    "exclude",
    [SPARSE_DATA, DATA, ~np.isnan(DATA), np.ma.masked_invalid(DATA)],
    ids=["sparse", "nan", "bool", "masked"],
)
def test_top_k_matches_dense_argsort(name, index, exclude):
    result, key = get_result(name), tuple(slice(None) if i is None else i for i in index)
    order = np.argsort(-result.tensor[key], kind="stable")
    expected = order[np.isnan(DATA[key])[order]][:5]
    indices, values = result.top_k(index, 5, exclude=exclude)
    assert_array_equal(indices, expected)
    assert_allclose(values, result.tensor[key][expected])


@pytest.mark.parametrize("k", [1, 1000, 400_000, 10**30])
def test_ties_are_in_index_order_across_chunks(k):
    values = np.random.default_rng(0).integers(0, 50, 600_000)
    indices, _ = create_vector_model(values).top_k((0, None), k)
    assert_array_equal(indices, np.argsort(-values, kind="stable")[:k])


def test_exclude_and_candidates_restrict_the_ranking():
    model = create_vector_model([1, 5, 3, 4])
    assert model.top_k((0, None), 9, exclude={1}, candidates=[2, 1, 0, 2])[0].tolist() == [2, 0]
    matrix = scipy.sparse.csr_array([[0, 1, 0, 1]])
    assert model.top_k((0, None), 9, exclude=matrix)[0].tolist() == [2, 0]
    for options in ({"exclude": range(4)}, {"candidates": []}):
        assert [len(array) for array in model.top_k((0, None), 2, **options)] == [0, 0]


def test_huge_mode_requires_candidates():
    coords = np.argwhere(np.ones((6, 5)))
    data = st.SparseTensor(coords, (1 + coords).prod(1), (6, 2**40))
    with pytest.warns(st.EmptySliceWarning):
        solution = st.solve(data, st.Latent(weights=(1, np.inf)), 0.1)
    with pytest.raises(ValueError, match="candidates"):
        solution.top_k((2, None), 2)
    assert solution.top_k((2, None), 2, candidates=[2**39, 1, 4])[0].tolist() == [4, 1]
    assert solution.top_k((None, 3), 2)[0].tolist() == [5, 4]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"index": (0, None)}, ValueError, "3 items"),
        ({"index": (0, None, None)}, ValueError, "exactly one"),
        ({"index": 3}, ValueError, "3 items"),
        ({"index": (40, None, 0)}, ValueError, "outside the shape"),
        ({"index": (-1, None, 0)}, ValueError, "at least 0"),
        ({"index": ("a", None, 0)}, TypeError, "integer"),
        ({"k": 0}, ValueError, "k=0"),
        ({"exclude": DATA[1:]}, ValueError, "exclude has shape"),
        ({"exclude": [30]}, ValueError, "from 0 to 29"),
        ({"candidates": [0.5]}, TypeError, "integers"),
    ],
)
def test_top_k_rejects_invalid_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        MODEL.top_k(**{"index": (0, None, 0), "k": 2} | arguments)


@parametrize_results
def test_fold_in_recovers_exact_slices_and_gives_empty_one_the_mean(name):
    rows = np.random.default_rng(1).standard_normal((3, 3))
    expected = st.CPModel(MODEL.weights, [rows, *MODEL.factors[1:]]).tensor
    data = st.datasets.hide(expected, 0.85)
    data[2], expected[2] = np.nan, MODEL.tensor.mean(0)
    assert_allclose(get_result(name).fold_in(data, 0).tensor, expected, atol=1e-3)


def test_fold_in_with_sigma_is_the_gaussian_posterior_mean():
    slices = MODEL.tensor.transpose(1, 0, 2).reshape(30, -1)
    mean, covariance = slices.mean(0), np.cov(slices.T, bias=True)
    observed, values = [5, 77], np.array([1.0, -2.0])
    system = covariance[np.ix_(observed, observed)] + 0.25 * np.eye(2)
    expected = mean + covariance[:, observed] @ np.linalg.solve(system, values - mean[observed])
    data = np.full((40, 1, 4), np.nan)
    data.flat[observed] = values
    assert_allclose(MODEL.fold_in(data, 1, sigma=0.5).tensor.ravel(), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA[:, 1:], "except in mode 0"),
        (np.full((1, 30, 4), np.nan), "no observed entry"),
        (np.full((1, 30, 4), np.inf), "finite"),
        (st.SparseTensor([[0, 0, 0]], [1], (1, 30, 4), "zero"), "absent='zero'"),
    ],
)
def test_fold_in_rejects_invalid_data(data, message):
    with pytest.raises(ValueError, match=message):
        MODEL.fold_in(data, 0)
