"""Atomic output: a write leaves either the previous file or the complete new one."""

import contextlib
import io
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

_TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")
]
ZARR_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
_BACKUP_NAME = "previous"
_SIGNAL_EXIT_OFFSET = 128  # a shell reports termination by signal n as status 128 + n

# Maps the temporary directory of each write in progress to its target.
_active_writes: dict[Path, Path] = {}


def validate_output_path(path: Path, overwrite: bool) -> None:
    """Raise OSError unless `path` can be created, or replaced if `overwrite` is set."""
    prefix = f"cannot write {path}"
    if path.is_dir() and not _is_replaceable_directory(path):
        raise IsADirectoryError(f"{prefix}: it is a directory")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{prefix}: directory {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{prefix}: directory {path.parent} is read-only")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or set overwrite=True")


def _is_replaceable_directory(path: Path) -> bool:
    """Return whether `path` is a Zarr store, the only kind of directory that is ever deleted."""
    is_store = any((path / name).is_file() for name in ZARR_METADATA_FILES)
    return path.suffix.lower() == ".zarr" and is_store


@contextlib.contextmanager
def write_atomically(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`, and move what is written there to `path`.

    The caller may create a file or a directory. Files that it creates in the same temporary
    directory, such as the .hdr of an .img, are moved to the directory of `path`.
    """
    validate_output_path(path, overwrite)
    target = path.resolve()  # a symbolic link keeps pointing at the new file
    try:
        with _create_temporary_directory(target) as directory:
            output_directory = directory / "output"
            output_directory.mkdir()
            yield output_directory / path.name
            _flush_files(output_directory)
            targets = {new: path.with_name(new.name) for new in output_directory.iterdir()}
            for destination in targets.values():
                validate_output_path(destination, overwrite)
            for new, destination in targets.items():
                _replace_target(new, destination.resolve(), directory / _BACKUP_NAME)
    except OSError as error:
        if error.errno is None:
            raise
        # The original error names the temporary file, or no file.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None


def _flush_files(directory: Path) -> None:
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _replace_target(new: Path, target: Path, backup: Path) -> None:
    if target.exists() and target.is_dir() == new.is_dir():
        shutil.copymode(target, new)
    if new.is_dir() and target.exists():
        target.rename(backup)  # a rename cannot replace a non-empty directory
    new.replace(target)


@contextlib.contextmanager
def _create_temporary_directory(target: Path) -> Iterator[Path]:
    # The name is registered before the directory exists, so that no signal arrives in between.
    directory = target.with_name(f".schatten-{secrets.token_hex(8)}")
    with _handle_termination_signals():
        _active_writes[directory] = target
        try:
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            _remove_temporary_directory(directory, target)
            del _active_writes[directory]


def _remove_temporary_directory(directory: Path, target: Path) -> None:
    backup = directory / _BACKUP_NAME
    if backup.exists() and not target.exists():
        backup.rename(target)
    shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def _handle_termination_signals() -> Iterator[None]:
    """Install `_terminate_process` for the signals that would end the process without cleanup.

    A handler that the application installed is left unchanged. Python allows only the main
    thread to install handlers.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is signal.SIG_DFL
    ]
    try:
        for number in numbers:
            signal.signal(number, _terminate_process)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _terminate_process(number: int, frame: FrameType | None) -> None:
    """Remove the temporary directories, then take the default action of signal `number`."""
    for directory, target in _active_writes.copy().items():
        _remove_temporary_directory(directory, target)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # The first process of a container is exempt from default actions.
    raise SystemExit(_SIGNAL_EXIT_OFFSET + number)


class _OutputFile(io.BufferedRandom):
    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def open_output_file(path: Path) -> io.BufferedRandom:
    """Create a binary file that does not expose its descriptor.

    NumPy, tifffile and Pillow write to a descriptor from C, and then report a failure without
    its cause or overlook a short write. Without one they call `write`, which raises OSError.
    """
    return _OutputFile(io.FileIO(path, "w+"))
