"""`load` and `save`, which dispatch on the file name to a module of `formats`."""

import contextlib
import dataclasses
import importlib
import inspect
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from numpy.typing import DTypeLike

from .._interop.foreign_arrays import as_native
from .._interop.tables import Aggregate, Columns, as_name_list
from .annotated_array import copy_metadata, get_metadata
from .atomic_write import write_atomically
from .source import Source, apply_missing_markers, as_writable_array

type PathLike = str | os.PathLike[str]

_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
_NIBABEL_COMPRESSIONS = (".gz", ".bz2", ".zst")


def _add_compressed(suffixes: Sequence[str], compressions: Sequence[str]) -> tuple[str, ...]:
    return tuple(suffix + ending for suffix in suffixes for ending in ("", *compressions))


READ_ONLY_SUFFIXES = (
    *(".gif", ".par", ".rec", ".head", ".v"),
    *_add_compressed((".mnc", ".brik"), _NIBABEL_COMPRESSIONS),
)
FORMAT_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "netcdf": (".nc", ".nc4"),
    "zarr_store": (".zarr", ".zarr.zip"),
    "nifti": (
        *_add_compressed((".nii", ".hdr", ".img", ".mnc", ".brik"), _NIBABEL_COMPRESSIONS),
        *(".mgh", ".mgz", ".par", ".rec", ".head", ".v"),
    ),
    "gifti": _add_compressed((".gii",), (".gz", ".bz2")),
    "images": (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm"),
    "tiff": (".tif", ".tiff"),
    "frostt": (".tns", ".tns.gz"),
    "csv_reader": _add_compressed((".csv", ".tsv", ".txt", ".dat"), _COMPRESSIONS),
    "xlsx": (".xlsx",),
    "parquet": (".parquet",),
}


def get_format(path: Path) -> ModuleType:
    """Import and return the module of `formats` that the name of `path` selects."""
    for name, suffixes in FORMAT_SUFFIXES.items():
        if path.name.lower().endswith(suffixes):
            return importlib.import_module(f"{__package__}.formats.{name}")
    known_suffixes = " ".join(
        suffix
        for suffixes in FORMAT_SUFFIXES.values()
        for suffix in suffixes
        if not suffix.endswith(_COMPRESSIONS)
    )
    raise ValueError(f"{path}: the name must end in one of {known_suffixes}")


def get_writer(path: Path) -> Callable[..., None]:
    """Return the `write` function of the format of `path`."""
    if path.name.lower().endswith(READ_ONLY_SUFFIXES):
        raise ValueError(
            f"cannot write {path}: the format is read-only; use .nii for a volume, or .tif or "
            ".png for an image"
        )
    writer: Callable[..., None] = get_format(path).write
    return writer


def stores_complex(path: Path) -> bool:
    """Return whether the format of `path` can store complex numbers."""
    name = path.name.lower()
    formats = ("npy", "npz", "matlab", "hdf5", "netcdf", "zarr_store", "nifti", "tiff")
    return not name.endswith((".mgh", ".mgz")) and any(
        name.endswith(FORMAT_SUFFIXES[key]) for key in formats
    )


def accepts_option(function: Callable[..., Any], option: str) -> bool:
    return option in inspect.signature(function).parameters


def _validate_options(
    function: Callable[..., Any], path: Path, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the `options` that are not None, all of which `function` must accept."""
    specified = {name: value for name, value in options.items() if value is not None}
    for name, value in specified.items():
        if not accepts_option(function, name):
            raise ValueError(f"{path}: {name}={value!r} does not apply to this file format")
    return specified


def read(
    path: Path, missing: Any = None, max_dense_size: float = math.inf, **options: Any
) -> Source:
    """Return the `Source` of `path`. `missing` and `options` are the arguments of `load`.

    A mostly empty table whose array would exceed `max_dense_size` entries gives a SparseTensor.
    """
    reader = get_format(path).read
    markers: list[Any] = [] if missing is None else as_name_list(missing)
    if accepts_option(reader, "missing"):
        options["missing"], markers = markers, []
    options = _validate_options(reader, path, options)
    with translate_read_errors(path):
        source: Source = reader(path, **options)
        if source.rows is not None:
            source = dataclasses.replace(source, data=source.rows.to_tensor(max_dense_size))
        return apply_missing_markers(source, markers) if markers else source


@contextlib.contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any error about the contents of `path` to a ValueError that names the file."""
    if not (path.is_dir() and path.suffix.lower() == ".zarr"):
        with path.open("rb") as file:
            if not file.read(1):
                raise ValueError(f"{path} is empty")
    try:
        yield
    except ImportError:
        raise
    except MemoryError as error:
        cause = str(error) or "the declared size exceeds the available memory"
        raise MemoryError(f"cannot read {path}: {cause}") from error
    except Exception as error:  # each library has its own exception types for a corrupt file
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error


def load(
    path: PathLike,
    *,
    variable: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    keys: Columns | None = None,
    values: Columns | None = None,
    aggregate: Aggregate = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    absent: Literal["zero", "missing"] | None = None,
) -> Any:
    """Read a tensor, or a result that `save` wrote. The suffix of `path` selects the format.

    The format's conventions are applied: fill values become NaN and packed values are unpacked.
    NetCDF, xarray's Zarr groups, neuroimaging files and long tables give an `xarray.DataArray`,
    .tns a `SparseTensor`, .npy a read-only memory map, and the other formats a NumPy array.

    Parameters
    ----------
    variable
        The array to read from a file that holds several, such as ``"group/name"`` in NetCDF,
        HDF5 and Zarr or ``"run.frames"`` in MATLAB. For .xlsx, the sheet.
    missing
        Values that mark a missing entry, such as 0 or -999. They become NaN.
    keys, values, aggregate
        For a long table, as in `from_table`.
    decimal, date_format
        For a text file in which they are ambiguous: the decimal mark, and a `strptime` format
        for the keys that are dates, or ``"text"`` to leave those keys unparsed.
    encoding
        The encoding of a text file, if it is not UTF-8.
    absent
        The meaning of the entries that a .tns file does not list, unless the file declares it.
        The default is ``"zero"``.
    """
    table: dict[str, Any] = {"keys": keys, "values": values, "aggregate": aggregate}
    text: dict[str, Any] = {"decimal": decimal, "date_format": date_format, "encoding": encoding}
    return read(Path(path), missing, variable=variable, absent=absent, **table, **text).data


def save(
    path: PathLike,
    value: Any,
    *,
    overwrite: bool = False,
    variable: str | None = None,
    like: Any = None,
    pixel_type: DTypeLike | None = None,
    mat_version: Literal["5", "7.3"] | None = None,
) -> None:
    """Write a tensor in the format that the suffix of `path` selects, or a result to .npz.

    The write is atomic: after a failure or SIGTERM, `path` is unchanged.

    Parameters
    ----------
    overwrite
        Whether to replace an existing file.
    variable
        The name of the array in a .npz, .mat, HDF5, NetCDF or Zarr file.
    like
        An array from `load` with the shape of `value`. Its metadata, such as georeferencing,
        are written with `value`.
    pixel_type
        bool, uint8 or uint16: the type to which the values of an image are rounded. Formats
        other than TIFF round floating-point values to uint8 by default.
    mat_version
        The MAT-file version. The default is 5, or 7.3 for an array that is too large for 5.
    """
    path = Path(path)
    writer = get_writer(path)
    options = {"variable": variable, "pixel_type": pixel_type, "mat_version": mat_version}
    options = _validate_options(writer, path, options)
    value = as_native(value, "value")
    if get_metadata(like) is not None:
        value = copy_metadata(as_writable_array(value, allow_complex=True), like)
    elif like is not None and not hasattr(like, "shape"):
        raise TypeError(f"like has type {type(like).__name__}; it must be an array from load")
    with write_atomically(path, overwrite) as temporary_path:
        writer(temporary_path, value, **options)
