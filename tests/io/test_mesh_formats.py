"""Features and errors that are specific to one mesh format."""

import struct

import numpy as np
import pytest
from PIL import Image

from fexframe.errors import PluginError, ScanError
from fexframe.geometry.open3d import import_open3d
from fexframe.geometry.surface import area_vectors, find_boundary_edges, lengths
from fexframe.io.images import encode_image, read_image
from fexframe.io.meshes import read_mesh

RED, BLUE = (200, 0, 0), (0, 0, 200)
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
TEXTURED_OBJ = f"mtllib a.mtl\n{SQUARE}vt 0 0\nvt 1 0\nvt 1 1\nusemtl skin\nf 1/1 2/2 3/3 4/1\n"
PLY = "ply\nformat ascii 1.0\nelement vertex 4\n" + "".join(f"property float {a}\n" for a in "xyz")
FACES = "element face 2\nproperty list uchar int vertex_index\nend_header\n"
POINTS = "coord DEF P Coordinate { point [0 0 0, 1 0 0, 1 1 0, 0 1 0] }"


def get_texture_colours(mesh):
    return [tuple(texture[0, 0]) for texture in mesh.textures]


def test_obj_keeps_vertex_order_and_unused_vertices(save):
    mesh = read_mesh(save("a.obj", f"{SQUARE}v 9 9 9\nf 4 2 3\n"))
    assert mesh.triangles.tolist() == [[3, 1, 2]]
    assert mesh.vertices[[0, 4]].tolist() == [[0, 0, 0], [9, 9, 9]]


@pytest.mark.parametrize(
    "text",
    [
        f"{SQUARE}f 1 2 3 4",
        f"\ufeff{SQUARE}f -4 -3 -2 -1 # a quad\n",
        f"{SQUARE}vn 0 0 1\ng face\ns 1\nl 1 2\n  f\t1//1 2//1 \\\r\n 3//1 4//1\n",
        f"{SQUARE}f 1 2 3\nf 1 3 4\n".replace("\n", "\r"),
        "v 0 0 0 1\nv 1 0 0 1\nv 1 1 0 1\nf -3 -2 -1\nv 0 1 0 1\nf -4 -2 -1\n",
        f"# mtllib old.mtl\nmtllib absent.mtl\n{SQUARE}f 1 2 3 4\n",
    ],
)
def test_obj_syntax_variants_give_same_square(save, text):
    mesh = read_mesh(save("a.obj", text))
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert mesh.vertices[2].tolist() == [1, 1, 0] and not mesh.has_colour


@pytest.mark.parametrize("maximum", [1, 255])
def test_obj_vertex_colours(save, maximum):
    text = f"v 0 0 0 {maximum} 0 0\nv 1 0 0 0 {maximum} 0\nv 0 1 0 0 0 {maximum}\nf 1 2 3\n"
    np.testing.assert_array_equal(read_mesh(save("a.obj", text)).colours, 255 * np.eye(3))


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("map_Kd my skin.png", "my skin.png"),
        ('map_Kd "my skin.png"', "my skin.png"),
        (r"map_Kd .\Maps\SKIN.PNG", "maps/skin.png"),
        (r"map_Kd C:\Users\me\skin.png", "skin.png"),
        ("map_kd skin.bmp", "skin.png"),
        ("map_Kd -bm 1.0 -s 1 1 1 -clamp on 2 skin.png", "2 skin.png"),
        ("map_Kd Zoe\u0308.png", "Zo\u00eb.png"),
        ("map_Ka skin.png\nmap_Bump absent.png", "skin.png"),
    ],
)
def test_obj_texture_is_found_and_never_tinted(save, statement, file):
    save(file, RED)
    save("A.MTL", f"newmtl skin\r\nkd 0.78 0.57 0.11\r\n{statement}\r\nnewmtl spare\nmap_Kd no.jpg")
    mesh = read_mesh(save("a.obj", TEXTURED_OBJ))
    assert get_texture_colours(mesh) == [RED] and len(mesh.vertices) == 4


def test_obj_multiple_materials_with_untextured_first(save):
    save("1.png", RED), save("2.png", BLUE)
    save("a.mtl", "newmtl m0\nnewmtl m1\nmap_Kd 1.png\nnewmtl m2\nmap_Kd -o 0.25 0 2.png\n")
    faces = "usemtl m0\nf 1 2 3\nusemtl m2\nf 1/1 2/1 3/1 4/1\nusemtl m1\nf 1/1 2/1 3/1\n"
    mesh = read_mesh(save("a.obj", f"mtllib a.mtl\n{SQUARE}vt 1.5 -0.5\n{faces}"))
    assert get_texture_colours(mesh) == [BLUE, RED] and mesh.materials.tolist() == [-1, 0, 0, 1]
    assert mesh.uv[1:, 0].tolist() == [[0.75, 0.5], [0.75, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.obj", f"{SQUARE}f 1 2 5\n", "indices from 0 to 3, got 0 to 4"),
        ("a.obj", f"{SQUARE}f 0 1 2\n", "must have indices from 0 to 3"),
        ("a.obj", f"{SQUARE}f 1 2 4294967297\n", "must have indices from 0 to 3"),
        ("a.obj", f"{SQUARE}v 1,5 0 0\nf 1 2 3\n", "line 5 is malformed: 'v 1,5 0 0'"),
        ("a.obj", f"{SQUARE}f 1 2 3\nf 1 3", "line 6 is truncated"),
        ("a.obj", f"{SQUARE}f 1 2 3", "seems truncated"),
        ("a.obj", f"# Faces: 2\n{SQUARE}f 1 2 3\n", "truncated"),
        ("a.obj", f"{SQUARE}f 1 2 3\n" + "\0" * 4096, "truncated"),
        ("a.obj", TEXTURED_OBJ, "material file 'a.mtl' is missing"),
        ("a.obj", "version 1\n", "no faces"),
        ("a.ply", f"{PLY}{FACES}{'0 0 0 ' * 4}3 0 1 2 3 0 1 4\n", "must have indices from 0 to 3"),
        ("a.ply", f"{PLY}{FACES}{'0 0 nan ' * 4}3 0 1 2 3 0 1 2\n", "no triangle with finite"),
        ("a.ply", f"{PLY}end_header\n{'0 0 0 ' * 4}", "too few points"),
        ("a.wrl", "#VRML V1.0 ascii\nSeparator {}", "not VRML 2"),
        ("a.wrl", "#VRML V2.0 utf8\nShape {\ngeometry Box ( }", "line 3"),
        ("a.wrl", "#VRML V2.0 utf8\nViewpoint { position 0 0 1 }", "no surface"),
        ("a.wrl", "#VRML V2.0 utf8\n" + "Group { children [" * 2000, "nested more deeply"),
        ("a.gltf", "[" * 500_000, "glTF"),
        ("a.obj", SQUARE.encode("utf-16"), "not UTF-8"),
        ("a.gltf", '{"scenes": [{"nodes": [0]}], "nodes": [{"children": [0]}]}', "tree"),
        ("a.xyz", "".join(f"{n} {n * n % 17} 0\n" for n in range(300)), "one plane"),
        ("a.dae", "text", "no reader for the suffix '.dae'; export"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_read_mesh_error_names_cause(save, name, text, message):
    with pytest.raises(ScanError, match=message):
        read_mesh(save(name, text))


def test_ply_polygons_colours_and_vertex_uv(save):
    save("skin.png", RED)
    extras = "".join(f"property float {name}\n" for name in ("red", "green", "blue", "s", "t"))
    vertices = "".join(f"{n} {n % 2} 0 {n * 50} 0 0 {n / 4} 1\n" for n in range(4))
    text = f"{PLY}{extras}comment TextureFile Skin.png\n{FACES}{vertices}4 0 1 2 3\n3 3 2 1\n"
    mesh = read_mesh(save("a.ply", text))
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 1]]
    assert mesh.colours[:, 0].tolist() == [0, 50, 100, 150]
    assert mesh.uv[2, :, 0].tolist() == [0.75, 0.5, 0.25] and get_texture_colours(mesh) == [RED]


@pytest.mark.parametrize(("order", "layout"), [("<", "little"), (">", "big")])
def test_binary_ply_with_polygons_of_several_sizes(save, order, layout):
    header = (PLY + FACES).replace("ascii", f"binary_{layout}_endian")
    body = struct.pack(f"{order}12fB3iB4i", *range(12), 3, 3, 2, 1, 4, 0, 1, 2, 3)
    mesh = read_mesh(save("a.ply", header.encode() + body))
    assert mesh.triangles.tolist() == [[3, 2, 1], [0, 1, 2], [0, 2, 3]]
    assert mesh.vertices.ravel().tolist() == list(range(12))


def test_vrml_quads_shared_points_and_transforms(save):
    save("1.png", RED), save("2.png", BLUE)

    def format_shape_node(image, geometry):
        return (
            f'Shape {{ appearance Appearance {{ texture ImageTexture {{ url [ "{image}" ] }} }}'
            f"geometry IndexedFaceSet {{ {geometry} texCoord TextureCoordinate "
            "{ point [0 0, .1 0, .2 0, .3 0] } } }"
        )

    first = format_shape_node(
        "1.png", f"{POINTS} coordIndex [0 1 2 3 -1] texCoordIndex [3 2 1 0 -1]"
    )
    second = format_shape_node("2.png", "coord USE P ccw FALSE coordIndex [0 1 2]")
    transform = f"translation 0 0 5 rotation 0 0 1 {np.pi / 2} scale 2 2 2"
    text = f"#VRML V2.0 utf8\nTransform {{ {transform} children [ {first} {second} ] }}\n"
    mesh = read_mesh(save("a.wrl", text + "Viewpoint { orientation 0 0 0 0 }"))
    expected = [[0, 0, 5], [0, 2, 5], [-2, 2, 5], [-2, 0, 5]]
    np.testing.assert_allclose(mesh.vertices, expected, atol=1e-12)
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [2, 1, 0]]
    np.testing.assert_allclose(mesh.uv[..., 0] * 10, [[3, 2, 1], [3, 1, 0], [2, 1, 0]], atol=1e-6)
    assert get_texture_colours(mesh) == [RED, BLUE] and mesh.materials.tolist() == [0, 0, 1]


def test_vrml_colours(save):
    colour = "color Color { color [1 0 0, 0 0 1] } colorIndex [0 0 1 1 -1]"
    shape = f"Shape {{ geometry IndexedFaceSet {{ {POINTS} coordIndex [0 1 2 3 -1] {colour} }} }}"
    mesh = read_mesh(save("a.wrl", f"#VRML V2.0 utf8\n{shape}"))
    assert mesh.colours[:, 2].tolist() == [0, 0, 255, 255]


def test_vrml_exponential_instancing_exceeds_node_limit(save):
    levels = (f"DEF G{n + 1} Group {{ children [USE G{n} USE G{n}] }}" for n in range(60))
    with pytest.raises(ScanError, match="limit"):
        read_mesh(save("a.wrl", "#VRML V2.0 utf8\nDEF G0 Group {}\n" + "\n".join(levels)))


def test_bu3dfe_raw_mesh_uses_f3d_texture(samples):
    path, mesh = samples.write(".wrl")
    path.with_name("skin.png").rename(path.with_name("F0001_NE00WH_F3D.png"))
    raw = read_mesh(path.rename(path.with_name("F0001_NE00WH_RAW.wrl")))
    np.testing.assert_array_equal(raw.textures, mesh.textures)


def test_gltf_nodes_transform_and_mirror_mesh(samples):
    def nest_nodes(document):
        parent = {"children": [1], "translation": [0, 0, 7], "rotation": [0, 0, 0.5**0.5, 0.5**0.5]}
        document["nodes"] = [parent, {"mesh": 0, "scale": [-1, 1, 1]}]

    path, mesh = samples.write(".glb", edit_document=nest_nodes)
    result = read_mesh(path)
    x, y, z = mesh.vertices[mesh.triangles[:, ::-1]].T
    np.testing.assert_allclose(result.vertices[result.triangles].T, [-y, -x, z + 7], atol=1e-9)


@pytest.mark.parametrize("suffix", [".glb", ".gltf", ".ply", ".obj"])
def test_read_mesh_reads_trimesh_export(head, suffix, tmp_path):
    import trimesh

    mesh, rng = head.mesh, np.random.default_rng(0)
    uv, image = rng.random((len(mesh.vertices), 2)), rng.integers(0, 256, (4, 6, 3), np.uint8)
    visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(image))
    peer_mesh = trimesh.Trimesh(mesh.vertices, mesh.triangles, visual=visual, process=False)
    peer_mesh.export(tmp_path / f"a{suffix}")
    result = read_mesh(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(result.vertices, mesh.vertices, atol=1e-4)
    np.testing.assert_array_equal(result.triangles, mesh.triangles)
    if suffix != ".ply":
        np.testing.assert_allclose(result.uv, uv[mesh.triangles], atol=1e-6)
        np.testing.assert_array_equal(result.textures[0], image)


@pytest.mark.parametrize("suffix", [".xyz", ".obj", ".ply"])
def test_point_cloud_is_triangulated_outwards_without_non_finite_points(save, suffix):
    try:
        import_open3d()
    except PluginError as error:
        pytest.skip(str(error))
    rng = np.random.default_rng(len(suffix) + ord(suffix[1]))
    xy = np.mgrid[-15:15, -15:15].reshape(2, -1).T + rng.uniform(-0.3, 0.3, (900, 2))
    points = rng.permutation(np.c_[xy, np.sqrt(900 - (xy**2).sum(1))]).round(4) / 1000
    header = {
        ".xyz": "x,y,z\n",
        ".ply": PLY.replace(" 4", " 903") + "end_header\n",
        ".obj": "mtllib a.mtl\n",
    }
    row = {".xyz": "{},{},{}\n", ".ply": "{} {} {}\n", ".obj": "v {} {} {}\n"}[suffix]
    rows = np.insert(points, [0, 400, 900], [[np.nan] * 3, [0, np.inf, 0], [0, 0, -np.inf]], 0)
    mesh = read_mesh(save(f"a{suffix}", header[suffix] + "".join(row.format(*p) for p in rows)))
    np.testing.assert_allclose(mesh.vertices, points)
    areas = area_vectors(mesh.vertices, mesh.triangles) * 1e6
    assert areas[:, 2].sum() == pytest.approx(29**2, rel=0.03)
    assert lengths(areas).max() < 5 and len(find_boundary_edges(mesh.triangles)) < 130


def test_read_image_applies_exif_orientation_only_if_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (8, 4, 3)
    assert read_image(tmp_path / "a.jpg", upright=False).shape == (4, 8, 3)


@pytest.mark.parametrize(("mode", "value"), [("L", 64), ("I;16", 64 << 8), ("RGBA", (64,) * 4)])
def test_read_image_converts_to_rgb(tmp_path, mode, value):
    Image.new(mode, (2, 2), value).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), np.full((2, 2, 3), 64))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".ppm"])
def test_read_image_rejects_truncated_file(save, suffix):
    content = encode_image(np.random.default_rng(0).random((64, 64, 3)), suffix)
    with pytest.raises(ScanError, match="truncated"):
        read_image(save(f"a{suffix}", content[: len(content) // 2]))


def test_real_scans_keep_their_vertices_and_textures(shared):
    counts = {"james": (6393, 1), "lee_perry_smith": (8844, 1), "untextured": (10_000, 0)}
    for name, expected in counts.items():
        mesh = read_mesh(next((shared / "data/real" / name).glob("*.obj")))
        assert (len(mesh.vertices), len(mesh.textures)) == expected


@pytest.mark.parametrize(
    "token", ["nan", "-nan(ind)", "NaN", "-Infinity", "1e999", "-1.#IND00", "1.#QNAN", "1.#INF"]
)
def test_non_finite_vertices_are_removed_with_their_faces(save, token):
    rows = ["0 0 0", f"5 {token} {token}", "1 0 0", "1 1 0"]
    normals = "".join(f"property float n{axis}\n" for axis in "xyz")
    ply_rows = "".join(f"{row} {token} {token} {token}\n" for row in rows)
    points = f"coord Coordinate {{ point [{', '.join(rows)}] }} coordIndex [0 1 2 -1 0 2 3]"
    for name, text in {
        "a.obj": "".join(f"v {row}\n" for row in rows) + "f 1 2 3\nf 1 3 4\n",
        "a.ply": f"{PLY}{normals}{FACES}{ply_rows}3 0 1 2\n3 0 2 3\n",
        "a.wrl": f"#VRML V2.0 utf8\nShape {{ geometry IndexedFaceSet {{ {points} }} }}",
    }.items():
        mesh = read_mesh(save(name, text))
        assert mesh.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]
        assert mesh.triangles.tolist() == [[0, 1, 2]]


def test_ply_strips_alternate_winding_and_restart(save):
    element = "element tristrips 2\nproperty list int int vertex_indices\nend_header\n"
    strips = "8 0 1 2 3 -1 3 1 0\n5 2 2 0 1 1\n"
    mesh = read_mesh(save("a.ply", f"{PLY}{element}{'0 0 0 ' * 4}{strips}"))
    assert mesh.triangles.tolist() == [[0, 1, 2], [2, 1, 3], [3, 1, 0], [0, 2, 1]]
