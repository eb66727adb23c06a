"""Parses the header of a PLY file, and its elements as columns of numbers."""

from pathlib import Path
from typing import BinaryIO

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.geometry.jit import compile_kernel
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import tokens
from fexframe.io.mesh_formats.polygons import compute_run_offsets
from fexframe.io.mesh_formats.textures import FileReference
from fexframe.io.text import escape_bytes, strip_byte_order_mark

_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4"},
    **{"int64": "i8", "uint64": "u8", "float": "f4", "float32": "f4"},
    **{"double": "f8", "float64": "f8"},
}
_MAX_HEADER_BYTES = 1 << 20

type Element = dict[str, Array]
"""Values by property name. A list is concatenated, with its lengths under `<name> sizes`."""


@attrs.frozen
class _Property:
    name: str
    type: str
    count_type: str | None = None


@attrs.define
class Header:
    byte_order: str = ""
    elements: list[tuple[str, int, list[_Property]]] = attrs.Factory(list)
    textures: list[FileReference] = attrs.Factory(list)


def read_header(file: BinaryIO, path: Path) -> Header:
    """Parse the header of `path`, and leave `file` at the start of the body."""
    if strip_byte_order_mark(file.readline(16), path).strip().lower() != b"ply":
        raise ScanError("the file does not start with 'ply'")
    header, line_number = Header(), 1
    while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(4096)):
        line_number += 1
        words = [escape_bytes(word) for word in line.lower().split()]
        match words:
            case ["end_header"]:
                return header
            case ["format", name, _] if name in _BYTE_ORDERS:
                header.byte_order = _BYTE_ORDERS[name]
            case ["comment", "texturefile", _, *_]:
                encoded_name = line.split(None, 2)[2].strip()
                header.textures.append(FileReference(path, encoded_name, line_number))
            case ["element", name, count] if count.isdecimal() and len(count) < 100:
                check_size(*((int(count), 0) if name == "face" else (0, int(count))))
                header.elements.append((name, int(count), []))
            case ["property", type_name, name] if header.elements and type_name in _TYPES:
                header.elements[-1][2].append(_Property(name, _TYPES[type_name]))
            case ["property", "list", count, type_name, name] if header.elements and (
                {count, type_name} <= _TYPES.keys()
            ):
                header.elements[-1][2].append(_Property(name, _TYPES[type_name], _TYPES[count]))
            case ["format" | "element" | "property", *_]:
                raise ScanError(f"line {line_number} is malformed: '{' '.join(words)[:80]}'")
    raise ScanError("the header has no 'end_header'; the file may be truncated")


def read_elements(file: BinaryIO, header: Header) -> dict[str, Element]:
    """Parse the body of `file`, and return its elements by name."""
    offset = file.tell()
    file.seek(0)
    content = file.read()
    codes = (
        tokens.view_as_codes(content)[offset:]
        if header.byte_order
        else tokens.parse_numbers(content, offset)
    )
    body, elements = _BodyReader(codes, header.byte_order), {}
    for name, row_count, properties in header.elements:
        columns = body.read_uniform_rows(row_count, properties)
        columns = columns or body.read_ragged_rows(row_count, properties)
        if columns is None:
            raise ScanError(
                f"the file is truncated or corrupt within its {row_count:,} '{name}' rows"
            )
        elements[name] = columns
    return elements


@attrs.define
class _BodyReader:
    """The unread body: bytes in `byte_order` or, if that is empty, the numbers of a text file."""

    remaining: Array
    byte_order: str

    def read_uniform_rows(self, row_count: int, properties: list[_Property]) -> Element | None:
        """Read without a loop, or return None unless each list is as long as in the first row."""
        spans, end = [], 0
        for item in properties:
            start, size = end + self._get_width(item.count_type), 1.0
            if start > len(self.remaining):
                return None
            if item.count_type:
                size = float(self._decode_block(self.remaining[end:start], item.count_type)[0])
            if not 0 <= size <= len(self.remaining) or size % 1:
                return None
            spans.append((end, start, end := start + int(size) * self._get_width(item.type)))
        if not 0 < row_count * end <= len(self.remaining):
            return None
        table, columns = self.remaining[: row_count * end].reshape(row_count, end), {}
        for item, (count_start, start, stop) in zip(properties, spans, strict=True):
            if item.count_type:
                sizes = self._decode_block(table[:, count_start:start], item.count_type)
                if (sizes != sizes[0]).any():
                    return None
                columns[f"{item.name} sizes"] = sizes.astype(np.int64)
            columns[item.name] = self._decode_block(table[:, start:stop], item.type)
        self.remaining = self.remaining[table.size :]
        return columns

    def read_ragged_rows(self, row_count: int, properties: list[_Property]) -> Element | None:
        """Read rows with lists of any length; return None if the body is too short."""
        widths = [
            (self._get_width(item.count_type), self._get_width(item.type)) for item in properties
        ]
        if row_count * sum(count or value for count, value in widths) > len(self.remaining):
            return None
        starts, sizes = np.zeros((2, len(properties), row_count), np.int64)
        layout, is_big_endian = np.array(widths, np.int64).reshape(-1, 2), self.byte_order == ">"
        if (
            end := _index_rows(self.remaining, layout, is_big_endian, starts, sizes)
            if starts.size
            else 0
        ) < 0:
            return None
        columns = {}
        for item, offsets, lengths in zip(properties, starts, sizes, strict=True):
            width = self._get_width(item.type)
            if item.count_type:
                offsets = np.repeat(offsets, lengths) + compute_run_offsets(lengths) * width
                columns[f"{item.name} sizes"] = lengths
            columns[item.name] = self._gather_values(offsets, item.type)
        self.remaining = self.remaining[end:]
        return columns

    def _get_width(self, type_name: str | None) -> int:
        return 0 if type_name is None else int(type_name[1]) if self.byte_order else 1

    def _decode_block(self, block: Array, type_name: str) -> Array:
        return (
            block.view(self.byte_order + type_name).astype(type_name) if self.byte_order else block
        ).ravel()

    def _gather_values(self, offsets: Array, type_name: str) -> Array:
        if not self.byte_order or not len(offsets):
            return self.remaining[offsets]
        # A view that has a value starting at every byte, since rows are not aligned.
        size = len(self.remaining) - self._get_width(type_name) + 1
        return np.asarray(
            np.ndarray(size, self.byte_order + type_name, self.remaining, strides=1)[offsets],
            type_name,
        )


@compile_kernel
def _index_rows(
    body: Array, widths: Array, is_big_endian: bool, starts: Array, sizes: Array
) -> int:
    """Fill `starts` and `sizes` for each property and row. Return the end, or -1 on overrun."""
    offset = 0
    for row in range(starts.shape[1]):
        for column in range(len(widths)):
            count_width = widths[column, 0]
            if offset + count_width > len(body):
                return -1
            size = 0.0 if count_width else 1.0
            for byte in range(count_width):
                size = (
                    size * 256 + body[offset + (byte if is_big_endian else count_width - 1 - byte)]
                )
            offset += count_width
            if not 0 <= size * widths[column, 1] <= len(body) - offset:
                return -1
            starts[column, row], sizes[column, row] = offset, int(size)
            offset += int(size) * widths[column, 1]
    return offset
