import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import schatten as st
import xarray as xr
from numpy.testing import assert_array_equal
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from schatten._cli.main import main
from schatten._io.formats.xlsx_archive import save_workbook
from support.table_samples import make_long_tables

DAYS = [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 13, 6, 30)]
HEADER = ["site", "day", "temp"]
ROWS = [["007", DAYS[0], 1.234], ["007", DAYS[1], "#N/A"], ["b", DAYS[0], None], ["b", DAYS[1], 4]]
EXPECTED = xr.DataArray(
    [[1.234, np.nan], [np.nan, 4]], {"site": ["007", "b"], "day": pd.to_datetime(DAYS)}, name="temp"
)


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def set_cached_values(path, number):
    """Give every formula a cached value, as a spreadsheet application does."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            for empty_value in (b"<v />", b"<v/>", b"<v></v>"):
                data = data.replace(empty_value, f"<v>{number}</v>".encode())
            archive.writestr(name, data)


@pytest.fixture
def load(tmp_path):
    def load_rows(rows, **options):
        path = write_workbook(tmp_path / "x.xlsx", data=rows)
        return st.load(path, keys=["site", "day"], values="temp", **options)

    return load_rows


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Temperature by site"], [], HEADER, *ROWS[:2], [], [" "], *ROWS[2:]],
        [[None, *row] for row in (HEADER, *ROWS)],
        [["Site", " DAY ", "Temp"], *ROWS[:3], ["b", "2024-01-13 06:30", " 4 "]],
    ],
    ids=["plain", "title_and_empty_rows", "offset", "text_cells"],
)
def test_reads_long_table(load, rows):
    xr.testing.assert_identical(load(rows), EXPECTED)


def test_decimal_and_date_format_apply_only_to_text_cells(load):
    rows = [HEADER, *ROWS[:3], ["b", "13.01.24 06:30", "4,0"]]
    xr.testing.assert_identical(load(rows, decimal=",", date_format="%d.%m.%y %H:%M"), EXPECTED)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["c", DAYS[0], "#DIV/0!"], "'#DIV/0!' in row 6, column 'temp', is not a number"),
        (["c", DAYS[0], DAYS[0]], "row 6, column 'temp', is not a number"),
        (["#REF!", DAYS[0], 1], "cell A6 is a key, but has the error #REF!"),
        ([None, DAYS[0], 1], "row 6, column 'site', is empty"),
        (["c", DAYS[0], "=1+1"], "cell C6 has a formula without a cached value"),
        (["c", DAYS[0], "1.234,5"], "has a point and .* a comma"),
        (ROWS[0], r"repeated.*\(row 2 and row 6\)"),
    ],
)
def test_rejects_invalid_cell(load, row, cause):
    with pytest.raises(ValueError, match=cause):
        load([HEADER, *ROWS, row])


def test_ignores_a_note_beside_the_table(load):
    xr.testing.assert_identical(load([HEADER, *ROWS[:3], [*ROWS[3], None, "checked"]]), EXPECTED)


def test_error_value_may_be_a_missing_marker(load):
    assert load([HEADER, *ROWS, ["c", DAYS[0], "#DIV/0!"]], missing="#DIV/0!").count() == 2


def test_reads_matrix_with_title_and_cached_formula(tmp_path):
    rows = [["A title"], [], [None, 1.5, None, 3], [None, "=2+2", 5, "#N/A"]]
    set_cached_values(path := write_workbook(tmp_path / "x.xlsx", data=rows), 4)
    assert_array_equal(st.load(path), [[1.5, np.nan, 3], [4, 5, np.nan]])


def test_rejects_header_without_keys(tmp_path):
    path = write_workbook(tmp_path / "x.xlsx", data=[["a", "b"], [1, 2], [3, 4]])
    with pytest.raises(ValueError, match=r"row 1 has the text.*'a', 'b'"):
        st.load(path)


def test_selects_sheet(tmp_path):
    sheets = {"notes": [["About this file"]], "table": [HEADER, *ROWS], "matrix": [[1, 2], [3, 4]]}
    path = write_workbook(tmp_path / "x.xlsx", **sheets)
    xr.testing.assert_identical(st.load(path, keys=["site", "day"], values="temp"), EXPECTED)
    assert st.load(path, variable="matrix").tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match=r"set variable to one of \['table', 'matrix'\]"):
        st.load(path)
    with pytest.raises(ValueError, match=r"variable='other' must name .*'notes'"):
        st.load(path, variable="other")


def test_saved_matrix_keeps_every_digit_and_missing_border(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(6, 5))
    matrix[0] = matrix[:, -1] = np.nan
    matrix[1, 1] = -np.inf
    st.save(tmp_path / "x.xlsx", matrix, variable="data")
    assert_array_equal(st.load(tmp_path / "x.xlsx", variable="data"), matrix)


def test_saved_text_is_never_a_formula(tmp_path):
    labels = ["#REF!", "'=A1", "007", "=1+1"]
    array = xr.DataArray(np.eye(4, 2), {"site": labels, "day": pd.to_datetime(DAYS)}, name="=v")
    st.save(tmp_path / "x.xlsx", array)
    sheet = openpyxl.load_workbook(tmp_path / "x.xlsx").active
    assert {cell.data_type for cell in (*sheet["A"], *sheet[1])} == {"s"}
    loaded = st.load(tmp_path / "x.xlsx", keys=["site", "day"], values="=v")
    xr.testing.assert_identical(loaded.sel(site=labels), array)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-10-27", periods=4, freq="h", tz="Europe/Oslo"),
        pd.date_range("2024-01-01", periods=4, freq="us"),
        pd.date_range("1850-01-01", periods=4),
    ],
)
def test_saves_times_that_excel_cannot_store(tmp_path, times):
    st.save(tmp_path / "x.xlsx", pd.DataFrame({"time": times, "id": 2**60 + 1, "v": 1.0}))
    array = st.load(tmp_path / "x.xlsx", keys=["time", "id"], values="v")
    assert st.to_table(array).time.tolist() == times.tolist()
    assert array.id.values.tolist() == [str(2**60 + 1)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.zeros((1, 20000)), "limited to"), (pd.DataFrame({"a": ["x" * 40000]}), "at most 32767")],
)
def test_rejects_value_beyond_the_limits_of_a_worksheet(tmp_path, value, cause):
    with pytest.raises(ValueError, match=cause):
        st.save(tmp_path / "x.xlsx", value)


def test_command_changes_only_the_missing_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_long_tables()[0].assign(note="=1+1")
    st.save("in.xlsx", table)
    workbook = openpyxl.load_workbook("in.xlsx")
    workbook.create_sheet("notes")["A1"] = "=1+2"
    workbook.active["C2"] = "=1/4"
    workbook.active["D3"].number_format = "0.0"
    workbook.save("in.xlsx")
    set_cached_values("in.xlsx", 0.25)
    options = ["--keys", "site,day", "--values", "x,y,z"]
    assert main(["complete", "in.xlsx", "-o", "out.xlsx", *options]) == 0
    data, result = (
        st.load(name, keys=["site", "day"], values=list("xyz")) for name in ("in.xlsx", "out.xlsx")
    )
    assert data.isnull().any() and result.notnull().all()
    xr.testing.assert_identical(result.where(data.notnull()), data)
    output = openpyxl.load_workbook("out.xlsx")
    assert (output["notes"]["A1"].data_type, output.active["F2"].data_type) == ("f", "s")
    assert output.active["D3"].number_format == "0.0"


def test_in_memory_archive_equals_that_of_openpyxl(tmp_path):
    def read_members(save):
        workbook = openpyxl.load_workbook(tmp_path / "in.xlsx")
        sheet, chart = workbook["data"], BarChart()
        chart.add_data(Reference(sheet, min_col=3, min_row=1, max_row=5))
        sheet.add_chart(chart)
        sheet["A1"].comment, sheet["A2"].hyperlink = Comment("text", "author"), "notes.txt"
        save(workbook, tmp_path / "out.xlsx")
        with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
            names = set(archive.namelist()) - {"docProps/core.xml"}  # It has the time of writing.
            return {name: archive.read(name) for name in names}

    write_workbook(tmp_path / "in.xlsx", data=[HEADER, *ROWS])
    assert read_members(save_workbook) == read_members(openpyxl.Workbook.save)
