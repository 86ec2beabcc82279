"""Reads and writes .npy and HDF5 files in parallel. Each process accesses only its own slab."""

import contextlib
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from .._interop.tables import as_name_list
from .._io.atomic_write import write_atomically
from .._io.registry import PathLike, get_format, translate_read_errors
from .._io.source import DEFAULT_VARIABLE, Source, apply_missing_markers, require_array_memory
from .._validation.scalars import validate_mode
from ._array import DistributedArray
from ._process_group import Comm, ProcessGroup, get_process_group

# With fewer slices for each process, slab sizes can differ by more than 25%.
_MIN_SLICES_PER_PROCESS = 4


def validate_format(path: Path, variable: str | None = None) -> str:
    """Return "npy" or "hdf5". Raise ValueError for formats without access to single slabs."""
    format_name = get_format(path).__name__.rpartition(".")[2]
    if format_name not in ("npy", "hdf5"):
        raise ValueError(f"path='{path}': MPI processes can read and write only .npy and HDF5")
    if format_name == "npy" and variable is not None:
        raise ValueError(f"variable={variable!r}: it must be None for the .npy file '{path}'")
    return format_name


def load(
    path: PathLike,
    *,
    variable: str | None = None,
    missing: float | Sequence[float] | None = None,
    axis: int | None = None,
    comm: Comm = None,
) -> DistributedArray:
    """Read a .npy or HDF5 file in equal slabs. Each process reads only its own slab.

    The values equal those of `schatten.load`.

    Parameters
    ----------
    path : str or path-like
        File that every process can read.
    variable : str, optional
        Name of the data set, for an HDF5 file that holds several.
    missing : float or sequence of float, optional
        Values that mark a missing entry. They become NaN.
    axis : int, optional
        Mode along which to split the tensor. The default is the mode that is outermost in the
        file, or the longest mode if the outermost has fewer than 4 slices for each process.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator. The default is ``MPI.COMM_WORLD``.

    Returns
    -------
    DistributedArray
        Tensor in the file, as float32 or float64.
    """
    data: DistributedArray = read_source(Path(path), variable, missing, axis, comm).data
    return data


def read_source(
    path: Path,
    variable: str | None = None,
    missing: Any = None,
    axis: int | None = None,
    comm: Comm = None,
) -> Source:
    """Return the result of `load` together with the name of the HDF5 data set."""
    group = get_process_group(comm)
    with group.propagate_errors():
        group.check_equal_across_processes((str(path), variable), "(path, variable)")
        format_name = validate_format(path, variable)
        with translate_read_errors(path):
            if format_name == "hdf5":
                source, axis = _read_hdf5_slab(path, variable, axis, group)
            else:
                source, axis = _read_npy_slab(path, axis, group)
            if missing is not None:
                markers: list[Any] = as_name_list(missing)
                source = apply_missing_markers(source, markers)
        return Source(DistributedArray(source.data, axis, comm), source.variable)


def _read_npy_slab(path: Path, axis: int | None, group: ProcessGroup) -> tuple[Source, int]:
    mapped = get_format(path).read(path).data
    axis = _select_split_axis(mapped.shape, axis, -1 if mapped.flags.fnc else 0, group.size)
    return Source(mapped[_compute_slab_index(mapped.shape, axis, group)]), axis


def _read_hdf5_slab(
    path: Path, variable: str | None, axis: int | None, group: ProcessGroup
) -> tuple[Source, int]:
    with get_format(path).open_dataset(path, variable) as (dataset, name):
        axis = _select_split_axis(dataset.shape, axis, 0, group.size)
        index = _compute_slab_index(dataset.shape, axis, group)
        require_array_memory([item.stop - item.start for item in index], dataset.dtype.itemsize)
        return Source(dataset[index], name), axis


def _select_split_axis(
    shape: tuple[int, ...], axis: int | None, outermost_axis: int, process_count: int
) -> int:
    """Validate `axis`, or if it is None choose the default that `load` documents."""
    if len(shape) < 2:
        raise ValueError(f"the array has shape {shape}; a tensor must have at least 2 modes")
    if axis is None:
        min_length = min(_MIN_SLICES_PER_PROCESS * process_count, max(shape))
        axis = outermost_axis if shape[outermost_axis] >= min_length else int(np.argmax(shape))
    axis = validate_mode(axis, len(shape), "axis")
    if shape[axis] < process_count:
        raise ValueError(
            f"axis={axis} of shape {shape} has length {shape[axis]}; "
            f"it must be at least the number of processes, {process_count}"
        )
    return axis


def _compute_slab_index(
    shape: tuple[int, ...], axis: int, group: ProcessGroup
) -> tuple[slice, ...]:
    """Return one slice for each mode, which together select the slab of this process."""
    index = [slice(0, length) for length in shape]
    start, stop = (shape[axis] * process // group.size for process in (group.rank, group.rank + 1))
    index[axis] = slice(start, stop)
    return tuple(index)


def save(
    path: PathLike, data: DistributedArray, *, overwrite: bool = False, variable: str | None = None
) -> None:
    """Write the global tensor to a .npy or HDF5 file. Each process writes only its own slab.

    The write is atomic: `path` never holds a partial file.

    Parameters
    ----------
    path : str or path-like
        Output file, in a directory that every process can write to.
    data : DistributedArray
        Tensor to write.
    overwrite : bool, default=False
        Whether to replace an existing file.
    variable : str, optional
        Name of the HDF5 data set. The default is ``"tensor"``.
    """
    if not isinstance(data, DistributedArray):
        raise TypeError(f"data has type {type(data).__name__}; it must be a DistributedArray")
    path, group = Path(path), data._group
    with group.propagate_errors(), contextlib.ExitStack() as stack:
        group.check_equal_across_processes((str(path), variable), "(path, variable)")
        format_name = validate_format(path, variable)
        temporary_path = group.allgather(
            stack.enter_context(write_atomically(path, overwrite)) if group.rank == 0 else path
        )[0]
        is_fortran_order = format_name == "npy" and data.axis == data.ndim - 1
        data_offset = 0
        if group.rank == 0:
            if format_name == "hdf5":
                header, data_offset = _build_hdf5_header(data, variable or DEFAULT_VARIABLE)
            else:
                header, data_offset = _build_npy_header(data, is_fortran_order)
            temporary_path.write_bytes(header)
        _write_slab(temporary_path, data, group.allgather(data_offset)[0], is_fortran_order)
        group.synchronize()  # process 0 renames the file only if every process has succeeded


def _build_npy_header(data: DistributedArray, is_fortran_order: bool) -> tuple[bytes, int]:
    """Return the start of a .npy file, and the byte offset of its first entry."""
    buffer = io.BytesIO()
    fields = npy_format.header_data_from_array_1_0(data.local)
    npy_format.write_array_header_2_0(
        buffer, fields | {"shape": data.shape, "fortran_order": is_fortran_order}
    )
    return buffer.getvalue(), buffer.tell()


def _build_hdf5_header(data: DistributedArray, variable: str) -> tuple[bytes, int]:
    """Return the start of a file with one contiguous data set, and the offset of its first entry.

    h5py writes only to memory, because its serial builds allow one writer at a time, and because
    the HDF5 library can crash after a failed write to disk.
    """
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        dataset = file.create_dataset(variable, data.shape, data.dtype)
        dataset[(0,) * data.ndim] = 0  # the first write assigns the offset, after all metadata
        data_offset = dataset.id.get_offset()
    return buffer.getvalue(), data_offset


def _write_slab(
    path: Path, data: DistributedArray, data_offset: int, is_fortran_order: bool
) -> None:
    """Write the local slab into the global array that starts at byte `data_offset` of `path`.

    It uses `file.write`: with memory maps on a network file system, processes that share a page
    overwrite each other.
    """
    slab, axis = (data.local.T, 0) if is_fortran_order else (data.local, data.axis)
    slice_bytes = math.prod(slab.shape[axis + 1 :]) * slab.itemsize
    with path.open("rb+") as file:
        for chunk_index, index in enumerate(np.ndindex(slab.shape[:axis])):
            slice_offset = chunk_index * data.shape[data.axis] + data.held.start
            file.seek(data_offset + slice_offset * slice_bytes)
            file.write(np.ascontiguousarray(slab[index]).data)
        file.flush()
        os.fsync(file.fileno())
