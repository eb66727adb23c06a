"""Content hashes of plain values, arrays and files."""

import hashlib
import json
from pathlib import Path

import numpy as np

__all__ = ["digest"]


def digest(*values: object) -> str:
    """Return the hexadecimal SHA-256 of JSON-like `values`, which may contain arrays and paths.

    A file or directory is hashed by its content, not by its location.
    """
    text = json.dumps(values, sort_keys=True, default=_convert_to_json)
    return hashlib.sha256(text.encode()).hexdigest()


def _convert_to_json(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        if value.is_dir():
            return {item.name: item for item in value.iterdir() if item.name != "__pycache__"}
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    raise TypeError(f"cannot hash a value of type {type(value).__name__}")
