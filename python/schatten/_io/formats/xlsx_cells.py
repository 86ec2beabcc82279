"""Conversion between worksheet cells and Python values, without loss in either direction."""

import datetime
import math
import numbers
from typing import Any

import numpy as np
import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from .csv_values import TextOptions

_MAX_TEXT_LENGTH = 32767  # Excel's limit, at which openpyxl truncates.
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 digits.
_MIN_DATE = datetime.datetime(1900, 3, 1)  # Excel's serial dates are wrong or undefined before it.
_TIME_RESOLUTION = "ms"  # openpyxl rounds the times that it reads to this unit.


def format_cell(value: Any, options: TextOptions) -> str:
    """Return a cell's value as text that parses to the same value under `options`."""
    match value:
        case None:
            return ""
        case float():
            return repr(value).replace(".", options.default_decimal)
        case datetime.datetime() if options.date_format not in (None, "text"):
            text = value.strftime(options.date_format)
            is_lossless = pd.to_datetime(text, format=options.date_format) == value
            return text if is_lossless else str(value)
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case _:
            return str(value)


def set_cell_value(cell: Any, value: Any) -> None:
    """Store `value` in `cell`. Text is never a formula, and what Excel would round is text."""
    match value:
        case _ if pd.isna(value) is True:
            cell.value = None
        case bool() | np.bool_():
            cell.value = bool(value)
        case numbers.Integral() if abs(int(value)) <= _MAX_EXACT_INTEGER:
            cell.value = int(value)
        case float() | np.floating() if math.isfinite(value):
            cell.value = repr(float(value))  # openpyxl would write 16 of the 17 digits.
            cell.data_type = "n"
        case datetime.date() if _is_excel_date(pd.Timestamp(value)):
            cell.value = value
        case _:
            text = str(value)
            if len(text) > _MAX_TEXT_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
                raise ValueError(
                    f"a worksheet cannot store the text {text[:40]!r}: it must have at most "
                    f"{_MAX_TEXT_LENGTH} characters and no control character"
                )
            cell.value = text
            cell.data_type = "s"


def _is_excel_date(time: pd.Timestamp) -> bool:
    return time.tz is None and time >= _MIN_DATE and time == time.floor(_TIME_RESOLUTION)
