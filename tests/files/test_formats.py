"""Behaviour that all array formats share."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from support.samples import make_noisy_tensor
from support.table_samples import make_labelled_array

ARRAY_SUFFIXES = [
    "npy",
    "npz",
    "mat",
    "h5",
    "nc",
    "zarr",
    "zarr.zip",
    "nii",
    "nii.gz",
    "tif",
    "NPY",
]


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint16"])
@pytest.mark.parametrize("suffix", ARRAY_SUFFIXES)
def test_array_round_trips(tmp_path, suffix, dtype):
    x = (make_noisy_tensor(missing_rate=0.1 * ("float" in dtype)) * 9 + 99).astype(dtype)
    st.save(tmp_path / f"x.{suffix}", x)
    np.testing.assert_array_equal(np.asarray(st.load(tmp_path / f"x.{suffix}")), x, strict=True)
    assert [path.name for path in tmp_path.iterdir()] == [f"x.{suffix}"]


@pytest.mark.parametrize("suffix", ARRAY_SUFFIXES)
def test_no_dtype_loses_precision(tmp_path, suffix):
    arrays = [np.eye(2, dtype=bool), np.float16([[0.1, 2], [3, 4]]), np.eye(2, dtype=">f8") / 3]
    for array in [*arrays, np.array([[2**62 + 1, -3], [1, 2]])]:
        st.save(tmp_path / f"x.{suffix}", array, overwrite=True)
        assert np.asarray(st.load(tmp_path / f"x.{suffix}")).tolist() == array.tolist()


def test_npy_is_mapped_and_never_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", make_noisy_tensor())
    assert isinstance(st.load(tmp_path / "x.npy"), np.memmap)
    np.save(tmp_path / "objects.npy", np.array([[{}, {}]]))
    with pytest.raises(ValueError, match="dtype object"):
        st.load(tmp_path / "objects.npy")


def test_several_arrays_require_variable(tmp_path):
    np.savez(tmp_path / "one.npz", x=make_noisy_tensor(), axis=np.arange(12))
    assert st.load(tmp_path / "one.npz").shape == (12, 10, 8)
    np.savez(tmp_path / "two.npz", x=make_noisy_tensor(), y=np.eye(3))
    with pytest.raises(ValueError, match=r"set variable to one of: x \(12, 10, 8\), y \(3, 3\)"):
        st.load(tmp_path / "two.npz")
    assert st.load(tmp_path / "two.npz", variable="y").shape == (3, 3)


def test_markers_and_masks_become_nan(tmp_path):
    st.save(tmp_path / "x.npy", np.array([[0, 1], [9, 3]], np.uint8))
    expected = [[np.nan, 1], [np.nan, 3]]
    np.testing.assert_array_equal(st.load(tmp_path / "x.npy", missing=[0, 9]), expected)
    st.save(tmp_path / "masked.npy", np.ma.masked_equal([[0, 1], [0, 3]], 0))
    np.testing.assert_array_equal(st.load(tmp_path / "masked.npy"), expected)


def test_rejects_inapplicable_option_and_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"keys=\['a'\] does not apply"):
        st.load(tmp_path / "x.npy", keys=["a"])
    with pytest.raises(ValueError, match=r"must end in one of \.npy"):
        st.save(tmp_path / "x.docx", make_noisy_tensor())


@pytest.mark.parametrize("suffix", ["nc", "npz", "zarr"])
def test_labels_round_trip(tmp_path, suffix):
    st.save(tmp_path / f"x.{suffix}", make_labelled_array(missing_rate=0.1))
    xr.testing.assert_identical(
        st.load(tmp_path / f"x.{suffix}"), make_labelled_array(missing_rate=0.1)
    )


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_long_table_round_trips(tmp_path, suffix):
    data = make_labelled_array(missing_rate=0.1).drop_vars("height")
    st.save(tmp_path / f"x.{suffix}", data)
    xr.testing.assert_equal(st.load(tmp_path / f"x.{suffix}", keys=data.dims, values="heat"), data)


def test_missing_marker_removes_sparse_entries(tmp_path):
    (tmp_path / "x.tns").write_text("1 1 1 2.5\n2 15000 3 -1\n")
    assert st.load(tmp_path / "x.tns", absent="missing", missing=-1).values.tolist() == [2.5]


@pytest.mark.parametrize("suffix", ["tns", "tns.gz"])
def test_frostt_keeps_missing_entries_and_empty_slices(tmp_path, suffix):
    x = make_noisy_tensor(missing_rate=0.5)
    x[-1] = np.nan
    st.save(tmp_path / f"x.{suffix}", x)
    np.testing.assert_array_equal(st.load(tmp_path / f"x.{suffix}").to_dense(), x)


def test_parquet_keys_may_be_an_index(tmp_path):
    table = pd.DataFrame({"A": ["007", "NA"], "b": [1, 2], "v": [-1, 5]}).set_index("A")
    table.to_parquet(tmp_path / "x.parquet")
    array = st.load(tmp_path / "x.parquet", keys=["a", "b"], values="v", missing=-1)
    assert array.count() == 1
    assert array.sel(a="NA", b=2) == 5


def test_like_must_be_an_array_of_the_same_shape(tmp_path):
    with pytest.raises(ValueError, match=r"like has shape \(12, 10, 8\)"):
        st.save(tmp_path / "x.nc", np.eye(2), like=make_labelled_array())
    with pytest.raises(TypeError, match="like has type str"):
        st.save(tmp_path / "x.nc", np.eye(2), like="input.nc")


def test_command_imports_no_optional_package_for_numpy_files(tmp_path):
    np.save(tmp_path / "in.npy", make_noisy_tensor())
    script = (
        "import sys; from schatten._cli.main import main;"
        "assert main('tucker in.npy -o out.mat'.split()) == 0;"
        "assert not sys.modules.keys() & {'pandas', 'xarray', 'h5py', 'netCDF4', 'zarr', 'PIL'}"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
