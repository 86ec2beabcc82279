"""Parses the text of key cells as times, numbers or labels. Ambiguous dates raise a ValueError."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._interop.table_columns import factorize_keys
from .cell_grid import Cells
from .csv_values import TextOptions, detect_decimal_mark, normalize_numbers

# Leading zeros and more than 15 digits would be lost in a number, so such keys remain text.
_INTEGER_KEY = re.compile("0|-?[1-9][0-9]{0,14}")
_NUMERIC_KEY = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_TIME = r"(?:,?[ T] ?[0-9]{1,2}:[0-9]{2}.*)?"
_TIME_ZONE = r":[0-9.]+ ?(?:Z|UTC|GMT|[+-][0-9]{2}:?[0-9]{0,2})$"
_YEAR_FIRST = rf"[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_TIME}"
_YEAR_LAST = rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{4}}{_TIME}"
_NAMED_MONTH = (
    rf"(?:[A-Za-z]+,? )?(?:[0-9]{{1,2}}\.?[- ]{_MONTH}|{_MONTH} [0-9]{{1,2}})"
    rf",?[- ][0-9]{{4}}{_TIME}"
)
_TWO_DIGIT_YEAR = (
    rf"(?:[0-9]{{1,2}}/[0-9]{{1,2}}/|[0-9]{{2}}[-.][0-9]{{2}}[-.]|[0-9]{{1,2}}[- ]{_MONTH}[- ])"
    rf"[0-9]{{2}}{_TIME}"
)
_MONTH_AND_YEAR = rf"(?:{_MONTH}[- ]|(?:0?[1-9]|1[0-2])/)[0-9]{{4}}"
_DATE = "|".join((_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH, _TWO_DIGIT_YEAR, _MONTH_AND_YEAR))
_DATE_FORMAT_HINT = "set date_format, for example to '%d/%m/%Y', or to 'text'"
_MONTH_COUNT = 12
# From this fraction of dates on, any other label is reported as a malformed date.
_MIN_DATE_FRACTION = 0.5

# Text that a spreadsheet evaluates as a formula, after any apostrophes that already escape it.
_FORMULA = r"'*(?:[=@\t\r]|[+-](?![0-9.]*$))"


def parse_keys(column: Cells, options: TextOptions) -> pd.Categorical:
    """Return times if the cells are dates, numbers if that is lossless, and otherwise text.

    The categories are the labels in the order of the tensor's mode.
    """
    encoded = pa.chunked_array(pa.array(column.text.array)).dictionary_encode().combine_chunks()
    codes = encoded.indices.to_numpy()
    labels = Cells.from_arrow(
        encoded.dictionary, lambda code: column.locate(int(np.argmax(codes == code)))
    ).strip()
    label_codes, _ = pd.factorize(labels.text)  # Stripping can make labels equal.
    distinct_labels = Cells(labels.text.drop_duplicates(), labels.locate)
    ranks, categories = factorize_keys(pd.Series(_parse_labels(distinct_labels, options)))
    return pd.Categorical.from_codes(ranks[label_codes][codes], categories, validate=False)


def _parse_labels(labels: Cells, options: TextOptions) -> Any:
    text, date_format = labels.text, options.date_format
    if date_format is None and all(map(_INTEGER_KEY.fullmatch, label_list := text.tolist())):
        return np.array(label_list, np.int64)
    if (text == "").any():
        raise ValueError(f"{labels.describe_first(text == '')} is empty, but it is a key")
    is_date = text.str.fullmatch(_DATE)
    if date_format not in (None, "text"):
        is_date |= pd.to_datetime(text, format=date_format, utc=True, errors="coerce").notna()
    if date_format != "text" and is_date.mean() >= _MIN_DATE_FRACTION:
        return _parse_dates(labels, is_date, date_format).array
    if (numbers := _parse_numeric_labels(labels, options)) is not None:
        return numbers.to_numpy()
    if options.separator:  # A worksheet stores the type of a cell, and needs no escaping.
        text = text.mask(text.str.match(f"'{_FORMULA}"), text.str[1:])
    _warn_on_near_duplicate_labels(Cells(text, labels.locate))
    return text.array


def _parse_numeric_labels(labels: Cells, options: TextOptions) -> pd.Series | None:
    if not labels.text.str.replace(",", ".").str.fullmatch(_NUMERIC_KEY).all():
        return None
    text = normalize_numbers(labels.text, options.decimal or detect_decimal_mark([labels], options))
    if not text.str.fullmatch(_NUMERIC_KEY).all():
        return None
    numbers = text.astype(np.int64 if text.str.fullmatch("-?[0-9]+").all() else float)
    return numbers if numbers.is_unique else None


def _warn_on_near_duplicate_labels(labels: Cells) -> None:
    is_duplicate = labels.text.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated()
    if is_duplicate.any():
        warnings.warn(
            f"{labels.describe_first(is_duplicate)} differs from another label only in case, "
            "Unicode form or a final period; they are treated as distinct labels",
            stacklevel=2,
        )


def _parse_dates(labels: Cells, is_date: pd.Series, date_format: str | None) -> pd.Series:
    text = labels.text
    if date_format is None:
        if (has_two_digit_year := text.str.fullmatch(_TWO_DIGIT_YEAR)).any():
            raise ValueError(
                f"{labels.describe_first(has_two_digit_year)} may be a date with a two-digit year; "
                + _DATE_FORMAT_HINT
            )
        if _is_day_first(labels):  # The dayfirst option of pandas would also swap 2024-01-02.
            text = text.str.replace(r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]", r"\2/\1/", regex=True)
    has_zone = text.str.contains(_TIME_ZONE)
    if has_zone.any() and not has_zone.all():
        raise ValueError(
            f"{labels.describe_first(~has_zone)} has no time zone, and other times have one"
        )
    dates = pd.to_datetime(text, format=date_format or "mixed", utc=has_zone.any(), errors="coerce")
    if (is_invalid := dates.isna() | ~is_date).any():
        raise ValueError(
            f"{labels.describe_first(is_invalid)} cannot be read as a date like the other labels; "
            + _DATE_FORMAT_HINT
        )
    return dates


def _is_day_first(labels: Cells) -> bool:
    """Return whether the dates that end with the year start with the day."""
    dates = labels.text[labels.text.str.fullmatch(_YEAR_LAST)]
    if dates.empty:
        return False
    fields = dates.str.extract("^([0-9]+).([0-9]+)").astype(int)
    is_first_day, is_second_day = (fields > _MONTH_COUNT).any()
    depends_on_order = fields[0] != fields[1]
    if is_first_day == is_second_day and (is_first_day or depends_on_order.any()):
        raise ValueError(
            f"{labels.describe_first(depends_on_order)} may have the day or the month first; "
            + _DATE_FORMAT_HINT
        )
    return bool(is_first_day)


def escape_formulas(column: pd.Series) -> pd.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. `parse_keys` removes it."""
    pattern = re.compile(_FORMULA)
    formulas = [cell for cell in column.unique() if isinstance(cell, str) and pattern.match(cell)]
    return column.astype(object).replace({f: f"'{f}" for f in formulas}) if formulas else column
