"""The files that `fexframe match` writes beside its meshes."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fexframe.data import Array
from fexframe.io.archive import Format
from fexframe.io.contents import cache_by_content_hash
from fexframe.io.names import sanitise_file_name

TABLE_FILE = "matches.csv"
TEMPLATE_FILE = "template.npz"
SUPPORT_FILE = "supported.npz"
SUPPORT_FORMAT = Format("vertex support", 1)


def is_match_output(directory: Path) -> bool:
    """Return whether `directory` is an output directory of `match`."""
    # Unlike Path.is_file, os.path.isfile returns False for a name that is too long.
    return all(os.path.isfile(directory / name) for name in (TABLE_FILE, TEMPLATE_FILE))  # noqa: PTH113


def get_mesh_name(scan_id: str) -> str:
    return f"{sanitise_file_name(scan_id)}.ply"


def encode_support(masks: Mapping[str, Array]) -> bytes:
    """Encode `masks`: the (n,) mask of supported vertices for each mesh file name."""
    names = sorted(masks)
    return SUPPORT_FORMAT.encode(
        {"files": names, "supported": np.array([masks[name] for name in names])}
    )


def read_support(mesh_path: Path) -> Array | None:
    """Return the (n,) support mask that is stored beside `mesh_path`, or None."""
    path = mesh_path.with_name(SUPPORT_FILE)
    if not path.is_file():
        return None
    return read_support_masks(path).get(mesh_path.name)


@cache_by_content_hash
def read_support_masks(path: Path) -> dict[str, Array]:
    content = SUPPORT_FORMAT.read(path)
    return dict(zip(content["files"], content["supported"], strict=True))
