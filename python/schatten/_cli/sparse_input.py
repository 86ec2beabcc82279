"""The command on sparse entries, whose dense tensor may be too large to store."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np

from .._io.formats import frostt
from .._io.registry import accepts_option, get_format, save
from .._io.source import Source
from .._tensor.sparse_tensor import MAX_SMALL_ENTRY_COUNT, SparseTensor

SPARSE_VERBS = ("complete", "solve", "cp")  # the verbs that do not require the dense tensor
# Entries of a mostly empty tensor, above which the sparse solvers are much faster.
_MAX_DENSE_TABLE_SIZE = 2**22
_MODE_OPTIONS = ("modes", "ordered", "noise_mode", "nonnegative")


def is_table(path: Path) -> bool:
    return accepts_option(get_format(path).read, "keys")


def get_max_dense_size(options: argparse.Namespace) -> float:
    """Return the entry count up to which a table is read as a dense array, however sparse."""
    if options.verb not in SPARSE_VERBS:
        return math.inf
    requires_labels = options.plot or not is_table(options.output)
    return MAX_SMALL_ENTRY_COUNT if requires_labels else _MAX_DENSE_TABLE_SIZE


def resolve_mode_names(arguments: dict[str, Any], source: Source) -> dict[str, Any]:
    """Replace key names by mode indices in `arguments`, because a SparseTensor has no labels."""
    if source.rows is None or not isinstance(source.data, SparseTensor):
        return arguments
    dims = source.rows.entries.dims

    def resolve_mode(mode: Any, option: str) -> Any:
        if isinstance(mode, list):
            return [resolve_mode(item, option) for item in mode]
        if isinstance(mode, str) and mode not in dims:
            raise ValueError(f"{option}={mode!r}: it must be one of the dims {tuple(dims)}")
        return dims.index(mode) if isinstance(mode, str) else mode

    options = arguments.keys() & _MODE_OPTIONS
    return arguments | {option: resolve_mode(arguments[option], option) for option in options}


def is_too_large(data: Any) -> bool:
    """Return whether the estimate for `data` is too large to be stored as a dense array."""
    return isinstance(data, SparseTensor) and data.absent == "missing" and not data.is_small


def validate_outputs(options: argparse.Namespace, source: Source, is_model_output: bool) -> None:
    """Reject the outputs that require a dense array, for data that are too large for one."""
    cause = f"shape {source.data.shape} is too large for a dense array"
    if options.plot and options.verb != "cp":
        raise ValueError(f"--plot {options.plot}: {cause}")
    is_frostt = get_format(options.output) is frostt
    is_sparse_output = is_table(options.output) if source.rows else is_frostt
    if not (is_sparse_output or is_model_output or options.output.suffix.lower() == ".npz"):
        suffixes = ".csv or .parquet" if source.rows else ".tns"
        raise ValueError(
            f"--output {options.output}: {cause}; use {suffixes} for the stored entries, or .npz "
            "for the factored result"
        )
    if is_frostt and options.verb == "complete" and not len(_get_missing_coords(source)):
        raise ValueError(
            f"--output {options.output}: {cause}, and the input marks no entry to impute; "
            "list those with the value nan, or use .npz for the factored result"
        )


def _get_missing_coords(source: Source) -> Any:
    return source.data.coords[:0] if source.missing_coords is None else source.missing_coords


def write_result(options: argparse.Namespace, source: Source, result: Any) -> None:
    """Write the factored `result` or, to .tns, its values at the entries that the input lists."""
    if get_format(options.output) is frostt:
        coords = np.unique(np.vstack([source.data.coords, _get_missing_coords(source)]), axis=0)
        result = SparseTensor(coords, result.predict(coords), source.data.shape)
    save(options.output, result, overwrite=options.overwrite)
