"""Each entry point either computes with complex data in their precision, or rejects them."""

import numpy as np
import pytest
import xarray as xr
from support.entry_point_adapter import assert_close, get_output
from support.entry_points import parametrize_entry_points
from support.samples import draw_complex


def make_complex_sample(entry_point):
    """Return the real sample with a random phase on each slice, which keeps its ranks."""
    x, rng = entry_point.make_sample(), np.random.default_rng(0)
    for mode, length in enumerate(x.shape):
        phases = np.exp(2j * np.pi * rng.random(length))
        x = x * phases.reshape([-1 if k == mode else 1 for k in range(x.ndim)])
    return x


@parametrize_entry_points(without="complex sklearn")
def test_rejects_complex_data(entry_point):
    with pytest.raises(TypeError, match="complex128"):
        entry_point(np.ones((3, 4), complex))


@parametrize_entry_points("complex")
@pytest.mark.parametrize("shape", [(5, 4), (4, 1, 3), (6, 5, 4), (3, 40, 2)])
def test_returns_exact_result_for_rank_one(entry_point, shape):
    if entry_point.has_trait("denoises") and np.prod(shape) <= 20:
        # The parts have rank 2, which differs from noise only if the modes are longer than that.
        shape = tuple(2 * length - 1 for length in shape)
    rng, x = np.random.default_rng(0), np.ones(())
    for length in shape:
        x = np.multiply.outer(x, draw_complex(rng, length))
    expected = np.asarray(entry_point.compute_expected(x))
    assert_close(entry_point, entry_point.compute_output(x), expected, entry_point.exact_tolerance)


@parametrize_entry_points("complex")
def test_returns_exact_result_for_zeros(entry_point):
    x = np.zeros((4, 3, 5), complex)
    expected = np.asarray(entry_point.compute_expected(x))
    assert_close(entry_point, entry_point.compute_output(x), expected)


@parametrize_entry_points("complex", "float32")
@pytest.mark.parametrize(
    ("dtype", "expected_dtype"),
    [("c8", "c8"), (">c8", "c8"), ("c16", "c16"), (">c16", "c16"), (np.clongdouble, "c16")],
)
def test_keeps_precision(entry_point, dtype, expected_dtype):
    x = make_complex_sample(entry_point)
    output = entry_point.compute_output(x.astype(dtype))
    assert output.dtype == expected_dtype
    tolerance = max(entry_point.tolerance, 1e-3 if expected_dtype == "c8" else 0)
    assert_close(entry_point, output, entry_point.compute_output(x), tolerance)


@parametrize_entry_points("complex")
def test_ignores_layout_and_container(entry_point):
    x = make_complex_sample(entry_point)
    expected = entry_point.compute_output(x)
    for data in (
        np.asfortranarray(x),
        np.ascontiguousarray(x.transpose(1, 2, 0)).transpose(2, 0, 1),
        np.repeat(x, 2, axis=-1)[..., ::2],
        np.ascontiguousarray(x[::-1, :, ::-1])[::-1, :, ::-1],
        np.ma.array(x),
        xr.DataArray(x),
        x.tolist(),
    ):
        assert_close(entry_point, entry_point.compute_output(data), expected)


@parametrize_entry_points("complex")
@pytest.mark.parametrize("scale_factor", [1e-150, 1e150])
def test_scales_with_data(entry_point, scale_factor):
    x = make_complex_sample(entry_point)
    output = entry_point.compute_output(scale_factor * x, scale_factor)
    expected = entry_point.compute_output(x)
    tolerance = max(entry_point.tolerance, 1e-6)
    assert_close(entry_point, output / scale_factor**entry_point.degree, expected, tolerance)


@parametrize_entry_points("complex", without="propagates")
def test_rejects_infinite_imaginary_part(entry_point):
    x = np.ones((3, 4, 5), complex)
    x[1, 2, 3] = complex(1, np.inf)
    with pytest.raises(ValueError, match=r"inf.* at index \(1, 2, 3\)"):
        entry_point(x)


@parametrize_entry_points("complex", "missing", "mask")
def test_treats_entry_as_missing_if_either_part_is_nan(entry_point):
    x = make_complex_sample(entry_point)
    missing_mask = np.random.default_rng(1).random(x.shape) < 0.2
    expected = get_output(entry_point(np.where(missing_mask, np.inf, x), mask=~missing_mask))
    for value in (complex(np.nan, 7), complex(1e30, np.nan)):
        data = np.where(missing_mask, value, x)
        assert_close(entry_point, entry_point.compute_output(data), expected)
    assert_close(
        entry_point, entry_point.compute_output(np.ma.array(x, mask=missing_mask)), expected
    )
