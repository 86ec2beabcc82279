"""The value types that version 2 of the result format adds, for coordinates and attributes.

A value is saved as the name of its type and a tuple of arguments, which are saved recursively. A
file can name only the types in `VALUE_TYPES`, so loading it runs no code of its choice.
"""

import base64
import datetime
import decimal
import zoneinfo
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._runtime.optional_imports import is_instance, require_extra
from .._validation.arrays import Array
from .._validation.containers import get_pandas_values
from .result_coordinates import build_coordinates, split_coordinates

type Arguments = tuple[Any, ...]

_DATE_FIELDS = ("year", "month", "day")
_TIME_FIELDS = ("hour", "minute", "second", "microsecond")


class ValueType(NamedTuple):
    """A saved type, for which ``build(*split(value))`` equals `value`."""

    matches: Callable[[Any], bool]
    split: Callable[[Any], Arguments]
    build: Callable[..., Any]


def _match_class(*classes: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, classes)


def _match_name(package: str, name: str) -> Callable[[Any], bool]:
    return lambda value: is_instance(value, package, name)


def _get_fields(*names: str) -> Callable[[Any], Arguments]:
    return lambda value: tuple(getattr(value, name) for name in names)


def _import_pandas() -> Any:
    with require_extra("labels"):
        import pandas as pd
    return pd


def _split_time_zone(value: datetime.datetime | datetime.time) -> str | datetime.timedelta | None:
    """Return the IANA key of the time zone of `value`, or else its offset from UTC."""
    key: str | None = getattr(value.tzinfo, "key", None)
    return key or value.utcoffset()


def _build_time_zone(zone: str | datetime.timedelta | None) -> datetime.tzinfo | None:
    if isinstance(zone, str):
        return zoneinfo.ZoneInfo(zone)
    return None if zone is None else datetime.timezone(zone)


def _define_time_type(kind: type, fields: tuple[str, ...]) -> ValueType:
    """Define `datetime.datetime` or `datetime.time`, with its time zone."""
    return ValueType(
        _match_class(kind),
        lambda value: (_get_fields(*fields)(value), _split_time_zone(value), value.fold),
        lambda numbers, zone, fold: kind(*numbers, _build_time_zone(zone), fold=fold),
    )


def _build_timestamp(utc_time: np.datetime64, zone: str | datetime.timedelta | None) -> Any:
    timestamp = _import_pandas().Timestamp(utc_time)
    return timestamp.tz_localize("UTC").tz_convert(_build_time_zone(zone))


def _split_cftime(value: Any) -> Arguments:
    numbers = _get_fields(*_DATE_FIELDS, *_TIME_FIELDS)(value)
    return numbers, value.calendar, value.has_year_zero, type(value).__name__ != "datetime"


def _build_cftime(
    numbers: tuple[int, int, int, int, int, int, int],
    calendar: str,
    has_year_zero: bool,
    is_subclass: bool,
) -> Any:
    """Build a date. xarray requires the calendar's own subclass of `cftime.datetime`."""
    with require_extra("files"):
        import cftime

    if not is_subclass:
        return cftime.datetime(*numbers, calendar=calendar, has_year_zero=has_year_zero)
    classes = {
        "standard": cftime.DatetimeGregorian,
        "proleptic_gregorian": cftime.DatetimeProlepticGregorian,
        "julian": cftime.DatetimeJulian,
        "noleap": cftime.DatetimeNoLeap,
        "all_leap": cftime.DatetimeAllLeap,
        "360_day": cftime.Datetime360Day,
        "tai": cftime.DatetimeTAI,
    }
    return classes[calendar](*numbers, has_year_zero=has_year_zero)


def _split_string_array(array: Array) -> Arguments:
    options = {"na_object": array.dtype.na_object} if hasattr(array.dtype, "na_object") else {}
    return array.astype(object), options


def _build_index(values: Any, name: Hashable) -> Any:
    return _import_pandas().Index(values, values.dtype, name=name, tupleize_cols=False)


def _build_categorical(codes: Array, categories: Any, ordered: bool) -> Any:
    return _import_pandas().Categorical.from_codes(codes, categories, ordered)


def _split_extension_array(array: Any) -> Arguments:
    """Serialize a pandas array as an Arrow IPC stream, whose metadata records the dtype."""
    with require_extra("labels"):
        import pyarrow as pa

    table = pa.Table.from_pandas(_import_pandas().DataFrame({"values": array}))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    is_arrow_dtype = is_instance(array.dtype, "pandas", "ArrowDtype")
    return np.frombuffer(sink.getvalue(), np.uint8), is_arrow_dtype


def _build_extension_array(stream: Array, is_arrow_dtype: bool) -> Any:
    with require_extra("labels"):
        import pyarrow as pa

    table = pa.ipc.open_stream(stream.tobytes()).read_all()
    table.validate(full=True)  # Arrow does not check the offsets in a damaged stream otherwise.
    types_mapper = _import_pandas().ArrowDtype if is_arrow_dtype else None
    return table.to_pandas(types_mapper=types_mapper)["values"].array


# The first match is used, so a subclass precedes its base. The names are part of the format.
VALUE_TYPES = {
    "scalar": ValueType(_match_class(np.generic), lambda x: (np.asarray(x),), lambda x: x[()]),
    "bytes": ValueType(
        _match_class(bytes, bytearray),
        lambda value: (base64.b64encode(value).decode(),),
        base64.b64decode,
    ),
    "complex": ValueType(_match_class(complex), _get_fields("real", "imag"), complex),
    "decimal": ValueType(_match_class(decimal.Decimal), lambda x: (str(x),), decimal.Decimal),
    "set": ValueType(_match_class(set), lambda items: (list(items),), set),
    "frozenset": ValueType(_match_class(frozenset), lambda items: (list(items),), frozenset),
    "masked_array": ValueType(
        _match_class(np.ma.MaskedArray),
        lambda array: (array.data, np.ma.getmaskarray(array)),
        np.ma.MaskedArray,
    ),
    "string_array": ValueType(
        lambda value: isinstance(value, np.ndarray) and value.dtype.kind == "T",
        _split_string_array,
        lambda items, options: items.astype(np.dtypes.StringDType(**options)),
    ),
    "na": ValueType(
        _match_name("pandas.api.typing", "NAType"), _get_fields(), lambda: _import_pandas().NA
    ),
    "nat": ValueType(
        _match_name("pandas.api.typing", "NaTType"), _get_fields(), lambda: _import_pandas().NaT
    ),
    "timestamp": ValueType(
        _match_name("pandas", "Timestamp"),
        lambda value: (value.to_datetime64(), _split_time_zone(value)),
        _build_timestamp,
    ),
    "pandas_timedelta": ValueType(
        _match_name("pandas", "Timedelta"),
        lambda value: (value.to_timedelta64(),),
        lambda value: _import_pandas().Timedelta(value),
    ),
    "period": ValueType(
        _match_name("pandas", "Period"),
        _get_fields("ordinal", "freqstr"),
        lambda ordinal, frequency: _import_pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    "interval": ValueType(
        _match_name("pandas", "Interval"),
        _get_fields("left", "right", "closed"),
        lambda left, right, closed: _import_pandas().Interval(left, right, closed),
    ),
    "datetime": _define_time_type(datetime.datetime, _DATE_FIELDS + _TIME_FIELDS),
    "time": _define_time_type(datetime.time, _TIME_FIELDS),
    "date": ValueType(_match_class(datetime.date), _get_fields(*_DATE_FIELDS), datetime.date),
    "timedelta": ValueType(
        _match_class(datetime.timedelta),
        _get_fields("days", "seconds", "microseconds"),
        datetime.timedelta,
    ),
    "cftime": ValueType(_match_name("cftime", "datetime"), _split_cftime, _build_cftime),
    "multi_index": ValueType(
        _match_name("pandas", "MultiIndex"),
        lambda index: (list(index.levels), list(index.codes), list(index.names)),
        lambda levels, codes, names: _import_pandas().MultiIndex(levels, codes, names=names),
    ),
    "index": ValueType(
        _match_name("pandas", "Index"),
        lambda index: (get_pandas_values(index), index.name),
        _build_index,
    ),
    "categorical": ValueType(
        _match_name("pandas", "Categorical"),
        _get_fields("codes", "categories", "ordered"),
        _build_categorical,
    ),
    "sparse_array": ValueType(
        _match_name("pandas.arrays", "SparseArray"),
        lambda array: (np.asarray(array), array.fill_value),
        lambda values, fill: _import_pandas().arrays.SparseArray(values, fill_value=fill),
    ),
    "extension_array": ValueType(
        _match_name("pandas.api.extensions", "ExtensionArray"),
        _split_extension_array,
        _build_extension_array,
    ),
    "coordinates": ValueType(
        _match_name("xarray", "Coordinates"), split_coordinates, build_coordinates
    ),
    "mapping": ValueType(_match_class(Mapping), lambda mapping: (list(mapping.items()),), dict),
}
