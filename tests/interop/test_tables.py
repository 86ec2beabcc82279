import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import schatten as st
import xarray as xr
from schatten._interop.table_entries import TableEntries
from support.table_samples import make_long_tables

KEYS, VALUES = ["site", "day"], ["x", "y", "z"]


def make_table(**columns):
    return pd.DataFrame({"a": ["p", "q", "p"], "b": [10, 2, 2], "v": [1, 2, 3]} | columns)


def test_absent_rows_are_missing_and_labels_are_sorted():
    array = st.from_table(make_table(), ["a", "b"], "v")
    np.testing.assert_array_equal(array, [[3, 1], [2, np.nan]])
    assert (array.name, array.dims, array.b.values.tolist()) == ("v", ("a", "b"), [2, 10])
    assert st.to_table(array).dropna().values.tolist() == [["p", 2, 3], ["p", 10, 1], ["q", 2, 2]]


def test_text_sorts_by_its_numbers_and_categories_by_their_order():
    months = pd.Categorical(["Mar", "Jan", "Feb"], ["Jan", "Feb", "Mar"])
    array = st.from_table(make_table(a=["10:00", "9:30", "9:00"], b=months), ["a", "b"], "v")
    assert array.a.values.tolist() == ["9:00", "9:30", "10:00"]
    assert array.b.values.tolist() == ["Jan", "Feb", "Mar"]
    assert array.sel(a="10:00", b="Mar") == 1


def test_to_table_keeps_rows_and_replaces_only_missing_values():
    table, truth = make_long_tables()
    array = st.from_table(table, KEYS, VALUES)
    assert array.dims == ("site", "day", "variable")
    pd.testing.assert_frame_equal(st.to_table(array, table), table)
    imputed = st.to_table(st.from_table(truth, KEYS, VALUES), table, only_missing=True)
    pd.testing.assert_frame_equal(imputed, table.fillna(truth))


def test_times_keep_their_spacing_and_zone():
    times = pd.to_datetime(["2024-10-27 00:30Z", "2024-10-27 01:30Z", "2024-10-28 01:30Z"])
    table = make_table(b=times.tz_convert("Europe/Oslo"))
    array = st.from_table(table, ["a", "b"], "v")
    assert (np.diff(array.b) / np.timedelta64(1, "h")).tolist() == [1, 24]
    assert set(st.to_table(array).b) == set(table.b)
    assert st.to_table(array, table).v.tolist() == [1, 2, 3]


def test_calendar_dates_are_times():
    table = make_table(b=pd.date_range("2024-01-01", periods=3).date)
    array = st.from_table(table, ["a", "b"], "v")
    assert array.b.dtype.kind == "M"
    assert st.to_table(array, table).v.tolist() == [1, 2, 3]


def test_rejects_duplicate_keys_unless_aggregated():
    table = make_table(b=[2, 2, 2], w=[np.nan, 1, np.nan])
    with pytest.raises(ValueError, match=r"a=p, b=2 \(row 0 and row 2\).*aggregate"):
        st.from_table(table, ["a", "b"], "v")
    array = st.from_table(table, ["a", "b"], ["v", "w"], aggregate="sum")
    np.testing.assert_array_equal(array[:, 0], [[4, np.nan], [2, 1]])
    assert st.to_table(array, table, only_missing=True).v.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        *[(name, "f8") for name in ("Int64", "O", "category", "int8[pyarrow]", "Sparse[float]")],
        *[(name, "f4") for name in ("Float32", "float32[pyarrow]")],
    ],
)
def test_converts_nullable_value_columns(dtype, expected):
    array = st.from_table(make_table(v=pd.array([1, None, 3], dtype)), ["a", "b"], "v")
    assert array.dtype == expected
    np.testing.assert_array_equal(array, [[3, 1], [np.nan, np.nan]])


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(5, 2))])
def test_converts_decimal_values(dtype):
    column = pd.array([decimal.Decimal("1.25"), None, decimal.Decimal(3)], dtype)
    array = st.from_table(make_table(v=column), ["a", "b"], "v")
    np.testing.assert_array_equal(array, [[3, 1.25], [np.nan, np.nan]])


@pytest.mark.parametrize(
    "convert",
    [
        lambda column: column.convert_dtypes(),
        lambda column: column.astype("category"),
        lambda column: pd.arrays.ArrowExtensionArray(pa.array(column)),
        lambda column: pd.arrays.ArrowExtensionArray(pa.array(column.astype("category"))),
    ],
    ids=["nullable", "categorical", "arrow", "arrow_dictionary"],
)
@pytest.mark.parametrize(
    "keys",
    [
        [10, 2, 2],
        [0.5, 0.25, 0.25],
        ["y", "x", "x"],
        pd.DatetimeIndex(["2024-07-01", "2024-01-01", "2024-01-01"], tz="Europe/Oslo"),
        [datetime.date(2024, 1, day) for day in (9, 1, 1)],
    ],
    ids=["integers", "floats", "text", "times", "dates"],
)
def test_key_dtype_does_not_change_the_tensor(keys, convert):
    expected_table = make_table(b=keys)
    table = make_table(b=convert(expected_table.b))
    array, expected = (st.from_table(t, ["a", "b"], "v") for t in (table, expected_table))
    xr.testing.assert_identical(array, expected)
    assert array.b.dtype.kind == expected.b.dtype.kind
    assert st.to_table(array, table).v.tolist() == [1, 2, 3]


def test_times_with_different_utc_offsets_are_sorted_as_instants():
    texts = ["2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00", "2024-10-27T00:00+00:00"]
    table = make_table(b=list(map(datetime.datetime.fromisoformat, texts)))
    array = st.from_table(table, ["a", "b"], "v")
    assert array.b.dt.strftime("%H:%M").values.tolist() == ["00:00", "00:30", "01:10"]
    assert st.to_table(array, table).v.tolist() == [1, 2, 3]


@pytest.mark.parametrize("zone", ["UTC", "+05:30", "dateutil/Europe/Oslo"])
def test_to_table_restores_any_kind_of_time_zone(zone):
    table = make_table(b=pd.date_range("2024-01-01", periods=3, tz=zone))
    restored = st.to_table(st.from_table(table, ["a", "b"], "v")).b
    assert {time.isoformat() for time in restored} == {time.isoformat() for time in table.b}


def test_sparse_tensor_may_have_more_than_2_to_the_63_entries():
    indices = np.arange(2000)
    table = pd.DataFrame(dict.fromkeys("abcdefv", np.r_[indices, 7]))
    tensor = TableEntries(table, list("abcdef"), "v", "sum").to_sparse_tensor()
    assert tensor.shape == (2000,) * 6
    np.testing.assert_array_equal(tensor.coords, np.tile(indices[:, None], 6))
    np.testing.assert_array_equal(tensor.values, np.where(indices == 7, 14, indices))


@pytest.mark.parametrize(
    ("table", "values", "error", "message"),
    [
        (make_table(), "w", ValueError, "no columns named 'w'"),
        (make_table(), "a", ValueError, "'a' is named more than once"),
        (make_table(a=["p", None, "q"]), "v", ValueError, "key 'a' is missing in row 1"),
        (make_table(v=[1, "two", 3]), "v", TypeError, "'two' in row 1"),
        (make_table(v=[1j, 2, 3]), "v", TypeError, "real numbers"),
        (make_table()[:0], "v", ValueError, "0 rows"),
    ],
)
def test_rejects_invalid_table(table, values, error, message):
    with pytest.raises(error, match=message):
        st.from_table(table, ["a", "b"], values)


def test_rejects_keys_whose_tensor_exceeds_memory():
    table = pd.DataFrame(dict.fromkeys("abcv", range(100_000)))
    with pytest.raises(MemoryError, match=r"\(100000, 100000, 100000\)"):
        st.from_table(table, list("abc"), "v")
