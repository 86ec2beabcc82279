import numpy as np
import pytest
import schatten as st
import scipy.linalg
import tensorly
from numpy.testing import assert_allclose, assert_array_equal
from support.factor_samples import to_sparse_tensor
from support.samples import make_layouts

A, B, C = (np.random.default_rng(n).standard_normal((n, 3)) for n in (4, 5, 6))


def test_products_equal_numpy_and_scipy():
    assert_array_equal(st.kronecker([A, B, C]), np.kron(np.kron(A, B), C))
    assert_array_equal(st.kronecker([A, B], "F"), np.kron(B, A))
    assert_array_equal(st.khatri_rao([A, B]), scipy.linalg.khatri_rao(A, B))
    assert_array_equal(st.hadamard([A, A, A]), A * A * A)
    assert_allclose(st.outer([A[0], B, C[:, 0]]), np.einsum("i,jk,l", A[0], B, C[:, 0]))
    assert st.hadamard([np.uint8([200])] * 2) == 40000
    assert not np.shares_memory(st.khatri_rao([A]), A)


def test_khatri_rao_satisfies_gram_and_pseudoinverse_identities():
    product, gram = st.khatri_rao([A, B]), st.hadamard([A.T @ A, B.T @ B])
    assert_allclose(product.T @ product, gram)
    assert_allclose(np.linalg.pinv(product), np.linalg.pinv(gram) @ product.T)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mode", range(3))
def test_each_unfolding_matches_the_products_of_its_order(mode, order):
    factors, core = [A, B, C], np.random.default_rng(0).standard_normal((3, 3, 3))
    others = factors[:mode] + factors[mode + 1 :]
    x = sum(st.outer([f[:, r] for f in factors]) for r in range(3))
    assert_allclose(st.unfold(x, mode, order), factors[mode] @ st.khatri_rao(others, order).T)
    assert_allclose(
        st.unfold(tensorly.tucker_to_tensor((core, factors)), mode, order),
        factors[mode] @ st.unfold(core, mode, order) @ st.kronecker(others, order).T,
    )


def test_fortran_unfolding_matches_reversed_khatri_rao_product():
    x, (a, b, c) = np.arange(24).reshape(3, 4, 2), (A[:3], B[:4], C[:2])
    unfolded = np.hstack([x[:, :, 0], x[:, :, 1]])
    assert_array_equal(st.unfold(x, 0, "F"), unfolded)
    assert_allclose(st.mttkrp(x, [a, b, c], 0), unfolded @ st.khatri_rao([c, b]))


@pytest.mark.parametrize(
    "shape", [(3, 4), (5, 1, 7), (40, 300, 3), (70, 60, 50), (6, 5, 4, 50), (20000, 4, 5), (2,) * 8]
)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-10), (np.float32, 2e-3)])
def test_mttkrp_equals_the_explicit_product(shape, dtype, tol):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(shape) * (rng.random(shape) < 0.7)).astype(dtype)
    representations = (x, to_sparse_tensor(x, "zero"), *make_layouts(x).values())
    for rank in (1, 11):
        factors = [rng.standard_normal((n, rank)) for n in shape]
        for k in range(len(shape)):
            expected = tensorly.unfold(x, k) @ tensorly.tenalg.khatri_rao(factors, skip_matrix=k)
            for argument in representations:
                result = st.mttkrp(argument, factors, k)
                assert result.dtype == dtype
                assert_allclose(result, expected, atol=tol)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: st.khatri_rao([A, B.T]), ValueError, r"\[3, 5\] columns"),
        (lambda: st.kronecker([A, B[0]]), ValueError, r"matrices\[1\] has shape \(3,\)"),
        (lambda: st.hadamard([A, B]), ValueError, "must all be the same"),
        (lambda: st.outer([]), ValueError, "arrays is empty"),
        (lambda: st.outer([np.ones(10**5)] * 3), MemoryError, "GiB"),
        (lambda: st.mttkrp(np.ones((4, 5, 6)), [A, B], 0), ValueError, "factors has 2 items"),
        (lambda: st.mttkrp(np.ones((4, 5, 6)), [A, C, B], 0), ValueError, r"must be \(5, 3\)"),
        (lambda: st.mttkrp([[1, np.nan]], [None, A[:2]], 0), ValueError, r"nan at index \(0, 1\)"),
    ],
)
def test_rejects_invalid_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
