"""Parses glTF 2 and GLB in the default pose, without animation."""

import functools
import json
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError, format_error
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import polygons, scenes
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import encode_srgb
from fexframe.io.mesh_formats.gltf_buffers import (
    DRACO_EXTENSION,
    BufferReader,
    JsonObject,
    read_document,
)
from fexframe.io.mesh_formats.textures import (
    FileReference,
    TextureSource,
    decode_data_uri,
    find_texture_files,
)
from fexframe.io.names import find_file

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_IMAGE_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif")
_BASIS_ERROR = "the texture is KTX2 (KHR_texture_basisu); export it as JPEG, PNG, WebP or AVIF"


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    with _translate_errors():
        document = read_document(file, path)
        buffer_uris, image_uris = (
            [item["uri"] for item in document.get(key, []) if _is_external(item)]
            for key in ("buffers", "images")
        )
        buffer_paths = (find_file(path.parent, unquote(uri)) for uri in buffer_uris)
        image_paths = find_texture_files(FileReference(path, uri.encode()) for uri in image_uris)
        return [*filter(None, buffer_paths), *image_paths]


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    with _translate_errors():
        submeshes = _SceneReader(file, path).read_submeshes()
        return scenes.merge_submeshes(submeshes, has_split_vertices=True)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Any value in the document may be absent or of the wrong type."""
    try:
        yield
    except (json.JSONDecodeError, struct.error) as error:
        raise ScanError("the file is truncated, or is not glTF") from error
    except (
        *(LookupError, TypeError, ValueError),
        *(AttributeError, OverflowError, RuntimeError),
    ) as error:
        raise ScanError(f"the file is not valid glTF ({format_error(error)})") from error


class _SceneReader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.path, self.document = path, read_document(file, path)
        self.buffers = BufferReader(self.document, file, path)
        self.read_image = functools.cache(self._read_image)
        self.nodes = self.document.get("nodes") or [
            {"mesh": index} for index in range(len(self.document.get("meshes", [])))
        ]
        children = {child for node in self.nodes for child in node.get("children", [])}
        self.roots = [index for index in range(len(self.nodes)) if index not in children]

    def read_submeshes(self) -> list[scenes.Submesh]:
        roots = self.roots
        if scene_list := self.document.get("scenes"):
            roots = scene_list[self.document.get("scene", 0)].get("nodes", [])
        instances, triangle_count = [], 0
        for index, transform in self._compute_world_transforms(roots).items():
            node = self.nodes[index]
            mesh = self.document["meshes"][node["mesh"]] if "mesh" in node else {"primitives": []}
            for primitive in mesh["primitives"]:
                mode = primitive.get("mode", _TRIANGLES)
                if mode not in (_POINTS, _TRIANGLES, _STRIP, _FAN):
                    continue
                accessor = primitive.get("indices", primitive["attributes"]["POSITION"])
                corner_count = self.document["accessors"][accessor]["count"] if mode else 0
                triangle_count += corner_count // 3 if mode == _TRIANGLES else corner_count
                check_size(triangles=triangle_count)
                instances.append((primitive, node, transform))
        return [self._build_submesh(*instance) for instance in instances]

    def _compute_world_transforms(self, roots: list[int]) -> dict[int, Array]:
        """Return the (4, 4) local-to-world matrix of each node below `roots`, depth first."""
        stack, transforms = [(index, np.eye(4)) for index in reversed(roots)], {}
        while stack:
            index, parent_transform = stack.pop()
            if index in transforms:
                raise ScanError(f"the nodes do not form a tree: node {index} is reached twice")
            node = self.nodes[index]
            transforms[index] = parent_transform @ _compute_local_transform(node)
            stack += [(child, transforms[index]) for child in reversed(node.get("children", []))]
        return transforms

    def _build_submesh(
        self, primitive: JsonObject, node: JsonObject, transform: Array
    ) -> scenes.Submesh:
        accessors, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
        decoded: dict[str, Array] = {}
        indices = None
        if DRACO_EXTENSION in primitive.get("extensions", {}):
            decoded, indices = self.buffers.decode_draco(primitive)
            mode = _TRIANGLES  # Draco decodes strips to triangles
        elif "indices" in primitive:
            indices = self.buffers.read_accessor(primitive["indices"])[:, 0]

        def read_attribute(name: str) -> Array:
            return decoded[name] if name in decoded else self.buffers.read_accessor(accessors[name])

        vertices = read_attribute("POSITION")
        triangles = _triangulate_primitive(
            np.arange(len(vertices)) if indices is None else indices, mode
        )
        weights = node.get("weights", self.document["meshes"][node["mesh"]].get("weights", []))
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                offsets = self.buffers.read_accessor(target["POSITION"])
                vertices = vertices + float(weight) * offsets
        if "skin" in node and "JOINTS_0" in accessors:
            set_count = sum(name.startswith("JOINTS_") for name in accessors)
            vertices, is_mirrored = self._apply_skin(vertices, node, read_attribute, set_count)
            triangles, transform = triangles[:, :: -1 if is_mirrored else 1], np.eye(4)
        colours = encode_srgb(read_attribute("COLOR_0")[:, :3]) if "COLOR_0" in accessors else None
        uv, source, error = None, None, ""
        material = (
            self.document["materials"][primitive["material"]] if "material" in primitive else {}
        )
        if texture_info := _find_colour_texture(material):
            texture = self.document["textures"][texture_info["index"]]
            extensions = texture.get("extensions", {})
            preferred = next(filter(None, map(extensions.get, _IMAGE_EXTENSIONS)), texture)
            if "source" not in preferred and "KHR_texture_basisu" in extensions:
                error = _BASIS_ERROR
            else:
                source = self.read_image(preferred["source"])
            uv_transform = texture_info.get("extensions", {}).get("KHR_texture_transform", {})
            name = f"TEXCOORD_{uv_transform.get('texCoord', texture_info.get('texCoord', 0))}"
            if name in accessors:
                vertex_uv = _transform_uv(read_attribute(name), uv_transform)
                uv = polygons.gather_rows(vertex_uv, triangles, "texture coordinate")
        return scenes.Submesh(vertices, transform, triangles, colours, uv, source, error)

    def _apply_skin(
        self,
        vertices: Array,
        node: JsonObject,
        read_attribute: Callable[[str], Array],
        set_count: int,
    ) -> tuple[Array, bool]:
        """Return world coordinates by linear blend skinning, and whether the joints mirror them.

        The joints replace the node's own transform, and hold the scale of quantised positions.
        """
        skin = self.document["skins"][node["skin"]]
        world_transforms = self._compute_world_transforms(self.roots)
        matrices = np.array([world_transforms[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            columns = self.buffers.read_accessor(skin["inverseBindMatrices"])[: len(matrices)]
            matrices = matrices @ columns.reshape(-1, 4, 4).transpose(0, 2, 1)
        joints, weights = (
            np.hstack([read_attribute(f"{prefix}_{index}") for index in range(set_count)])
            for prefix in ("JOINTS", "WEIGHTS")
        )
        joints = np.where(weights > 0, polygons.convert_to_indices(joints), 0)
        weights = np.where(weights.any(1, keepdims=True), weights, 1).astype(np.float64)
        weights /= weights.sum(1, keepdims=True)
        skinned = np.zeros(vertices.shape)
        for joint_indices, joint_weights in zip(joints.T, weights.T, strict=True):
            affine = polygons.gather_rows(matrices[:, :3], joint_indices, "joint")
            positions = (affine[..., :3] * vertices[:, None]).sum(2) + affine[..., 3]
            skinned += joint_weights[:, None] * positions
        return skinned, bool(np.linalg.det(matrices[joints[0, weights[0].argmax()]]) < 0)

    def _read_image(self, index: int) -> TextureSource:
        image = self.document["images"][index]
        if "bufferView" in image:
            return bytes(self.buffers.read_view(image["bufferView"]))
        uri = image["uri"].encode()
        return FileReference(self.path, uri) if _is_external(image) else decode_data_uri(uri)


def _is_external(buffer_or_image: JsonObject) -> bool:
    return not buffer_or_image.get("uri", "data:").startswith("data:")


def _compute_local_transform(node: JsonObject) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", [0, 0, 0, 1]), float)
    linear = scenes.convert_quaternion_to_matrix(quaternion) * node.get("scale", 1)
    return scenes.build_affine_matrix(linear, node.get("translation", 0))


def _find_colour_texture(material: JsonObject) -> JsonObject | None:
    """Photogrammetry tools store the colour image in any of three slots."""
    specular = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    base = material.get("pbrMetallicRoughness", {}).get("baseColorTexture")
    texture_info: JsonObject | None = (
        base or specular.get("diffuseTexture") or material.get("emissiveTexture")
    )
    return texture_info


def _transform_uv(uv: Array, transform: JsonObject) -> Array:
    """Apply a KHR_texture_transform, and flip v, which runs downwards in glTF."""
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    rotated = (uv * np.asarray(transform.get("scale", 1), float)) @ [[cos, -sin], [sin, cos]]
    return np.asarray((rotated + transform.get("offset", 0)) * [1, -1] + [0, 1], np.float64)


def _triangulate_primitive(indices: Array, mode: int) -> Array:
    indices = polygons.convert_to_indices(indices)
    if mode == _POINTS:
        return np.empty((0, 3), np.int64)
    if mode == _FAN:
        return polygons.triangulate_polygons(np.array([len(indices)]), indices)
    return polygons.triangulate_strips(indices) if mode == _STRIP else indices.reshape(-1, 3)
