"""Reads USD with OpenUSD. A USDZ package is extracted first, like any zip archive."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError, format_error
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import polygons, scenes
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import average_at_vertices, encode_srgb
from fexframe.io.mesh_formats.extras import import_extra
from fexframe.io.mesh_formats.textures import FileReference, find_texture_files

Sdf, Tf, Usd, UsdGeom, UsdShade, UsdUtils = (
    import_extra(f"pxr.{name}", "usd")
    for name in ("Sdf", "Tf", "Usd", "UsdGeom", "UsdShade", "UsdUtils")
)

_TIME = Usd.TimeCode.EarliestTime()
_COLOUR_INPUTS = (
    *("diffuseColor", "base_color", "baseColor", "diffuse_texture"),
    *("emissiveColor", "emission_color", "color"),
)
_UV_TYPES = (Sdf.ValueTypeNames.TexCoord2fArray, Sdf.ValueTypeNames.Float2Array)


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    with _translate_errors():
        layers, assets, unresolved = UsdUtils.ComputeAllDependencies(str(path))
        layer_paths = [Path(layer.realPath) for layer in layers[1:]]
        names = [*assets, *unresolved]
        return layer_paths + find_texture_files(FileReference(path, os.fsencode(n)) for n in names)


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    with _translate_errors():
        stage = Usd.Stage.Open(str(path))
        if composition_errors := stage.GetCompositionErrors():
            raise ScanError(" ".join(str(composition_errors[0]).split()))
        submeshes, triangle_count = [], 0
        for prim in stage.Traverse(Usd.TraverseInstanceProxies()):
            if (prim.IsA(UsdGeom.Mesh) or prim.IsA(UsdGeom.Points)) and _is_rendered(prim):
                for submesh in _build_submeshes(prim, path):
                    submeshes.append(submesh)
                    triangle_count += len(submesh.triangles)
                    check_size(triangles=triangle_count)
        return scenes.merge_submeshes(submeshes, has_split_vertices=True)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert the errors from absent or malformed USD attributes to `ScanError`."""
    try:
        yield
    except (Tf.ErrorException, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise ScanError(f"the file is not valid USD ({format_error(error)[-200:]})") from error


def _is_rendered(prim: Any) -> bool:
    imageable = UsdGeom.Imageable(prim)
    is_visible = imageable.ComputeVisibility(_TIME) != "invisible"
    return is_visible and imageable.ComputePurpose() in ("default", "render")


def _read_array(attribute: Any, dtype: type) -> Array:
    value = attribute.Get(_TIME) if attribute else None
    return np.array(() if value is None else value, dtype)


def _build_submeshes(prim: Any, path: Path) -> Iterator[scenes.Submesh]:
    """Yield one submesh for each material of a Mesh or Points prim."""
    vertices = _read_array(prim.GetAttribute("points"), np.float64).reshape(-1, 3)
    polygon_sizes = _read_array(prim.GetAttribute("faceVertexCounts"), np.int64)
    vertex_indices = _read_array(prim.GetAttribute("faceVertexIndices"), np.int64)
    if polygon_sizes.sum() != len(vertex_indices) or (polygon_sizes < 0).any():
        raise ScanError(f"faceVertexCounts of {prim.GetPath()} does not match faceVertexIndices")
    corners = polygons.triangulate_polygons(polygon_sizes, np.arange(len(vertex_indices)))
    if UsdGeom.Gprim(prim).GetOrientationAttr().Get() == "leftHanded":
        corners = corners[:, ::-1]
    triangles = vertex_indices[corners]
    faces = np.repeat(np.arange(len(polygon_sizes)), polygons.count_triangles(polygon_sizes))
    transform = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(_TIME)).T
    primvars = UsdGeom.PrimvarsAPI(prim)

    def read_corner_values(primvar: Any) -> Array:
        by_interpolation = {"faceVarying": corners, "uniform": np.repeat(faces[:, None], 3, 1)}
        indices = by_interpolation.get(primvar.GetInterpolation(), triangles)
        values = np.array(primvar.ComputeFlattened(_TIME))
        return polygons.gather_rows(values, indices, primvar.GetPrimvarName())

    varying_primvars = [
        item for item in primvars.GetPrimvarsWithValues() if item.GetInterpolation() != "constant"
    ]
    colours = None
    if primvar := next(
        (item for item in varying_primvars if item.GetTypeName().role == "Color"), None
    ):
        if len(triangles):
            corner_colours = read_corner_values(primvar)[..., :3]
            colours = encode_srgb(average_at_vertices(corner_colours, triangles, len(vertices)))
        else:
            colours = encode_srgb(np.array(primvar.ComputeFlattened(_TIME))[:, :3])
    uv_sets = {
        item.GetPrimvarName(): item for item in varying_primvars if item.GetTypeName() in _UV_TYPES
    }
    subsets = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
    subset_indices = np.full(len(polygon_sizes), len(subsets))
    for index, subset in enumerate(subsets):
        subset_indices[_read_array(subset.GetIndicesAttr(), np.int64)] = index
    subset_indices[_read_array(prim.GetAttribute("holeIndices"), np.int64)] = -1
    for index, bound_prim in enumerate([*(subset.GetPrim() for subset in subsets), prim]):
        mask = subset_indices[faces] == index
        if len(triangles) and not mask.any():
            continue
        shaders, error = _find_colour_shaders(bound_prim)
        source, uv = _find_texture(shaders, path), None
        names = [_read_input(shader, "varname") for shader in shaders]
        if source and (name := next((n for n in [*names, "st", *uv_sets] if n in uv_sets), None)):
            uv = _transform_uv(read_corner_values(uv_sets[name])[mask], shaders)
        yield scenes.Submesh(vertices, transform, triangles[mask], colours, uv, source, error)


def _find_colour_shaders(prim: Any) -> tuple[list[Any], str]:
    """Return the shaders upstream of the bound material's colour, and an error if unsupported."""
    material, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
    if not material:
        return [], ""
    surfaces = (material.ComputeSurfaceSource(context)[0] for context in ("", "mtlx", "mdl"))
    surface: Any = next(filter(None, surfaces), None)
    inputs = [surface.GetInput(name) for name in _COLOUR_INPUTS] if surface else []
    for colour_input in filter(None, inputs):
        shaders, pending_inputs = (
            {surface.GetPath(): surface} if _is_asset(colour_input) else {},
            [colour_input],
        )
        while pending_inputs:
            for attribute in pending_inputs.pop().GetValueProducingAttributes(True):
                if (shader := UsdShade.Shader(attribute.GetPrim())).GetPath() not in shaders:
                    shaders[shader.GetPath()] = shader
                    pending_inputs += shader.GetInputs()
        if any(_is_asset(item) for shader in shaders.values() for item in shader.GetInputs()):
            return list(shaders.values()), ""
    descendants = map(
        UsdShade.Shader, Usd.PrimRange(material.GetPrim(), Usd.TraverseInstanceProxies())
    )
    has_image = any(
        _is_asset(item) for shader in descendants if shader for item in shader.GetInputs()
    )
    if has_image and not (surface and surface.GetShaderId() == "UsdPreviewSurface" and any(inputs)):
        return [], f"no image of the material {material.GetPath()} is connected to its colour"
    return [], ""


def _is_asset(shader_input: Any) -> bool:
    return bool(shader_input.GetTypeName() == Sdf.ValueTypeNames.Asset)


def _read_input(shader: Any, name: str, default: Any = None) -> Any:
    shader_input = shader.GetInput(name)
    attributes = shader_input.GetValueProducingAttributes() if shader_input else []
    value = attributes[0].Get(_TIME) if attributes else None
    return default if value is None else value


def _find_texture(shaders: list[Any], path: Path) -> FileReference | None:
    for shader in shaders:
        for name in ("file", "diffuse_texture"):
            if isinstance(asset := _read_input(shader, name), Sdf.AssetPath) and asset.path:
                return FileReference(path, os.fsencode(asset.resolvedPath or asset.path))
    return None


def _transform_uv(uv: Array, shaders: list[Any]) -> Array:
    for shader in reversed(shaders):
        if shader.GetShaderId() == "UsdTransform2d":
            angle = np.radians(_read_input(shader, "rotation", 0))
            cos, sin = np.cos(angle), np.sin(angle)
            uv = (uv * np.array(_read_input(shader, "scale", 1))) @ [[cos, sin], [-sin, cos]]
            uv = uv + np.array(_read_input(shader, "translation", 0))
    return uv
