import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
import pyttb
import schatten as st
import tensorly
import xarray as xr
from schatten._interop.array_api_wrapper import wrap_array_function
from schatten._validation.arrays import as_tensor
from support.samples import make_noisy_tensor
from support.table_samples import make_labelled_array

CALLS = {
    "solve": lambda x: st.solve(x, "latent", 2),
    "path": lambda x: next(st.path(x, "overlapped", [1])),
    "cp": lambda x: st.cp(x, 1),
    "tucker": lambda x: st.tucker(x, 2),
    "denoise": st.denoise,
    "complete": st.complete,
    "robust_pca": st.robust_pca,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_result_has_data_labels_and_plain_values(call):
    data = make_labelled_array(missing_rate=0.1)
    result, plain = call(data), call(data.values)
    xr.testing.assert_identical(result.tensor, data.copy(data=plain.tensor))
    assert isinstance(result, type(plain))
    coords = [[0, 1, 2], [3, 4, 5]]
    np.testing.assert_array_equal(result.predict(coords), plain.predict(coords))
    assert "site, time, depth" in repr(result)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(result)).tensor, result.tensor)


def test_estimate_attributes_are_labelled():
    data = make_labelled_array(missing_rate=0.2)
    estimate = st.complete(data)
    parts = (*estimate.interval(0.9), estimate.unsupported, estimate.solution.tensor)
    assert all(part.dims == data.dims for part in parts)
    assert estimate.to_tucker().factors[1].dims == ("time", "component")


def test_factors_are_labelled_and_unpack_to_plain_arrays():
    data = make_labelled_array()
    model = st.cp(data, 1, nonnegative="depth")
    assert model.factors[2].depth.equals(data.depth)
    assert model.factors[2].min() >= 0
    np.testing.assert_allclose(tensorly.cp_to_tensor(model), model.tensor, atol=1e-12)
    assert st.tucker(data, {"time": 2, "site": 3, "depth": 2}).ranks == (3, 2, 2)


def test_accepts_dim_names_as_modes():
    data = make_labelled_array()
    xr.testing.assert_identical(st.svt(data, 2, "time"), data.copy(data=st.svt(data.values, 2, 1)))
    np.testing.assert_array_equal(st.unfold(data, "depth"), st.unfold(data.values, 2))
    total = st.mode_product(data, np.ones((1, 10)), "time")
    xr.testing.assert_allclose(total.squeeze("time"), data.sum("time"))
    with pytest.raises(ValueError, match=r"mode='day': .* \('site', 'time', 'depth'\)"):
        st.svt(data, 2, "day")


def test_arguments_are_aligned_by_dim_and_label():
    data = make_labelled_array()
    mask, upper = data > -1, data.max(["site", "depth"]) / 2
    expected = st.solve(
        data.values, "overlapped", 1, mask=mask.values, bounds=(None, upper.values[:, None])
    )
    shuffled = mask.transpose("depth", "site", "time").isel(site=slice(None, None, -1))
    actual = st.solve(data, "overlapped", 1, mask=shuffled, bounds=(None, upper))
    np.testing.assert_array_equal(actual.tensor, expected.tensor)
    with pytest.raises(ValueError, match="mask lacks some of the data's labels along 'site'"):
        st.solve(data, "overlapped", 1, mask=mask[1:])


def test_labelled_solution_is_warm_start():
    first = st.solve(make_labelled_array(missing_rate=0.2), "overlapped", 1, certificate=True)
    assert (
        st.solve(make_labelled_array(missing_rate=0.2), "overlapped", 1, start=first).n_iter
        < first.n_iter
    )


def test_ordered_modes_use_coordinate_spacing():
    get_ordered = wrap_array_function(lambda data, ordered=None: ordered, labels_result=False)
    data = make_labelled_array()
    assert get_ordered(data) is None
    np.testing.assert_array_equal(get_ordered(data, "depth")[2], data.depth)
    uneven = data.isel(time=[0, 1, 5])
    np.testing.assert_array_equal(get_ordered(uneven)[1], [0, 3600, 5 * 3600])
    assert not get_ordered(uneven, ())


def test_preserves_time_zone_coordinate():
    data = make_labelled_array().assign_coords(
        time=pd.date_range("2024-03-31", periods=10, tz="Europe/Oslo")
    )
    assert st.complete(data).tensor.time.equals(data.time)


def test_result_is_accepted_as_data():
    model = st.tucker(make_labelled_array(), 2)
    xr.testing.assert_identical(st.svt(model, 1, "time"), st.svt(model.tensor, 1, "time"))
    assert np.asarray(model, np.float32).dtype == np.float32


def test_accepts_pyttb_tensors_and_models():
    tensor = pyttb.tensor(np.asfortranarray(make_noisy_tensor()))
    assert np.shares_memory(as_tensor(tensor, "data"), tensor.data)
    model = st.cp(tensor, 1)
    assert model.relative_error == pytest.approx(st.cp(make_noisy_tensor(), 1).relative_error)
    sparse = st.cp(tensor.to_sptensor(), 1)
    assert sparse.relative_error == pytest.approx(model.relative_error, rel=1e-4)
    start = pyttb.ktensor(model.factors, model.weights)
    assert st.cp(tensor, 1, init=start).n_iter < model.n_iter


class Tensor:
    """The subset of the protocol of torch.Tensor that the package uses."""

    dtype, layout = "torch.float64", "torch.strided"

    def __init__(self, array, device="cpu", requires_grad=True):
        self.array, self.requires_grad = array, requires_grad
        self.device = types.SimpleNamespace(type=device)

    def detach(self):
        return Tensor(self.array, self.device.type, requires_grad=False)

    def numpy(self):
        assert not self.requires_grad
        return self.array


def test_accepts_torch_protocol(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor))
    x = make_noisy_tensor()
    assert as_tensor(Tensor(x), "data") is x
    np.testing.assert_array_equal(st.svt(Tensor(x), 1), st.svt(x, 1))
    with pytest.raises(TypeError, match=r"pass x\.cpu\(\)"):
        st.svt(Tensor(x, "cuda"), 1)


def test_accepts_jax_protocol(monkeypatch):
    x = make_noisy_tensor().astype(np.float32)

    class Array:
        dtype = x.dtype

        def __array__(self, dtype=None, copy=None):
            return x

    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(Array=Array))
    assert as_tensor(Array(), "data") is x
    assert st.svt(Array(), 1).dtype == np.float32
