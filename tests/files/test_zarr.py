"""Zarr stores, compared with zarr and xarray."""

import shutil

import numpy as np
import pandas as pd
import pytest
import schatten as st
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from schatten._cli.main import main

COUNTS = np.arange(120).reshape(6, 5, 4)
LABELLED = xr.DataArray(
    np.where(COUNTS % 7 == 3, np.nan, COUNTS),
    {"time": pd.date_range("2024", periods=6), "site": list("abcde")},
    ("time", "site", "depth"),
    "heat",
    {"units": "K"},
)


@pytest.mark.parametrize("version", [2, 3])
def test_reads_plain_array_without_masking_its_fill_value(tmp_path, version):
    zarr.create_array(tmp_path / "x.zarr", data=COUNTS, chunks=(2, 5, 4), zarr_format=version)
    assert_array_equal(st.load(tmp_path / "x.zarr"), COUNTS, strict=True)


@pytest.mark.parametrize("version", [2, 3])
def test_reads_packed_xarray_group(tmp_path, version):
    encoding = {"heat": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    labelled = LABELLED.drop_vars("site")
    options = {"zarr_format": version, "consolidated": False, "encoding": encoding}
    labelled.to_zarr(tmp_path / "x.zarr", group="run", **options)
    xr.testing.assert_identical(st.load(tmp_path / "x.zarr"), labelled)


@pytest.mark.parametrize("base_directory", [".", "x.zarr"])
def test_reads_archive_of_directory(tmp_path, base_directory):
    st.save(tmp_path / "x.zarr", LABELLED)
    root = tmp_path / "x.zarr" if base_directory == "." else tmp_path
    shutil.make_archive(tmp_path / "y.zarr", "zip", root, base_directory)
    xr.testing.assert_identical(st.load(tmp_path / "y.zarr.zip"), LABELLED)


def test_selects_among_plain_arrays_and_skips_overviews(tmp_path):
    pyramid = {"datasets": [{"path": "0"}, {"path": "1"}]}
    group = zarr.create_group(tmp_path / "x.zarr", attributes={"ome": {"multiscales": [pyramid]}})
    group.create_array("0", data=COUNTS, dimension_names=list("zyx"))
    group.create_array("1", data=COUNTS[::2], dimension_names=list("zyx"))
    assert_array_equal(st.load(tmp_path / "x.zarr"), COUNTS)
    assert_array_equal(st.load(tmp_path / "x.zarr", variable="1"), COUNTS[::2])


def test_plain_array_keeps_its_attributes(tmp_path):
    attributes = {"_FillValue": 0, "scale_factor": 2, "run": {"id": 1}}
    zarr.create_array(tmp_path / "x.zarr", data=COUNTS, attributes=attributes)
    st.save(tmp_path / "y.zarr", st.load(tmp_path / "x.zarr"))
    saved = zarr.open_array(tmp_path / "y.zarr")
    assert dict(saved.attrs) == {"run": {"id": 1}}
    assert_array_equal(saved[...], np.where(COUNTS, 2 * COUNTS, np.nan))


def test_command_output_opens_in_xarray(tmp_path):
    st.save(tmp_path / "x.zarr.zip", LABELLED)
    assert main(["complete", str(tmp_path / "x.zarr.zip"), "-o", str(tmp_path / "y.zarr")]) == 0
    output = xr.open_zarr(tmp_path / "y.zarr", chunks=None)["heat"]
    xr.testing.assert_identical(output.where(LABELLED.notnull()), LABELLED)
    assert_allclose(output, COUNTS, atol=2)


def test_overwrite_replaces_a_store_but_no_other_directory(tmp_path):
    st.save(tmp_path / "x.zarr", LABELLED)
    with pytest.raises(FileExistsError):
        st.save(tmp_path / "x.zarr", COUNTS)
    st.save(tmp_path / "x.zarr", COUNTS, overwrite=True)
    assert_array_equal(st.load(tmp_path / "x.zarr"), COUNTS)
    assert not (tmp_path / "x.zarr/heat").exists()
    (tmp_path / "notes.zarr").mkdir()
    with pytest.raises(IsADirectoryError):
        st.save(tmp_path / "notes.zarr", COUNTS, overwrite=True)
