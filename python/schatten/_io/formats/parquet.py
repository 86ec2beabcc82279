"""Long tables in Parquet files, through PyArrow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._interop.tables import Aggregate, Columns
from ..._runtime.memory import require_memory
from ..._runtime.optional_imports import require_extra
from ..source import Source
from .missing_markers import find_marked_values

with require_extra("files"):
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet

    from ..._interop.table_columns import convert_values
    from ..table_layouts import ColumnSelection, ColumnUpdates, LongLayout
    from ..table_source import TableSource, as_long_table


class ParquetSource(TableSource):
    """A Parquet table whose copy keeps the columns that are not updated, with their types."""

    layout: LongLayout

    def __init__(self, layout: LongLayout, table: pa.Table) -> None:
        super().__init__(layout)
        self._table = table

    def write(self, path: Path, updates: ColumnUpdates) -> None:
        table = self._table
        for name, numbers in updates.items():
            column_index = self.layout.column_indices[name]
            table = table.set_column(column_index, table.column_names[column_index], [numbers])
        if table.schema.types != self._table.schema.types:
            # With its metadata, pandas would cast the columns back to their original types.
            metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
            table = table.replace_schema_metadata(metadata)
        pyarrow.parquet.write_table(table, path, write_page_checksum=True)


def read_column_names(path: Path, **_: Any) -> list[str]:
    """Return the names of the columns."""
    return list(pyarrow.parquet.read_schema(path).names)


def read(
    path: Path,
    *,
    keys: Columns | None = None,
    values: Columns | None = None,
    aggregate: Aggregate = None,
    missing: Sequence[float | str] = (),
) -> Source:
    """Read a long table."""
    selection = ColumnSelection.from_arguments(keys, values, aggregate)
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
        column_indices = selection.find_column_indices(file.schema_arrow.names)
        row_count = file.metadata.num_rows
        require_memory(8 * row_count * file.metadata.num_columns, f"a table of {row_count:,} rows")
        table = file.read()
    frame = pd.DataFrame({name: table[i].to_pandas() for name, i in column_indices.items()})
    for name in selection.values if missing else ():
        frame[name] = _mask_marked_values(frame[name], missing)

    def read_all_columns() -> pd.DataFrame:
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)

    layout = LongLayout(frame, selection, column_indices, read_all_columns)
    return Source(None, rows=ParquetSource(layout, table))


def _mask_marked_values(column: pd.Series, missing: Sequence[float | str]) -> pd.Series:
    try:
        markers = [float(marker) for marker in missing]
    except ValueError:
        raise ValueError(f"missing={missing}: each marker must be a number for Parquet") from None
    numbers = column.to_numpy() if column.dtype.kind in "iuf" else convert_values(column)
    return column.mask(find_marked_values(numbers, markers))


def write(path: Path, value: Any) -> None:
    """Write a long table."""
    as_long_table(value).to_parquet(path, index=False, write_page_checksum=True)
