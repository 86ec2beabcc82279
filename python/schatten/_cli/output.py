"""The files that a verb writes. Their paths are validated before the computation starts."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._io.annotated_array import get_metadata
from .._io.atomic_write import open_output_file, validate_output_path, write_atomically
from .._io.registry import (
    FORMAT_SUFFIXES,
    accepts_option,
    get_format,
    get_writer,
    save,
    stores_complex,
)
from .._io.source import Source, require_real_dtype
from .._runtime.optional_imports import require_extra
from .._tensor.sparse_tensor import SparseTensor, as_dense
from . import sparse_input
from .arguments import CALL_PREFIX

if TYPE_CHECKING:
    from .._io.table_source import TableSource

MODEL_VERBS = ("cp", "tucker")
_MODEL_SUFFIXES = (".npz", ".mat")
_REQUIRED_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "result": (".npz",)}
_INTEGER_PIXEL_SUFFIXES = FORMAT_SUFFIXES["images"]
_PORTABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")  # valid in every format
_MATLAB_INDEX = re.compile(r"[({]\d+[)}]")
_PAIR_SUFFIX = re.compile(r"\.(hdr|img)(?=(\.\w+)?$)", re.IGNORECASE)


def _get_paths(options: argparse.Namespace) -> dict[str, Path]:
    """Return the path of each output option that is set."""
    names = ("output", "outliers", "noise-map", "result", "plot")
    paths = {name: getattr(options, name.replace("-", "_"), None) for name in names}
    return {name: path for name, path in paths.items() if path}


def list_paths(options: argparse.Namespace) -> list[str]:
    return [str(path) for path in _get_paths(options).values()]


def is_model_output(options: argparse.Namespace) -> bool:
    """Return whether `--output` receives the factors of a model instead of its tensor."""
    return options.verb in MODEL_VERBS and options.output.suffix.lower() in _MODEL_SUFFIXES


def _list_files(path: Path) -> list[Path]:
    """Return `path`, and the other file if it is one of a NIfTI or Analyze pair."""
    if not path.name.lower().endswith(FORMAT_SUFFIXES["nifti"]):
        return [path]
    names = [_PAIR_SUFFIX.sub(suffix, path.name) for suffix in (".hdr", ".img")]
    return list(dict.fromkeys([path, *map(path.with_name, names)]))


def validate_paths(options: argparse.Namespace) -> None:
    """Raise an error if an output cannot be written, or would replace the input or another."""
    extra_inputs = (getattr(options, CALL_PREFIX + name, None) for name in ("domain", "operator"))
    inputs = filter(None, (options.input, *extra_inputs))
    owners = {file.resolve(): "the input" for path in inputs for file in _list_files(path)}
    for option, path in _get_paths(options).items():
        for file in _list_files(path):
            if owner := owners.get(file.resolve()):
                raise ValueError(f"--{option} {path} is also {owner}; choose another name")
            owners[file.resolve()] = f"--{option}"
            validate_output_path(file, overwrite=True)
            if file.exists() and not options.overwrite:
                raise FileExistsError(f"{file} exists; choose another name, or pass --overwrite")
        _validate_suffix(option, path)
    if options.plot:
        with require_extra("plot"):
            import matplotlib

        matplotlib.use("agg")  # the command opens no window, and may have no display


def _validate_suffix(option: str, path: Path) -> None:
    suffix, required_suffixes = path.suffix.lower(), _REQUIRED_SUFFIXES.get(option)
    if option == "outliers" and suffix in _INTEGER_PIXEL_SUFFIXES:
        raise ValueError(f"--outliers {path}: that format has no negative values; use .tif")
    if option == "noise-map" and suffix in _INTEGER_PIXEL_SUFFIXES:
        raise ValueError(f"--noise-map {path}: that format would round the values; use .tif")
    if required_suffixes is None:
        get_writer(path)
    elif suffix not in required_suffixes:
        raise ValueError(
            f"--{option} {path}: the name must end in {' or '.join(required_suffixes)}"
        )


def validate_dtype(options: argparse.Namespace, data: Any) -> None:
    """Raise an error if `data` are complex and an output cannot represent them."""
    if isinstance(data, SparseTensor) or not np.iscomplexobj(data):
        return
    if options.plot:
        raise ValueError(f"--plot {options.plot} requires real data, but the dtype is {data.dtype}")
    if not all(map(stores_complex, _get_paths(options).values())):
        require_real_dtype(data.dtype)


def write_outputs(options: argparse.Namespace, source: Source, data: Any, result: Any) -> None:
    only_missing = options.verb == "complete"
    if is_model_output(options):
        save(options.output, result, overwrite=options.overwrite)
    elif isinstance(data, SparseTensor) and source.rows and sparse_input.is_table(options.output):
        updates = source.rows.predict_updates(result.predict, only_missing)
        _write_table(source.rows, options.output, updates, options.overwrite)
    elif sparse_input.is_too_large(data):
        sparse_input.write_result(options, source, result)
    else:
        _write_tensor(options, source, options.output, result.tensor, only_missing)
    if getattr(options, "outliers", None):
        _write_tensor(options, source, options.outliers, result.outliers, only_missing=False)
    if getattr(options, "noise_map", None):
        _write_tensor(options, source, options.noise_map, _expand_sigma(result), only_missing=False)
    if options.result:
        save(options.result, result, overwrite=options.overwrite)
    if options.plot:
        _write_plot(options, data, result)


def _expand_sigma(result: Any) -> Any:
    """Return `result.sigma` with the shape, precision and labels of `result.tensor`."""
    tensor, sigma = result.tensor, getattr(result, "unlabelled", result).sigma
    values = np.broadcast_to(sigma, tensor.shape).astype(np.finfo(tensor.dtype).dtype)
    return values if isinstance(tensor, np.ndarray) else tensor.copy(data=values)


def _write_plot(options: argparse.Namespace, data: Any, result: Any) -> None:
    from .. import plot

    is_model = options.verb in MODEL_VERBS
    figure = plot.factors(result) if is_model else plot.slices(as_dense(data, "--plot"), result)
    with write_atomically(options.plot, options.overwrite) as path, open_output_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _write_table(table: TableSource, path: Path, updates: Any, overwrite: bool) -> None:
    if type(table).__module__ == get_format(path).__name__:
        with write_atomically(path, overwrite) as temporary_path:
            table.write(temporary_path, updates)
    else:
        save(path, table.apply_updates(updates), overwrite=overwrite)


def _write_tensor(
    options: argparse.Namespace, source: Source, path: Path, tensor: Any, only_missing: bool
) -> None:
    """Write `tensor` with the rows, or the name, metadata and pixel type, of the input."""
    if source.rows is not None and sparse_input.is_table(path):
        updates = source.rows.compute_updates(tensor, only_missing)
        _write_table(source.rows, path, updates, options.overwrite)
        return
    arguments: dict[str, Any] = {}
    if get_metadata(source.data) is not None:
        arguments["like"] = source.data
    if source.variable and accepts_option(get_writer(path), "variable"):
        arguments["variable"] = _choose_name(source.variable, options.input, path)
    if path.suffix.lower() in _INTEGER_PIXEL_SUFFIXES:
        arguments["pixel_type"] = source.pixel_type
    save(path, tensor, overwrite=options.overwrite, **arguments)


def _choose_name(variable: str, input_path: Path, output_path: Path) -> str | None:
    """Return the name in the output file for the input's `variable`, or None for the default."""
    if input_path.suffix.lower() == ".mat":
        variable = _MATLAB_INDEX.sub("", variable)
    if get_format(input_path) is get_format(output_path):
        return variable
    base_name = re.split(r"[./]", variable)[-1]
    return base_name if _PORTABLE_NAME.fullmatch(base_name) else None
