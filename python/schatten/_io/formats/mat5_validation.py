"""Lists and validates the variables of a version 5 MAT-file.

SciPy's reader trusts the element tags and crashes on corrupt ones, and its `whosmat` fails on
opaque objects such as a MATLAB `string`.
"""

import dataclasses
import math
import mmap
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from ..._runtime.memory import require_memory

_FILE_HEADER_SIZE = 128  # bytes, of which the last two give the byte order
_TAG_SIZE = 8
_MIN_ARRAY_SIZE = 40  # bytes of the flags, a shape of two modes, and an empty name
_ARRAY_TYPE, _COMPRESSED_TYPE = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # numbers and text
_CLASS_NAMES = (
    *("", "cell", "struct", "object", "char", "sparse", "double", "single"),
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("function", "opaque"),
)
CONTAINER_CLASSES = ("cell", "struct", "object")
_LOGICAL_FLAG, _COMPLEX_FLAG = 0x200, 0x800
_MAX_EMPTY_ELEMENT_COUNT = 2**16  # blank text and structs without fields occupy no bytes
_PREFIX_SIZE = 2**16  # decompressed bytes that hold a variable's tags, without all its numbers

type Buffer = bytes | mmap.mmap


@dataclasses.dataclass(frozen=True)
class VariableHeader:
    shape: tuple[int, ...]
    class_name: str
    has_complex: bool = False
    """Whether the variable, or an array nested in it, is complex."""


def read_variable_headers(path: Path) -> dict[str, VariableHeader]:
    """Return the headers by name, without opaque objects. Raises ValueError for a corrupt tag."""
    headers = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        byte_order = "<" if data[_FILE_HEADER_SIZE - 2 : _FILE_HEADER_SIZE] == b"IM" else ">"
        file_parser = _Parser(data, byte_order)
        for data_type, start, end in file_parser.iterate_elements(_FILE_HEADER_SIZE, len(data)):
            parser = file_parser
            if data_type == _COMPRESSED_TYPE:
                parser, start, end = file_parser.decompress_array(start, end)
            elif data_type != _ARRAY_TYPE:
                raise ValueError(f"the file is corrupt: a variable has the type {data_type}")
            if parser.read_class(start) in ("function", "opaque"):
                continue
            has_complex = parser.validate_array(start, end)
            # A variable without a name holds the data of the opaque objects.
            if name := parser.read_name(start, end):
                shape = parser.read_shape(start, end)
                is_logical = parser.read_integer(start + _TAG_SIZE) & _LOGICAL_FLAG
                class_name = "logical" if is_logical else parser.read_class(start)
                headers[name] = VariableHeader(shape, class_name, has_complex)
    return headers


@dataclasses.dataclass(frozen=True)
class _Parser:
    """Reads elements from `data`. Offsets give the contents of an element, after its tag."""

    data: Buffer
    byte_order: str

    def read_integer(self, offset: int) -> int:
        return int(struct.unpack_from(f"{self.byte_order}I", self.data, offset)[0])

    def read_class(self, start: int) -> str:
        code = self.read_integer(start + _TAG_SIZE) & 0xFF
        if not 0 < code < len(_CLASS_NAMES):
            raise ValueError(f"the file is corrupt: an array has the unknown class {code}")
        return _CLASS_NAMES[code]

    def read_shape(self, start: int, end: int) -> tuple[int, ...]:
        _, (_, shape_start, shape_end), *_ = self.iterate_elements(start, end)
        if not (mode_count := (shape_end - shape_start) // 4):
            raise ValueError("the file is corrupt: an array has no dimensions")
        return struct.unpack_from(f"{self.byte_order}{mode_count}i", self.data, shape_start)

    def read_name(self, start: int, end: int) -> str:
        _, _, (_, name_start, name_end), *_ = self.iterate_elements(start, end)
        return self.data[name_start:name_end].decode("latin-1")

    def decompress_array(self, start: int, end: int) -> tuple[_Parser, int, int]:
        """Return a parser of a container in full, or of the prefix of any other array."""
        compressed_prefix = self.data[start : min(end, start + 2 * _PREFIX_SIZE)]
        prefix = zlib.decompressobj().decompress(compressed_prefix, _PREFIX_SIZE)
        parser = _Parser(prefix, self.byte_order)
        size = _TAG_SIZE + parser.read_integer(4)
        if size > _PREFIX_SIZE and parser.read_class(_TAG_SIZE) in CONTAINER_CLASSES:
            require_memory(size, "a struct or cell array")
            contents = zlib.decompressobj().decompress(self.data[start:end], size)
            parser = _Parser(contents, self.byte_order)
        return parser, _TAG_SIZE, size

    def iterate_elements(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the (data type, start, end) of each element whose tag lies within `data`."""
        while start + _TAG_SIZE <= min(end, len(self.data)):
            data_type, size = self.read_integer(start), self.read_integer(start + 4)
            first, next_start = start + _TAG_SIZE, start + _TAG_SIZE + size
            if data_type >> 16:  # up to four bytes of data share the tag
                data_type, size = data_type & 0xFFFF, min(data_type >> 16, 4)
                first, next_start = start + 4, start + _TAG_SIZE
            elif data_type != _COMPRESSED_TYPE:
                next_start += -size % _TAG_SIZE
            if first + size > end:
                raise ValueError(
                    f"the file is truncated or corrupt: an element declares {size:,} bytes"
                )
            if data_type not in (*_DATA_TYPES, _ARRAY_TYPE, _COMPRESSED_TYPE):
                raise ValueError(
                    f"the file is corrupt: an element has the unknown type {data_type}"
                )
            yield data_type, first, first + size
            start = next_start

    def validate_array(self, start: int, end: int) -> bool:
        """Validate an array and those nested in it. Return whether any of them is complex."""
        if start + _MIN_ARRAY_SIZE > min(end, len(self.data)):
            return False
        class_name, elements = self.read_class(start), list(self.iterate_elements(start, end))
        if class_name in (*CONTAINER_CLASSES, "char"):
            shape = self.read_shape(start, end)
            if math.prod(shape) > max(end - start, _MAX_EMPTY_ELEMENT_COUNT):
                raise ValueError(
                    f"the file is corrupt: {end - start:,} bytes cannot hold the shape {shape}"
                )
        if class_name in (*CONTAINER_CLASSES, "function", "opaque"):
            arrays = [element[1:] for element in elements if element[0] == _ARRAY_TYPE]
            return sum(self.validate_array(*array) for array in arrays) > 0
        is_complex = bool(self.read_integer(start + _TAG_SIZE) & _COMPLEX_FLAG)
        # The flags, shape and name; two index arrays if sparse; the real and imaginary parts.
        expected_count = 4 + 2 * (class_name == "sparse") + is_complex
        has_wrong_count = end <= len(self.data) and len(elements) != expected_count
        if has_wrong_count or any(element[0] not in _DATA_TYPES for element in elements):
            raise ValueError("the file is corrupt: the elements of an array do not match its class")
        return is_complex
