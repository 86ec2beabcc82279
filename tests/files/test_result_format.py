import dataclasses
import datetime
import decimal
import json
import subprocess
import sys
import zoneinfo
from collections.abc import Sequence
from pathlib import Path

import cftime
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import schatten as st
import xarray as xr
from support.samples import make_noisy_tensor
from support.table_samples import make_labelled_array

RESULTS = {
    "latent": lambda x: st.solve(x, st.Latent(weights=[1, 2, np.inf]), 2, certificate=True),
    "overlapped": lambda x: st.solve(x, "overlapped", 1),
    "cp": lambda x: st.cp(x, 1),
    "tucker": lambda x: st.tucker(x, 2),
    "coupled": lambda x: st.coupled_cp([st.DataTerm(x, ("a", "b", "c"))], 1),
    "sparse": lambda x: st.SparseTensor([[0, 1, 2]], [3.0], x.shape),
    "denoise": st.denoise,
    "complete": st.complete,
    "robust_pca": st.robust_pca,
}


def read_version(path):
    with np.load(path, allow_pickle=False) as archive:
        return json.loads(archive["__schatten__"].item())["version"]


def assert_fields_equal(actual, expected):
    if dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected)
        for field in dataclasses.fields(expected):
            assert_fields_equal(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, Sequence) and not isinstance(expected, str):
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(actual, expected, strict=True):
            assert_fields_equal(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("make_result", RESULTS.values(), ids=RESULTS)
def test_round_trip_preserves_fields(tmp_path, make_result):
    result = make_result(make_noisy_tensor(missing_rate=0.1).astype(np.float32))
    st.save(tmp_path / "result.npz", result)
    assert_fields_equal(st.load(tmp_path / "result.npz"), result)
    with np.load(tmp_path / "result.npz", allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)
    assert read_version(tmp_path / "result.npz") == 1


def test_round_trip_preserves_labels(tmp_path):
    data = make_labelled_array(missing_rate=0.1)
    estimate = st.complete(data.assign_coords(site=data.site.astype(object)))
    st.save(tmp_path / "result.npz", estimate)
    loaded = st.load(tmp_path / "result.npz")
    xr.testing.assert_identical(loaded.tensor, estimate.tensor)
    xr.testing.assert_identical(loaded.interval(0.9)[0], estimate.interval(0.9)[0])
    np.testing.assert_array_equal(np.load(tmp_path / "result.npz")["tensor"], estimate.tensor)
    assert read_version(tmp_path / "result.npz") == 1


def test_loads_version_1_file():
    """The file contains solve(diag(5, 2), "latent", 3, certificate=True), with labels."""
    solution = st.load(Path(__file__).with_name("version-1.npz"))
    assert isinstance(solution, st.Solution)
    assert (solution.norm, solution.lam, solution.converged) == (st.Latent(), 3, True)
    assert solution.objective == pytest.approx(12.5)
    assert solution.tensor.sel(row="a", column=10) == pytest.approx(2)
    np.testing.assert_allclose(solution.certificate.point, [[3, 0], [0, 2]], atol=1e-6)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"version": 3, "written_by": "schatten 9"}, "format version 3, from schatten 9"),
        ({"version": 1, "value": {"class": "Popen", "fields": {}}}, "unknown entry.*Popen"),
        ({"version": 2, "value": {"type": "eval", "arguments": ["1"]}}, "unknown entry.*eval"),
    ],
)
def test_rejects_unknown_version_class_or_type(tmp_path, manifest, message):
    np.savez(tmp_path / "result.npz", __schatten__=json.dumps(manifest).encode())
    with pytest.raises(ValueError, match=message):
        st.load(tmp_path / "result.npz")


def test_rejects_result_in_array_format(tmp_path):
    with pytest.raises(TypeError, match=r"only \.npz stores a full Solution"):
        st.save(tmp_path / "result.npy", st.solve(make_labelled_array(), "latent", 1))
    assert not list(tmp_path.iterdir())


ZONED_TIMES = pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Berlin")
COORDINATES = {
    "time_zone": ZONED_TIMES,
    "fixed_offset": ZONED_TIMES.tz_convert("+05:30").as_unit("ns"),
    "timedelta": pd.to_timedelta([1, None, 3], unit="ns"),
    "period": pd.period_range("2024", periods=3, freq="Q-NOV"),
    "interval": pd.interval_range(0.0, 3.0, closed="left"),
    "time_interval": pd.IntervalIndex.from_arrays(ZONED_TIMES, ZONED_TIMES.shift(1)),
    "categorical": pd.CategoricalIndex(["b", None, "a"], ["c", "b", "a"], ordered=True),
    "binned": pd.cut([1, 5, 9], 3),
    "nullable_integer": pd.array([1, None, 2**60 + 1], "Int64"),
    "nullable_boolean": pd.array([True, None, False], "boolean"),
    "nullable_string": pd.Index(["a", None, "c"], "string"),
    "arrow_string": pd.array(["a", None, "c"], pd.ArrowDtype(pa.string())),
    "str": pd.Index(["a", None, "c"]),
    "numpy_string": np.array(["a", "bb", "c"], np.dtypes.StringDType()),
    "bytes": np.array([b"a", b"\xff", b"c"]),
    "bytes_objects": np.array([b"a", b"\xff\0", b""], object),
    "date": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    "time": [datetime.time(hour, 30) for hour in (1, 2, 3)],
    "decimal": [decimal.Decimal(text) for text in ("0.10", "0.2", "1E+3")],
    "mixed": np.array([1, "a", pd.NA], object),
    "cftime_base_class": [cftime.datetime(2001, 2, d, calendar="360_day") for d in (28, 29, 30)],
    **{
        calendar: xr.date_range("0001-02-27", periods=3, calendar=calendar, use_cftime=True)
        for calendar in ("noleap", "360_day", "all_leap", "julian", "proleptic_gregorian")
    },
}


def assert_arrays_identical(actual, expected):
    """Compare coordinates with pandas, because xarray treats `pd.NA` as unequal to itself."""
    xr.testing.assert_identical(actual.variable, expected.variable)
    assert (actual.name, list(actual.coords)) == (expected.name, list(expected.coords))
    for name, coord in expected.coords.variables.items():
        actual_coord = actual.coords.variables[name]
        assert (actual_coord.dims, actual_coord.attrs) == (coord.dims, coord.attrs)
        assert actual_coord.dtype == coord.dtype
        if coord.ndim == 1:
            pd.testing.assert_index_equal(
                actual_coord.to_index(), coord.to_index(), check_freq=False
            )
        else:
            xr.testing.assert_identical(actual_coord, coord)
    assert set(actual.indexes) == set(expected.indexes)


def assert_round_trip_identical(array, directory):
    """Save and load `array` and a labelled result of it, and return the loaded array."""
    model = st.tucker(array, 1)
    st.save(directory / "model.npz", model, overwrite=True)
    assert_arrays_identical(st.load(directory / "model.npz").tensor, model.tensor)
    st.save(directory / "array.npz", array, overwrite=True)
    loaded = st.load(directory / "array.npz")
    assert_arrays_identical(loaded, array)
    return loaded


@pytest.mark.parametrize("labels", COORDINATES.values(), ids=COORDINATES)
def test_round_trip_preserves_coordinate_type(tmp_path, labels):
    coords = {"x": ("x", labels, {"axis": "X"}), "auxiliary": ("y", labels)}
    assert_round_trip_identical(xr.DataArray(np.ones((3, 3)), coords, ("x", "y")), tmp_path)


@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")  # Raised within xarray.
@pytest.mark.parametrize("name", ["time_zone", "period", "binned", "noleap", "date", "bytes"])
def test_round_trip_preserves_multi_index_and_scalar_coordinates(tmp_path, name):
    coords = {"a": COORDINATES[name], "b": ("b", ["z", "y"], {"long_name": "B"})}
    array = xr.DataArray(np.ones((3, 2, 2, 2)), coords, ("a", "b", "c", "d"))
    stacked = array.stack(pair=("a", "b"))
    loaded = assert_round_trip_identical(stacked, tmp_path)
    xr.testing.assert_equal(
        loaded.unstack().coords.to_dataset(), stacked.unstack().coords.to_dataset()
    )
    assert_round_trip_identical(stacked.isel(pair=3), tmp_path)


def test_round_trip_preserves_indexes_and_matrix_coordinates(tmp_path):
    coords = {
        "x": [1, 2],
        "station": ("y", ["a", "b", "c"]),
        "latitude": (("x", "y"), np.arange(6.0).reshape(2, 3)),
        "latitude/1": ((), 7.0),
        5: ("x", [3, 4]),
    }
    array = xr.DataArray(np.ones((2, 3)), coords, ("x", "y"), name=("heat", 1))
    assert_round_trip_identical(array.drop_indexes("x").set_xindex("station"), tmp_path)


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.int16(-32768),
        np.datetime64("2024-01-01", "D"),
        np.bytes_(b"a"),
        np.arange(4, dtype="u1").reshape(2, 2),
        np.ma.array([1, 2], mask=[True, False]),
        b"\xff\0",
        1 + 2j,
        {1: "a", (2, 3): [None, float("inf")]},
        {1},
        datetime.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"), fold=1),
        datetime.datetime(2024, 1, 1),
        datetime.timedelta(1, 2, 3),
        ZONED_TIMES[2],
        pd.Timestamp("2024-01-01 00:00:00.000000001"),
        pd.Timedelta(1),
        pd.NaT,
    ],
    ids=lambda value: type(value).__name__,
)
def test_round_trip_preserves_attribute(tmp_path, value):
    st.save(tmp_path / "x.npz", xr.DataArray(np.ones((2, 2)), attrs={"key": value}))
    loaded = st.load(tmp_path / "x.npz").attrs["key"]
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))
    assert read_version(tmp_path / "x.npz") == (1 if type(value) is np.ndarray else 2)


def test_new_process_loads_extension_dtypes(tmp_path):
    """Arrow knows the extension types of pandas only in a process that has registered them."""
    coords = {"x": COORDINATES["period"], "y": COORDINATES["interval"]}
    st.save(tmp_path / "x.npz", xr.DataArray(np.ones((3, 3)), coords))
    script = "import schatten, sys; x = schatten.load(sys.argv[1]); print(x.x.dtype, x.y.dtype)"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "x.npz"], text=True)
    assert output.strip() == "period[Q-NOV] interval[float64, left]"


def test_rejects_attribute_of_unknown_type(tmp_path):
    with pytest.raises(TypeError, match="labels/attrs/key has type object, which cannot be saved"):
        st.save(tmp_path / "x.npz", xr.DataArray(np.ones((2, 2)), attrs={"key": object()}))
