"""Writers for every format, implemented from the published layouts and not the readers."""

import gzip
import json
import struct
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fexframe.data import Mesh
from fexframe.io.images import encode_image
from fexframe.io.templates import load_template


def generate_mesh(seed):
    """Return a mesh with random scale, offset and vertex order, and a seam along every edge."""
    rng = np.random.default_rng(seed)
    count = rng.integers(4, 40)
    vertices = (rng.normal(size=(count, 3)) + rng.normal(0, 30, 3)) * 10.0 ** rng.integers(-4, 4)
    order = rng.permutation(count)
    triangles = np.stack([order, np.roll(order, 1), np.roll(order, 2)], 1)
    texture = rng.integers(0, 256, (5, 7, 3), np.uint8)
    return Mesh(vertices.astype("f4"), triangles, rng.random((count, 3, 2)), (texture,))


def format_rows(values, rng, prefix="", suffix=""):
    """Format `values` in one of the notations that exporters use."""
    style = rng.choice(["{:.9g}", "{:.9e}", "{:+.9E}", "{:.25f}"])
    separator = rng.choice([" ", "  ", "\t"])
    return [prefix + separator.join(map(style.format, row)) + suffix for row in values.tolist()]


def write_lines(path, lines, rng):
    path.write_bytes((rng.choice(["\n", "\r\n", " \n"]).join([*lines, ""])).encode())


def write_texture(path, mesh):
    Image.fromarray(mesh.textures[0]).save(path.with_name("skin.png"))


def write_obj(path, mesh, rng):
    write_texture(path, mesh)
    path.with_name("skin.mtl").write_text("newmtl a\nmap_Kd skin.png\n")
    count = len(mesh.vertices)
    vertex_base, uv_base = (-count, -3 * count) if rng.random() < 0.5 else (1, 1)
    normal = rng.choice(["", "/1"])
    faces = [
        "f " + " ".join(f"{v + vertex_base}/{3 * n + k + uv_base}{normal}" for k, v in enumerate(t))
        for n, t in enumerate(mesh.triangles)
    ]
    points = format_rows(mesh.vertices, rng, "v ") + format_rows(mesh.uv.reshape(-1, 2), rng, "vt ")
    write_lines(path, ["# a scan", "mtllib skin.mtl", *points, "vn 0 0 1", "usemtl a", *faces], rng)


def write_ply(path, mesh, rng):
    write_texture(path, mesh)
    layout = rng.choice(["ascii", "binary_little_endian", "binary_big_endian"])
    float_type, code = [("float", "f"), ("double", "d")][rng.integers(2)]
    header = [
        *("ply", f"format {layout} 1.0", "comment TextureFile skin.png"),
        *(f"element vertex {len(mesh.vertices)}", *(f"property {float_type} {a}" for a in "xyz")),
        *(f"element face {len(mesh.triangles)}", "property list ushort uint vertex_indices"),
        *("property list uchar float texcoord", "end_header"),
    ]
    faces = [[3, *t, 6, *uv.ravel()] for t, uv in zip(mesh.triangles, mesh.uv, strict=True)]
    if layout == "ascii":
        face_lines = [" ".join(map(str, face)) for face in faces]
        write_lines(path, header + format_rows(mesh.vertices, rng) + face_lines, rng)
        return
    order = "<" if "little" in layout else ">"
    body = [struct.pack(f"{order}3{code}", *vertex) for vertex in mesh.vertices]
    body += [struct.pack(f"{order}H3IB6f", *face) for face in faces]
    path.write_bytes("\n".join([*header, ""]).encode() + b"".join(body))


def write_vrml(path, mesh, rng):
    write_texture(path, mesh)
    comma = rng.choice([",", "", " # a comment ]"])
    uv_indices = np.arange(mesh.triangles.size).reshape(-1, 3)
    lines = [
        "#VRML V2.0 utf8",
        "DEF scan Transform { children [ Shape {",
        'appearance Appearance { texture ImageTexture { url "skin.png" repeatS FALSE } }',
        "geometry IndexedFaceSet { ccw TRUE creaseAngle 1.57",
        *("texCoordIndex [", *(f"{a} {b} {c} -1{comma}" for a, b, c in uv_indices), "]"),
        *("coord Coordinate { point", "[", *format_rows(mesh.vertices, rng, "", comma), "] }"),
        *("coordIndex [", *(f"{a}, {b}, {c}, -1{comma}" for a, b, c in mesh.triangles), "]"),
        *("texCoord TextureCoordinate { point [", *format_rows(mesh.uv.reshape(-1, 2), rng), "] }"),
        "} } ] }",
    ]
    write_lines(path, lines, rng)


def write_stl(path, mesh, rng):
    corners = mesh.vertices[mesh.triangles]
    if rng.random() < 0.5:
        facets = (struct.pack("<12fH", 0, 0, 0, *facet.ravel(), 0) for facet in corners)
        path.write_bytes(b"solid".ljust(80) + struct.pack("<I", len(corners)) + b"".join(facets))
        return
    lines = ["solid scan"]
    for facet in np.reshape(format_rows(corners.reshape(-1, 3), rng, " vertex "), (-1, 3)):
        lines += ["facet normal 0 0 0", "outer loop", *facet]
        lines += ["endloop", "endfacet"]
    write_lines(path, [*lines, "endsolid scan"], rng)


def write_gltf(path, mesh, rng, edit_document=lambda document: None):
    """Write `mesh` as an interleaved buffer, with one vertex for each triangle corner."""
    uv = mesh.uv.reshape(-1, 2) * [1, -1] + [0, 1]
    data = np.hstack([mesh.vertices[mesh.triangles.ravel()], uv]).astype("<f4").tobytes()
    image = encode_image(mesh.textures[0], ".png")
    common = {"bufferView": 0, "componentType": 5126, "count": len(uv)}
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "material": 0}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"bufferView": 1}],
        "accessors": [common | {"type": "VEC3"}, common | {"type": "VEC2", "byteOffset": 12}],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(data), "byteStride": 20},
            {"buffer": 0, "byteOffset": len(data), "byteLength": len(image)},
        ],
        "buffers": [{"byteLength": len(data + image)}],
    }
    data += image
    if path.suffix == ".gltf":
        write_texture(path, mesh)
        path.with_name("my data.bin").write_bytes(data)
        document["buffers"][0]["uri"], document["images"] = "my%20data.bin", [{"uri": "skin.png"}]
    edit_document(document)
    text = json.dumps(document).encode()
    if path.suffix == ".glb":
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(data), b"BIN") + data
        text = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
    path.write_bytes(text)


def write_zip(path, mesh, rng):
    write_obj(path.with_suffix(".obj"), mesh, rng)
    with zipfile.ZipFile(path, "w") as archive:
        for name in (f"{path.stem}.obj", "skin.mtl", "skin.png"):
            member = zipfile.ZipInfo(f"export/{name}")  # has a fixed timestamp
            archive.writestr(member, path.with_name(name).read_bytes(), zipfile.ZIP_DEFLATED)
            path.with_name(name).unlink()


def write_gzipped_vrml(path, mesh, rng):
    write_vrml(path, mesh, rng)
    path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def generate_range_image(seed):
    """(rows, columns, 3) points, top row first and NaN where missing; and an image of that size."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(5, 12, 2)
    x, y = np.meshgrid(np.arange(width), -np.arange(height))
    grid = np.stack([x, y, rng.random(x.shape).round(3) - 1500], 2)
    grid[rng.random(x.shape) < 0.1] = np.nan
    return grid, rng.integers(0, 256, grid.shape, np.uint8)


def write_bnt(path, grid, image):
    height, width = grid.shape[:2]
    Image.fromarray(image).save(path.with_suffix(".png"))
    uv = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    planes = np.stack([*np.nan_to_num(grid, nan=-1e9).transpose(2, 0, 1), *uv])[:, ::-1]
    name = path.with_suffix(".png").name.encode()
    header = struct.pack(f"<HHdH{len(name)}sI", height, width, -1e9, len(name), name, planes.size)
    path.write_bytes(header + planes.astype("<f8").tobytes())


def write_abs(path, grid, image):
    """Write an FRGC range image. The stem of `path` must end in d09; the image's ends in d10."""
    Image.fromarray(image).save(path.with_name("04202d10.ppm"))
    planes = [np.isfinite(grid[..., 0]) * 1, *np.nan_to_num(grid, nan=-999999).transpose(2, 0, 1)]
    lines = [f"{len(grid)} rows", f"{grid.shape[1]} columns", "pixels (flag X Y Z):"]
    text = "\r\n".join(lines + [" ".join(map(str, p.ravel())) + " " for p in planes]).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


@pytest.fixture
def samples(tmp_path):
    """`samples.write(".ply", seed)` returns a path, and the mesh or range image stored there."""
    writers = {".obj": write_obj, ".ply": write_ply, ".wrl": write_vrml, ".stl": write_stl}
    writers |= {".glb": write_gltf, ".gltf": write_gltf}
    writers |= {".zip": write_zip, ".wrz": write_gzipped_vrml}

    def write(suffix, seed=0, **options):
        path = tmp_path / f"04202d09{suffix}"
        if suffix in writers:
            content = generate_mesh(seed)
            writers[suffix](path, content, np.random.default_rng(seed), **options)
        else:
            content = generate_range_image(seed)
            (write_bnt if suffix == ".bnt" else write_abs)(path, *content)
        return path, content

    return SimpleNamespace(write=write, mesh=generate_mesh)


@pytest.fixture
def save(tmp_path):
    """Write text or bytes; or, given an RGB tuple, a uniform image."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", (4, 4), content).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def head():
    return load_template().face
