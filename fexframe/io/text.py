"""Decodes the content of text files."""

import codecs
from pathlib import Path

from fexframe.errors import ScanError


def decode_text(data: bytes, path: Path) -> str:
    """Decode UTF-8 `data`, with or without a byte-order mark. Errors name the file `path`."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise ScanError(
            f"{path.name}, line {line_number}, is not UTF-8 text; save the file with the encoding "
            "UTF-8 (in a spreadsheet, as 'CSV UTF-8')"
        ) from error


def strip_byte_order_mark(text: bytes, path: Path) -> bytes:
    """Return `text`, the content of `path`, without UTF-8's mark. UTF-16's raises `ScanError`."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode_text(text, path)
    return text.removeprefix(codecs.BOM_UTF8)


def escape_bytes(text: bytes) -> str:
    """Return `text` with every byte that is not printable ASCII escaped; nothing is decoded."""
    return repr(text)[2:-1]
