"""NetCDF's conventions apply on reading and survive writing. netCDF4 is the reference."""

import concurrent.futures

import cftime
import netCDF4
import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from schatten._cli.main import main

SHAPE = (6, 5, 4)
DIMS = ("time", "y", "x")
COUNTS = np.arange(120).reshape(SHAPE)
MISSING_MASK = COUNTS % 7 == 3
PACKING = {"scale_factor": 0.5, "add_offset": 1e5}


def add_variable(group, name, stored, dims=DIMS, **attrs):
    """Write `stored` without applying `attrs`."""
    stored = np.asarray(stored)
    for dim, length in zip(dims, stored.shape, strict=True):
        if dim not in group.dimensions and dim not in getattr(group.parent, "dimensions", ()):
            group.createDimension(dim, length)
    variable = group.createVariable(name, stored.dtype, dims, fill_value=attrs.pop("fill", None))
    variable.set_auto_maskandscale(False)
    variable[...] = stored
    variable.setncatts(attrs)


def write_variable(path, stored, file_format="NETCDF4", **attrs):
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        add_variable(file, "v", stored, **attrs)
    return path


def read_with_netcdf4(path, name="v"):
    with netCDF4.Dataset(path) as file:
        return file[name][...].astype(float).filled(np.nan)


def mark_missing(marker, dtype):
    return np.where(MISSING_MASK, marker, COUNTS).astype(dtype)


CONVENTIONS = {
    "default float fill": (mark_missing(netCDF4.default_fillvals["f4"], "f4"), {}),
    "default integer fill": (mark_missing(-32767, "i2"), {}),
    "default fill of unsigned data": (mark_missing(-32767, "i2"), {"_Unsigned": "true"}),
    "default fill of packed data": (mark_missing(-32767, "i2"), PACKING),
    "fill value": (mark_missing(-999, "f8"), {"fill": -999}),
    "missing values": (mark_missing(-9, "f4"), {"missing_value": np.float32([-9, -8])}),
    "different markers": (mark_missing(-9, "i2"), {"fill": -1, "missing_value": np.int16(-9)}),
    "valid range": (mark_missing(-999, "f8"), {"valid_range": [0.0, 119.0]}),
    "valid minimum": (mark_missing(-1, "i4"), {"valid_min": np.int32(0)}),
    "valid maximum": (mark_missing(200, "f4"), {"valid_max": np.float32(119)}),
    "packed range": (mark_missing(120, "i2"), {"valid_range": np.int16([0, 119]), **PACKING}),
    "float32 packing": (
        mark_missing(120, "i2"),
        {"valid_range": np.int16([0, 119]), "scale_factor": np.float32(0.013)},
    ),
    "negative scale": (mark_missing(120, "i2"), {"valid_max": np.int16(119), "scale_factor": -0.1}),
    "unsigned": (
        (mark_missing(125, "u1") + 130).view("i1"),
        {"_Unsigned": "true", "valid_range": np.uint8([0, 250]).view("i1")},
    ),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize(
    ("name", "file_format"),
    [("x.nc", "NETCDF3_CLASSIC"), ("x.nc", "NETCDF3_64BIT_DATA"), ("x.h5", "NETCDF4")],
)
def test_values_match_netcdf4_after_loading_and_saving(tmp_path, convention, name, file_format):
    stored, attrs = CONVENTIONS[convention]
    path = write_variable(tmp_path / name, stored, file_format, **attrs)
    array = st.load(path)
    assert_array_equal(np.isnan(array), MISSING_MASK)
    assert_allclose(array, read_with_netcdf4(path), rtol=1e-6)
    st.save(path, array, overwrite=True, variable="v")
    assert_array_equal(read_with_netcdf4(path), array)


def test_accepts_valid_range_in_unpacked_units(tmp_path):
    attrs = {"scale_factor": 0.01, "add_offset": 477.65, "valid_range": np.float32([150, 350])}
    array = st.load(write_variable(tmp_path / "x.nc", (COUNTS - 20000).astype("i2"), **attrs))
    assert_allclose(array, 277.65 + 0.01 * COUNTS)


@pytest.mark.parametrize("factor", [1, -1e6])
def test_inherited_packing_and_range_never_alter_new_values(tmp_path, factor):
    stored, attrs = CONVENTIONS["packed range"]
    array = st.load(write_variable(tmp_path / "x.nc", stored, **attrs))
    values = factor * array.fillna(1e5 + 0.123).values
    st.save(tmp_path / "y.nc", values, like=array)
    assert_array_equal(read_with_netcdf4(tmp_path / "y.nc"), values)
    assert ("valid_range" in st.load(tmp_path / "y.nc").attrs) == (factor == 1)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_unchanged_values_keep_their_packing(tmp_path, suffix):
    stored, attrs = mark_missing(-1, "i2"), {"valid_range": np.int16([0, 119]), **PACKING}
    array = st.load(write_variable(tmp_path / "x.nc", stored, fill=-1, **attrs))
    st.save(tmp_path / f"y.{suffix}", array)
    with xr.open_dataset(tmp_path / f"y.{suffix}", decode_cf=False) as saved:
        assert_array_equal(saved["v"].values, stored, strict=True)
        np.testing.assert_equal(saved["v"].attrs, attrs | {"_FillValue": -1})


def test_value_equal_to_inherited_fill_value_stays_observed(tmp_path):
    array = st.load(write_variable(tmp_path / "x.nc", mark_missing(-9, "f8"), fill=-9))
    st.save(tmp_path / "same.nc", array)
    with netCDF4.Dataset(tmp_path / "same.nc") as file:
        assert file["v"]._FillValue == -9
    st.save(tmp_path / "y.nc", array.fillna(-9), like=array)
    assert_array_equal(read_with_netcdf4(tmp_path / "y.nc"), mark_missing(-9, "f8"))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_integer_equal_to_default_fill_value_stays_observed(tmp_path, dtype):
    values = mark_missing(netCDF4.default_fillvals[dtype], dtype)
    st.save(tmp_path / "x.nc", values)
    assert_array_equal(read_with_netcdf4(tmp_path / "x.nc", "tensor"), values)
    assert_array_equal(st.load(tmp_path / "x.nc"), values)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
@pytest.mark.parametrize(
    ("units", "calendar", "expected_second"),
    [
        ("days since 2001-02-28 00:00:00.0", "standard", np.datetime64("2001-03-01")),
        ("days since 2004-02-28", "noleap", cftime.DatetimeNoLeap(2004, 3, 1)),
        ("months since 1960-01-01", "360_day", cftime.Datetime360Day(1960, 2, 1)),
        ("days since 0850-01-01", "standard", cftime.DatetimeGregorian(850, 1, 2)),
        ("months since 1960-01-01", "standard", 1),
        ("years since 1960-01-01", "standard", 1),
    ],
)
def test_time_coordinate_round_trips(tmp_path, suffix, units, calendar, expected_second):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        add_variable(file, "v", COUNTS)
        add_variable(file, "time", np.arange(6.0), ["time"], units=units, calendar=calendar)
    array = st.load(tmp_path / "x.nc")
    assert array.time.values[1] == expected_second
    st.save(tmp_path / f"y.{suffix}", array)
    xr.testing.assert_identical(st.load(tmp_path / f"y.{suffix}"), array)
    with xr.open_dataset(tmp_path / f"y.{suffix}", decode_cf=False) as saved:
        assert saved["time"].attrs == {"units": units, "calendar": calendar}
        assert_array_equal(saved["time"].values, np.arange(6.0), strict=True)


@pytest.fixture
def product_path(tmp_path):
    """Write a variable in a group, with inherited coordinates and auxiliary variables."""
    with netCDF4.Dataset(tmp_path / "product.nc", "w") as file:
        file.setncatts({"title": "Survey", "Conventions": "CF-1.8"})
        time_attrs = {"units": "days since 2000-01-01", "bounds": "time_bounds"}
        add_variable(file, "time", np.arange(6.0), ["time"], **time_attrs)
        add_variable(file, "time_bounds", np.arange(6.0)[:, None] + [0, 1], ["time", "side"])
        add_variable(file, "crs", np.int32(0), [], grid_mapping_name="latitude_longitude")
        add_variable(file, "lat", COUNTS[0] / 2, DIMS[1:], units="degrees_north")
        group = file.createGroup("PRODUCT")
        group.processor = "1.2"
        add_variable(group, "quality", COUNTS.astype("i1"))
        references = {"coordinates": "/lat", "grid_mapping": "crs", "cell_measures": "area: cell"}
        stored = np.where(MISSING_MASK, -32768, 10 * COUNTS).astype("i2")
        attrs = {"fill": -32768, "valid_range": np.int16([0, 1190]), "units": "Pa", **PACKING}
        add_variable(group, "v", stored, ancillary_variables="quality", **references, **attrs)
    return tmp_path / "product.nc"


@pytest.mark.parametrize("variable", [None, "PRODUCT/v", "/PRODUCT/v"])
def test_reads_variable_in_group_with_inherited_coordinates(product_path, variable):
    array = st.load(product_path, variable=variable)
    assert_array_equal(array, read_with_netcdf4(product_path, "PRODUCT/v"))
    assert set(array.coords) == {"time", "lat", "crs"}
    assert st.load(product_path, variable="PRODUCT/quality").dtype == np.int8


def test_command_keeps_observed_values_and_metadata(product_path, tmp_path):
    assert main(["complete", str(product_path), "-o", str(tmp_path / "out.nc")]) == 0
    output = read_with_netcdf4(tmp_path / "out.nc", "PRODUCT/v")
    assert_array_equal(output[~MISSING_MASK], 1e5 + 5 * COUNTS[~MISSING_MASK])
    assert_allclose(output, 1e5 + 5 * COUNTS, atol=10)
    with netCDF4.Dataset(tmp_path / "out.nc", "a") as file:
        group = file["PRODUCT"]
        assert (file.__dict__, group.processor) == (
            {"title": "Survey", "Conventions": "CF-1.8"},
            "1.2",
        )
        assert (group["v"].units, group["v"].coordinates) == ("Pa", "lat")
        assert group[group["v"].grid_mapping].grid_mapping_name == "latitude_longitude"
        assert not {"ancillary_variables", "cell_measures"} & set(group["v"].ncattrs())
        assert group["time"].units == "days since 2000-01-01"
        assert_array_equal(group["time"][:], np.arange(6))
        assert_array_equal(group[group["time"].bounds][:, 1], np.arange(1, 7))


def test_loaded_array_can_be_written_by_xarray(product_path, tmp_path):
    array = st.load(product_path)
    array.to_netcdf(tmp_path / "out.nc", engine="netcdf4")
    assert_array_equal(read_with_netcdf4(tmp_path / "out.nc"), array)


def test_metadata_follow_slicing_and_library_calls(product_path, tmp_path):
    st.save(tmp_path / "out.nc", st.svt(st.load(product_path).fillna(0)[4::-2], 1))
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert (file.title, file["v"].grid_mapping) == ("Survey", "crs")
        assert file["time_bounds"][:].tolist() == [[4, 5], [2, 3], [0, 1]]


def test_reads_variable_with_repeated_dimension(tmp_path):
    array = st.load(write_variable(tmp_path / "x.nc", np.eye(3), dims=["level", "level"]))
    assert array.dims == ("level", "level_1")
    assert_array_equal(array, np.eye(3))


def test_reads_character_coordinates(tmp_path):
    array = xr.DataArray(COUNTS / 2, {"x": ["a", "bb", "ccc", "d"]}, DIMS, "v")
    array.to_netcdf(tmp_path / "x.nc", format="NETCDF3_CLASSIC")
    xr.testing.assert_identical(st.load(tmp_path / "x.nc"), array)


def test_saves_multiindex_and_attributes_without_netcdf_type(tmp_path):
    coords = {"y": range(5), "x": range(4), "time": pd.date_range("2024", periods=6, tz="CET")}
    array = xr.DataArray(COUNTS, coords, DIMS, attrs={"is_raw": True, "run": {"id": 1}})
    st.save(tmp_path / "x.nc", array.stack(pixel=("y", "x")))
    loaded = st.load(tmp_path / "x.nc")
    assert loaded.attrs == {"is_raw": "true", "run": '{"id": 1}'}
    assert loaded.time.values[0] == np.datetime64("2023-12-31T23")
    assert_array_equal(loaded.set_index(pixel=["y", "x"]).unstack(), COUNTS)


def test_rejects_classic_file_without_its_last_value(tmp_path):
    path = write_variable(tmp_path / "x.nc", COUNTS / 2, "NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="truncated"):
        st.load(path)


def test_concurrent_calls_return_their_own_data(tmp_path):
    def round_trip(index):
        st.save(tmp_path / f"{index}.nc", COUNTS + index)
        return int(st.load(tmp_path / f"{index}.nc").min())

    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        assert list(executor.map(round_trip, range(12))) == list(range(12))
