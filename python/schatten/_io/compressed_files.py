"""Access to files whose last suffix may name a compression format."""

import contextlib
import importlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal

_CODEC_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}


def get_content_suffix(path: Path) -> str:
    """Return the lower-case suffix without the compression suffix: ".csv" for "a.CSV.gz"."""
    is_compressed = path.suffix.lower() in (*_CODEC_MODULES, ".zip")
    return Path(path.stem if is_compressed else path.name).suffix.lower()


@contextlib.contextmanager
def open_compressed(path: Path, mode: Literal["r", "w"]) -> Iterator[IO[bytes]]:
    """Open `path` as a binary stream of its uncompressed content."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
            member_name = path.stem if mode == "w" else _get_only_member(archive)
            with archive.open(member_name, mode, force_zip64=True) as file:
                yield file
    elif suffix in _CODEC_MODULES:
        codec = importlib.import_module(f"compression.{_CODEC_MODULES[suffix]}")
        with codec.open(path, f"{mode}b") as file:
            yield file
    else:
        with path.open(f"{mode}b") as file:
            yield file


def _get_only_member(archive: zipfile.ZipFile) -> str:
    # The macOS Finder adds a metadata file under __MACOSX for each member.
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ValueError(f"the archive must contain exactly one file, but it contains {names}")
    return names[0]
