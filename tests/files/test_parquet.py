import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import schatten as st


def load_column(tmp_path, column, missing):
    table = pa.table({"i": [0, 1], "j": [0, 0], "v": column})
    pyarrow.parquet.write_table(table, tmp_path / "x.parquet")
    return st.load(tmp_path / "x.parquet", keys=["i", "j"], values="v", missing=missing)


@pytest.mark.parametrize(
    ("column", "missing"),
    [
        *((np.array([-999.9, 2], dtype), -999.9) for dtype in ("f2", "f4", "f8")),
        (np.array([-999.9, 2], "f4"), "-999.9"),
        (np.array([-999.9, 2], "f4").astype("f8"), -999.9),
        (np.array([255, 2], "u1"), [255, -254, 2.5]),
        ([decimal.Decimal("-999.9"), decimal.Decimal(2)], -999.9),
    ],
)
def test_matches_missing_in_the_precision_of_the_column(tmp_path, column, missing):
    np.testing.assert_array_equal(load_column(tmp_path, column, missing), [[np.nan], [2]])


def test_marker_outside_the_range_of_the_column_matches_nothing(tmp_path):
    assert load_column(tmp_path, np.array([0, np.inf], "f4"), [1e-60, 1e60]).count() == 2


def test_rejects_text_marker(tmp_path):
    with pytest.raises(ValueError, match="must be a number"):
        load_column(tmp_path, [1, 2], "?")
