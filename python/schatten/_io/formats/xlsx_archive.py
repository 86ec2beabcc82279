"""Serialisation of a workbook in memory, so that only the final write can fail.

`Workbook.save` streams each worksheet to the system's temporary directory. If a write fails, it
leaves that file behind, and its unclosed streams raise again when they are garbage-collected.
"""

import datetime
import io
import zipfile
from pathlib import Path
from typing import Any

from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter


class _InMemoryExcelWriter(ExcelWriter):  # type: ignore[misc]
    def write_worksheet(self, sheet: Any) -> None:
        """Add `sheet` to the archive, and set the attributes that the base class reads next."""
        drawing = sheet._drawing = SpreadsheetDrawing()
        drawing.charts, drawing.images = sheet._charts, sheet._images
        sheet_writer = WorksheetWriter(sheet, out=io.BytesIO())
        sheet_writer.write()
        sheet._rels = sheet_writer._rels
        self._archive.writestr(sheet.path.removeprefix("/"), sheet_writer.read())
        self.manifest.append(sheet)


def save_workbook(workbook: Any, path: Path) -> None:
    """Write the openpyxl `workbook` to `path`, without creating any other file."""
    workbook.properties.modified = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        _InMemoryExcelWriter(workbook, archive).write_data()
    path.write_bytes(buffer.getbuffer())
