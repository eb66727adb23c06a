"""Writes GLB files: a mesh in metres, its named morph targets, and tracks of their weights."""

import json
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.errors import FexframeError
from fexframe.geometry.surface import lengths, vertex_normals
from fexframe.io.files import write_file
from fexframe.io.images import encode_image

_METRES_PER_MM = 1e-3
_FLOAT, _UNSIGNED_INT = 5126, 5125
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_DEFAULT_BASE_COLOUR = [0.55, 0.55, 0.55, 1.0]


@attrs.frozen(eq=False)
class Track:
    """An animation of morph weights, with linear interpolation between keyframes.

    Attributes:
        times: (keyframes,) non-negative, strictly increasing times in seconds.
        weights: (keyframes,) weights by target name. An omitted target has weight 0.
    """

    name: str
    times: Array
    weights: Mapping[str, Array]


def write_glb(
    path: Path,
    mesh: Mesh,
    targets: Mapping[str, Array] | None = None,
    tracks: Sequence[Track] = (),
) -> None:
    """Write a mesh as a binary glTF file, in metres.

    Vertex order is preserved, except that vertices on texture seams are duplicated and
    unreferenced vertices are removed.

    Args:
        path: The `.glb` file to write.
        mesh: The mesh in millimetres, with +y up and +z out of the face.
        targets: The (n, 3) displacements of each morph target in millimetres, by name.
        tracks: Animations of the weights of `targets`.
    """
    targets = targets or {}
    for name, displacement in targets.items():
        if displacement.shape != mesh.vertices.shape or not np.isfinite(displacement).all():
            raise FexframeError(
                f"targets['{name}'] must be finite, with shape {mesh.vertices.shape}; got shape "
                f"{displacement.shape} with {(~np.isfinite(displacement)).sum()} non-finite values"
            )
    builder = _GlbBuilder()
    primitives = list(_generate_primitives(builder, mesh, targets))
    properties: dict[str, Any] = {"name": "face", "primitives": primitives}
    if targets:
        properties |= {"weights": [0] * len(targets), "extras": {"targetNames": list(targets)}}
    node = builder.add_object("nodes", name="face", mesh=builder.add_object("meshes", **properties))
    builder.add_object("scenes", nodes=[node])
    for track in tracks:
        _add_track(builder, node, track, list(targets))
    write_file(Path(path), builder.encode_file())


class _GlbBuilder:
    """Accumulates the JSON and binary chunks. Each `add_` method returns the new object's index."""

    def __init__(self) -> None:
        self._collections: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._binary = bytearray()

    def add_object(self, collection: str, **properties: Any) -> int:
        self._collections[collection].append(properties)
        return len(self._collections[collection]) - 1

    def add_buffer_view(self, content: bytes, **properties: int) -> int:
        offset = len(self._binary)
        self._binary += content + bytes(-len(content) % 4)
        return self.add_object(
            "bufferViews", buffer=0, byteOffset=offset, byteLength=len(content), **properties
        )

    def add_accessor(self, values: Array, **view_properties: int) -> int:
        """Add `values`, which are (count,) scalars or (count, width) vectors."""
        is_integer = values.dtype.kind in "iu"
        rows = values.astype("<u4" if is_integer else "<f4").reshape(len(values), -1)
        return self.add_object(
            "accessors",
            bufferView=self.add_buffer_view(rows.tobytes(), **view_properties),
            componentType=_UNSIGNED_INT if is_integer else _FLOAT,
            count=len(rows),
            type="SCALAR" if values.ndim == 1 else f"VEC{rows.shape[1]}",
            min=rows.min(0).tolist(),
            max=rows.max(0).tolist(),
        )

    def add_texture(self, image: Array) -> int:
        view = self.add_buffer_view(encode_image(image, ".png"))
        source = self.add_object("images", bufferView=view, mimeType="image/png")
        return self.add_object("textures", source=source)

    def encode_file(self) -> bytes:
        document = {
            "asset": {"version": "2.0", "generator": "fexframe"},
            "scene": 0,
            "buffers": [{"byteLength": len(self._binary)}],
            **self._collections,
        }
        text = json.dumps(document, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self._binary), b"BIN") + self._binary
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def _generate_primitives(
    builder: _GlbBuilder, mesh: Mesh, targets: Mapping[str, Array]
) -> Iterator[dict[str, Any]]:
    """Yield one primitive for each texture of `mesh`, and one for its untextured triangles."""
    normals = _compute_unit_normals(mesh.vertices, mesh.triangles)
    morph_attributes = [
        {
            "POSITION": displacement * _METRES_PER_MM,
            "NORMAL": _compute_unit_normals(mesh.vertices + displacement, mesh.triangles) - normals,
        }
        for displacement in targets.values()
    ]

    def add_attributes(attributes: Mapping[str, Array]) -> dict[str, int]:
        return {
            name: builder.add_accessor(values, target=_ARRAY_BUFFER)
            for name, values in attributes.items()
        }

    texture_indices = np.full(len(mesh.triangles), 0 if mesh.textures else -1)
    if mesh.textures and mesh.materials is not None:
        texture_indices = mesh.materials
    for texture_index in np.unique(texture_indices):
        submesh = mesh.keeping(texture_indices == texture_index)
        corners = submesh.triangles.reshape(-1, 1)
        if texture_index >= 0 and submesh.uv is not None:
            corners = np.hstack([corners, submesh.uv.reshape(-1, 2)])
        unique_corners, indices = np.unique(corners, axis=0, return_inverse=True)
        vertex_indices = unique_corners[:, 0].astype(int)
        attributes = {
            "POSITION": mesh.vertices[vertex_indices] * _METRES_PER_MM,
            "NORMAL": normals[vertex_indices],
        }
        pbr: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": 0.9}
        if texture_index >= 0:
            attributes["TEXCOORD_0"] = unique_corners[:, 1:] * (1, -1) + (0, 1)
            pbr["baseColorTexture"] = {"index": builder.add_texture(mesh.textures[texture_index])}
        elif mesh.colours is not None:
            attributes["COLOR_0"] = _convert_srgb_to_linear(mesh.colours[vertex_indices] / 255)
        else:
            pbr["baseColorFactor"] = _DEFAULT_BASE_COLOUR
        primitive: dict[str, Any] = {
            "attributes": add_attributes(attributes),
            "indices": builder.add_accessor(indices.ravel(), target=_ELEMENT_ARRAY_BUFFER),
            "material": builder.add_object("materials", pbrMetallicRoughness=pbr, doubleSided=True),
        }
        if morph_attributes:
            primitive["targets"] = [
                add_attributes({name: values[vertex_indices] for name, values in target.items()})
                for target in morph_attributes
            ]
        yield primitive


def _compute_unit_normals(vertices: Array, triangles: Array) -> Array:
    """Return vertex normals. glTF requires unit length even at degenerate triangles."""
    normals = vertex_normals(vertices, triangles)
    normals[lengths(normals) < 0.999] = (0, 0, 1)
    return normals


def _convert_srgb_to_linear(srgb: Array) -> Array:
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _add_track(builder: _GlbBuilder, node: int, track: Track, target_names: list[str]) -> None:
    times = np.asarray(track.times, np.float32)
    if not (len(times) and times[0] >= 0 and (np.diff(times) > 0).all() and times[-1] < np.inf):
        raise FexframeError(
            f"track '{track.name}': times must be finite, non-negative and strictly increasing; "
            f"got {times}"
        )
    if not track.weights or set(track.weights) - set(target_names):
        raise FexframeError(
            f"track '{track.name}': weights must name one or more of the morph targets "
            f"{target_names}; got {list(track.weights)}"
        )
    weights = np.zeros((len(times), len(target_names)))
    for name, values in track.weights.items():
        if np.shape(values) != times.shape or not np.isfinite(values).all():
            raise FexframeError(
                f"track '{track.name}': weights['{name}'] must be {len(times)} finite values, one "
                f"for each time; got {np.asarray(values)}"
            )
        weights[:, target_names.index(name)] = values
    builder.add_object(
        "animations",
        name=track.name,
        samplers=[
            {"input": builder.add_accessor(times), "output": builder.add_accessor(weights.ravel())}
        ],
        channels=[{"sampler": 0, "target": {"node": node, "path": "weights"}}],
    )
