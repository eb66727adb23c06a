"""Reads and writes meshes in the format that a file's suffix names."""

import contextlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, Protocol, cast

import attrs
import numpy as np

from fexframe.data import Landmarks, Mesh
from fexframe.digests import digest
from fexframe.errors import FexframeError, ScanError
from fexframe.io.contents import compute_content_hash
from fexframe.io.limits import open_input
from fexframe.io.mesh_formats import archives
from fexframe.io.names import get_stem, get_suffix

if TYPE_CHECKING:
    from fexframe.io.mesh_formats.assembly import ParsedMesh

_ARCHIVE = "archives"
MESH_FORMATS = {
    **dict.fromkeys((".obj", ".obj.gz"), "obj"),
    **dict.fromkeys((".glb", ".gltf"), "gltf"),
    **dict.fromkeys((".ply", ".ply.gz"), "ply"),
    **dict.fromkeys((".wrl", ".vrml", ".wrz", ".wrl.gz", ".vrml.gz"), "vrml"),
    ".usdz": _ARCHIVE,
    **dict.fromkeys((".usd", ".usdc", ".usda"), "usd"),
    ".fbx": "fbx",
    ".bnt": "bosphorus",
    **dict.fromkeys((".abs", ".abs.gz"), "frgc"),
    **dict.fromkeys((".stl", ".stl.gz"), "stl"),
    **dict.fromkeys((".xyz", ".xyz.gz"), "point_clouds"),
    ".zip": _ARCHIVE,
}
"""Each suffix's module in `fexframe.io.mesh_formats`, in order of preference within an archive."""

UNREADABLE_MESH_SUFFIXES = frozenset(
    {".3dm", ".3ds", ".3mf", ".abc", ".amf", ".blend", ".c4d", ".ctm", ".dae", ".drc", ".dxf"}
    | {".e57", ".las", ".laz", ".lwo", ".max", ".off", ".pcd", ".ptx", ".splat", ".spz", ".tom"}
    | {".tsb", ".u3d", ".vrm", ".vtk", ".vtp", ".vtu", ".x3d", ".x3db", ".x3dv", ".x3dz", ".ztl"}
)
"""Mesh and point cloud formats that have no reader; `read_mesh` names a format to export."""


class _Parser(Protocol):
    def parse_mesh(self, file: BinaryIO, path: Path) -> ParsedMesh: ...

    def find_dependencies(self, file: BinaryIO, path: Path) -> list[Path]:
        """Return the other existing files that the mesh is read from, without parsing geometry."""


def read_mesh(path: str | Path, colour: bool = True) -> Mesh:
    """Read a scan in its own coordinate frame and units.

    Polygons and point clouds are triangulated, and non-finite vertices are removed.

    Args:
        path: A file with a suffix in `MESH_FORMATS`.
        colour: Load textures and vertex colours. False reads the shape alone.

    Returns:
        The mesh, with its vertices in the order of the file.

    Raises:
        ScanError: The file is missing, malformed or over a size limit; or `colour` is True, a
            texture cannot be loaded and there are no vertex colours to replace it.
    """
    from fexframe.io.mesh_formats.assembly import build_mesh

    path = Path(path)
    # Overflow gives non-finite values, which `build_mesh` removes.
    with _open_mesh(path) as file, np.errstate(all="ignore"):
        if MESH_FORMATS.get(get_suffix(path)) == _ARCHIVE:
            return _read_archive(file, path, colour)
        return build_mesh(_import_parser(path).parse_mesh(file, path), path, colour)


def write_mesh(path: str | Path, mesh: Mesh) -> None:
    """Write a mesh, with its textures beside it as `<stem>_texture<index>.png`.

    Args:
        path: A `.ply` file, which is binary, or an `.obj` file, which gets an `.mtl`. If the stem
            has spaces or non-ASCII letters, the other files get an ASCII stem with a checksum.
        mesh: The mesh, in any units.

    Raises:
        FexframeError: `path` has another suffix.
    """
    from fexframe.io.mesh_formats.writers import write_obj, write_ply

    path = Path(path)
    writers = {".ply": write_ply, ".obj": write_obj}
    if get_suffix(path) not in writers:
        raise FexframeError(f"cannot write {path.name}: the suffix must be .ply or .obj")
    writers[get_suffix(path)](path, mesh)


def is_mesh_archive(path: Path) -> bool:
    """Return False only if `path` is a valid zip archive with no mesh among its members."""
    try:
        with archives.translate_decompression_errors(), zipfile.ZipFile(path) as archive:
            suffixes = {get_suffix(Path(name)) for name in archives.list_members(archive)}
    except OSError, ScanError:
        return True  # `read_mesh` reports the cause
    return not suffixes.isdisjoint({*MESH_FORMATS, *UNREADABLE_MESH_SUFFIXES})


@attrs.frozen
class ScanFile:
    """A `Scan` that is read from disk on demand.

    Attributes:
        path: The mesh file.
        supplied: Returns the landmarks that come with the scan. It must be picklable.
        colour: Load textures and vertex colours.
    """

    path: Path = attrs.field(converter=Path)
    supplied: Callable[[], Landmarks] | None = None
    colour: bool = True

    def mesh(self) -> Mesh:
        """Return the mesh in the file's frame and units; see `read_mesh`."""
        return read_mesh(self.path, self.colour)

    def landmarks(self) -> Landmarks:
        """Return the supplied (3,) points by name, in the frame and units of the mesh."""
        return self.supplied() if self.supplied else {}

    def paths(self) -> tuple[Path, ...]:
        """Return the mesh file, then its existing material, buffer and texture files."""
        with contextlib.suppress(ScanError), _open_mesh(self.path) as file:
            dependencies = _import_parser(self.path).find_dependencies(file, self.path)
            return tuple(dict.fromkeys([self.path, *dependencies]))
        return (self.path,)

    def digest(self) -> str:
        """Return a hash of the files; raise `ScanError` if `path` cannot be opened."""
        with open_input(self.path):
            files_digest = digest(
                get_suffix(self.path), list(map(compute_content_hash, self.paths()))
            )
        return files_digest if self.colour else digest(files_digest, "without colour")


@contextlib.contextmanager
def _open_mesh(path: Path) -> Iterator[BinaryIO]:
    with open_input(path) as file:
        module_name = MESH_FORMATS.get(get_suffix(path))
        # VRML may be gzipped under its plain suffix. The FRGC parser decompresses for itself.
        allows_gzip = module_name == "vrml" or (
            path.suffix.lower() == ".gz" and module_name != "frgc"
        )
        yield archives.open_gzip(file) if allows_gzip and archives.is_gzipped(file) else file


def _import_parser(path: Path) -> _Parser:
    module_name = MESH_FORMATS.get(get_suffix(path))
    if module_name in (None, _ARCHIVE):
        raise ScanError(
            f"there is no reader for the suffix {get_suffix(path)!r}; export the scan as OBJ, "
            f"PLY or GLB. The supported suffixes are {' '.join(MESH_FORMATS)}"
        )
    return cast(_Parser, import_module(f"fexframe.io.mesh_formats.{module_name}"))


def _read_archive(file: BinaryIO, path: Path, colour: bool) -> Mesh:
    with tempfile.TemporaryDirectory(prefix="fexframe-", ignore_cleanup_errors=True) as directory:
        with archives.translate_decompression_errors(), archives.open_zip(file) as archive:
            members = archives.list_members(archive)
            mesh_name = _select_mesh_member(members, is_usdz=get_suffix(path) == ".usdz")
            mesh_path = archives.extract_members(archive, members, Path(directory))[mesh_name]
        try:
            return read_mesh(mesh_path, colour)
        except ScanError as error:
            raise ScanError(str(error).replace(directory + os.sep, "")) from error


def _select_mesh_member(names: Iterable[PurePosixPath], is_usdz: bool) -> PurePosixPath:
    """Return the root layer of a USDZ package, or the only scan of a zip archive."""
    suffixes = {name: get_suffix(Path(name)) for name in names}
    meshes = [
        name for name, suffix in suffixes.items() if suffix in MESH_FORMATS and suffix != ".zip"
    ]
    if is_usdz:
        meshes = [name for name in meshes if MESH_FORMATS[suffixes[name]] == "usd"][:1]
    if not meshes:
        listing = ", ".join(repr(str(name)) for name in list(suffixes)[:5]) or "no files"
        raise ScanError(f"the archive contains no mesh in a supported format; it has {listing}")
    is_one_scan = len({get_stem(Path(name)) for name in meshes}) == 1
    if not is_one_scan or len({suffixes[name] for name in meshes}) < len(meshes):
        listing = ", ".join(repr(str(name)) for name in meshes[:5])
        raise ScanError(
            f"the archive must contain one scan, got {len(meshes)} ({listing}); extract it"
        )
    return min(meshes, key=lambda name: list(MESH_FORMATS).index(suffixes[name]))
