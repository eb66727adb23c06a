"""Parses Wavefront OBJ."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io import limits
from fexframe.io.contents import cache_by_file_stat
from fexframe.io.mesh_formats import mtl, polygons, tokens
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import average_at_vertices, quantise_colours
from fexframe.io.mesh_formats.point_clouds import triangulate_point_cloud
from fexframe.io.mesh_formats.textures import (
    FileReference,
    TextureSource,
    apply_default_texture,
    find_texture_files,
)
from fexframe.io.text import decode_text, escape_bytes, strip_byte_order_mark

_LINE_REMAINDER = re.compile(rb"[^\r\n\0]{0,4096}")
_MIN_PALETTE_SIZE = 16  # fewer distinct `Kd` values are display colours, not scanned colour


@attrs.frozen
class _Names:
    """The `mtllib` names with their line numbers, and the distinct `usemtl` names."""

    libraries: dict[bytes, int]
    materials: set[bytes]


@attrs.frozen
class _MaterialSet:
    """The resolved libraries. `sources` gives the image to load for each texture reference.

    Its key is None for a default image, which applies where no material has a texture.
    """

    library_paths: list[Path]
    materials: dict[bytes, mtl.Material]
    sources: dict[FileReference | None, TextureSource]
    error: str


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    material_set = _load_materials(_read_names(file), path, search_default=True)
    return material_set.library_paths + find_texture_files(material_set.sources.values())


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    text = _read_within_limits(file)
    vertex_rows, uv, corners, polygon_sizes, switches = _parse_statements(text)
    vertices = vertex_rows[:, :3]
    has_colours = np.isfinite(vertex_rows[:, 3]).any()
    colours = quantise_colours(vertex_rows[:, 3:]) if has_colours else None
    _check_truncation(text, len(vertices), len(uv), len(polygon_sizes), corners[:, 0])
    if not len(polygon_sizes):
        return ParsedMesh(vertices, triangulate_point_cloud(vertices), colours)
    corners = polygons.triangulate_polygons(polygon_sizes, corners)
    parsed = ParsedMesh(vertices, corners[..., 0].astype(np.int64), colours)
    names = _find_names(text)
    if names.libraries or len(uv):
        material_set = _load_materials(names, path, search_default=bool(len(uv)))
        runs = _list_material_runs(text, switches, polygon_sizes)
        _apply_materials(parsed, uv, corners[..., 1].astype(np.intp), runs, material_set)
    if parsed.colours is None and not parsed.texture_sources:
        _apply_polypaint(parsed, text)
    return parsed


def _read_within_limits(file: BinaryIO) -> bytes:
    """Return the content. A file long enough to exceed a limit is first counted in chunks."""
    if file.seek(0, 2) > len(b"f 1 2 3\n") * limits.MAX_TRIANGLES:
        file.seek(0)
        face_count = vertex_count = 0
        while chunk := file.read(1 << 22):
            face_count += chunk.count(b"\nf ")
            vertex_count += chunk.count(b"\nv ")
            limits.check_size(face_count, vertex_count)
    file.seek(0)
    return strip_byte_order_mark(file.read(), Path(file.name))


def _parse_statements(text: bytes) -> list[Array]:
    codes = tokens.view_as_codes(text)
    separator_count = tokens.count_separators(codes) + 4
    # Upper bounds; pages that are never written cost no memory.
    arrays: tuple[Array, Array, Array, Array, Array] = (
        np.empty((separator_count // 4, 6)),
        np.empty((separator_count // 2, 2), np.float32),
        np.empty((separator_count, 2), np.int32),
        np.empty(separator_count // 4, np.int64),
        np.empty((separator_count // 2, 2), np.int64),
    )
    *row_counts, stop = tokens.scan_obj(codes, *arrays)
    if stop < len(text):
        raise tokens.make_syntax_error(text, stop)
    return [array[:row_count] for array, row_count in zip(arrays, row_counts, strict=True)]


def _check_truncation(
    text: bytes, vertex_count: int, uv_count: int, polygon_count: int, vertex_indices: Array
) -> None:
    """OBJ has no end marker, so infer truncation from unreferenced vertices and one more test."""
    declaration = re.search(rb"# Faces: (\d{1,12})", text[:1000])
    ends_with_newline = text[-80:].rstrip(b" \t").endswith((b"\n", b"\r"))
    last_line = b"".join(text[-1000:].splitlines()[-1:])
    if declaration and polygon_count < int(declaration[1]):
        truncation_evidence = (
            f"it has {polygon_count:,} of the {int(declaration[1]):,} faces that it declares"
        )
    elif not polygon_count and (uv_count or not ends_with_newline):
        truncation_evidence = "it has no faces"
    elif not ends_with_newline and last_line.startswith((b"f", b"\0")):
        truncation_evidence = "its last line lacks a line break"
    else:
        return
    polygons.check_indices(vertex_indices, vertex_count, "vertex")
    if not polygon_count or not np.bincount(vertex_indices, minlength=vertex_count).all():
        raise ScanError(
            f"the file seems truncated: vertices are unreferenced, and {truncation_evidence}"
        )


def _find_statements(text: bytes, keyword: bytes, letter: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and arguments of each line that starts with `keyword`.

    Searching for one `letter` of it, which numbers lack, is ten times faster than for the word.
    """
    offset = -1
    while (offset := text.find(letter, offset + 1)) >= 0:
        start = offset - keyword.index(letter)
        if start < 0 or not text.startswith(keyword, start):
            continue
        if text[max(start - 80, 0) : start].rstrip(b" \t")[-1:] in b"\r\n":
            yield start, _read_arguments(text, start + len(keyword))


def _read_arguments(text: bytes, start: int) -> bytes:
    match = _LINE_REMAINDER.match(text, start)
    return match[0].strip() if match else b""


def _find_names(text: bytes) -> _Names:
    libraries: dict[bytes, int] = {}
    for offset, arguments in _find_statements(text, b"mtllib", b"m"):
        for name in re.split(rb'(?i)(?<=\.mtl)"?\s+', arguments):
            if name and name not in libraries:
                libraries[name] = text.count(b"\n", 0, offset) + 1
    return _Names(libraries, {name for _, name in _find_statements(text, b"usemtl", b"u")})


@cache_by_file_stat
def _read_names(file: BinaryIO) -> _Names:
    return _find_names(_read_within_limits(file))


def _load_materials(names: _Names, path: Path, search_default: bool) -> _MaterialSet:
    materials: dict[bytes, mtl.Material] = {}
    library_paths, other_stems, error = [], [], ""
    for name, line_number in names.libraries.items():
        reference = FileReference(path, name, line_number)
        if not (library_path := mtl.find_library(reference)):
            error = error or reference.format_missing_error("material file")
            with contextlib.suppress(ScanError):
                other_stems.append(PureWindowsPath(reference.decode_name()).stem)
        elif library_path not in library_paths:
            library_paths.append(library_path)
            try:
                materials |= mtl.read_materials(library_path)
            except ScanError as library_error:
                error = error or str(library_error)
    if error and len(names.materials) == 1:
        with contextlib.suppress(ScanError):
            other_stems.append(decode_text(min(names.materials), path))
    references = list(dict.fromkeys(filter(None, (item.texture for item in materials.values()))))
    sources = apply_default_texture(references, path, other_stems) if search_default else references
    keys: list[FileReference | None] = [*references] or [None]
    return _MaterialSet(library_paths, materials, dict(zip(keys, sources, strict=False)), error)


def _list_material_runs(
    text: bytes, switches: Array, polygon_sizes: Array
) -> list[tuple[bytes, int]]:
    """Return the material name and triangle count of each run of faces."""
    names, first_polygons = [b""], [0]
    for offset, polygon_index in switches.tolist():
        if text.startswith(b"usemtl", offset):
            names.append(_read_arguments(text, offset + len(b"usemtl")))
            first_polygons.append(polygon_index)
    first_triangles = np.concatenate([[0], np.cumsum(polygons.count_triangles(polygon_sizes))])
    counts = np.diff(first_triangles[[*first_polygons, len(polygon_sizes)]]).tolist()
    return [(name, count) for name, count in zip(names, counts, strict=True) if count]


def _select_materials(
    names: list[bytes], material_set: _MaterialSet
) -> tuple[list[mtl.Material], str]:
    """Return the material of each name, and an error if an undefined one may hide a texture."""
    materials, default = material_set.materials, mtl.Material()
    by_name = {name.lower(): material for name, material in materials.items()} | materials
    matches = [by_name.get(name) or by_name.get(name.lower()) for name in names]
    if len(material_set.sources) == 1 and (len(materials) == 1 or not any(matches)):
        default = next((item for item in materials.values() if item.texture), default)
    selected = [match or default for match in matches]
    undefined_names = [name for name, match in zip(names, matches, strict=True) if not match]
    has_unused_texture = material_set.sources.keys() - {item.texture for item in selected}
    if undefined_names and not default.texture and None not in material_set.sources:
        is_library_empty = material_set.library_paths and not materials and any(undefined_names)
        if material_set.error or has_unused_texture or is_library_empty:
            name = escape_bytes(max(undefined_names, key=len))
            return selected, material_set.error or f"the material '{name}' is not in the .mtl file"
    return selected, ""


def _apply_materials(
    parsed: ParsedMesh,
    uv: Array,
    uv_indices: Array,
    runs: list[tuple[bytes, int]],
    material_set: _MaterialSet,
) -> None:
    materials, error = _select_materials([name for name, _ in runs], material_set)
    run_sizes = [size for _, size in runs]
    unmapped_mask = uv_indices == tokens.NO_INDEX
    has_uv = bool(len(uv)) and not unmapped_mask.all()
    parsed.colour_error = error if has_uv else ""
    sources = {key: source for key, source in material_set.sources.items() if key or has_uv}
    keys = list(dict.fromkeys(item.texture for item in materials if item.texture in sources))
    if not keys:
        # MeshLab writes face colours as one material for each colour.
        palette = [material.diffuse_colour for material in materials]
        if parsed.colours is None and len(set(palette)) >= _MIN_PALETTE_SIZE:
            face_colours = np.repeat(palette, run_sizes, 0)
            means = average_at_vertices(face_colours, parsed.triangles, len(parsed.vertices))
            parsed.colours = quantise_colours(means)
        return
    indices = {key: index for index, key in enumerate(keys)}
    parsed.texture_sources = [sources[key] for key in keys]
    parsed.materials = np.repeat([indices.get(item.texture, -1) for item in materials], run_sizes)
    if not has_uv:
        return
    if is_partial := unmapped_mask.any():
        if (unmapped_mask.any(1) != unmapped_mask.all(1)).any():
            raise ScanError("a face has texture coordinates at only some corners; is it truncated?")
        uv_indices = np.where(unmapped_mask, 0, uv_indices)
    parsed.uv = polygons.gather_rows(uv, uv_indices, "texture coordinate")
    if is_partial:
        parsed.uv[unmapped_mask] = np.nan
    for material, end, size in zip(materials, np.cumsum(run_sizes), run_sizes, strict=True):
        if (material.uv_scale, material.uv_offset) != ((1, 1), (0, 0)):
            run = slice(end - size, end)
            parsed.uv[run] = parsed.uv[run] * material.uv_scale + material.uv_offset


def _apply_polypaint(parsed: ParsedMesh, text: bytes) -> None:
    """Read ZBrush's `#MRGB` comments: mask, red, green and blue of each vertex, in hexadecimal."""
    if not (digits := b"".join(line for _, line in _find_statements(text, b"#MRGB", b"M"))):
        return
    if len(digits) != 8 * len(parsed.vertices) or not re.fullmatch(rb"[0-9a-fA-F]*", digits):
        parsed.colour_error = f"the #MRGB lines do not give {len(parsed.vertices):,} colours"
    else:
        channels = tokens.view_as_codes(bytes.fromhex(digits)).reshape(-1, 4)
        parsed.colours = quantise_colours(channels[:, 1:])
