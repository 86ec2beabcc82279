import csv
import io

import numpy as np
import pytest
from schatten._io.formats.csv_parser import DelimitedText

CELLS = ["a", "", " b", '"c"', '"d,e"', ' "f,"', '"g""h"', '""', '"i\nj"', '"\r\n"', '5" x', 'k""']


def parse_with_standard_library(text):
    """Return the stripped cells of each nonblank row by the number of its first line."""
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
    rows, line_number = {}, 1
    for row in reader:
        if "".join(row).strip():
            rows[line_number] = [cell.strip() for cell in row]
        line_number = reader.line_num + 1
    return rows


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n\n"])
def test_cells_lines_and_spans_match_the_standard_library(line_end):
    rng = np.random.default_rng(0)
    for _ in range(100):
        lines = [",".join(rng.choice(CELLS, rng.integers(1, 5))) for _ in range(4)]
        data = (line_end.join(lines) + line_end * rng.integers(2)).encode()
        text = DelimitedText(data, ",")
        grid = text.parse_cells(3)
        rows = {
            int(grid.line_numbers[i]): [cell.strip() for cell in grid.get_row(i)]
            for i in np.flatnonzero(~grid.find_blank_rows())
        }
        assert rows == parse_with_standard_library(data.decode()), data
        for line_number, row in rows.items():
            spans = text.find_cell_spans(np.full(len(row), line_number), np.arange(len(row)))
            cells = [data[start:end].decode() for start, end in zip(*spans, strict=True)]
            assert [next(csv.reader([cell or " "]))[0].strip() for cell in cells] == row


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("cell", ["12", '"1\n2"'])
def test_line_numbers_are_correct_beyond_the_first_block(line_end, cell):
    row_count = 400_000
    data = (f"a,{cell}{line_end}" + f"b,cde{line_end}" * row_count).encode()
    grid = DelimitedText(data, ",").parse_cells(2)
    assert len(grid) == row_count + 1
    assert grid.line_numbers[-1] == data.count(b"\n")
