"""The summary that the command prints, as text or as JSON."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from .._io.registry import get_format, read, translate_read_errors
from .._io.source import is_result
from .._recovery import SparseEstimate
from .._runtime.optional_imports import is_instance
from .._tensor.sparse_tensor import SparseTensor

type Summary = dict[str, Any]

# In display order. Each result class has a subset of them.
_RESULT_ATTRIBUTES = (
    *("rank", "ranks", "sigma", "expected_error", "relative_error"),
    *("objective", "gap", "gap_is_estimate", "converged", "n_iter", "summary"),
)
_MAX_VALUES_PER_LINE = 12


def summarize_file(path: Path, read_arguments: dict[str, Any]) -> Summary:
    """Describe the tensor or result in `path`, or the columns of a table if none is selected."""
    file_format = get_format(path)
    if hasattr(file_format, "read_column_names") and not read_arguments.keys() & {"keys", "values"}:
        with translate_read_errors(path):
            columns = file_format.read_column_names(path, **read_arguments)
        if columns:  # a plain matrix has no header
            return {"file": str(path), "columns": columns}
    source = read(path, **read_arguments)
    data = source.data
    if isinstance(data, tuple):
        shape = [len(factor) for factor in data[1]]
        return {"file": str(path), "kind": "Tensor Toolbox model", "shape": shape}
    if is_result(data) and not isinstance(data, SparseTensor):
        return {"file": str(path), "kind": data.__class__.__name__} | summarize_result(data)
    summary = summarize_data(path, data)
    if source.variable:
        summary["variable"] = source.variable
    values = np.asarray(data.values if isinstance(data, SparseTensor) else data)
    summary |= {"dtype": str(values.dtype), "zeros": values.size - int(np.count_nonzero(values))}
    if values.size:
        values = np.abs(values) if values.dtype.kind == "c" else values
        minimum, maximum = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        summary |= {"least": float(minimum), "greatest": float(maximum)}
    return summary


def summarize_data(path: Path, data: Any) -> Summary:
    summary: Summary = {"file": str(path), "shape": list(data.shape)}
    if isinstance(data, SparseTensor):
        return summary | {"entries": len(data.values), "absent": data.absent}
    if is_instance(data, "xarray", "DataArray"):
        summary["dims"] = list(map(str, data.dims))
    return summary | {"missing": int(np.count_nonzero(np.isnan(np.asarray(data))))}


def summarize_result(result: Any) -> Summary:
    values = {name: getattr(result, name, None) for name in _RESULT_ATTRIBUTES}
    # Counting these entries would require the dense tensor of a factored result.
    for name in () if isinstance(result, SparseEstimate) else ("outliers", "unsupported"):
        if (entries := getattr(result, name, None)) is not None:
            values[name] = np.count_nonzero(entries)
    return {name: _convert_to_builtin(value) for name, value in values.items() if value is not None}


def _convert_to_builtin(value: Any) -> Any:
    """Return a scalar or a list or, for a short labelled vector, a dictionary by label.

    A map over several modes is reduced to its range.
    """
    if (array := np.asarray(value).squeeze()).ndim > 1:
        return {"min": float(array.min()), "max": float(array.max())}
    items = array.tolist()
    is_vector = is_instance(value, "xarray", "DataArray") and value.ndim == 1
    if is_vector and 1 < value.size <= _MAX_VALUES_PER_LINE:
        return dict(zip(map(str, value.get_index(value.dims[0])), items, strict=True))
    return items


def format_line(value: object) -> str:
    """Return `value` on one line, with control characters from a file escaped."""
    text = " ".join(str(value).split())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_json(summary: Summary) -> str:
    """Return standard JSON, in which NaN and infinities are null."""

    def replace_nonfinite(value: Any) -> Any:
        if isinstance(value, list):
            return [replace_nonfinite(item) for item in value]
        if isinstance(value, dict):
            return {name: replace_nonfinite(item) for name, item in value.items()}
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(replace_nonfinite(summary))


def format_text(summary: Summary) -> str:
    width = max(map(len, summary)) + 2
    return "\n".join(f"{name:{width}}{_format_value(name, summary[name])}" for name in summary)


def _format_value(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{format_line(key)} {_format_value(name, value[key])}" for key in value)
    if not isinstance(value, list):
        return f"{value:.6g}" if isinstance(value, float) else format_line(value)
    items = np.ravel(value)
    if items.dtype.kind == "f" and len(items) > _MAX_VALUES_PER_LINE:
        return f"{items.min():.6g} to {items.max():.6g}"
    separator = " x " if name == "shape" else ", "
    return separator.join(_format_value(name, item) for item in items.tolist())
