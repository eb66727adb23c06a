"""Colour conventions of scanners, and errors for colour that cannot be read."""

import re
import struct

import attrs
import numpy as np
import pytest
from PIL import Image

from fexframe.errors import ScanError
from fexframe.io.meshes import ScanFile, read_mesh, write_mesh

RED, BLUE = (200, 0, 0), (0, 0, 200)
SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
XYZ = ["float x", "float y", "float z"]
RGB = ["uchar red", "uchar green", "uchar blue"]
INDEX_LIST = "list uchar int vertex_indices"
VERTEX = ("vertex", XYZ, SQUARE)
FACE = ("face", [INDEX_LIST], [[3, 0, 1, 2], [3, 0, 2, 3]])
UV_VERTEX = ("vertex", [*XYZ, "float s", "float t"], [[*row, *row[:2]] for row in SQUARE])
OBJ_VERTICES = "".join(f"v {x} {y} {z}\n" for x, y, z in SQUARE)
OBJ_FACES = "vt 0 0\nvt 1 0\nvt 1 1\nusemtl skin\nf 1/1 2/2 3/3 4/1\n"
OBJ = f"mtllib old.mtl\n{OBJ_VERTICES}{OBJ_FACES}"
VRML_SQUARE = "coord Coordinate { point [0 0 0, 1 0 0, 1 1 0, 0 1 0] } coordIndex [0 1 2 -1 0 2 3]"
MEAN_FACE_COLOURS = [[100, 0, 100], RED, [100, 0, 100], BLUE]


def format_ply(*elements, comment=""):
    """Each element is a tuple of its name, its properties and its rows."""
    lines = ["ply", "format ascii 1.0", f"comment {comment}"]
    for name, properties, rows in elements:
        lines += [f"element {name} {len(rows)}", *(f"property {item}" for item in properties)]
    lines += ["end_header", *(" ".join(map(str, row)) for *_, rows in elements for row in rows)]
    return "\n".join([*lines, ""])


def format_vrml(geometry="", texture="NULL"):
    shape = f"appearance Appearance {{ texture {texture} }} geometry IndexedFaceSet"
    return f"#VRML V2.0 utf8\nShape {{ {shape} {{ {VRML_SQUARE} {geometry} }} }}\n"


def make_artec_elements(uv_rows, face_rows):
    face_properties = ["uchar tx", "uint tn", "list uchar int texture_vertex_indices"]
    return (
        ("multi_texture_vertex", ["uchar tx", "float u", "float v"], uv_rows),
        ("multi_texture_face", face_properties, face_rows),
    )


def get_triangle_colours(mesh):
    materials = [0] * len(mesh.triangles) if mesh.materials is None else mesh.materials
    return [tuple(mesh.textures[index][0, 0]) for index in materials]


def test_artec_ply_maps_faces_by_number_to_numbered_images(save):
    images = {save("a_0.png", RED), save("a_1.png", BLUE)}
    uv_rows = [[0, 0.125 * index, 0.25] for index in range(6)]
    elements = make_artec_elements(uv_rows, [[0, 1, 3, 0, 1, 2], [1, 0, 3, 3, 4, 5]])
    path = save("a.ply", format_ply(VERTEX, FACE, *elements))
    mesh = read_mesh(path)
    assert get_triangle_colours(mesh) == [BLUE, RED]
    assert (mesh.uv[..., 0] * 8).tolist() == [[3, 4, 5], [0, 1, 2]]
    assert set(ScanFile(path).paths()) == {path, *images}
    path.with_name("a_1.png").unlink()
    with pytest.raises(ScanError, match=r"texture 'a_1\.png' is missing"):
        read_mesh(path)


@pytest.mark.parametrize("is_v_downwards", [False, True])
def test_artec_v_axis_is_inferred_from_seams(save, tmp_path, head, is_v_downwards):
    # An atlas with one texel for each corner, in the upper three quarters of the image.
    triangles, vertices = head.mesh.triangles[:1000], head.mesh.vertices
    texels = np.random.default_rng(0).permutation(3000)
    atlas = np.zeros((80, 50, 3), np.uint8)
    atlas.reshape(-1, 3)[texels] = 128 + 100 * np.sin(vertices[triangles.ravel()] / 9)
    Image.fromarray(atlas).save(tmp_path / "a_0.png")
    expected = np.c_[(texels % 50 + 0.5) / 50, 1 - (texels // 50 + 0.5) / 80]
    uv_rows = [[0, u, 1 - v if is_v_downwards else v] for u, v in expected]
    face_rows = [[0, n, 3, 3 * n, 3 * n + 1, 3 * n + 2] for n in range(1000)]
    geometry = ("vertex", XYZ, vertices), ("face", [INDEX_LIST], [[3, *t] for t in triangles])
    mesh = read_mesh(save("a.ply", format_ply(*geometry, *make_artec_elements(uv_rows, face_rows))))
    np.testing.assert_allclose(mesh.uv.reshape(-1, 2), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "image_name"),
    [
        ("a.ply", format_ply(UV_VERTEX, FACE), "a.png"),
        ("a.ply", format_ply(UV_VERTEX, FACE, comment="TextureFile old.png"), "A.bmp"),
        ("a.obj", OBJ, "a.png"),
        ("a.obj", OBJ, "old.png"),
        ("a.obj", OBJ, "skin.png"),
        ("a.obj", OBJ_VERTICES + OBJ_FACES, "a_diffuse.png"),
        ("a.wrl", format_vrml("texCoord TextureCoordinate { point [0 0 1 0 1 1 0 1] }"), "a.png"),
        ("a.wrl", format_vrml(texture='ImageTexture { url "old.png" }'), "a.png"),
    ],
    ids=lambda value: value[-14:],
)
def test_unnamed_texture_is_found_by_stem(save, name, text, image_name):
    image_path, path = save(image_name, RED), save(name, text)
    assert get_triangle_colours(read_mesh(path)) == [RED, RED]
    assert ScanFile(path).paths() == (path, image_path)


def test_photograph_beside_mesh_without_uv_is_ignored(save):
    save("a.png", RED)
    assert not read_mesh(save("a.ply", format_ply(VERTEX, FACE))).has_colour
    assert not read_mesh(save("a.obj", f"{OBJ_VERTICES}f 1 2 3 4\n")).has_colour


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.ply",
            format_ply(
                VERTEX, ("face", [INDEX_LIST, *RGB], [[3, 0, 1, 2, *RED], [3, 0, 2, 3, *BLUE]])
            ),
        ),
        (
            "a.ply",
            format_ply(
                VERTEX,
                (
                    "face",
                    [INDEX_LIST, "list uchar float color"],
                    [[3, 0, 1, 2, 9, *RED * 3], [3, 0, 2, 3, 9, *BLUE * 3]],
                ),
            ),
        ),
        ("a.wrl", format_vrml("colorPerVertex FALSE color Color { color [.784 0 0, 0 0 .784] }")),
        (
            "a.wrl",
            format_vrml(
                "colorPerVertex FALSE color Color { color [0 0 .784, .784 0 0] } colorIndex [1 0]"
            ),
        ),
        ("a.obj", f"{OBJ_VERTICES}#MRGB ff640064ffc80000\n#MRGB ff640064ff0000c8\nf 1 2 3 4\n"),
    ],
    ids=["ply face", "ply corner", "vrml face", "vrml indexed face", "zbrush"],
)
def test_face_and_corner_colours_become_vertex_colours(save, name, text):
    np.testing.assert_array_equal(read_mesh(save(name, text)).colours, MEAN_FACE_COLOURS)


def test_obj_with_one_material_for_each_face_colour(save):
    save("a.mtl", "".join(f"newmtl m{n}\nKd {n / 255} 0 1\n" for n in range(20)))
    faces = "".join(f"{OBJ_VERTICES}usemtl m{n}\nf -4 -3 -2 -1\n" for n in range(20))
    mesh = read_mesh(save("a.obj", f"mtllib a.mtl\n{faces}"))
    assert mesh.colours[::4].tolist() == [[n, 0, 255] for n in range(20)]


@pytest.mark.parametrize(
    ("header", "attributes"), [(b"", (0xFC00, 0x801F)), (b"COLOR=", (31, 0x7C00))]
)
def test_stl_facet_colours(save, header, attributes):
    facets = (struct.pack("<12fH", *range(n, n + 12), value) for n, value in enumerate(attributes))
    mesh = read_mesh(save("a.stl", header.ljust(80) + struct.pack("<I", 2) + b"".join(facets)))
    assert mesh.colours[[0, 3]].tolist() == [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize("type_name", ["float", "uint"])
def test_pcl_packed_colours(save, type_name):
    packed = np.array([red << 16 | blue for red, _, blue in MEAN_FACE_COLOURS], np.uint32)
    values = (packed.view(np.float32) if type_name == "float" else packed).tolist()
    rows = [[*row, value] for row, value in zip(SQUARE, values, strict=True)]
    mesh = read_mesh(save("a.ply", format_ply(("vertex", [*XYZ, f"{type_name} rgb"], rows), FACE)))
    np.testing.assert_array_equal(mesh.colours, MEAN_FACE_COLOURS)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("1 2 3 0xC80000 # comment\n 200", [BLUE, RED]),
        ("1 2 4 0xc80000FF, 0X0000C880 repeatS FALSE", [BLUE, RED]),
        ("1 2 1 0x10 32", [(32,) * 3, (16,) * 3]),
        ("1 2 2 0x10FF 0x20FF", [(32,) * 3, (16,) * 3]),
    ],
)
def test_vrml_pixel_texture_starts_at_bottom_row(save, image, expected):
    mesh = read_mesh(save("a.wrl", format_vrml(texture=f"PixelTexture {{ image {image} }}")))
    np.testing.assert_array_equal(mesh.textures[0][:, 0], expected)
    np.testing.assert_array_equal(mesh.uv, mesh.vertices[mesh.triangles, :2])


def test_udim_tiles_are_selected_by_texture_coordinates(save):
    tiles = {save("skin.1001.png", RED), save("skin.1012.png", BLUE)}
    save("a.mtl", "newmtl skin\nmap_Kd skin.<UDIM>.png\n")
    faces = "vt .5 .25\nvt 1.004 1.75\nusemtl skin\nf 1/2 2/2 3/2\nf 1/1 3/1 4/1\n"
    path = save("a.obj", f"mtllib a.mtl\n{OBJ_VERTICES}{faces}")
    mesh = read_mesh(path)
    assert get_triangle_colours(mesh) == [BLUE, RED] and tiles < set(ScanFile(path).paths())
    np.testing.assert_allclose(mesh.uv[:, 0], [[0.004, 0.75], [0.5, 0.25]], atol=1e-6)
    path.with_name("skin.1012.png").unlink()
    with pytest.raises(ScanError, match=r"'skin\.1012\.png' is missing"):
        read_mesh(path)


@pytest.mark.parametrize("statement", ["map_Kd absent.png", "map_Kd bad.png", "map_Kd Müller.png"])
@pytest.mark.parametrize("faces", [OBJ_FACES, "usemtl skin\nf 1 2 3 4\n"])
def test_vertex_colours_replace_unusable_texture(save, statement, faces):
    save("bad.png", "not an image"), save("a.mtl", f"newmtl skin\n{statement}\n".encode("cp1252"))
    vertices = "".join(f"v {x} {y} {z} {x} {y} 0\n" for x, y, z in SQUARE)
    mesh = read_mesh(save("a.obj", f"mtllib a.mtl\n{vertices}{faces}"))
    assert not mesh.textures and mesh.colours[2].tolist() == [255, 255, 0]


@pytest.mark.parametrize(
    ("name", "text", "library", "cause"),
    [
        ("a.obj", OBJ, b"newmtl skin\nmap_Kd M\xfcller.png", "old.mtl, line 2, is not UTF-8"),
        ("a.obj", OBJ, "newmtl skin\n".encode("utf-16"), "old.mtl, line 1, is not UTF-8"),
        ("a.obj", OBJ, b"newmtl skin\nmap_Kd absent.png", "'absent.png' is missing"),
        ("a.obj", OBJ, b"", "material 'skin' is not in"),
        ("a.obj", f"mtllib old.mtl\n{OBJ_VERTICES}f 1 2 3 4\n", b"map_Kd b.png", "without texture"),
        ("a.ply", format_ply(VERTEX, FACE, comment="TextureFile b.png"), b"", "without texture"),
        ("c.ply", format_ply(UV_VERTEX, FACE), b"", "c.exr: the image is not in a supported"),
        (
            "a.ply",
            format_ply(
                ("vertex", [*XYZ, "int color_id"], [[*row, row[0]] for row in SQUARE]), FACE
            ),
            b"",
            "'color_id' is unsupported",
        ),
    ],
    ids=lambda value: ascii(value[-14:]),
)
def test_unread_colour_is_error_unless_colour_is_disabled(save, name, text, library, cause):
    save("b.png", RED), save("c.exr", "pixels"), save("old.mtl", library)
    path = save(name, text)
    with pytest.raises(ScanError, match=f"{re.escape(cause)}.*dataset.colour=false"):
        read_mesh(path)
    shape_only = ScanFile(path, colour=False)
    assert len(shape_only.mesh().triangles) == 2 and not shape_only.mesh().has_colour
    assert shape_only.digest() != ScanFile(path).digest()


def test_non_utf8_comments_and_material_names_are_not_decoded(save):
    save("skin.png", RED)
    save("old.mtl", "# Größe\nnewmtl x\nnewmtl Häut\nmap_Kd skin.png\n".encode("latin-1"))
    ply = format_ply(UV_VERTEX, FACE, comment="Größe\ncomment TextureFile skin.png")
    vrml = format_vrml(texture='ImageTexture { url "skin.png" }') + 'WorldInfo { title "Größe" }'
    for suffix, text in {"obj": OBJ.replace("skin", "Häut"), "ply": ply, "wrl": vrml}.items():
        mesh = read_mesh(save(f"a.{suffix}", text.encode("latin-1")))
        assert get_triangle_colours(mesh) == [RED, RED]


@pytest.mark.parametrize("suffix", [".ply", ".obj"])
def test_written_texture_names_are_distinct_ascii_without_spaces(samples, tmp_path, suffix):
    stems, mesh = ["a b", "a_b", "Zoë", "Zoe", "李", "王"], samples.mesh(0)
    for index, stem in enumerate(stems):
        texture = np.full((2, 2, 3), index, np.uint8)
        write_mesh(tmp_path / f"{stem}{suffix}", attrs.evolve(mesh, textures=(texture,)))
    for index, stem in enumerate(stems):
        scan = ScanFile(tmp_path / f"{stem}{suffix}")
        assert get_triangle_colours(scan.mesh())[0] == (index,) * 3
        assert all(re.fullmatch(r"[!-z]+", path.name) for path in scan.paths()[1:])
    assert (tmp_path / "a_b_texture0.png").exists()
