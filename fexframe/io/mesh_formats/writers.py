"""Writes PLY and OBJ. The mesh file comes last, so its textures always exist."""

import os
import re
import unicodedata
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.io.files import write_file
from fexframe.io.images import encode_image
from fexframe.io.tables import format_rows


def write_ply(path: Path, mesh: Mesh) -> None:
    """Write binary PLY in double precision, with textures in MeshLab's convention."""
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment TextureFile {name}" for name in _write_textures(path, mesh)]
    header += [f"element vertex {len(mesh.vertices)}", *(f"property double {a}" for a in "xyz")]
    vertices = [mesh.vertices.astype("<f8")]
    if mesh.colours is not None:
        header += [f"property uchar {channel}" for channel in ("red", "green", "blue")]
        vertices.append(mesh.colours.astype("u1"))
    triangle_count = len(mesh.triangles)
    header += [f"element face {triangle_count}", "property list uchar int vertex_indices"]
    faces: list[Any] = [np.full((triangle_count, 1), 3, "u1"), mesh.triangles.astype("<i4")]
    if mesh.textures and mesh.uv is not None:
        header.append("property list uchar float texcoord")
        faces += [
            np.full((triangle_count, 1), 6, "u1"),
            mesh.uv.reshape(triangle_count, 6).astype("<f4"),
        ]
        if mesh.materials is not None:
            header.append("property int texnumber")
            faces.append(mesh.materials[:, None].astype("<i4"))
    text = "\n".join([*header, "end_header\n"])
    write_file(path, text.encode() + _interleave_columns(vertices) + _interleave_columns(faces))


def write_obj(path: Path, mesh: Mesh) -> None:
    text = []
    if names := _write_textures(path, mesh):
        library = path.with_name(f"{_make_portable_stem(path)}.mtl")
        entries = (f"newmtl skin{n}\nKd 1 1 1\nmap_Kd {name}\n" for n, name in enumerate(names))
        has_untextured = mesh.materials is not None and mesh.materials.min() < 0
        write_file(
            library, "".join(entries) + "newmtl bare\nKd 0.7 0.7 0.7\n" * int(has_untextured)
        )
        text.append(f"mtllib {library.name}\n")
    if mesh.colours is None:
        text.append(format_rows("v %.15g %.15g %.15g\n", mesh.vertices))
    else:
        rows = np.hstack([mesh.vertices, mesh.colours / 255])
        text.append(format_rows("v %.15g %.15g %.15g %.4f %.4f %.4f\n", rows))
    if names and mesh.uv is not None:
        # As complex numbers, pairs are sorted many times faster than as rows.
        uv, uv_indices = np.unique(mesh.uv.view(np.complex64).ravel(), return_inverse=True)
        text.append(format_rows("vt %.9g %.9g\n", uv.view(np.float32).reshape(-1, 2)))
        corners = np.stack([mesh.triangles, uv_indices.reshape(-1, 3)], 2) + 1
        materials = np.zeros(len(corners), int) if mesh.materials is None else mesh.materials
        starts = np.flatnonzero(np.diff(materials, prepend=-2))
        for material, run in zip(materials[starts], np.split(corners, starts[1:]), strict=True):
            text.append(f"usemtl skin{material}\n" if material >= 0 else "usemtl bare\n")
            text.append(format_rows("f %d/%d %d/%d %d/%d\n", run))
    else:
        text.append(format_rows("f %d %d %d\n", mesh.triangles + 1))
    write_file(path, "".join(text))


def _interleave_columns(columns: list[Array]) -> bytes:
    return np.hstack([np.ascontiguousarray(block).view("u1") for block in columns]).tobytes()


def _write_textures(path: Path, mesh: Mesh) -> list[str]:
    names = [get_texture_name(path, index) for index in range(len(mesh.textures))]
    for name, texture in zip(names, mesh.textures, strict=True):
        write_file(path.with_name(name), encode_image(texture, ".png"))
    return names


def get_texture_name(mesh_path: Path, index: int) -> str:
    """Return the file name of texture `index` of the mesh that is written to `mesh_path`."""
    return f"{_make_portable_stem(mesh_path)}_texture{index}.png"


def _make_portable_stem(path: Path) -> str:
    """Return the stem in ASCII without spaces, which is all that MeshLab reads from a header."""
    decomposed = unicodedata.normalize("NFKD", path.stem)
    letters = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    portable_stem = re.sub(r"[^A-Za-z0-9_.,()+-]", "_", letters)
    if portable_stem == path.stem:
        return portable_stem
    # The checksum keeps the files of `a b` and `a_b` distinct.
    checksum = zlib.crc32(os.fsencode(unicodedata.normalize("NFC", path.stem)))
    return f"{portable_stem[:180]}-{checksum:08x}"
