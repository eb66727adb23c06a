"""Parses Stanford PLY, with the colour conventions of MeshLab, Artec and PCL."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.mesh_formats import polygons
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import average_at_vertices, quantise_colours
from fexframe.io.mesh_formats.ply_syntax import Element, Header, read_elements, read_header
from fexframe.io.mesh_formats.point_clouds import triangulate_point_cloud
from fexframe.io.mesh_formats.textures import (
    FileReference,
    TextureSource,
    apply_default_texture,
    find_image,
    find_texture_files,
)
from fexframe.io.names import get_stem

_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))
_COLOUR_NAMES = (
    *(
        (f"{prefix}red", f"{prefix}green", f"{prefix}blue")
        for prefix in ("", "diffuse_", "ambient_", "scalar_")
    ),
    ("r", "g", "b"),
)
_SPLAT_COLOUR_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_SPHERICAL_HARMONIC_0 = 0.28209479
_COLOUR_PROPERTY = re.compile(r"(^|_)(red|green|blue|rgba?|colou?rs?)(_|$)")
_ARTEC_FACE, _ARTEC_VERTEX = "multi_texture_face", "multi_texture_vertex"
_MAX_ARTEC_TEXTURES = 256


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    return find_texture_files(_list_textures(read_header(file, path), path))


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    header = read_header(file, path)
    elements = read_elements(file, header)
    vertex, face = elements.get("vertex", {}), elements.get("face", {})
    vertices = _stack_columns(vertex, ("x", "y", "z"))
    if vertices is None:
        raise ScanError("the element 'vertex' lacks the properties x, y and z")
    triangles, polygon_sizes = _triangulate_elements(elements, vertices)
    parsed = ParsedMesh(vertices, triangles, texture_sources=_list_textures(header, path))
    _apply_colours(parsed, elements, polygon_sizes)
    if _ARTEC_FACE in elements and _ARTEC_VERTEX in elements:
        _apply_artec_mapping(parsed, elements, polygon_sizes, path)
        return parsed
    if not parsed.texture_sources:
        return parsed
    if polygon_sizes is not None and "texcoord sizes" in face:
        mapped_mask = face["texcoord sizes"] > 0
        if (face["texcoord sizes"] != 2 * polygon_sizes * mapped_mask).any():
            raise ScanError("a face does not have one texture coordinate for each corner")
        corner_uv = face["texcoord"].reshape(-1, 2).astype(np.float32, copy=False)
        if not mapped_mask.all():
            corner_uv, mapped_uv = np.full((polygon_sizes.sum(), 2), np.nan, np.float32), corner_uv
            corner_uv[np.repeat(mapped_mask, polygon_sizes)] = mapped_uv
        parsed.uv = polygons.triangulate_polygons(polygon_sizes, corner_uv)
    elif (vertex_uv := _stack_columns(vertex, *_UV_NAMES)) is not None:
        parsed.uv = polygons.gather_rows(vertex_uv, triangles, "vertex")
    if polygon_sizes is not None and (column := _stack_columns(face, ("texnumber",))) is not None:
        materials = np.maximum(polygons.convert_to_indices(column[:, 0]), -1)
        parsed.materials = np.repeat(materials, polygons.count_triangles(polygon_sizes))
        if materials.max() >= len(parsed.texture_sources):
            parsed.colour_error = f"the header names no TextureFile for texnumber {materials.max()}"
            parsed.texture_sources = []
    return parsed


def _list_textures(header: Header, path: Path) -> list[TextureSource]:
    """Return the textures that the header names, or else the images named after the file."""
    properties = {item.name for _, _, items in header.elements for item in items}
    if not header.textures and any(name == _ARTEC_FACE for name, _, _ in header.elements):
        images: list[TextureSource] = []
        while len(images) < _MAX_ARTEC_TEXTURES and (
            image_path := find_image(path.parent, f"{get_stem(path)}_{len(images)}.png")
        ):
            images.append(image_path)
        return images or apply_default_texture([], path)
    if "texcoord" in properties or any(properties >= set(names) for names in _UV_NAMES):
        return apply_default_texture(header.textures, path)
    return [*header.textures]


def _triangulate_elements(
    elements: dict[str, Element], vertices: Array
) -> tuple[Array, Array | None]:
    """Return (m, 3) triangles and, if they all come from the element 'face', its polygon sizes."""
    blocks, polygon_sizes = [], None
    if face_list := _get_vertex_list(elements, "face"):
        indices, polygon_sizes = face_list
        blocks.append(polygons.triangulate_polygons(polygon_sizes, indices))
    if strip_list := _get_vertex_list(elements, "tristrips"):
        (indices, row_sizes), polygon_sizes = strip_list, None
        blocks.append(polygons.triangulate_strips(np.insert(indices, np.cumsum(row_sizes), -1)))
    if not blocks:
        return triangulate_point_cloud(vertices), None
    return blocks[0] if len(blocks) == 1 else np.vstack(blocks), polygon_sizes


def _get_vertex_list(elements: dict[str, Element], name: str) -> tuple[Array, Array] | None:
    """Return the concatenated vertex indices and the row sizes, or None if there are no rows."""
    element = elements.get(name, {})
    if not any(map(len, element.values())):
        return None
    for key in ("vertex_indices", "vertex_index"):
        if f"{key} sizes" in element:
            return polygons.convert_to_indices(element[key]), element[f"{key} sizes"]
    raise ScanError(f"the element '{name}' has no list property called vertex_indices")


def _apply_colours(
    parsed: ParsedMesh, elements: dict[str, Element], polygon_sizes: Array | None
) -> None:
    """Use the vertex colours; if they are absent or uniform, those of the corners or faces."""
    face = elements.get("face", {})
    channels = _extract_channels(elements["vertex"])
    parsed.colours = None if channels is None else quantise_colours(channels)
    if parsed.colours is not None:
        return
    if polygon_sizes is not None:
        if np.array_equal(face.get("color sizes", ()), 3 * polygon_sizes):
            channels = polygons.triangulate_polygons(polygon_sizes, face["color"].reshape(-1, 3))
        elif (channels := _extract_channels(face)) is not None:
            channels = np.repeat(channels, polygons.count_triangles(polygon_sizes), 0)
        if channels is not None:
            means = average_at_vertices(channels, parsed.triangles, len(parsed.vertices))
            parsed.colours = quantise_colours(means)
            return
    for element_name in () if parsed.texture_sources else ("vertex", "face", "tristrips"):
        for name, values in elements.get(element_name, {}).items():
            if _COLOUR_PROPERTY.search(name) and (values != values[:1]).any():
                parsed.colour_error = f"the {element_name} colour property '{name}' is unsupported"


def _extract_channels(element: Element) -> Array | None:
    """Return an element's (n, 3) RGB columns."""
    if (channels := _stack_columns(element, *_COLOUR_NAMES)) is not None:
        return channels
    if (coefficients := _stack_columns(element, _SPLAT_COLOUR_NAMES)) is not None:
        return np.asarray(np.clip(0.5 + _SPHERICAL_HARMONIC_0 * coefficients, 0, 1))
    if (packed := _stack_columns(element, ("rgb",), ("rgba",))) is None:
        return None
    # PCL stores the bits of 0xAARRGGBB in an integer or in a float.
    is_integer = packed.dtype != np.float32 and (packed == packed.round()).all()
    bits = packed.astype(np.int64) if is_integer else packed.astype(np.float32).view(np.uint32)
    return np.asarray(bits >> [16, 8, 0] & 255)


def _apply_artec_mapping(
    parsed: ParsedMesh, elements: dict[str, Element], polygon_sizes: Array | None, path: Path
) -> None:
    """Each texture face gives its image `tx`, its face `tn` and its texture vertices."""
    texture_face = elements[_ARTEC_FACE]
    if not any(map(len, texture_face.values())):
        return
    uv, columns = _stack_columns(elements[_ARTEC_VERTEX], *_UV_NAMES), ("tx", "tn")
    labels = _stack_columns(texture_face, columns)
    sizes = texture_face.get("texture_vertex_indices sizes")
    if uv is None or labels is None or sizes is None or polygon_sizes is None:
        parsed.colour_error = f"the element '{_ARTEC_FACE}' has an unsupported layout"
        return
    image_indices, face_indices = polygons.convert_to_indices(labels).T
    polygons.check_indices(image_indices, _MAX_ARTEC_TEXTURES, "texture")
    if (polygons.gather_rows(polygon_sizes, face_indices, "face") != sizes).any():
        raise ScanError("a face does not have one texture coordinate for each corner")
    uv_indices = polygons.convert_to_indices(texture_face["texture_vertex_indices"])
    first_corners = (np.cumsum(polygon_sizes) - polygon_sizes)[face_indices]
    corners = np.repeat(first_corners, sizes) + polygons.compute_run_offsets(sizes)
    corner_uv = np.full((polygon_sizes.sum(), 2), np.nan, np.float32)
    corner_uv[corners] = polygons.gather_rows(uv, uv_indices, "texture coordinate")
    materials = np.full(len(polygon_sizes), -1)
    materials[face_indices] = image_indices
    parsed.uv = polygons.triangulate_polygons(polygon_sizes, corner_uv)
    parsed.materials = np.repeat(materials, polygons.count_triangles(polygon_sizes))
    parsed.has_ambiguous_v_axis = True
    missing_indices = range(len(parsed.texture_sources), image_indices.max() + 1)
    names = (f"{get_stem(path)}_{index}.png".encode(errors="replace") for index in missing_indices)
    parsed.texture_sources = [*parsed.texture_sources, *(FileReference(path, n) for n in names)]


def _stack_columns(element: Element, *alternatives: tuple[str, ...]) -> Array | None:
    """Return the first of `alternatives` whose scalar properties `element` has, as columns."""
    for names in alternatives:
        if all(name in element and f"{name} sizes" not in element for name in names):
            return np.stack([element[name] for name in names], 1)
    return None
