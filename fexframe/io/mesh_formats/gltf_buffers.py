"""Reads the JSON and the binary data of glTF 2, with Draco and meshopt compression."""

import functools
import json
import struct
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError, format_error
from fexframe.io import limits
from fexframe.io.mesh_formats.textures import decode_data_uri
from fexframe.io.names import find_file
from fexframe.io.text import decode_text

type JsonObject = dict[str, Any]

_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
DRACO_EXTENSION = "KHR_draco_mesh_compression"


def read_document(file: BinaryIO, path: Path) -> JsonObject:
    """Return the JSON of the glTF or GLB file `path`, and leave `file` at its binary chunk."""
    if file.read(4) != b"glTF":
        file.seek(0)
        return dict(json.loads(decode_text(file.read(), path)))
    version, total_length, json_length, _ = struct.unpack("<4I", file.read(16))
    if version != 2:
        raise ScanError(f"the glTF version must be 2, got {version}")
    if file.seek(0, 2) < max(total_length, json_length):
        raise ScanError("the file is truncated")
    file.seek(20)
    return dict(json.loads(decode_text(file.read(json_length), path)))


class BufferReader:
    """Decodes the buffer views and accessors of `document`, each at most once."""

    def __init__(self, document: JsonObject, file: BinaryIO, path: Path) -> None:
        self._document, self._file, self._directory = document, file, path.parent
        self._decompressed_byte_count = 0
        self._read_buffer = functools.cache(self._load_buffer)
        self.read_view = functools.cache(self._load_view)
        self.read_accessor = functools.cache(self._load_accessor)

    def decode_draco(self, primitive: JsonObject) -> tuple[dict[str, Array], Array]:
        """Return the compressed attributes of `primitive` by name, and its flat vertex indices."""
        import DracoPy

        extension = primitive["extensions"][DRACO_EXTENSION]
        accessors = self._document["accessors"]
        limits.check_size(vertices=accessors[primitive["attributes"]["POSITION"]]["count"])
        data = bytes(self.read_view(extension["bufferView"]))
        limits.check_size(*_read_draco_counts(data))
        try:
            decoded = DracoPy.decode(data)
        except Exception as error:  # DracoPy's exceptions have no common base
            raise ScanError(
                f"the Draco data is truncated or corrupt ({format_error(error)})"
            ) from error
        attributes = {
            name: _normalise_values(
                decoded.get_attribute_by_unique_id(unique_id)["data"],
                accessors[primitive["attributes"][name]],
            )
            for name, unique_id in extension["attributes"].items()
        }
        return attributes, np.ravel(getattr(decoded, "faces", ()))

    def _load_buffer(self, index: int) -> bytes:
        uri = self._document["buffers"][index].get("uri")
        if uri is None:
            return self._file.read()[8:]
        if uri.startswith("data:"):
            return decode_data_uri(uri.encode())
        if not (path := find_file(self._directory, unquote(uri))):
            raise ScanError(f"the buffer file {unquote(uri)!r} is missing")
        return limits.read_bytes(path)

    def _load_view(self, index: int) -> memoryview:
        view = self._document["bufferViews"][index]
        extensions = view.get("extensions", {})
        compressed = next(filter(None, map(extensions.get, _MESHOPT_EXTENSIONS)), None)
        if not compressed:
            return self._slice_buffer(view)
        import meshopt

        count, stride = int(compressed["count"]), int(compressed["byteStride"])
        self._count_allocation(count * stride)
        data, mode = self._slice_buffer(compressed), compressed["mode"]
        decoded = meshopt.decode_gltf_buffer(data, count, stride, mode, compressed.get("filter"))
        return memoryview(decoded.tobytes())

    def _count_allocation(self, byte_count: int) -> None:
        """Enforce the size limit on data that the file does not store byte for byte."""
        self._decompressed_byte_count += abs(byte_count)
        limits.check_decompressed_size(self._decompressed_byte_count)

    def _slice_buffer(self, view: JsonObject) -> memoryview:
        content = memoryview(self._read_buffer(view["buffer"]))[view.get("byteOffset", 0) :]
        if len(content) < view["byteLength"]:
            raise ScanError("the binary data is truncated")
        return content[: view["byteLength"]]

    def _read_rows(self, source: JsonObject, component_type: int, shape: tuple[int, int]) -> Array:
        dtype, index = np.dtype(_COMPONENT_TYPES[component_type]), source["bufferView"]
        stride = self._document["bufferViews"][index].get("byteStride") or shape[1] * dtype.itemsize
        offset = source.get("byteOffset", 0)
        return np.ndarray(shape, dtype, self.read_view(index), offset, (stride, dtype.itemsize))

    def _load_accessor(self, index: int) -> Array:
        accessor = self._document["accessors"][index]
        component_type, width = accessor["componentType"], _COMPONENT_COUNTS[accessor["type"]]
        count = int(accessor["count"])
        limits.check_size(vertices=count)
        if "bufferView" in accessor:
            values = self._read_rows(accessor, component_type, (count, width))
        else:
            self._count_allocation(4 * count * width)
            values = np.zeros((count, width), _COMPONENT_TYPES[component_type])
        if sparse := accessor.get("sparse"):
            indices, sparse_count = sparse["indices"], sparse["count"]
            rows = self._read_rows(indices, indices["componentType"], (sparse_count, 1))[:, 0]
            values = values.copy()
            values[rows] = self._read_rows(sparse["values"], component_type, (sparse_count, width))
        return _normalise_values(values, accessor)


def _normalise_values(values: Array, accessor: JsonObject) -> Array:
    # DracoPy changes the type of an attribute, so the scale comes from the accessor.
    dtype = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
    is_normalised = values.dtype.kind == "f" and np.abs(values).max(initial=0) <= 1
    if not accessor.get("normalized") or dtype.kind == "f" or is_normalised:
        return values
    return np.asarray(np.maximum(values.astype(np.float64) / np.iinfo(dtype).max, -1))


def _read_draco_counts(data: bytes) -> tuple[int, int]:
    """Return the triangle and vertex counts that a Draco 2.2 mesh declares, or else zeros."""
    if not data.startswith(b"DRACO\2\2\1"):
        return 0, 0
    is_edgebreaker, has_metadata, offset = data[8] == 1, data[10] >> 7, 11

    def read_varint() -> int:
        nonlocal offset
        value = 0
        for shift in range(0, 35, 7):
            value, offset = value | (data[offset] & 127) << shift, offset + 1
            if data[offset - 1] < 128:
                break
        return value

    def skip_metadata() -> None:
        nonlocal offset
        for _ in range(read_varint()):  # entries: a name and a value
            offset += 1 + data[offset]
            value_length = read_varint()
            offset += value_length
        for _ in range(read_varint()):  # nested metadata: a name and a block
            offset += 1 + data[offset]
            skip_metadata()

    if has_metadata:
        for _ in range(read_varint()):
            read_varint()  # the attribute's id
            skip_metadata()
        skip_metadata()
    offset += is_edgebreaker
    first, second = read_varint(), read_varint()
    return (second, first) if is_edgebreaker else (first, second)
