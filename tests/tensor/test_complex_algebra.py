"""The algebra and the spectral functions on complex tensors, against TensorLy and NumPy."""

import numpy as np
import pytest
import schatten as st
import tensorly as tl
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.samples import draw_complex

# The middle mode of the last shape is longer than the others together.
SHAPES = [(9, 7), (40, 37, 33), (4, 3, 1, 700), (3, 300, 4)]


def threshold_with_numpy(x, threshold, mode):
    left, values, right = np.linalg.svd(tl.unfold(x, mode), full_matrices=False)
    return tl.fold((left * np.maximum(values - threshold, 0)) @ right, mode, x.shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_unfoldings_and_mode_products_match_tensorly(shape):
    rng = np.random.default_rng(0)
    x = draw_complex(rng, *shape)
    for mode, length in enumerate(shape):
        assert_array_equal(st.unfold(x, mode), tl.unfold(x, mode), strict=True)
        assert_array_equal(st.fold(tl.unfold(x, mode), mode, shape), x, strict=True)
        matrix = draw_complex(rng, 5, length)
        for a, b in [(x, matrix), (x.real, matrix), (x, matrix.real), (x, matrix[0])]:
            expected = tl.tenalg.mode_dot(a, b, mode)
            assert_allclose(st.mode_product(a, b, mode), expected, atol=1e-11, strict=True)


def test_mode_product_has_precision_of_tensor():
    x = np.ones((2, 3), np.float32)
    assert st.mode_product(x, np.ones((4, 2), complex), 0).dtype == np.complex64


def test_mode_product_aligns_labelled_vector_and_drops_its_dim():
    x = xr.DataArray(
        np.arange(24.0).reshape(2, 3, 4), {"a": [0, 1], "b": list("uvw"), "c": range(4)}
    )
    vector = xr.DataArray([1j, 2, 3], {"b": list("wuv")})
    xr.testing.assert_allclose(st.mode_product(x, vector, "b"), (x * vector).sum("b"))


def test_products_match_tensorly():
    rng = np.random.default_rng(0)
    matrices = [draw_complex(rng, 4, 3), rng.random((2, 3)), draw_complex(rng, 5, 3)]
    assert_allclose(st.kronecker(matrices), tl.tenalg.kronecker(matrices), strict=True)
    assert_allclose(st.khatri_rao(matrices), tl.tenalg.khatri_rao(matrices), strict=True)
    assert_allclose(st.outer(matrices), tl.tenalg.outer(matrices), strict=True)


@pytest.mark.parametrize("dtypes", [("f8", "f8", "c8"), ("c8", "c8", "f8"), ("c8", "f4", "f4")])
def test_hadamard_promotes_like_numpy(dtypes):
    assert st.hadamard([np.ones(2, dtype) for dtype in dtypes]).dtype == np.result_type(*dtypes)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("c16", 1e-9), ("c8", 1e-5)])
def test_spectral_functions_match_numpy(shape, dtype, tolerance):
    x = draw_complex(np.random.default_rng(0), *shape).astype(dtype)
    for mode in range(x.ndim):
        values = np.linalg.svd(tl.unfold(x.astype(complex), mode), compute_uv=False)
        assert_allclose(st.singular_values(x, mode), values, rtol=1e-10, strict=True)
        for p in (1, 2, 3, np.inf):
            assert st.schatten_norm(x, mode, p) == pytest.approx(np.linalg.norm(values, p))
        threshold = 0.99 * np.median(values)
        expected = threshold_with_numpy(x.astype(complex), threshold, mode)
        for route in ("auto", "gram", "truncated", "accurate"):
            result = st.svt(x, threshold, mode, route=route)
            assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(values)


def test_tucker_rank_counts_complex_dimensions():
    rng = np.random.default_rng(0)
    factors = [draw_complex(rng, length, rank) for length, rank in [(9, 2), (8, 3), (30, 4)]]
    assert st.tucker_rank(tl.tucker_to_tensor((draw_complex(rng, 2, 3, 4), factors))) == (2, 3, 4)


def test_thresholder_truncates_from_warm_start():
    rng = np.random.default_rng(0)
    signal = (draw_complex(rng, 300, 4) @ draw_complex(rng, 4, 400)).reshape(300, 20, 20)
    thresholder = st.Thresholder(0)
    for _ in range(3):
        x = signal + 0.01 * draw_complex(rng, *signal.shape)
        assert_allclose(thresholder(x, 5), threshold_with_numpy(x, 5, 0), atol=1e-5)
    assert (thresholder.route, thresholder.rank) == ("truncated", 4)


def test_thresholder_alternates_between_real_and_complex_data():
    rng, thresholder = np.random.default_rng(0), st.Thresholder(0, route="truncated")
    for x in (draw_complex(rng, 6, 50), rng.random((12, 50)), draw_complex(rng, 6, 50)):
        assert_allclose(thresholder(x, 2), threshold_with_numpy(x, 2, 0), atol=1e-4)
