"""Partial, nonnegative and sparse Tucker fits, and starts without a core."""

import numpy as np
import pytest
import schatten as st
import tensorly as tl
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.factor_samples import compute_observed_error, to_sparse_tensor
from support.samples import make_noisy_tensor
from tensorly.decomposition import partial_tucker


def make_nonnegative_tensor():
    rng = np.random.default_rng(0)
    return st.TuckerModel(
        rng.random((2, 3, 2)) ** 3, [rng.random(s) ** 2 for s in [(14, 2), (12, 3), (10, 2)]]
    ).tensor


@pytest.mark.parametrize(("modes", "ranks"), [([2, 0], [3, 2]), ([1], [4])])
def test_partial_fit_matches_tensorly(modes, ranks):
    data = make_noisy_tensor()
    model = st.tucker(data, ranks, modes=modes, tol=1e-13)
    (core, factors), _ = partial_tucker(data, ranks[::-1], modes[::-1], n_iter_max=200, tol=0)
    assert_allclose(model.tensor, tl.tenalg.multi_mode_dot(core, factors, modes[::-1]), atol=1e-5)
    for k in {0, 1, 2} - set(modes):
        assert_array_equal(model.factors[k], np.eye(data.shape[k]))
    assert st.tucker(data, modes=modes, init=model).n_iter == 1


@pytest.mark.parametrize("phase", [1, 1j])
def test_partial_fit_imputes_and_takes_dim_names(phase):
    x = make_nonnegative_tensor()
    data = xr.DataArray(phase * st.datasets.hide(x, 0.2), dims=list("abc"))
    model = st.tucker(data, {"c": 2, "b": 3}, modes=["b", "c"])
    assert model.ranks == (14, 3, 2)
    assert_allclose(model.tensor, phase * x, atol=1e-6)
    assert st.tucker(phase * x, modes=[1, 2]).ranks == (14, 3, 2)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize(("modes", "ranks"), [(None, (2, 3, 2)), ((1, 2), (3, 2))])
def test_nonnegative_fit_is_as_close_as_unconstrained_fit(modes, ranks, missing_rate):
    data = st.datasets.hide(st.datasets.add_noise(make_nonnegative_tensor(), 0.01), missing_rate)
    model = st.tucker(data, ranks, modes=modes, nonnegative=True)
    assert min(array.min() for array in (model.core, *model.factors)) >= 0
    assert_allclose(np.linalg.norm(model.factors[1], axis=0), 1)
    assert model.relative_error == pytest.approx(compute_observed_error(model.tensor, data))
    assert model.relative_error < 1.05 * st.tucker(data, ranks, modes=modes).relative_error
    restarted = st.tucker(data, modes=modes, nonnegative=True, init=model, max_iter=0)
    assert_allclose(restarted.tensor, model.tensor)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("modes", [(0, 1), (1, 2)])
def test_empty_slice_gets_mean_of_other_slices(modes, nonnegative):
    data = st.datasets.add_noise(make_nonnegative_tensor(), 0.01)
    data[3] = np.nan
    with pytest.warns(st.EmptySliceWarning):
        tensor = st.tucker(data, 2, modes=modes, nonnegative=nonnegative, tol=1e-3).tensor
    assert_allclose(tensor[3], np.delete(tensor, 3, 0).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("value", [0, -1, 1e150, np.float32(3)])
def test_nonnegative_fit_to_constant(value):
    model = st.tucker(np.full((4, 3, 5), value), 2, nonnegative=True)
    assert_allclose(model.tensor, max(value, 0), rtol=1e-4, atol=1e-9)
    assert model.tensor.dtype == (np.float32 if isinstance(value, np.float32) else float)


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("scale_factor", [1, 1e-150])
def test_sparse_fit_matches_dense_fit(absent, scale_factor):
    data = st.datasets.hide(scale_factor * make_noisy_tensor(), 0.3)
    data = np.nan_to_num(data) if absent == "zero" else data
    model, expected = (
        st.tucker(x, (2, 1, 2), tol=1e-13) for x in (to_sparse_tensor(data, absent), data)
    )
    assert_allclose(model.tensor, expected.tensor, atol=1e-4 * scale_factor)
    assert model.relative_error == pytest.approx(expected.relative_error)


def test_huge_sparse_tensor_is_not_densified():
    block = make_nonnegative_tensor()
    coords = 700 * np.argwhere(block)
    model = st.tucker(
        st.SparseTensor(coords, block.ravel(), (15000, 15000, 10000), "zero"), (2, 3, 2)
    )
    assert model.converged
    assert_allclose(model.predict(coords), block.ravel(), atol=1e-9)


@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 7)])
def test_starts_from_factors_without_core(shape):
    x = st.datasets.random_tucker(shape, 2, rms=1)
    factors = st.tucker(x, 2).factors
    assert_allclose(st.tucker(x, 2, init=factors, max_iter=0).tensor, x, atol=1e-12)
    assert_allclose(st.tucker(st.datasets.hide(x, 0.1), init=factors).tensor, x, atol=1e-6)


def test_aligns_labelled_factors():
    x = xr.DataArray(st.datasets.random_tucker((9, 8), 2, rms=1), {"a": range(9), "b": range(8)})
    assert_allclose(
        st.tucker(x[::-1], init=st.tucker(x, 2).factors, max_iter=0).tensor, x[::-1], atol=1e-12
    )
