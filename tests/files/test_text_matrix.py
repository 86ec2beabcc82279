import re

import numpy as np
import pandas as pd
import pytest
import schatten as st
from numpy.testing import assert_array_equal
from schatten._cli.main import main

MATRIX = np.array([[1.5, np.nan, -3], [4, 0.25, 6e-3], [np.nan, 8, 2.5]])
TEXT = "1.5,NaN,-3\n4,0.25,6e-3\nNaN,8,2.5\n"
ROWS = TEXT.splitlines()
NUMBERED_ROWS = "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS, 1))
EQUIVALENT_TEXTS = {
    **{f"separator {s!r}": TEXT.replace(",", s) for s in (",", ", ", ";", "\t", "|", " ", " \t ")},
    **{
        f"decimal commas and {s!r}": TEXT.translate({ord(","): s, ord("."): ","})
        for s in (";", "\t", " ")
    },
    **{f"marker {m!r}": TEXT.replace("NaN", m) for m in ("", "NA", "#N/A", "-nan", "-1.#IND")},
    "aligned": "".join(f"   {row.replace(',', '    ')}  \r\n" for row in ROWS),
    "comments": "# a,b,c\n% d\n" + TEXT.replace("-3\n", "-3 # e, f\n  # g\n% h\n"),
    "long comment": "# a\n" * 300 + TEXT,
    "title": "Run 4 of the experiment\n\n" + TEXT,
    "spreadsheet title and borders": "Run 4,,,,\n,,,,\n" + "".join(f",{r},\n" for r in ROWS),
    "blank lines": "\n" + TEXT.replace("\n", "\n \n"),
    "trailing empty row": TEXT + ",,\n",
    "byte order mark": "\ufeff" + TEXT.rstrip(),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', TEXT),
    "R write.csv": '"","V1","V2","V3"\n' + NUMBERED_ROWS,
    "R write.table": ('"V1","V2","V3"\n' + NUMBERED_ROWS).replace(",", " "),
    "MATLAB writetable": "Var1,Var2,Var3\n" + TEXT,
    "pandas": pd.DataFrame(MATRIX).to_csv(),
}
FRAME = pd.DataFrame(np.random.default_rng(0).random((6, 6)))
YEARS = range(1990, 1996)
INVALID_TEXTS = {
    "header": ("a,b,c\n" + TEXT, "line 1 has the text 'a'.*set keys and values.*'a', 'b', 'c'"),
    "header with index": (FRAME.add_prefix("c").to_csv(), "set keys and values"),
    "R header with names": ('"a","b","c"\n' + NUMBERED_ROWS, "set keys and values"),
    "text index": ("a,1,2\nb,3,4\n", "set keys and values"),
    "numbered columns": (FRAME.to_csv(index=False), "line 1 counts from 0 to 5"),
    "numbered rows": (FRAME.to_csv(header=False), "column 1 counts from 0 to 5"),
    "years": (FRAME.set_axis(YEARS, axis=1).to_csv(index=False), "line 1 counts from 1990"),
    "numeric labels": (",400,450.5\n10,1,2\n20,3,4\n", "line 1 starts with an empty cell"),
    "short row": (TEXT.replace(",6e-3", ""), "line 2 has 2 cells, and line 1 has 3"),
    "size line": ("3,3\n" + TEXT, "line 1 has 2 cells"),
    "text cell": (TEXT.replace("0.25", "x"), "'x' in line 2, column 2, is not a number"),
    "text in the first row": (TEXT.replace("-3", "x"), "line 1 has the text 'x'"),
    "percent sign": (TEXT.replace("6e-3", "6 %"), "'6 %' in line 2"),
    "error value": (TEXT.replace("4", "#DIV/0!"), "'#DIV/0!' in line 2"),
    "ambiguous mark": ("1,234;5\n6;7\n", "set decimal"),
    "only comments": ("# a\n\n", "no data"),
}


@pytest.fixture
def load(tmp_path):
    def load_text(text, **options):
        (tmp_path / "x.txt").write_bytes(text.encode())
        return st.load(tmp_path / "x.txt", **options)

    return load_text


@pytest.mark.parametrize("text", EQUIVALENT_TEXTS.values(), ids=EQUIVALENT_TEXTS)
def test_reads_matrix(load, text):
    assert_array_equal(load(text), MATRIX, strict=True)


@pytest.mark.parametrize(("text", "cause"), INVALID_TEXTS.values(), ids=INVALID_TEXTS)
def test_rejects_labels_and_malformed_rows(load, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(text)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("shape", [(1, 4), (4, 1), (3, 6000)])
def test_reads_savetxt_output_exactly(tmp_path, delimiter, shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    np.savetxt(tmp_path / "x.dat.gz", matrix, delimiter=delimiter, header="a b", footer="end")
    assert_array_equal(st.load(tmp_path / "x.dat.gz"), matrix)


@pytest.mark.parametrize("start", [0, 1])
def test_reads_consecutive_integers_as_data(load, start):
    matrix = np.arange(start, start + 12).reshape(2, 6)
    assert_array_equal(load("\n".join(" ".join(map(str, row)) for row in matrix)), matrix)


def test_warns_if_integers_may_be_labels(load):
    with pytest.warns(UserWarning, match="line 1 counts from 0 to 2"):
        assert load("0,1,2\n7,7,7\n").shape == (2, 3)


def test_keeps_an_empty_row_with_a_warning(load):
    with pytest.warns(UserWarning, match="line 2 has only empty cells"):
        assert_array_equal(load("1,2\n,\n3,4\n"), [[1, 2], [np.nan, np.nan], [3, 4]])


def test_warns_if_it_skips_an_empty_first_column(load):
    with pytest.warns(UserWarning, match="starts in column 2"):
        assert load(",1,2\n,3,4\n").tolist() == [[1, 2], [3, 4]]


def test_applies_missing_markers(load):
    assert_array_equal(load("? 2\n3 -999\n", missing=["?", -999]), [[np.nan, 2], [3, np.nan]])


@pytest.mark.parametrize(
    "matrix", [MATRIX / 3, np.full((2, 2), np.nan), [[0, 1, 2], [7, 7, 7]], np.eye(2, dtype=bool)]
)
def test_saves_matrix_that_numpy_reads(tmp_path, matrix):
    st.save(tmp_path / "x.txt", matrix)
    assert_array_equal(np.loadtxt(tmp_path / "x.txt"), matrix)
    assert_array_equal(st.load(tmp_path / "x.txt"), matrix)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), ("   ", "."), (";", ",")])
def test_command_changes_only_the_missing_cells(tmp_path, monkeypatch, separator, decimal):
    monkeypatch.chdir(tmp_path)
    truth = np.outer(np.linspace(1, 2, 12), np.linspace(1, 3, 10)).round(4)
    data = st.datasets.hide(truth, 0.1)
    rows = [separator.join(f"{x:.4f}".replace(".", decimal) for x in row) for row in data]
    text = "A title\r\n# a comment\r\n" + " # note\r\n".join(rows)
    (tmp_path / "in.txt").write_bytes(text.encode())
    for name in ("out.txt", "out.tsv", "out.xlsx", "out.npy"):
        assert main(["complete", "in.txt", "-o", name]) == 0
        np.testing.assert_allclose(st.load(name), truth, atol=0.05)
    pattern = re.escape(text).replace("nan", "[0-9.,]+")
    assert re.fullmatch(pattern, (tmp_path / "out.txt").read_bytes().decode())
