"""The container of every stored format: a NumPy .npz with a JSON header and no pickle."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.errors import FexframeError, format_error
from fexframe.io.files import write_file


@attrs.frozen
class Format:
    """A versioned file format for nested dicts, lists, scalars, bytes and arrays.

    Attributes:
        name: The name in the header and in error messages.
        version: The version that is written, and the latest that is read.
        compressed: Whether arrays are compressed.
    """

    name: str
    version: int
    compressed: bool = True

    def encode(self, content: Mapping[str, Any]) -> bytes:
        """Return the file for `content`. The encoding is deterministic."""
        arrays: dict[str, Any] = {}

        def encode_value(value: object) -> object:
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, bytes):
                return {"$bytes": np.frombuffer(value, np.uint8)}
            if not isinstance(value, np.ndarray) or value.dtype.hasobject:
                raise TypeError(
                    f"a {self.name} file cannot store a value of type {type(value).__name__}"
                )
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"$array": name}

        header = {"format": self.name, "version": self.version, "content": content}
        text = json.dumps(header, default=encode_value)
        buffer = io.BytesIO()
        save = np.savez_compressed if self.compressed else np.savez
        save(buffer, header=np.frombuffer(text.encode(), np.uint8), **arrays)
        return buffer.getvalue()

    def write(self, path: Path, content: Mapping[str, Any], private: bool = False) -> None:
        """Write `content` to `path` atomically. Only the owner can read a `private` file."""
        write_file(path, self.encode(content), private)

    def read(self, path: Path) -> dict[str, Any]:
        """Return the content of `path`. Raise if it is corrupt, another format, or too new."""
        if not path.is_file():
            raise FexframeError(f"the {self.name} file {path} does not exist")
        try:
            with np.load(path, allow_pickle=False) as arrays:
                if arrays.zip is None or arrays.zip.testzip():  # NumPy may skip the checksum
                    raise ValueError(path)

                def decode_table(table: dict[str, Any]) -> object:
                    if table.keys() == {"$bytes"}:
                        return table["$bytes"].tobytes()
                    return arrays[table["$array"]] if table.keys() == {"$array"} else table

                header = json.loads(arrays["header"].tobytes(), object_hook=decode_table)
            name, version, content = header["format"], header["version"], dict(header["content"])
        except OSError as error:
            raise FexframeError(f"cannot read {path}: {format_error(error)}") from error
        except Exception as error:
            raise FexframeError(f"{path} is damaged, or not a fexframe {self.name}") from error
        if name != self.name:
            raise FexframeError(f"{path} contains a {name}, not a {self.name}")
        if version > self.version:
            raise FexframeError(
                f"{path} is a version {version} {name}; upgrade fexframe to read it"
            )
        return content
