"""Parses the text of cells as numbers. Ambiguous text raises a ValueError."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from ..._validation.arrays import Array
from ..._validation.scalars import validate_choice
from .cell_grid import Cells
from .missing_markers import find_marked_values

_MISSING_TEXTS = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"),
    # NaN as the C libraries of Linux and Windows print it.
    *("-nan", "+nan", "nan(ind)", "-nan(ind)", "1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind"),
)
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf(?:inity)?))"
_FORTRAN_EXPONENT = r"(\.[0-9]*)[dD]([+-]?[0-9]+)$"
_GROUPING_CHARACTERS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# A number with either decimal mark, for finding a matrix before its decimal mark is known.
_ANY_NUMBER = re.compile(
    rf"[-+\N{{MINUS SIGN}}]?(?:(?:[0-9]+(?:[.,{_GROUPING_CHARACTERS}][0-9]{{3}})*"
    r"(?:\.[0-9]*|,[0-9]+)?|\.[0-9]+)(?:[ed][-+\N{MINUS SIGN}]?[0-9]+)?|inf(?:inity)?)",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """The arguments of `load` that control how text is parsed, and the file's separator."""

    missing: Sequence[float | str]
    decimal: str | None
    date_format: str | None
    separator: str = ""
    """Empty for a worksheet."""

    def __post_init__(self) -> None:
        if self.decimal is not None:
            validate_choice(self.decimal, "decimal", (".", ","))

    @property
    def default_decimal(self) -> str:
        """The decimal mark of a file whose numbers contain none."""
        return self.decimal or ("," if self.separator == ";" else ".")

    @property
    def missing_texts(self) -> list[str]:
        """The lower-case texts that denote a missing entry."""
        texts = [marker.strip().lower() for marker in self.missing if isinstance(marker, str)]
        return [*_MISSING_TEXTS, *texts]


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(text) is not None


def parse_numbers(columns: Sequence[Cells], options: TextOptions) -> tuple[list[Array], str]:
    """Return each column as float64 with NaN for missing entries, and their decimal mark."""
    decimal = options.default_decimal
    arrays = _cast_numbers(columns, options) if decimal == "." else None
    if arrays is None:
        observed_columns = [_drop_missing(column.strip(), options) for column in columns]
        decimal = options.decimal or detect_decimal_mark(observed_columns, options)
        arrays = [np.full(len(column.text), np.nan) for column in columns]
        for array, column in zip(arrays, observed_columns, strict=True):
            array[column.text.index] = _parse_formatted_numbers(column, decimal)
    markers = [float(marker) for marker in options.missing if re.fullmatch(_NUMBER, str(marker))]
    if markers:
        arrays = [np.where(find_marked_values(array, markers), np.nan, array) for array in arrays]
    return arrays, decimal


def _cast_numbers(columns: Sequence[Cells], options: TextOptions) -> list[Array] | None:
    """Convert finite numbers without padding or grouping in one pass, or return None."""
    spellings = {
        change_case(text)
        for text in options.missing_texts
        for change_case in (str.upper, str.title)
    }
    missing_texts = pa.array([*options.missing_texts, *spellings, "NaN"])
    arrays = []
    for column in columns:
        text = pa.array(column.text.array)
        try:
            numbers = compute.if_else(compute.is_in(text, missing_texts), None, text).cast("f8")
        except pa.ArrowInvalid:
            return None
        arrays.append(numbers.to_numpy(zero_copy_only=False))
        if np.count_nonzero(~np.isfinite(arrays[-1])) > numbers.null_count:
            return None
    return arrays


def _drop_missing(column: Cells, options: TextOptions) -> Cells:
    return Cells(column.text[~column.text.str.lower().isin(options.missing_texts)], column.locate)


def _parse_formatted_numbers(column: Cells, decimal: str) -> pd.Series:
    text = normalize_numbers(column.text, decimal)
    is_invalid = ~text.str.fullmatch(_NUMBER)
    if is_invalid.any():
        text = text.str.replace(_FORTRAN_EXPONENT, r"\1e\2", regex=True)
        is_invalid = ~text.str.fullmatch(_NUMBER)
    if is_invalid.any():
        raise ValueError(
            f"{column.describe_first(is_invalid)} is not a number with the decimal mark "
            f"{decimal!r}; if it denotes a missing entry, add it to missing"
        )
    return text.astype(float)


def detect_decimal_mark(columns: Sequence[Cells], options: TextOptions) -> str:
    """Return the decimal mark of the columns. Numbers such as 1,234 alone do not determine it."""
    examples: dict[str, str] = {}
    is_ambiguous = True
    for column in columns:
        for mark in _OTHER_MARK:
            has_mark = column.text.str.contains(f"[0-9][{mark}]|[{mark}][0-9]")
            if has_mark.any():
                examples.setdefault(mark, column.describe_first(has_mark))
                grouped_integer = f"[+-]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+"
                is_ambiguous &= column.text[has_mark].str.fullmatch(grouped_integer).all()
    if len(examples) == 2:
        # 1,234.5 and 1.234,5 determine the mark. A worksheet's numeric cells have a point already.
        for mark in _OTHER_MARK if options.separator else ".":
            pattern = f"[0-9][{_OTHER_MARK[mark]}][0-9]{{3}}[{mark}][0-9]"
            if any(column.text.str.contains(pattern).any() for column in columns):
                return mark
        raise ValueError(
            f"{examples['.']} has a point and {examples[',']} a comma; "
            "set decimal to the decimal mark, and the other may group thousands"
        )
    mark = next(iter(examples), options.default_decimal)
    if examples and is_ambiguous and "," in (mark, options.default_decimal):
        raise ValueError(
            f"{examples[mark]} may have a decimal mark or group thousands; "
            "set decimal to '.' or ','"
        )
    return mark


def normalize_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Return numbers in Python's syntax. A misplaced grouping character becomes "?"."""
    text = text.str.replace("\N{MINUS SIGN}", "-")
    grouping = f"[{_OTHER_MARK[decimal]}{_GROUPING_CHARACTERS}]"
    if text.str.contains(grouping).any():
        grouped_number = f"[+-]?[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+(?:[{decimal}][0-9]*)?"
        text = text.str.replace(grouping, "", regex=True).where(
            text.str.fullmatch(grouped_number), text.str.replace(grouping, "?", regex=True)
        )
    return text.str.replace(",", ".") if decimal == "," else text
