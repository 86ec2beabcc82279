"""Complex arrays and models in the formats that store them, and their rejection by the others."""

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import schatten as st
import scipy.io
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from schatten._cli.main import main
from schatten._io.registry import FORMAT_SUFFIXES, READ_ONLY_SUFFIXES, stores_complex
from support.samples import draw_complex

COMPLEX_SUFFIXES = [
    ".npy",
    ".npz",
    ".mat",
    ".h5",
    ".nc",
    ".zarr",
    ".nii",
    ".nii.gz",
    ".hdr",
    ".tif",
]
DATA = draw_complex(np.random.default_rng(0), 6, 5, 4)
DATA[1, 2, 3] = np.nan


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("suffix", COMPLEX_SUFFIXES)
def test_round_trips_array(tmp_path, suffix, dtype):
    path, x = tmp_path / f"x{suffix}", np.asfortranarray(DATA, dtype)
    st.save(path, x)
    assert stores_complex(path)
    assert_array_equal(np.asarray(st.load(path)), x, strict=True)


@pytest.mark.parametrize("suffix", [".npz", ".nc", ".zarr"])
def test_round_trips_labelled_array(tmp_path, suffix):
    x = xr.DataArray(DATA, {"a": range(6), "b": list("vwxyz"), "c": range(4)}, attrs={"units": "V"})
    st.save(tmp_path / f"x{suffix}", x)
    loaded = st.load(tmp_path / f"x{suffix}")
    xr.testing.assert_equal(loaded, x)
    assert loaded.attrs["units"] == "V"


@pytest.mark.parametrize("suffix", COMPLEX_SUFFIXES)
def test_saves_masked_entries_as_nan_and_applies_markers(tmp_path, suffix):
    x = np.ma.masked_invalid(DATA)
    x[0, 0, 0], x[0, 0, 1] = -999, -999 + 1j
    st.save(tmp_path / f"x{suffix}", x)
    missing_mask = np.isnan(np.asarray(st.load(tmp_path / f"x{suffix}", missing=-999)))
    assert np.argwhere(missing_mask).tolist() == [[0, 0, 0], [1, 2, 3]]


def test_refusing_formats_overwrite_nothing(tmp_path):
    suffixes = {s for group in FORMAT_SUFFIXES.values() for s in group} - {*READ_ONLY_SUFFIXES}
    paths = [path for s in suffixes if not stores_complex(path := tmp_path / f"x{s}")]
    assert len(paths) > 10
    for path in paths:
        path.write_bytes(b"earlier contents")
        with pytest.raises(TypeError, match="complex128"):
            st.save(path, DATA[0], overwrite=True)
        assert path.read_bytes() == b"earlier contents"
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_rejects_pixel_type(tmp_path):
    with pytest.raises(TypeError, match="complex128"):
        st.save(tmp_path / "x.tif", DATA, pixel_type=np.uint8)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_writes_matlab_7_3_compound_type(tmp_path, dtype):
    x = DATA.astype(dtype)[:, ::2]
    st.save(tmp_path / "x.mat", x, mat_version="7.3")
    with h5py.File(tmp_path / "x.mat") as file:
        assert_array_equal(file["tensor"]["imag"], x.imag.T, strict=True)
    assert_array_equal(st.load(tmp_path / "x.mat"), x, strict=True)


def test_reads_files_of_other_libraries(tmp_path):
    scipy.io.savemat(tmp_path / "nested.mat", {"run": {"frames": DATA}})
    nibabel.Nifti1Image(DATA, np.eye(4)).to_filename(tmp_path / "x.nii")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["kspace"] = DATA.view([("real", float), ("imag", float)])
    with netCDF4.Dataset(tmp_path / "x.nc", "w", auto_complex=True) as file:
        dims = [file.createDimension(name, n) for name, n in zip("abc", DATA.shape, strict=True)]
        file.createVariable("signal", complex, dims)[:] = DATA
    for path in tmp_path.iterdir():
        assert_array_equal(np.asarray(st.load(path)), DATA, strict=True)


def test_keeps_geotiff_nodata(tmp_path):
    x = np.nan_to_num(DATA[:, :, 3]).astype("c8")
    tifffile.imwrite(tmp_path / "in.tif", x, extratags=[(42113, "s", 0, "0", True)])
    loaded = st.load(tmp_path / "in.tif")
    assert np.argwhere(np.isnan(np.asarray(loaded))).tolist() == [[1, 2]]
    st.save(tmp_path / "out.tif", loaded)
    assert_array_equal(tifffile.imread(tmp_path / "out.tif"), x, strict=True)


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".zarr", ".nii", ".tif"])
def test_keeps_imaginary_parts_with_metadata_of_integer_file(tmp_path, suffix):
    labelled = xr.DataArray(np.ones(DATA.shape, "i2"), dims=list("abc"), attrs={"valid_min": 0})
    st.save(tmp_path / f"in{suffix}", labelled)
    st.save(tmp_path / f"out{suffix}", DATA, like=st.load(tmp_path / f"in{suffix}"))
    assert_array_equal(np.asarray(st.load(tmp_path / f"out{suffix}")), DATA, strict=True)


@pytest.mark.parametrize("fit", [st.cp, st.tucker])
def test_round_trips_model(tmp_path, fit):
    model = fit(DATA, 2, tol=1e-3)
    st.save(tmp_path / "model.npz", model)
    assert_array_equal(st.load(tmp_path / "model.npz").tensor, model.tensor, strict=True)
    st.save(tmp_path / "model.mat", model)
    assert_array_equal(type(model)(*st.load(tmp_path / "model.mat")).tensor, model.tensor)


def test_command_fits_complex_data_and_checks_outputs_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    st.save("in.mat", DATA)
    assert main(["tucker", "in.mat", "--ranks", "2,2,2", "-o", "out.nii"]) == 0
    assert_array_equal(np.asarray(st.load("out.nii")), st.tucker(st.load("in.mat"), 2).tensor)
    assert main(["info", "out.nii"]) == 0
    assert "complex128" in capsys.readouterr().out
    for outputs, cause in [("-o a.csv", "only real numbers"), ("-o a.npy --plot a.png", "--plot")]:
        assert main(f"tucker in.mat {outputs}".split()) == 1
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("a.*"))
