import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import schatten as st
import xarray as xr
from schatten._cli.main import main
from support.table_samples import make_long_tables

CLEAN = """site,day,air temp,note
007,2024-01-02,1.5,x
007,2024-01-13,NA,
NA,2024-01-02,-1234.25,y
=1+1,2024-01-13,4,z
"""
ISO_DATE = r"(\d{4})-(\d\d)-(\d\d)"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EQUIVALENT_TEXTS = {
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("site,day,air temp", "SITE,Day,Air_Temp"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Sites, by day; 2024\n\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "lines in a cell": CLEAN.replace(",x", ',"a\nb"'),
    "day first": re.sub(ISO_DATE, r"\3.\2.\1", CLEAN),
    "month first": re.sub(ISO_DATE, r"\2/\3/\1", CLEAN),
    "named month": re.sub(ISO_DATE, r"\3 Jan \1", CLEAN),
    "mixed dates": CLEAN.replace("2024-01-13", "13/01/2024"),
    "other missing marker": CLEAN.replace("NA,\n", "#N/A,\n"),
    "spaces": CLEAN.replace("air temp", "air_temp").replace(",\n", ",-\n").replace(",", " \t "),
    "comment marker before header": "# " + CLEAN,
    "quote in title": '"Sites\n' + CLEAN.replace(",x", ',"x"'),
    "padded quotes": CLEAN.replace(",x", ', "x,y" ').replace("007", ' "007"'),
    "extra empty cells in one row": CLEAN.replace(",y", ",y,,,"),
    "Fortran exponent": CLEAN.replace("1.5", "0.15D+01"),
    "thousands commas": CLEAN.replace("-1234.25", '"-1,234.25"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "minus sign": CLEAN.replace("-1234", "\N{MINUS SIGN}1234"),
}
INVALID_TEXTS = [
    (CLEAN.replace("1.5", "1.5 C"), "'1.5 C' in line 2, column 'air temp', is not a number"),
    (CLEAN.replace("1.5", "1,5"), "line 2 has 5 cells, and the header has 4"),
    (CLEAN[:-9], "line 5 has 2 cells"),
    (CLEAN.replace(",x", ',"x'), "line 2 is not valid CSV"),
    (CLEAN.replace(",y", ',"y"z'), "line 4 is not valid CSV"),
    (CLEAN.replace(",x", ',"a\n\nb"').replace(",4,", ",?,"), r"'\?' in line 7"),
    (CLEAN.replace("NA,2024", ",2024"), "line 4, column 'site', is empty"),
    (CLEAN.replace("NA,2024", "007,2024"), r"site=007, day=2024-01-02 .*\(line 2 and line 4\)"),
    (CLEAN.replace("note", "AIR TEMP").replace("air", "Air"), "2 columns are named 'air temp'"),
    (CLEAN.replace("day", "date"), "no columns are named 'day' among 'site', 'date'"),
    (CLEAN.replace("1,2024-01-13", "1,2024-02-30"), "'2024-02-30' in line 5.* cannot be read"),
    (re.sub(ISO_DATE, r"\3/\2/24", CLEAN), "two-digit year; set date_format"),
    (CLEAN.partition("\n")[0], "a header and no rows"),
]


@pytest.fixture
def load(tmp_path):
    def load(text, file_encoding="utf-8", **options):
        (tmp_path / "x.csv").write_bytes(text.encode(file_encoding))
        return st.load(tmp_path / "x.csv", keys=["site", "day"], values="air temp", **options)

    return load


def test_labels_remain_text(load):
    array = load(CLEAN)
    assert array.site.values.tolist() == ["007", "=1+1", "NA"]
    assert array.day.values.astype("M8[D]").astype(str).tolist() == ["2024-01-02", "2024-01-13"]
    np.testing.assert_array_equal(array, [[1.5, np.nan], [np.nan, 4], [-1234.25, np.nan]])


@pytest.mark.parametrize("text", EQUIVALENT_TEXTS.values(), ids=EQUIVALENT_TEXTS)
def test_equivalent_text_gives_the_same_tensor(load, text):
    xr.testing.assert_equal(load(text), load(CLEAN))


@pytest.mark.parametrize(("text", "cause"), INVALID_TEXTS)
def test_rejects_malformed_table_with_its_cause(load, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(text)


def test_ambiguous_number_requires_decimal(load):
    text = "site;day;air temp\na;1;1.234\nb;1;12\n"
    with pytest.raises(ValueError, match=r"'1\.234' in line 2.* set decimal"):
        load(text)
    assert load(text, decimal=".")[0, 0] == 1.234
    assert load(text, decimal=",")[0, 0] == 1234
    with pytest.raises(ValueError, match=r"'1\.5' in line 2.* is not a number"):
        load(CLEAN, decimal=",")
    grouped = EUROPEAN.replace("1234,25", "1.234")
    with pytest.raises(ValueError, match=r"has a point and .* a comma"):
        load(grouped)
    xr.testing.assert_equal(load(grouped, decimal=","), load(CLEAN.replace(".25", "")))


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [("Feb 2024,Dec 2023", None), ("02/2024,12/2023", None), ("20240201,20231201", "%Y%m%d")],
)
def test_parses_months_and_explicit_date_formats(load, cells, date_format):
    text = "site,day,air temp\n" + "".join(f"a,{cell},1\n" for cell in cells.split(","))
    assert load(text, date_format=date_format).day.dt.month.values.tolist() == [12, 2]


def test_ambiguous_date_requires_date_format(load):
    text = "site,day,air temp\na,01/02/2024,1\na,03/02/2024,2\n"
    with pytest.raises(ValueError, match=r"'01/02/2024' in line 2.* day or the month first"):
        load(text)
    assert load(text, date_format="%d/%m/%Y").day.dt.day.values.tolist() == [1, 3]
    assert load(text, date_format="text").day[0] == "01/02/2024"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [("10 9", [9, 10]), ("0,5 2", [0.5, 2]), ("07 7", ["07", "7"]), ("1.1 1.10", ["1.1", "1.10"])],
)
def test_keys_are_numbers_only_if_conversion_is_lossless(load, cells, labels):
    text = "site;day;air temp\n" + "".join(f"a;{cell};1\n" for cell in cells.split())
    assert load(text).day.values.tolist() == labels


@pytest.mark.parametrize("label", ["na", "NA.", "N\N{FULLWIDTH LATIN CAPITAL LETTER A}"])
def test_warns_on_near_duplicate_labels(load, label):
    with pytest.warns(UserWarning, match=f"'{label}' in line 5.* only in case"):
        assert len(load(CLEAN.replace("=1+1", label))) == 3


def test_other_encodings_must_be_specified(load):
    text = CLEAN.replace("007", "Zürich")
    with pytest.raises(ValueError, match="not utf-8 text; set encoding"):
        load(text, file_encoding="cp1252")
    assert "Zürich" in load(text, file_encoding="cp1252", encoding="cp1252").site


def test_applies_text_and_numeric_missing_markers(load):
    assert load(CLEAN.replace("1.5", "?"), missing=["?", -1234.25]).count() == 1


def test_save_escapes_formulas_and_load_restores_them(tmp_path):
    labels = ["=1+1", "'=A1", "@SUM(A1)", "-2+3", "-", "-5", "007", "NA"]
    array = xr.DataArray(np.arange(8.0)[:, None] - 1, {"site": labels, "day": [1]}, name="=v")
    st.save(tmp_path / "x.csv", array)
    lines = (tmp_path / "x.csv").read_text().splitlines()
    assert lines[:3] == ["site,day,'=v", "'=1+1,1,-1.0", "''=A1,1,0.0"]
    loaded = st.load(tmp_path / "x.csv", keys=["site", "day"], values="=v")
    xr.testing.assert_identical(loaded.sel(site=labels), array)


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "1",
            "1e3",
            "",
            "NA",
            "nAn",
            '"4"',
            "+5",
            "-9",
            ".5",
            "1.",
            "1.234",
            "inf",
            "INF",
            "True",
        ),
        *("0x1", "1_0", "1e999", "-nan", "1d2", "nan(1)", "1e", "1.5f"),
    ],
)
def test_padding_does_not_change_how_a_number_is_parsed(load, cell):
    """Arrow converts a column without padding, and the general rules convert any other."""
    outcomes = []
    for padding in ("", " "):
        try:
            array = load(f"site,day,air temp\na,1,2{padding}\nb,1,{cell}\n", missing=-9)
            outcomes.append(repr(array.values.tolist()))
        except ValueError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


def test_matches_marker_that_was_rounded_to_float32(load):
    text = f"site,day,air temp\na,1,{float(np.float32(-999.9))}\nb,1,0.5\n"
    np.testing.assert_array_equal(load(text, missing=-999.9), [[np.nan], [0.5]])
    assert load(text.replace("0.5", "0.1"), missing=-999.9).count() == 2


def test_values_without_keys_select_the_columns_of_a_wide_table(tmp_path):
    (tmp_path / "x.csv").write_text("a,note,b\n1,x,2\n3,y,NA\n")
    array = st.load(tmp_path / "x.csv", values=["a", "b"])
    assert array.dims == ("row", "variable")
    np.testing.assert_array_equal(array, [[1, 2], [3, np.nan]])
    with pytest.raises(ValueError, match=r"set keys and values.*'a', 'note', 'b'"):
        st.load(tmp_path / "x.csv", values="a")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed_table_survives_save_and_load(tmp_path, suffix):
    array = xr.DataArray(np.eye(3) / 3, {"a": list("xyz"), "b": [1, 2, 4]}, name="v")
    st.save(path := tmp_path / f"x.tsv.{suffix}", array)
    with pa.input_stream(path) if suffix in ("gz", "bz2", "zst") else open_xz_or_zip(path) as file:
        assert file.read(6) == b"a\tb\tv\n"
    xr.testing.assert_identical(st.load(path, keys=["a", "b"], values="v"), array)


def open_xz_or_zip(path):
    if path.suffix == ".xz":
        return lzma.open(path)
    with zipfile.ZipFile(path) as archive:
        return io.BytesIO(archive.read("x.tsv"))


def test_zip_archive_must_contain_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "x.csv.zip", "w") as archive:
        archive.writestr("data/x.csv", "1,2\n3,4\n")
        archive.writestr("__MACOSX/data/._x.csv", "metadata")
    assert st.load(path).tolist() == [[1, 2], [3, 4]]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("y.csv", "5,6\n")
    with pytest.raises(ValueError, match=r"exactly one file.*'y\.csv'"):
        st.load(path)


def test_row_with_only_unselected_cells_is_not_blank(tmp_path):
    (tmp_path / "x.csv").write_text("a,note,b\n1,x,2\n,y,\n,,\n3,z,4\n")
    array = st.load(tmp_path / "x.csv", values=["a", "b"])
    np.testing.assert_array_equal(array, [[1, 2], [np.nan, np.nan], [3, 4]])


def test_save_keeps_an_unnamed_index_of_labels(tmp_path):
    st.save(tmp_path / "x.csv", pd.DataFrame({"v": [1, 2]}, ["a", "b"]))
    assert (tmp_path / "x.csv").read_text() == "index,v\na,1\nb,2\n"


def test_command_patches_a_compressed_table_in_its_encoding(tmp_path):
    table = make_long_tables()[0].assign(note="Zürich")
    text = table.to_csv(sep=";", decimal=",", na_rep="NA", index=False)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    options = ["--keys", "site,day", "--values", "x,y,z", "--encoding", "cp1252"]
    for name in ("out.csv.xz", "out.tsv"):
        paths = [str(tmp_path / "in.csv.gz"), "-o", str(tmp_path / name)]
        assert main(["complete", *paths, *options]) == 0
    output = lzma.decompress((tmp_path / "out.csv.xz").read_bytes()).decode("cp1252")
    cell_pairs = zip(text.split(";"), output.split(";"), strict=True)
    assert all((old != new) == (old == "NA") for old, new in cell_pairs)
    converted = pd.read_csv(tmp_path / "out.tsv", sep="\t")
    assert converted.shape == table.shape
    assert converted.notna().all(axis=None)
