"""Every public call honours the mask and the fill value of any array container."""

import sys
import types

import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.array_stand_ins import (
    AstropyMasked,
    DaskArray,
    PolarsFrame,
    PydataSparse,
    TorchMaskedTensor,
    TorchSparseTensor,
    TorchTensor,
)

SHAPE = (9, 7)
COMPLETE_DATA = st.datasets.add_noise(5 + st.datasets.random_tucker(SHAPE, 1, rms=1), 0.01)
MISSING_MASK = np.add.outer(2 * np.arange(SHAPE[0]), np.arange(SHAPE[1])) % 6 == 1
DATA_WITH_NAN = np.where(MISSING_MASK, np.nan, COMPLETE_DATA)
DATA_WITH_SENTINEL = np.where(MISSING_MASK, -999, COMPLETE_DATA)
RANK_ONE_MODEL = (None, [np.ones((length, 1)) for length in SHAPE])


@pytest.fixture(autouse=True)
def register_stand_in_modules(monkeypatch):
    modules = {
        "torch": {"Tensor": TorchTensor},
        "torch.masked": {"MaskedTensor": TorchMaskedTensor},
        "sparse": {"SparseArray": PydataSparse},
    }
    for name, classes in modules.items():
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**classes))


def make_astropy_masked(array):
    result = array.data.view(AstropyMasked)
    result.mask = array.mask
    return result


def make_arrow_columns(array):
    return [pa.array(column.data, mask=column.mask) for column in array.T]


def make_arrow_table(array):
    return pa.table(make_arrow_columns(array), names=[f"c{k}" for k in range(array.shape[1])])


def make_nullable_frame(array):
    columns = enumerate(array.T)
    return pd.DataFrame({k: pd.Series(pd.array(c.data)).mask(c.mask) for k, c in columns})


def make_netcdf_variable(array):
    dataset = netCDF4.Dataset(f"{id(array)}-{len(OPEN_DATASETS)}.nc", "w", diskless=True)
    OPEN_DATASETS.append(dataset)
    dims = [dataset.createDimension(f"d{k}", length) for k, length in enumerate(array.shape)]
    variable = dataset.createVariable("v", "i2" if array.dtype == bool else array.dtype, dims)
    variable[:] = array.astype(variable.dtype)
    return variable


OPEN_DATASETS = []


@pytest.fixture(autouse=True)
def close_netcdf_datasets():
    yield
    while OPEN_DATASETS:
        OPEN_DATASETS.pop().close()


# Each function converts a masked matrix to a container with the same values and mask.
CONTAINERS = {
    "masked_array": lambda array: array,
    "list_of_rows": list,
    "nested_tuples": lambda array: tuple(tuple(row) for row in array),
    "netcdf_variable": make_netcdf_variable,
    "dask": DaskArray,
    "astropy": make_astropy_masked,
    "torch_masked": TorchMaskedTensor,
    "pandas_nullable": make_nullable_frame,
    "pandas_arrow": lambda array: make_arrow_table(array).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow_table": make_arrow_table,
    "polars": lambda array: PolarsFrame(make_arrow_columns(array)),
}


@pytest.fixture(params=CONTAINERS.values(), ids=CONTAINERS)
def make_masked(request):
    return lambda values, mask=MISSING_MASK: request.param(np.ma.array(values, mask=mask))


def plot_first_image(data):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = st.plot.slices(data, COMPLETE_DATA)
    plt.close(figure)
    return figure.axes[0].images[0].get_array().filled(np.nan)


CALLS_WITH_MISSING_ENTRIES = {
    "solve": lambda x: st.solve(x, "overlapped", 0.1).tensor,
    "path": lambda x: next(st.path(x, "overlapped", [0.1])).tensor,
    "vanishing_point": lambda x: st.vanishing_point(x, "overlapped"),
    "complete": lambda x: st.complete(x, refine=False).tensor,
    "denoise": lambda x: st.denoise(x, refine=False).tensor,
    "robust_pca": lambda x: st.robust_pca(x, refine=False).tensor,
    "cp": lambda x: st.cp(x, 1).tensor,
    "tucker": lambda x: st.tucker(x, 1).tensor,
    "coupled_cp": lambda x: st.coupled_cp([st.DataTerm(x, "ab")], 1).tensor,
    "core_consistency": lambda x: st.core_consistency(x, RANK_ONE_MODEL),
    "CPTransformer": lambda x: st.estimators.CPTransformer(1).fit(x).transform(x),
    "TensorImputer": lambda x: st.estimators.TensorImputer(refine=False).fit_transform(x),
    "plot.slices": plot_first_image,
}
CALLS_WITHOUT_MISSING_ENTRIES = {
    "Prox": lambda x: st.Prox("latent", SHAPE)(x, 1),
    "Thresholder": lambda x: st.Thresholder()(x, 1),
    "Latent": lambda x: st.Latent()(x),
    "Overlapped": lambda x: st.Overlapped()(x),
    "svt": lambda x: st.svt(x, 1),
    "singular_values": st.singular_values,
    "schatten_norm": st.schatten_norm,
    "tucker_rank": st.tucker_rank,
    "unfold": lambda x: st.unfold(x, 0),
    "fold": lambda x: st.fold(x, 0, SHAPE),
    "mode_product": lambda x: st.mode_product(x, np.eye(SHAPE[0]), 0),
    "mode_product-matrix": lambda x: st.mode_product(COMPLETE_DATA, x, 1),
    "mttkrp": lambda x: st.mttkrp(x, RANK_ONE_MODEL[1], 0),
    "kronecker": lambda x: st.kronecker([np.eye(2), x]),
    "khatri_rao": lambda x: st.khatri_rao([COMPLETE_DATA, x]),
    "hadamard": lambda x: st.hadamard([COMPLETE_DATA, x]),
    "outer": lambda x: st.outer([np.ones(2), x]),
    "latent_rank": st.theory.latent_rank,
    "incoherence": lambda x: st.theory.incoherence([COMPLETE_DATA, x]),
    "add_noise": lambda x: st.datasets.add_noise(x, 1),
    "add_outliers": lambda x: st.datasets.add_outliers(x, 0.1, 1),
    "hide": lambda x: st.datasets.hide(x, 0.1),
    "start": lambda x: st.solve(COMPLETE_DATA, "overlapped", 1, start=x).tensor,
}
ALL_CALLS = CALLS_WITH_MISSING_ENTRIES | CALLS_WITHOUT_MISSING_ENTRIES


def parametrize_calls(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


@parametrize_calls(CALLS_WITH_MISSING_ENTRIES)
def test_masked_entries_are_missing(call, make_masked):
    assert_allclose(call(make_masked(DATA_WITH_SENTINEL)), call(DATA_WITH_NAN), rtol=1e-6)


@parametrize_calls(CALLS_WITHOUT_MISSING_ENTRIES)
def test_rejects_masked_entry_but_not_empty_mask(call, make_masked):
    with pytest.raises(ValueError, match=r"is masked at index \(0, 1\)"):
        call(make_masked(DATA_WITH_SENTINEL))
    unmasked = make_masked(COMPLETE_DATA, np.zeros(SHAPE, bool))
    assert_allclose(call(unmasked), call(COMPLETE_DATA), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("name", "value"), [("mask", True), ("entry_weights", 1.0)])
def test_masked_mask_or_weight_excludes_entry(name, value, make_masked):
    argument = make_masked(np.full(SHAPE, value))
    solution = st.solve(DATA_WITH_SENTINEL, "overlapped", 0.1, **{name: argument})
    assert_allclose(solution.tensor, st.solve(DATA_WITH_NAN, "overlapped", 0.1).tensor, rtol=1e-6)


def test_masked_bound_is_unbounded(make_masked):
    solution = st.solve(
        COMPLETE_DATA, "overlapped", 0.1, bounds=(None, make_masked(np.ones(SHAPE)))
    )
    expected_bounds = None, np.where(MISSING_MASK, np.inf, 1)
    expected = st.solve(COMPLETE_DATA, "overlapped", 0.1, bounds=expected_bounds)
    assert_array_equal(solution.tensor, expected.tensor)
    assert solution.tensor.max() > 1


def test_rejects_masked_sigma_and_factor(make_masked):
    with pytest.raises(ValueError, match=r"sigma (is masked|has nan) at index \(0, 1\)"):
        st.denoise(COMPLETE_DATA, sigma=make_masked(np.ones(SHAPE)))
    factors = [make_masked(np.ones(SHAPE)), np.ones((SHAPE[1], SHAPE[1]))]
    with pytest.raises(ValueError, match=r"factors\[0\] is masked at index \(0, 1\)"):
        st.mttkrp(COMPLETE_DATA, factors, 1)
    with pytest.raises(ValueError, match=r"init.* is masked at index \(0, 1\)"):
        st.cp(COMPLETE_DATA, SHAPE[1], init=(None, factors))


def test_rejects_masked_coords(make_masked):
    coords = make_masked(np.array([[0, 1], [2, 3]]), np.array([[False, False], [True, False]]))
    with pytest.raises(ValueError, match=r"coords is masked at index \(1, 0\)"):
        st.SparseTensor(coords, [1, 2], SHAPE)
    for result in (st.cp(COMPLETE_DATA, 1), st.solve(COMPLETE_DATA, "latent", 1)):
        with pytest.raises(ValueError, match=r"coords is masked at index \(1, 0\)"):
            result.predict(coords)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5", ".nc"])
def test_save_writes_masked_entries_as_nan(tmp_path, suffix, make_masked):
    st.save(tmp_path / f"data{suffix}", make_masked(DATA_WITH_SENTINEL))
    assert_array_equal(st.load(tmp_path / f"data{suffix}"), DATA_WITH_NAN)


@pytest.mark.parametrize(
    "values",
    [
        [1.0, np.ma.masked],
        pd.Series([1, None], dtype="Int64"),
        pa.chunked_array([[1], [None, 2]])[:2],
    ],
    ids=["list", "pandas", "arrow"],
)
def test_sparse_tensor_drops_masked_values(values):
    assert st.SparseTensor([[0, 0], [1, 1]], values, SHAPE).coords.tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="not masked"):
        st.SparseTensor([[0, 0], [1, 1]], values, SHAPE, "zero")


def test_rejects_masked_scalars_and_norm_weights():
    with pytest.raises(ValueError, match="lam is masked"):
        st.solve(COMPLETE_DATA, "latent", np.ma.array(1.0, mask=True))
    with pytest.raises(ValueError, match="weights has nan"):
        st.Latent(weights=np.ma.array([1, 2], mask=[False, True]))


def test_rejects_table_with_time_column():
    table = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=2), "value": [1.0, 2.0]})
    with pytest.raises(TypeError, match=r"data mixes the dtypes .*datetime64"):
        st.cp(table, 1)


def make_sparse_frame(array, fill_value):
    return pd.DataFrame(array).astype(pd.SparseDtype(float, fill_value))


SPARSE_CONTAINERS = {
    "pydata": PydataSparse,
    "pydata_in_data_array": lambda array, fill_value: xr.DataArray(PydataSparse(array, fill_value)),
    "pandas": make_sparse_frame,
}


@pytest.mark.parametrize("make_sparse", SPARSE_CONTAINERS.values(), ids=SPARSE_CONTAINERS)
@pytest.mark.parametrize("fill_value", [0.0, 4.0, np.nan])
@pytest.mark.parametrize("name", ["solve", "cp", "tucker", "coupled_cp", "CPTransformer"])
def test_absent_entries_equal_fill_value(name, fill_value, make_sparse):
    dense, call = np.where(MISSING_MASK, fill_value, COMPLETE_DATA), ALL_CALLS[name]
    assert_allclose(call(make_sparse(dense, fill_value)), call(dense), rtol=1e-2)


@pytest.mark.parametrize("make_sparse", SPARSE_CONTAINERS.values(), ids=SPARSE_CONTAINERS)
@pytest.mark.parametrize("fill_value", [0.0, 4.0, np.nan])
def test_save_preserves_fill_value(tmp_path, fill_value, make_sparse):
    dense = np.where(MISSING_MASK, fill_value, COMPLETE_DATA)
    st.save(tmp_path / "data.npy", make_sparse(dense, fill_value))
    assert_array_equal(st.load(tmp_path / "data.npy"), dense)


@pytest.mark.parametrize("name", ["solve", "cp", "tucker", "svt", "mttkrp", "Prox"])
def test_absent_entries_of_torch_sparse_are_zero(name):
    dense, call = np.where(MISSING_MASK, 0, COMPLETE_DATA), ALL_CALLS[name]
    assert_allclose(call(TorchSparseTensor(dense)), call(dense), rtol=1e-2)


def test_stored_nan_among_absent_zeros_is_missing():
    dense = np.where(np.eye(*SHAPE, dtype=bool), 0, DATA_WITH_NAN)
    assert_array_equal(st.cp(PydataSparse(dense, 0), 1).tensor, st.cp(dense, 1).tensor)


def test_foreign_sparse_array_stays_sparse():
    solution = st.solve(xr.DataArray(PydataSparse(DATA_WITH_NAN, np.nan)), "latent", 1)
    assert isinstance(solution, st.SparseSolution)
    assert solution.tensor.dims == ("dim_0", "dim_1")


LBNL_SHAPE = (1605, 4198, 1631, 4209, 868131)  # The product is 4e19, above 2**63.
LBNL_COORDS = [[1604, 4197, 1630, 4208, 868130], [0, 1, 0, 0, 0], [0, 0, 0, 0, 7], [0, 1, 0, 0, 0]]


def test_sparse_shape_beyond_int64_is_sorted_and_saved(tmp_path):
    st.save(tmp_path / "x.npz", st.SparseTensor(LBNL_COORDS, [1, 2, 3, 4], LBNL_SHAPE, "zero"))
    tensor = st.load(tmp_path / "x.npz")
    assert tensor.shape == LBNL_SHAPE
    assert tensor.coords.tolist() == sorted(LBNL_COORDS[:3])
    assert tensor.values.tolist() == [3, 6, 1]
    with pytest.raises(ValueError, match=r"repeats \(0, 1, 0, 0, 0\)"):
        st.SparseTensor(LBNL_COORDS, [1, 2, 3, 4], LBNL_SHAPE)
    with pytest.raises(MemoryError, match="GiB"):
        tensor.to_dense()


@pytest.mark.parametrize("absent", ["missing", "zero"])
@pytest.mark.parametrize(
    "name",
    ["solve", "path", "vanishing_point", "complete", "denoise", "cp", "coupled_cp", "mttkrp"],
)
def test_solvers_reject_sparse_shape_beyond_int64(name, absent):
    with pytest.raises(ValueError, match=r"4.02e\+19 entries.*2\^63"):
        ALL_CALLS[name](st.SparseTensor(LBNL_COORDS[:3], [1, 2, 3], LBNL_SHAPE, absent))


SCALAR_CALLS = {
    "solve": lambda s: (
        st.solve(COMPLETE_DATA, "latent", s(1.0), tol=s(1e-3), max_iter=s(99)).tensor
    ),
    "bounds": lambda s: st.solve(COMPLETE_DATA, "latent", s(1.0), bounds=(s(0), s(5))).tensor,
    "path": lambda s: list(st.path(COMPLETE_DATA, "latent", n_lams=s(2), lam_ratio=s(0.5)))[1].lam,
    "denoise": lambda s: st.denoise(COMPLETE_DATA, sigma=s(0.1), modes=s(0), seed=s(1)).tensor,
    "complete": lambda s: st.complete(DATA_WITH_NAN, ordered=s(0), refine=s(False)).tensor,
    "cp": lambda s: st.cp(COMPLETE_DATA, s(1), nonnegative=s(True), n_threads=s(1)).tensor,
    "cp-rank": lambda s: st.cp(COMPLETE_DATA, s(1)).tensor,
    "tucker": lambda s: st.tucker(COMPLETE_DATA, s(1)).tensor,
    "tucker-list": lambda s: st.tucker(COMPLETE_DATA, [s(1), s(1)], seed=s(1)).tensor,
    "coupled_cp": lambda s: st.coupled_cp([st.DataTerm(COMPLETE_DATA, "ab", s(2.0))], s(1)).tensor,
    "svt": lambda s: st.svt(COMPLETE_DATA, s(1.0), s(1)),
    "fold": lambda s: st.fold(COMPLETE_DATA, s(0), [s(9), s(7)]),
    "Prox": lambda s: st.Prox("latent", SHAPE, tol=s(1e-3))(COMPLETE_DATA, s(1.0)),
    "Thresholder": lambda s: st.Thresholder(s(1), tol=s(1e-3))(COMPLETE_DATA, s(1.0)),
    "Overlapped": lambda s: st.Overlapped(s(2), s(3), [s(1), s(2)])(COMPLETE_DATA),
    "Huber": lambda s: st.solve(COMPLETE_DATA, "latent", 1, loss=st.losses.Huber(s(0.5))).tensor,
    "interval": lambda s: st.complete(DATA_WITH_NAN).interval(s(0.9)),
    "top_k": lambda s: st.cp(COMPLETE_DATA, 1).top_k([s(1), None], s(2)),
    "theory": lambda s: st.theory.lam(SHAPE, s(0.1), c0=s(1)),
    "random_tucker": lambda s: st.datasets.random_tucker(SHAPE, s(1), rms=s(2), seed=s(1)),
    "hide": lambda s: st.datasets.hide(COMPLETE_DATA, s(0.5)),
    "add_outliers": lambda s: st.datasets.add_outliers(COMPLETE_DATA, s(0.5), s(2)),
    "CPTransformer": lambda s: (
        st.estimators.CPTransformer(s(1), sample_mode=s(1), seed=s(1))
        .fit(COMPLETE_DATA)
        .score(COMPLETE_DATA)
    ),
    "TensorDenoiser": lambda s: (
        st.estimators.TensorDenoiser(bounds=(s(0), s(5)))
        .fit(COMPLETE_DATA)
        .transform(DATA_WITH_NAN)
    ),
}


@pytest.mark.parametrize("make_scalar", [np.array, xr.DataArray])
@parametrize_calls(SCALAR_CALLS)
def test_accepts_zero_dimensional_arrays_as_scalars(call, make_scalar):
    assert_array_equal(call(make_scalar), call(lambda scalar: scalar))


@pytest.mark.parametrize(
    ("model_type", "first_part"), [(st.CPModel, np.ones(2)), (st.TuckerModel, np.eye(2))]
)
def test_models_convert_their_factors(model_type, first_part):
    factor = np.array([[1.0, 2], [3, 4]])
    model = model_type(first_part, [xr.DataArray(factor), factor.tolist()])
    assert_array_equal(model.predict([[0, 1]]), [11])
    with pytest.raises(ValueError, match=r"factors\[1\] is masked"):
        model_type(first_part, [factor, np.ma.masked_equal(factor, 4)])


def test_rejects_transposed_labels_where_alignment_is_unavailable():
    matrix = xr.DataArray(np.eye(3), dims=("row", "column"))
    with pytest.raises(ValueError, match="differ in the dim"):
        st.Latent().decompose(matrix, mask=matrix.T > 0)
    with pytest.raises(ValueError, match="differ in the dim"):
        st.theory.incoherence([matrix, matrix.T])
