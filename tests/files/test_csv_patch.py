import numpy as np
import pytest
from schatten._io.formats.csv_parser import DelimitedText
from schatten._io.formats.csv_patch import patch_cells
from schatten._io.table_layouts import CellEdits

TEMPLATE = "x,é,y{end}{0},é, {1} {end}{end}7,{note},8{end}{2},{note},{3}"


def patch_text(text, separator, decimal, *edits):
    data = text.encode()
    cell_edits = CellEdits(*map(np.array, edits))
    return patch_cells(data, DelimitedText(data, separator), decimal, cell_edits).decode()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ["ü", '"a,b"', '5" disk', ' "c""d,"'])
@pytest.mark.parametrize("file_end", ["", "\n", "\r"])
def test_only_the_edited_cells_change(end, note, file_end):
    def format_text(*cells):
        return TEMPLATE.format(*cells, end=end, note=note) + file_end

    text = format_text("", "NA", '"1"', "")
    edits = [2, 5, 2, 5], [2, 2, 0, 0], [0.25, -3, 0.1, 1.5]
    assert patch_text(text, ",", ".", *edits) == format_text(0.1, 0.25, 1.5, -3)
    assert patch_text(text, ",", ",", *edits) == format_text('"0,1"', '"0,25"', '"1,5"', -3)


def test_whitespace_between_cells_is_preserved():
    text = '  "a b"\t NaN   2\r\n\r\nc 3  NA  '
    patched = patch_text(text, " ", ".", [1, 3], [1, 2], [0.5, 4])
    assert patched == '  "a b"\t 0.5   2\r\n\r\nc 3  4  '


def test_numbers_parse_to_the_same_value():
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(500) * 10.0 ** rng.integers(-300, 300, 500)
    text = patch_text("a;\n" * 500, ";", ".", range(1, 501), [1] * 500, numbers)
    assert [float(line.removeprefix("a;")) for line in text.split()] == numbers.tolist()
