"""Builds a `Mesh` from a parser's arrays: loads textures and removes non-finite data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.errors import ScanError
from fexframe.geometry.mesh_repair import merge_duplicate_vertices
from fexframe.io.mesh_formats import textures
from fexframe.io.mesh_formats.polygons import check_indices
from fexframe.io.mesh_formats.textures import FileReference, TextureSource

_LOGGER = logging.getLogger(__name__)
_SHAPE_ONLY_ADVICE = (
    "to use the shape without colour, pass --set dataset.colour=false (read_mesh: colour=False)"
)
_MAX_SEAM_SAMPLES = 20_000


@attrs.define(eq=False)
class ParsedMesh:
    """The content of a mesh file, before its textures are loaded.

    Attributes:
        vertices: (n, 3) coordinates, which may be non-finite.
        triangles: (m, 3) vertex indices.
        colours: (n, 3) uint8 vertex colours.
        uv: (m, 3, 2) texture coordinates, with v upwards; non-finite for an unmapped triangle.
        texture_sources: The images that the file assigns to triangles.
        materials: (m,) indices into `texture_sources`, or -1 for none. None means all 0.
        colour_error: Why colour that the file contains or names cannot be read.
        has_split_vertices: The format duplicates vertices at seams, so they are merged.
        has_ambiguous_v_axis: Writers of the format disagree on whether v runs upwards.
    """

    vertices: Array
    triangles: Array
    colours: Array | None = None
    uv: Array | None = None
    texture_sources: Sequence[TextureSource] = ()
    materials: Array | None = None
    colour_error: str = ""
    has_split_vertices: bool = False
    has_ambiguous_v_axis: bool = False


def build_mesh(parsed: ParsedMesh, path: Path, colour: bool = True) -> Mesh:
    """Return the mesh that `parsed`, the content of `path`, describes; see `read_mesh`."""
    if not np.isfinite(parsed.vertices).all():
        parsed = _remove_non_finite_vertices(parsed)
    if not len(parsed.triangles):
        raise ScanError("the file has no triangle with finite coordinates")
    mesh = _build_coloured_mesh(parsed, path) if colour else Mesh(parsed.vertices, parsed.triangles)
    return merge_duplicate_vertices(mesh) if parsed.has_split_vertices else mesh


def _remove_non_finite_vertices(parsed: ParsedMesh) -> ParsedMesh:
    check_indices(parsed.triangles, len(parsed.vertices), "vertex")
    vertex_mask = np.isfinite(parsed.vertices).all(1)
    triangle_mask = vertex_mask[parsed.triangles].all(1)
    return attrs.evolve(
        parsed,
        vertices=parsed.vertices[vertex_mask],
        triangles=(np.cumsum(vertex_mask) - 1)[parsed.triangles[triangle_mask]],
        colours=None if parsed.colours is None else parsed.colours[vertex_mask],
        uv=None if parsed.uv is None else parsed.uv[triangle_mask],
        materials=None if parsed.materials is None else parsed.materials[triangle_mask],
    )


def _build_coloured_mesh(parsed: ParsedMesh, path: Path) -> Mesh:
    errors = [parsed.colour_error] if parsed.colour_error else []
    uv, images, materials = _load_textures(parsed, errors)
    if errors and parsed.colours is None:
        raise ScanError(f"{errors[0]}; {_SHAPE_ONLY_ADVICE}")
    if errors:
        _LOGGER.warning("%s: %s; its vertex colours are used instead", path.name, errors[0])
    if uv is None or not images:
        return Mesh(parsed.vertices, parsed.triangles, colours=parsed.colours)
    if parsed.has_ambiguous_v_axis:
        uv = _orient_v_axis(parsed.triangles, uv, images, materials)
    if uv.min() < 0 or uv.max() > 1:  # move triangles from a repeat of the texture to the original
        centres = uv.mean(1, keepdims=True)
        uv = uv - np.where(np.abs(centres - 0.5) > 0.51, np.floor(centres), 0)
    optional_materials = materials if materials.any() else None
    return Mesh(parsed.vertices, parsed.triangles, uv, images, optional_materials, parsed.colours)


def _load_textures(
    parsed: ParsedMesh, errors: list[str]
) -> tuple[Array | None, tuple[Array, ...], Array]:
    """Return finite uv, the images in use and each triangle's image index. Appends to `errors`."""
    uv, sources, materials = parsed.uv, list(parsed.texture_sources), parsed.materials
    if materials is None:
        materials = np.zeros(len(parsed.triangles), np.int64)
    if not sources:
        return None, (), materials
    if uv is None:
        uv = np.full((len(materials), 3, 2), np.nan, np.float32)
    if not np.isfinite(uv).all():
        mapped_mask = np.isfinite(uv).all((1, 2))
        unmapped_indices = np.setdiff1d(materials[materials >= 0], materials[mapped_mask])
        for source in (sources[index] for index in unmapped_indices):
            if not isinstance(source, FileReference) or textures.find_texture_files([source]):
                errors.append("the file assigns a texture to faces without texture coordinates")
        uv, materials = np.where(mapped_mask[:, None, None], uv, 0), materials.copy()
        materials[~mapped_mask] = -1
    for index, source in enumerate(parsed.texture_sources):
        if isinstance(source, FileReference) and textures.is_udim(source):
            uv, materials, mask = uv.copy(), materials.copy(), materials == index
            tiles, uv[mask] = textures.split_udim_coordinates(uv[mask])
            tiles, tile_indices = np.unique(tiles, return_inverse=True)
            materials[mask] = len(sources) + tile_indices
            sources += [textures.select_udim_tile(source, tile) for tile in tiles]
    images: list[Array] = []
    image_indices = np.full(len(sources) + 1, -1)  # the last entry maps -1 to itself
    for index in np.flatnonzero(np.bincount(materials + 1)[1:]).tolist():
        try:
            images.append(textures.load_texture(sources[index]))
            image_indices[index] = len(images) - 1
        except ScanError as error:
            errors.append(str(error))
    return uv, tuple(images), image_indices[materials]


def _orient_v_axis(triangles: Array, uv: Array, images: Sequence[Array], materials: Array) -> Array:
    """Return `uv`, flipped vertically if that makes the colours agree better across seams."""
    corners = np.flatnonzero(np.repeat(materials >= 0, 3))
    corners = corners[np.argsort(triangles.ravel()[corners])]
    corner_uv = uv.reshape(-1, 2)
    is_same_vertex = np.diff(triangles.ravel()[corners]) == 0
    seams = np.flatnonzero(is_same_vertex & np.diff(corner_uv[corners], axis=0).any(1))
    if not len(seams):
        return uv
    seams = seams[:: len(seams) // _MAX_SEAM_SAMPLES + 1]
    pairs = corners[np.stack([seams, seams + 1])]

    def measure_seam_contrast(u: Array, row_fraction: Array) -> float:
        samples = np.zeros((*pairs.shape, 3))
        for index, image in enumerate(images):
            mask, (height, width) = materials[pairs // 3] == index, image.shape[:2]
            rows = np.clip(row_fraction[mask] * height, 0, height - 1).astype(int)
            samples[mask] = image[rows, np.clip(u[mask] * width, 0, width - 1).astype(int)]
        # Relative to the overall contrast, or the blank part of an atlas would agree best.
        return float(
            (np.abs(samples[0] - samples[1]).mean() + 1) / (samples.std((0, 1)).mean() + 1)
        )

    u, v = corner_uv[pairs].transpose(2, 0, 1)
    is_flipped = measure_seam_contrast(u, v) < 0.7 * measure_seam_contrast(u, 1 - v)
    return uv * [1, -1] + [0, 1] if is_flipped else uv
