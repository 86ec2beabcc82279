import numpy as np
import pytest
import pyttb
import schatten as st
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support.factor_samples import make_cp_sample, to_sparse_tensor

HUGE_SHAPE = (15000, 15000, 10000)


@pytest.mark.parametrize("absent", ["missing", "zero"])
@pytest.mark.parametrize("options", [{}, {"ridge": 1, "nonnegative": 1}, {"fixed_modes": 2}])
@pytest.mark.parametrize("shape", [(14, 12, 10), (5, 4, 6, 4, 5)])
def test_sparse_fit_matches_dense_fit(shape, absent, options):
    data, start = make_cp_sample(shape, sigma=0.2, missing_rate=0.5)
    data = data if absent == "missing" else np.nan_to_num(data)
    dense, sparse = (
        st.cp(x, 3, init=start, max_iter=5, tol=0, **options)
        for x in (data, to_sparse_tensor(data, absent))
    )
    assert_allclose(sparse.tensor, dense.tensor, atol=1e-9)
    assert sparse.relative_error == pytest.approx(dense.relative_error)


def test_sweep_matches_pyttb():
    data, (_, factors) = make_cp_sample(sigma=0.2, missing_rate=0.8)
    sparse = to_sparse_tensor(np.nan_to_num(data), "zero")
    pyttb_tensor = pyttb.sptensor(sparse.coords.copy(), sparse.values[:, None].copy(), sparse.shape)
    reference_model = pyttb.cp_als(
        pyttb_tensor, 3, maxiters=1, init=pyttb.ktensor(factors), printitn=0
    )[0]
    model = st.cp(sparse, 3, init=(None, factors), max_iter=1, tol=0)
    assert_allclose(model.tensor, reference_model.full().data, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_positive_data_with_few_entries_need_no_restarts(seed):
    data, truth = make_cp_sample((50, 40, 30), missing_rate=0.95, seed=seed, nonnegative=True)
    assert st.factor_match_score(st.cp(to_sparse_tensor(data), 3), truth) > 0.9999


def test_restarts_recover_factors_from_five_percent_of_entries():
    data, truth = make_cp_sample((50, 40, 30), missing_rate=0.95)
    assert (
        st.factor_match_score(st.cp(to_sparse_tensor(data), 3, n_starts=8, max_iter=200), truth)
        > 0.9999
    )


def test_huge_tensor_with_missing_entries_is_fitted_without_densifying():
    coords = np.random.default_rng(0).integers(0, HUGE_SHAPE, (300_000, 3))
    model = st.cp(st.SparseTensor(coords, np.ones(len(coords)), HUGE_SHAPE), 1, max_iter=10, tol=0)
    assert np.abs(model.predict(coords) - 1).max() < 1e-3
    with pytest.raises(MemoryError, match="GiB"):
        _ = model.tensor


def test_huge_tensor_with_absent_zeros_is_fitted_without_densifying():
    """The data are a rank-one block of ones, and scattered ones that share no slice with it.

    The best rank-one model is that block, so the residual consists of the scattered entries.
    """
    block_shape, scattered_count = (40, 30, 20), 300_000
    block_coords = np.argwhere(np.ones(block_shape))
    rng = np.random.default_rng(0)
    scattered_coords = rng.integers(block_shape, HUGE_SHAPE, (scattered_count, 3))
    coords = np.vstack([block_coords, scattered_coords])
    data = st.SparseTensor(coords, np.ones(len(coords)), HUGE_SHAPE, "zero")
    assert data.nnz == len(coords)
    model = st.cp(data, 1, max_iter=10, tol=0)
    assert model.relative_error == pytest.approx(np.sqrt(scattered_count / len(coords)), rel=1e-9)
    assert_allclose(model.predict(block_coords), 1, atol=1e-9)
    assert_allclose(model.predict(scattered_coords), 0, atol=1e-9)
    with pytest.raises(MemoryError, match="GiB"):
        _ = model.tensor


def test_scipy_array_has_absent_zeros_and_summed_duplicates():
    array = scipy.sparse.coo_array(([1, 2, 4], ([1, 0, 1], [2, 0, 2], [0, 1, 0])), (2, 3, 2))
    assert_array_equal(st.SparseTensor.from_scipy(array).to_dense(), array.toarray())
    assert_allclose(st.cp(array, 2).tensor, array.toarray(), atol=1e-6)
    assert not st.cp(scipy.sparse.csr_array((3, 4)), 2).tensor.any()


def test_nan_is_missing_and_zero_is_observed():
    sparse = st.SparseTensor([[1, 1], [0, 1], [0, 0]], np.float32([0, np.nan, 2]), (2, 2))
    assert_array_equal(sparse.to_dense(), np.float32([[2, np.nan], [np.nan, 0]]), strict=True)
    assert repr(sparse) == "<SparseTensor of shape (2, 2): 2 entries, the rest missing>"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 2]], [1], (2, 2)), "outside the shape"),
        (([[0, 1]], [1, 2], (2, 2)), r"values has shape \(2,\)"),
        (([[0, 1]], [np.inf], (2, 2)), "values has inf"),
        (([[0, 1]], [np.nan], (2, 2), "zero"), "values has nan"),
        (([[0, 1], [0, 1]], [1, 2], (2, 2)), r"repeats \(0, 1\)"),
        (([[0, 1]], [1], (2, 2), "none"), "absent='none'"),
        (([[0, 1]], [1], (2**40, 2**40)), r"2\^63"),
        (([[0, 1]], [np.nan], (2, 2)), "no observed entry"),
    ],
)
def test_rejects_invalid_entries(arguments, message):
    with pytest.raises(ValueError, match=message):
        st.cp(st.SparseTensor(*arguments), 1)


def test_rejects_shape_whose_entry_count_overflows():
    data = st.SparseTensor([[0, 1, 2]], [1], (2**22,) * 3)
    with pytest.raises(ValueError, match=r"data\.shape=.*2\^63"):
        st.cp(data, 1)
