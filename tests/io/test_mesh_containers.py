"""Archives, compressed glTF, USD and FBX."""

import base64
import gzip
import struct
import sys
import tempfile
import zipfile
import zlib

import DracoPy
import meshopt
import numpy as np
import pytest
from PIL import Image

from fexframe.errors import ScanError
from fexframe.io import limits
from fexframe.io.images import encode_image
from fexframe.io.meshes import ScanFile, is_mesh_archive, read_mesh

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"


def assert_same_surface(result, expected, tolerance=1e-6):
    assert len(result.vertices) == len(expected.vertices)
    np.testing.assert_allclose(
        result.vertices[result.triangles],
        expected.vertices[expected.triangles],
        atol=tolerance * np.abs(expected.vertices).max(),
    )
    np.testing.assert_allclose(result.uv, expected.uv, atol=1e-6)
    np.testing.assert_array_equal(result.textures, expected.textures)


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def append_view(document, data):
    """Add `data` to a glTF document as a buffer of its own, and return its view's index."""
    uri = "data:;base64," + base64.b64encode(data).decode()
    document["buffers"].append({"uri": uri, "byteLength": len(data)})
    view = {"buffer": len(document["buffers"]) - 1, "byteLength": len(data)}
    document["bufferViews"].append(view)
    return len(document["bufferViews"]) - 1


def append_accessor(document, values, type_name, **options):
    accessor = {"bufferView": append_view(document, values.tobytes()), "type": type_name}
    accessor["componentType"] = {"f": 5126, "B": 5121}[values.dtype.char]
    document["accessors"].append(accessor | {"count": len(values)} | options)
    return len(document["accessors"]) - 1


def get_primitive(document):
    return document["meshes"][0]["primitives"][0]


def get_corner_arrays(mesh):
    uv = mesh.uv.reshape(-1, 2) * [1, -1] + [0, 1]
    return mesh.vertices[mesh.triangles.ravel()].astype("f4"), uv.astype("f4")


def test_zip_ignores_metadata_and_prefers_format_with_colour(tmp_path):
    members = {"__MACOSX/._b.obj": "x", "stl/a.stl": "x", "obj\\a.obj": TRIANGLE, "info.txt": "x"}
    assert len(read_mesh(write_archive(tmp_path / "a.zip", members)).triangles) == 1


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.obj": TRIANGLE, "b.obj": TRIANGLE}, r"one scan, got 2 \('a.obj', 'b.obj'\)"),
        ({"ann/a.obj": TRIANGLE, "bob/a.obj": TRIANGLE}, "one scan, got 2"),
        ({"a.dae": "x"}, "no mesh in a supported format; it has 'a.dae'"),
        ({"source/a.zip": "x"}, "it has 'source/a.zip'"),
        ({"a.obj": ""}, "^a.zip: a.obj is empty"),
    ],
)
def test_zip_error_names_members(tmp_path, members, message):
    path = write_archive(tmp_path / "a.zip", members)
    assert is_mesh_archive(path)
    with pytest.raises(ScanError, match=message):
        read_mesh(path)


def write_unflagged_archive(path, encoded_stem, host):
    """Write a textured mesh whose image has a non-ASCII name, and no UTF-8 flag."""
    placeholder = "Q" * len(encoded_stem)
    contents = {
        "a.obj": "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1\n",
        "a.mtl": "newmtl m\nmap_Kd M\u00fcller.png\n",
        f"{placeholder}.png": encode_image(np.full((2, 2, 3), 7, np.uint8), ".png"),
        "other.png": encode_image(np.zeros((2, 2, 3), np.uint8), ".png"),
        f"__MACOSX/._{placeholder}.png": "x",
    }
    members = {zipfile.ZipInfo(name): content for name, content in contents.items()}
    for member in members:
        member.create_system = host
    content = write_archive(path, members).read_bytes()
    path.write_bytes(content.replace(placeholder.encode(), encoded_stem))
    return path


@pytest.mark.parametrize(
    ("encoded_stem", "host"),
    [(b"Mu\xcc\x88ller", 3), (b"M\xc3\xbcller", 3), (b"M\x81ller", 0)],
    ids=["macos", "linux", "windows"],
)
def test_zip_decodes_unflagged_member_name_by_host_system(tmp_path, encoded_stem, host):
    mesh = read_mesh(write_unflagged_archive(tmp_path / "a.zip", encoded_stem, host))
    assert (mesh.textures[0] == 7).all()


def test_zip_error_names_undecodable_member(tmp_path):
    with pytest.raises(ScanError, match=r"M\\xfcller\.png' is not UTF-8"):
        read_mesh(write_unflagged_archive(tmp_path / "a.zip", b"M\xfcller", 3))


def test_zip_of_documents_is_not_mesh_archive(tmp_path):
    assert not is_mesh_archive(write_archive(tmp_path / "a.zip", {"consent.pdf": "x"}))


def test_zip_is_extracted_only_within_temporary_directory(tmp_path, monkeypatch):
    temporary_root = tmp_path / "one" / "two"
    temporary_root.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_root))
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    members = {"../a.obj": TRIANGLE, "..\\..\\b.txt": "x", f"{tmp_path}/c.txt": "x", link: ".."}
    path = write_archive(tmp_path / "a.zip", members)
    assert len(read_mesh(path).triangles) == 1
    assert set(tmp_path.rglob("*")) == {path, temporary_root, temporary_root.parent}


def test_oversized_archive_is_rejected_before_extraction(tmp_path, save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    monkeypatch.setattr(limits, "MAX_ARCHIVE_MEMBERS", 3)
    monkeypatch.delattr(zipfile.ZipFile, "extract")
    for path in (
        write_archive(tmp_path / "a.zip", {"a.obj": bytes(60_000), "a.png": bytes(60_000)}),
        write_archive(tmp_path / "b.zip", dict.fromkeys(["a.obj", "b", "c", "d"], "x")),
        write_archive(tmp_path / "a.usdz", {"a.usdc": bytes(100_001)}),
        save("a.wrl", gzip.compress(bytes(100_001))),
    ):
        with pytest.raises(ScanError, match="limit"):
            read_mesh(path)


@pytest.mark.parametrize("suffix", [".wrl", ".wrl.gz", ".obj.gz", ".ply.gz"])
def test_gzipped_mesh(samples, save, suffix):
    path, mesh = samples.write(suffix.removesuffix(".gz"))
    scan = ScanFile(save(f"a{suffix}", gzip.compress(path.read_bytes())))
    assert_same_surface(scan.mesh(), mesh)
    assert scan.paths()[-1].name == "skin.png"


def test_gltf_skin_replaces_node_transform(samples):
    def add_skin(document):
        count = document["accessors"][0]["count"]
        joints, weights = np.tile(np.uint8([[0, 1, 0, 0], [51, 204, 0, 0]])[:, None], (count, 1))
        inverse_binds = np.float32([np.diag([2, 2, 2, 1])] * 2)
        inverse_binds[:, 3, 0] = 1  # column-major translation
        get_primitive(document)["attributes"] |= {
            "JOINTS_0": append_accessor(document, joints, "VEC4"),
            "WEIGHTS_0": append_accessor(document, weights, "VEC4", normalized=True),
        }
        matrices = append_accessor(document, inverse_binds, "MAT4")
        document["skins"] = [{"joints": [1, 2], "inverseBindMatrices": matrices}]
        document["nodes"] = [
            {"mesh": 0, "skin": 0, "scale": [7, 7, 7]},
            {"scale": [3, 3, 3], "children": [2]},
            {"translation": [0, 10, 0]},
        ]

    path, mesh = samples.write(".glb", edit_document=add_skin)
    assert_same_surface(read_mesh(path), mesh.moved(6 * mesh.vertices + [3, 0.8 * 30, 0]))


def make_draco_editor(mesh, edit_data=bytes, **options):
    def compress_document(document):
        positions, uv = get_corner_arrays(mesh)
        faces = np.arange(len(uv)).reshape(-1, 3)
        data = DracoPy.encode(positions, faces, 24, generic_attributes={7: uv}, **options)
        position_id = DracoPy.decode(data).get_attribute_by_type(0)["unique_id"]
        extension = {"bufferView": append_view(document, edit_data(data))}
        extension["attributes"] = {"POSITION": position_id, "TEXCOORD_0": 7}
        get_primitive(document)["extensions"] = {"KHR_draco_mesh_compression": extension}
        for accessor in document["accessors"]:
            del accessor["bufferView"]
            accessor["count"] = 3  # understated, so that only the stream gives the size

    return compress_document


def test_gltf_draco(samples):
    mesh = samples.mesh(0)
    path, _ = samples.write(".glb", edit_document=make_draco_editor(mesh, preserve_order=True))
    assert_same_surface(read_mesh(path), mesh)
    path, _ = samples.write(".glb", edit_document=make_draco_editor(mesh, lambda data: data[:40]))
    with pytest.raises(ScanError, match="Draco data is truncated"):
        read_mesh(path)


def test_draco_normalises_by_accessor_component_type(samples):
    mesh = samples.mesh(0)
    quantised = mesh.moved(np.rint(mesh.vertices / np.abs(mesh.vertices).max() * 32767))

    def compress_document(document):
        make_draco_editor(quantised, preserve_order=True)(document)
        document["accessors"][0] |= {"componentType": 5122, "normalized": True}

    path, _ = samples.write(".glb", edit_document=compress_document)
    assert_same_surface(read_mesh(path), mesh.moved(quantised.vertices / 32767))


@pytest.mark.parametrize("preserve_order", [False, True])
@pytest.mark.parametrize("create_metadata", [False, True])
def test_draco_size_is_checked_before_decoding(
    samples, monkeypatch, preserve_order, create_metadata
):
    mesh = samples.mesh(0)
    editor = make_draco_editor(mesh, preserve_order=preserve_order, create_metadata=create_metadata)
    path, _ = samples.write(".glb", edit_document=editor)
    monkeypatch.setattr(limits, "MAX_TRIANGLES", len(mesh.triangles))
    assert len(read_mesh(path).triangles) == len(mesh.triangles)
    monkeypatch.setattr(limits, "MAX_TRIANGLES", len(mesh.triangles) - 1)
    monkeypatch.delattr(DracoPy, "decode")
    with pytest.raises(ScanError, match="limit"):
        read_mesh(path)


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
def test_gltf_meshopt(samples, name):
    rows = np.hstack(get_corner_arrays(samples.mesh(0)))

    def compress_document(document, count=None):
        index = append_view(document, meshopt.encode_gltf_buffer(rows, "ATTRIBUTES"))
        layout = {"byteStride": 20, "count": count or len(rows), "mode": "ATTRIBUTES"}
        extension = document["bufferViews"][index] | layout
        document["bufferViews"][0] |= {"buffer": 99, "extensions": {name: extension}}

    path, mesh = samples.write(".glb", edit_document=compress_document)
    assert_same_surface(read_mesh(path), mesh)
    path, _ = samples.write(
        ".glb", edit_document=lambda document: compress_document(document, 2**30)
    )
    with pytest.raises(ScanError, match="limit"):
        read_mesh(path)


def test_gltf_avif_is_decoded_and_ktx2_is_reported(samples):
    def use_extension(document, name):
        data = encode_image(np.full((8, 8, 3), (200, 100, 50), np.uint8), ".avif")
        document["images"] = [{"bufferView": append_view(document, data)}]
        document["textures"] = [{"extensions": {name: {"source": 0}}}]

    path, _ = samples.write(".glb", edit_document=lambda d: use_extension(d, "EXT_texture_avif"))
    np.testing.assert_allclose(read_mesh(path).textures[0][4, 4], (200, 100, 50), atol=3)
    path, _ = samples.write(".glb", edit_document=lambda d: use_extension(d, "KHR_texture_basisu"))
    with pytest.raises(ScanError, match="KTX2"):
        read_mesh(path)


def define_usd_mesh(path, mesh):
    pytest.importorskip("pxr")
    from pxr import Sdf, Usd, UsdGeom

    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.Xform.Define(stage, "/scan").AddScaleOp().Set((2, 2, 2))
    shape = UsdGeom.Mesh.Define(stage, "/scan/face")
    shape.CreatePointsAttr(mesh.vertices / 2)
    shape.CreateFaceVertexCountsAttr([3] * len(mesh.triangles))
    shape.CreateFaceVertexIndicesAttr(mesh.triangles.ravel().tolist())
    uv_type, primvars = Sdf.ValueTypeNames.TexCoord2fArray, UsdGeom.PrimvarsAPI(shape)
    primvars.CreatePrimvar("st", uv_type, "vertex").Set(np.zeros((len(mesh.vertices), 2)))
    primvar = primvars.CreatePrimvar("UVMap", uv_type, "faceVarying")
    primvar.Set(mesh.uv.reshape(-1, 2)[::-1].copy())
    primvar.SetIndices(list(range(mesh.triangles.size))[::-1])
    hidden = UsdGeom.Mesh.Define(stage, "/scan/hidden")
    hidden.GetPrim().GetReferences().AddInternalReference("/scan/face")
    hidden.CreatePurposeAttr("proxy")
    return stage, shape


def bind_usd_texture(stage, prim, name):
    from pxr import Sdf, UsdShade

    types, root = Sdf.ValueTypeNames, f"/materials/{prim.GetName()}"
    material = UsdShade.Material.Define(stage, root)
    surface, texture, reader = (UsdShade.Shader.Define(stage, f"{root}/{n}") for n in "abc")
    surface.CreateIdAttr("UsdPreviewSurface")
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", types.Token))
    colour = surface.CreateInput("diffuseColor", types.Color3f)
    colour.ConnectToSource(texture.CreateOutput("rgb", types.Float3))
    texture.CreateIdAttr("UsdUVTexture")
    texture.CreateInput("file", types.Asset).Set(name)
    texture.CreateInput("st", types.Float2).ConnectToSource(
        reader.CreateOutput("result", types.Float2)
    )
    reader.CreateIdAttr("UsdPrimvarReader_float2")
    interface = material.CreateInput("uvName", types.String)
    interface.Set("UVMap")
    reader.CreateInput("varname", types.String).ConnectToSource(interface)
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(material)


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_usd_and_usdz(samples, tmp_path, suffix):
    mesh, path, image_path = (
        samples.mesh(0),
        tmp_path / f"a{suffix}",
        tmp_path / "skin.png",
    )
    Image.fromarray(mesh.textures[0]).save(image_path)
    stage, shape = define_usd_mesh(path, mesh)
    bind_usd_texture(stage, shape.GetPrim(), "./skin.png")
    stage.Save()
    from pxr import UsdUtils

    assert UsdUtils.CreateNewUsdzPackage(str(path), str(tmp_path / "a.usdz"))
    assert_same_surface(read_mesh(path), mesh)
    assert ScanFile(path).paths() == (path, image_path)
    image_path.unlink()
    assert_same_surface(read_mesh(tmp_path / "a.usdz"), mesh)
    with pytest.raises(ScanError, match=r"skin\.png' is missing"):
        read_mesh(path)
    path.with_stem("b").write_bytes(path.read_bytes()[:300])
    with pytest.raises(ScanError, match="not valid USD"):
        read_mesh(path.with_stem("b"))


def test_usd_subsets_display_colour_and_handedness(samples, save, tmp_path):
    mesh = samples.mesh(0)
    stage, shape = define_usd_mesh(tmp_path / "a.usda", mesh)
    from pxr import UsdShade

    shape.CreateOrientationAttr("leftHanded")
    colours = np.eye(3)[np.arange(len(mesh.vertices)) % 3]
    shape.CreateDisplayColorPrimvar("vertex").Set(colours)
    subset = UsdShade.MaterialBindingAPI(shape).CreateMaterialBindSubset("nose", [0, 1])
    bind_usd_texture(stage, subset.GetPrim(), save("nose.png", (9, 9, 9)).name)
    stage.Save()
    result = read_mesh(tmp_path / "a.usda")
    np.testing.assert_array_equal(result.triangles, mesh.triangles[:, ::-1])
    np.testing.assert_array_equal(result.colours, 255 * colours)
    assert result.materials[:3].tolist() == [0, 0, -1]


def encode_fbx_record(record, offset):
    """Encode a tuple of a name, properties and child records as binary FBX 7.4."""
    name, properties, *children = record
    body = b""
    for value in properties:
        if isinstance(value, np.ndarray):
            data = zlib.compress(value.tobytes())
            body += struct.pack("<c3I", value.dtype.char.encode(), value.size, 1, len(data)) + data
        elif isinstance(value, int):
            body += struct.pack("<ci", b"I", value)
        elif isinstance(value, np.int64):
            body += struct.pack("<cq", b"L", value)
        else:
            code, data = (b"R", value) if isinstance(value, bytes) else (b"S", value.encode())
            body += struct.pack("<cI", code, len(data)) + data
    property_byte_count, start = len(body), offset + 13 + len(name)
    for child in children:
        body += encode_fbx_record(child, start + len(body))
    body += bytes(13 if children else 0)
    header = struct.pack("<3IB", start + len(body), len(properties), property_byte_count, len(name))
    return header + name.encode() + body


def write_fbx(path, mesh, image_content, slot="DiffuseColor"):
    indices = mesh.triangles.astype("i")
    indices[:, 2] = ~indices[:, 2]
    uv_layer = (
        *("LayerElementUV", [0], ("MappingInformationType", ["ByPolygonVertex"])),
        *(("ReferenceInformationType", ["Direct"]), ("UV", [mesh.uv.astype("d")])),
    )
    material_layer = (
        *("LayerElementMaterial", [0], ("MappingInformationType", ["AllSame"])),
        *(("ReferenceInformationType", ["IndexToDirect"]), ("Materials", [np.zeros(1, "i")])),
    )
    layer_elements = (
        ("LayerElement", [], ("Type", [name]), ("TypedIndex", [0]))
        for name in ("LayerElementUV", "LayerElementMaterial")
    )
    root_id, geometry_id, model_id, material_id, texture_id, video_id = np.arange(6)
    file_name = ("RelativeFilename", ["a.fbm\\albedo.png"])
    objects = (
        (
            *("Geometry", [geometry_id, "a\0\1Geometry", "Mesh"], ("Vertices", [mesh.vertices])),
            *(("PolygonVertexIndex", [indices]), uv_layer, material_layer),
            ("Layer", [0], *layer_elements),
        ),
        ("Model", [model_id, "a\0\1Model", "Mesh"], ("Version", [232])),
        ("Material", [material_id, "a\0\1Material", ""], ("ShadingModel", ["phong"])),
        ("Texture", [texture_id, "a\0\1Texture", ""], file_name),
        ("Video", [video_id, "a\0\1Video", "Clip"], file_name, ("Content", [image_content])),
    )
    connections = (
        *(["OO", model_id, root_id], ["OO", geometry_id, model_id], ["OO", material_id, model_id]),
        *(["OP", texture_id, material_id, slot], ["OO", video_id, texture_id]),
    )
    content = b"Kaydara FBX Binary  \0\x1a\0" + struct.pack("<I", 7400)
    for record in (
        ("FBXHeaderExtension", [], ("FBXVersion", [7400])),
        ("Objects", [], *objects),
        ("Connections", [], *(("C", properties) for properties in connections)),
    ):
        content += encode_fbx_record(record, len(content))
    path.write_bytes(content + bytes(200))
    return path


@pytest.mark.parametrize("is_embedded", [False, True])
@pytest.mark.parametrize("slot", ["DiffuseColor", "3dsMax|main|base_color_map"])
def test_fbx_with_embedded_or_external_texture(samples, save, tmp_path, is_embedded, slot):
    pytest.importorskip("assimp_py")
    mesh = samples.mesh(0)
    image = encode_image(mesh.textures[0], ".png")
    dependencies = [] if is_embedded else [save("a.fbm/albedo.png", image)]
    path = write_fbx(tmp_path / "a.fbx", mesh, image * is_embedded, slot)
    assert_same_surface(read_mesh(path), mesh)
    assert ScanFile(path).paths() == (path, *dependencies)


def test_fbx_truncation_and_size_are_checked_before_import(samples, save, tmp_path, monkeypatch):
    monkeypatch.delattr(pytest.importorskip("assimp_py"), "import_file")
    path = write_fbx(tmp_path / "a.fbx", samples.mesh(0), b"")
    content = path.read_bytes()
    for length in range(20, len(content) - 200, 97):
        with pytest.raises(ScanError, match="truncated"):
            read_mesh(save("b.fbx", content[:length]))
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 3)
    with pytest.raises(ScanError, match="limit of 3 triangles"):
        read_mesh(path)


@pytest.mark.parametrize(("extra", "module"), [("fbx", "assimp_py"), ("usd", "pxr.Sdf")])
def test_missing_extra_error_gives_install_command(save, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"fexframe.io.mesh_formats.{extra}", raising=False)
    scan = ScanFile(save(f"a.{extra}", "content"))
    assert scan.paths() == (scan.path,)
    with pytest.raises(ScanError, match=rf"pip install 'fexframe\[{extra}\]'"):
        scan.mesh()
