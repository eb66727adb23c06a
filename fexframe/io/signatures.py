"""Recognises fexframe's own output formats from the first bytes of a file."""

import re
from pathlib import Path

_HEADER_BYTE_COUNT = 4096
_OUTPUT_SIGNATURE = re.compile(
    rb"PK\x03\x04.{26}header\.npy"  # an archive
    rb'|glTF.*"generator": ?"fexframe'
    # Other tools write these layouts too, but round the coordinates.
    rb"|LM3=\d+\n[^\n]*[\d.]{12}"
    rb"|id,name,x,y,z(,[^\n]*unit_assumed[^\n]*)?\r\n[^\n]*[\d.]{12}"
    rb"|id,subject,expression,intensity,[^\n]*(\r\n|\Z)",
    re.DOTALL,
)


def read_head(path: Path) -> bytes:
    """Return the first bytes of the regular file `path`, or no bytes if it cannot be read."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEADER_BYTE_COUNT)
    except OSError:
        return b""


def has_output_signature(path: Path) -> bool:
    """Return whether `path` starts as an archive, .glb, .tps or .csv written by fexframe does."""
    return bool(_OUTPUT_SIGNATURE.match(read_head(path)))
