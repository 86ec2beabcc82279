import numpy as np
import pytest
import schatten as st
import tensorly
from support.samples import make_layouts

# These shapes cover every tiling: wide, narrow and packed slabs, and the last mode.
SHAPES = [
    (3, 4),
    (5, 1, 7),
    (40, 300, 3),
    (7, 33, 700),
    (130, 140, 20),
    (6, 5, 4, 50),
    (3000, 4, 5),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-12), (np.float32, 1e-3)])
def test_mode_product_equals_tensordot(shape, dtype, tol):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(dtype)
    for mode, length in enumerate(shape):
        for rows in (1, 9):
            matrix = rng.standard_normal((rows, length))
            expected = np.moveaxis(np.tensordot(matrix, x, (1, mode)), 0, mode)
            for argument in (x, *make_layouts(x).values()):
                result = st.mode_product(argument, matrix, mode)
                assert result.dtype == dtype
                np.testing.assert_allclose(result, expected, atol=tol)


@pytest.mark.parametrize("mode", range(4))
def test_unfold_matches_tensorly_and_fold_inverts_it(mode):
    x = np.random.default_rng(0).standard_normal((2, 3, 4, 5))
    np.testing.assert_array_equal(st.unfold(x, mode), tensorly.unfold(x, mode))
    for order in "CF":
        np.testing.assert_array_equal(st.fold(st.unfold(x, mode, order), mode, x.shape, order), x)


def test_fortran_order_matches_kolda_and_bader():
    x = np.arange(24).reshape(3, 4, 2)
    assert st.unfold(x, 0, "F")[0].tolist() == [0, 2, 4, 6, 1, 3, 5, 7]
    assert st.unfold(x, 1, "F")[0].tolist() == [0, 8, 16, 1, 9, 17]
    assert st.unfold(x, 2, "F")[1].tolist() == [1, 9, 17, 3, 11, 19, 5, 13, 21, 7, 15, 23]


def test_unfolding_of_first_mode_is_view():
    x = np.ones((2, 3, 4))
    assert np.shares_memory(st.unfold(x, 0), x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: st.unfold(x, 3), ValueError, "mode=3 is out of range"),
        (lambda x: st.unfold(x, 1.0), TypeError, "mode=1.0"),
        (lambda x: st.unfold(x, 0, "K"), ValueError, "order='K'"),
        (lambda x: st.mode_product(x, np.ones(2), 1), ValueError, "3 columns"),
        (lambda x: st.unfold(np.ma.masked_equal(x, 1), 0), ValueError, "masked at index"),
        (lambda x: st.fold(x[0], 0, x.shape), ValueError, r"unfolds to \(2, 12\)"),
        (lambda x: st.fold(x[0], 0, (2**40, 2**40)), ValueError, r"2\^63"),
        (lambda x: st.mode_product(x, np.ones((2, 2)), 1), ValueError, "3 columns"),
    ],
)
def test_rejects_invalid_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3, 4)))


@pytest.mark.parametrize("shape", [(130, 67, 101), (3, 700, 301), (64, 32, 256)])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_tiled_products_match_numpy(shape, dtype, tol):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(dtype)
    for mode, length in enumerate(shape):
        unfolding = tensorly.unfold(x, mode).astype(float)
        for matrix in (rng.standard_normal((rows, length)) for rows in (1, 13, 150)):
            if len(matrix) <= 2 * length:
                actual = tensorly.unfold(st.mode_product(x, matrix, mode), mode)
                np.testing.assert_allclose(actual, matrix @ unfolding, atol=tol * length)
        eigenvalues = np.linalg.eigvalsh(unfolding @ unfolding.T)[::-1]
        np.testing.assert_allclose(st.singular_values(x, mode) ** 2, eigenvalues, rtol=1e-10)


def test_hadamard_preserves_operands_and_promotes_dtype():
    a, b = np.full(3, 3, np.float32), np.full(3, 0.1)
    np.testing.assert_array_equal(st.hadamard([a, a, b, a]), a * a * b * a, strict=True)
    assert a.tolist() == [3] * 3
    assert st.hadamard([2.0, 3.0, 4.0]) == 24
