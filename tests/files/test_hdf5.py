"""HDF5 data sets load as arrays with their attribute conventions applied."""

import h5py
import numpy as np
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from schatten._cli.main import main

COUNTS = np.arange(120).reshape(6, 5, 4)
MISSING_MASK = COUNTS % 7 == 3


@pytest.mark.parametrize(
    ("dtype", "marker", "attrs", "scale"),
    [
        ("f4", -9999.9, {"_FillValue": -9999.9}, 1),
        (">i2", -1, {"_FillValue": [-1], "scale_factor": [0.5]}, 0.5),
        ("i2", -1, {"missing_value": np.bytes_("-1"), "scale_factor": np.int16(1000)}, 1000),
        ("u2", 65535, {"valid_range": [0, 119], "missing_value": "n/a"}, 1),
    ],
)
def test_applies_attributes(tmp_path, dtype, marker, attrs, scale):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["grid/v"] = np.where(MISSING_MASK, marker, COUNTS).astype(dtype)
        file["grid/v"].attrs.update(attrs)
    array = st.load(tmp_path / "x.h5")
    assert isinstance(array, np.ndarray)
    assert_array_equal(array, np.where(MISSING_MASK, np.nan, scale * COUNTS))
    st.save(tmp_path / "y.h5", -array)
    assert_array_equal(st.load(tmp_path / "y.h5"), -array)


def test_plain_dataset_has_no_default_fill_value(tmp_path):
    st.save(tmp_path / "x.h5", np.full((2, 2), 65535, "u2"))
    array = st.load(tmp_path / "x.h5")
    assert (type(array), array.dtype, array.min()) == (np.ndarray, np.uint16, 65535)


def test_command_keeps_path_attributes_and_dimension_scales(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.attrs["mission"] = "survey"
        file["grid/v"] = np.where(MISSING_MASK, -1, COUNTS)
        file["grid/v"].attrs.update(_FillValue=-1, units=np.bytes_("K"), coordinates="lat")
        file["grid/lat"], file["grid/time"] = COUNTS[0], np.arange(6) / 2
        file["grid/time"].make_scale()
        file["grid/v"].dims[0].attach_scale(file["grid/time"])
    assert main(["complete", str(tmp_path / "x.h5"), "-o", str(tmp_path / "y.h5")]) == 0
    with h5py.File(tmp_path / "y.h5") as file:
        assert (file.attrs["mission"], dict(file["grid/v"].attrs)["units"]) == ("survey", "K")
        assert_array_equal(file["grid/v"].dims[0][0], np.arange(6) / 2)
        assert_allclose(file["grid/v"], COUNTS, atol=2)


def test_follows_link_by_name(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["raw/frames"], file["data"] = COUNTS, h5py.SoftLink("/raw/frames")
    assert_array_equal(st.load(tmp_path / "x.h5", variable="data"), COUNTS)


def test_netcdf_named_h5_keeps_its_coordinates(tmp_path):
    labelled = xr.DataArray(COUNTS / 2, {"y": np.arange(5) * 10}, ("time", "y", "x"), "v")
    labelled.to_netcdf(tmp_path / "x.h5", engine="netcdf4")
    array = st.load(tmp_path / "x.h5")
    assert array.reshape(6, -1).shape == (6, 20)
    st.save(tmp_path / "y.h5", array[:, 1:], variable="v")
    saved = xr.load_dataarray(tmp_path / "y.h5", engine="netcdf4")
    xr.testing.assert_identical(saved, labelled[:, 1:])
