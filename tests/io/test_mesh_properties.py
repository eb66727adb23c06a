"""Properties of every mesh parser, tested on seeded random files."""

import contextlib
import gzip
import os
import pickle
import re
import shutil
import struct
import time
import tracemalloc
import zlib

import attrs
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fexframe.errors import FexframeError, ScanError
from fexframe.io import contents, limits
from fexframe.io.images import read_image
from fexframe.io.mesh_formats.tokens import parse_numbers
from fexframe.io.meshes import ScanFile, read_mesh, write_mesh

MESH_SUFFIXES = [".obj", ".ply", ".wrl", ".stl", ".glb", ".gltf"]
RANGE_SUFFIXES = [".bnt", ".abs", ".abs.gz"]
SEEDS = st.integers(0, 2**32 - 1)
PATCHES = st.binary(max_size=4) | st.sampled_from(
    [b"-", b"nan", b"1e999", b"9" * 20, b"\n", b"[", b"\0", b"/", b"\\", b"\xfc", b"1.#IND"]
)
MUTATIONS = st.lists(
    st.tuples(st.integers(0, 9999), st.sampled_from([0, 1, 20]), PATCHES), min_size=1, max_size=3
)


def limit_examples(count):
    """Return deterministic settings. Each example overwrites the files of the previous one."""
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@pytest.mark.parametrize("suffix", [*MESH_SUFFIXES, ".zip", ".wrz"])
@limit_examples(25)
@given(seed=SEEDS)
def test_read_mesh_returns_written_mesh(samples, suffix, seed):
    path, mesh = samples.write(suffix, seed)
    result = read_mesh(path)
    assert len(result.vertices) == len(mesh.vertices)
    corners = result.vertices[result.triangles]
    np.testing.assert_allclose(corners, mesh.vertices[mesh.triangles], rtol=1e-8)
    if suffix in (".obj", ".ply", ".wrl"):
        np.testing.assert_array_equal(result.triangles, mesh.triangles)
    if suffix != ".stl":
        np.testing.assert_allclose(result.uv, mesh.uv, atol=1e-6)
        np.testing.assert_array_equal(result.textures, mesh.textures)


@pytest.mark.parametrize("suffix", RANGE_SUFFIXES)
@limit_examples(15)
@given(seed=SEEDS)
def test_range_samples_keep_coordinates_and_pixels(samples, suffix, seed):
    path, (grid, image) = samples.write(suffix, seed)
    mesh = read_mesh(path)
    assert len(mesh.vertices) == np.isfinite(grid[..., 0]).sum()
    corners = mesh.vertices[mesh.triangles]
    rows = ((1 - mesh.uv[..., 1]) * grid.shape[0]).astype(int)
    columns = (mesh.uv[..., 0] * grid.shape[1]).astype(int)
    np.testing.assert_array_equal(grid[rows, columns], corners)
    np.testing.assert_array_equal(mesh.textures[0], image)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert (normals[:, 2] == 1).all()


@pytest.mark.parametrize(
    ("suffix", "target"),
    [
        *((suffix, "*9" + suffix) for suffix in [*MESH_SUFFIXES, *RANGE_SUFFIXES, ".zip", ".wrz"]),
        *((".obj", "*.mtl"), (".obj", "*.png"), (".gltf", "*.bin")),
    ],
)
@limit_examples(60)
@given(seed=st.integers(0, 5), mutations=MUTATIONS, is_truncated=st.sampled_from([0, 0, 0, 1]))
def test_mutated_file_gives_mesh_or_scan_error(
    samples, suffix, target, seed, mutations, is_truncated
):
    path, _ = samples.write(suffix, seed)
    (target_path,) = path.parent.glob(target)
    content = target_path.read_bytes()
    for position, length, patch in mutations:
        offset = int(len(content) * (position / 10_000) ** 2)  # biased towards the header
        content = content[:offset] + patch + (b"" if is_truncated else content[offset + length :])
    target_path.write_bytes(content or b" ")
    assert len(ScanFile(path).digest()) == 64
    try:
        assert len(read_mesh(path).triangles)
    except ScanError as error:
        assert path.name.encode() in str(error).encode() and "\n" not in str(error)


@pytest.mark.parametrize("suffix", [*MESH_SUFFIXES, *RANGE_SUFFIXES, ".zip", ".wrz"])
def test_read_mesh_rejects_truncated_empty_or_missing_file(samples, suffix):
    for seed in range(6):
        path, _ = samples.write(suffix, seed)
        content = path.read_bytes()
        for fraction in (0.02, 0.1, 0.3, 0.5, 0.7) + (0.9,) * (suffix != ".obj"):
            path.write_bytes(content[: int(len(content) * fraction)].rstrip())
            with pytest.raises(ScanError):
                read_mesh(path)
    path.write_bytes(b"")
    with pytest.raises(ScanError, match="is empty"):
        read_mesh(path)
    path.unlink()
    with pytest.raises(ScanError, match="does not exist"):
        read_mesh(path)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".wrl", ".gltf", ".bnt"])
def test_read_mesh_reports_missing_texture(samples, suffix):
    path, _ = samples.write(suffix)
    next(path.parent.glob("*.png")).unlink()
    with pytest.raises(ScanError, match=r"texture '\w+\.png' is missing"):
        read_mesh(path)


@pytest.mark.parametrize("suffix", MESH_SUFFIXES + RANGE_SUFFIXES)
def test_digest_depends_on_every_file_but_not_directory(samples, suffix, tmp_path_factory):
    path, _ = samples.write(suffix)
    scan = pickle.loads(pickle.dumps(ScanFile(path)))
    assert set(scan.paths()) == set(path.parent.iterdir())
    copy_directory = shutil.copytree(path.parent, tmp_path_factory.mktemp("moved") / "scans")
    assert ScanFile(copy_directory / path.name).digest() == scan.digest()
    digests = {scan.digest()}
    for file in scan.paths():
        file.write_bytes(file.read_bytes() + b"\n")
        digests.add(scan.digest())
    assert len(digests) == len(scan.paths()) + 1


@pytest.mark.skipif(os.name != "posix", reason="needs a file's change time")
def test_stat_cache_detects_change_with_restored_mtime(save, monkeypatch):
    path, reads = save("a.obj", "one"), []
    read = contents.cache_by_file_stat(lambda file: reads.append(file.read()) or reads[-1])

    def read_twice():
        with path.open("rb") as first, path.open("rb") as second:
            return read(first), read(second)

    assert read_twice() == (b"one", b"one") and len(reads) == 2  # modified too recently to cache
    monkeypatch.setattr(contents, "_MAX_TIMESTAMP_RESOLUTION_SECONDS", 0.02)
    time.sleep(0.05)
    assert read_twice() == (b"one", b"one") and len(reads) == 3
    old_stat = path.stat()
    path.write_text("two")
    os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    time.sleep(0.05)
    assert read_twice() == (b"two", b"two") and len(reads) == 4


@pytest.mark.parametrize("suffix", [".ply", ".obj"])
def test_write_mesh_keeps_order_precision_colours_and_textures(samples, suffix, tmp_path):
    for seed in range(8):
        rng, mesh = np.random.default_rng(seed), samples.mesh(seed)
        mesh = attrs.evolve(
            mesh,
            vertices=mesh.vertices + 1e4,
            textures=(mesh.textures[0], mesh.textures[0][::-1]),
            materials=np.arange(len(mesh.triangles)) % 3 - 1,
            colours=rng.integers(0, 256, mesh.vertices.shape, np.uint8),
        )
        write_mesh(tmp_path / f"my scan{suffix}", mesh)
        result = read_mesh(tmp_path / f"my scan{suffix}")
        np.testing.assert_allclose(result.vertices, mesh.vertices, rtol=1e-14)
        for name in ("triangles", "uv", "textures", "materials", "colours"):
            np.testing.assert_array_equal(getattr(result, name), getattr(mesh, name))
    with pytest.raises(FexframeError, match=r"\.ply or \.obj"):
        write_mesh(tmp_path / "scan.fbx", mesh)


@pytest.mark.parametrize("suffix", [".ply", ".obj"])
def test_trimesh_reads_written_mesh(samples, suffix, tmp_path):
    import trimesh

    mesh = samples.mesh(3)
    write_mesh(tmp_path / f"scan{suffix}", mesh)
    peer_mesh = trimesh.load_mesh(tmp_path / f"scan{suffix}", process=False)
    np.testing.assert_allclose(peer_mesh.triangles, mesh.vertices[mesh.triangles])
    np.testing.assert_allclose(peer_mesh.visual.uv[peer_mesh.faces], mesh.uv, atol=1e-6)


def test_parse_numbers_agrees_with_float():
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-30, 30, 2000)
    for style in ("{!r}", "{:.3f}", "{:+.6E}", "{:.40f}"):
        words = [*map(style.format, values.tolist()), ".5", "-5.", "0e0"]
        read = parse_numbers(" ".join(words).encode())
        np.testing.assert_allclose(read, list(map(float, words)), rtol=1e-15)


def make_png_header(side):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    encoded_chunk = struct.pack(">I", 13) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return b"\x89PNG\r\n\x1a\n" + encoded_chunk + struct.pack(">I", 9) + b"IDAT" + bytes(13)


OVERSIZED_FILES = {
    "a.ply": b"ply\nformat ascii 1.0\nelement face 20000001\nend_header\n",
    "b.ply": b"ply\nformat binary_little_endian 1.0\nelement vertex 4000000000\nend_header\n",
    "a.stl": bytes(80) + struct.pack("<I", 2**32 - 1),
    "a.bnt": struct.pack("<HHdHI", 9000, 9000, -1e9, 0, 5 * 9000**2),
    "a.abs.gz": gzip.compress(b"9000 rows\n9000 columns\npixels (flag X Y Z):\n"),
    "a.gltf": b'{"meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],'
    b'"accessors": [{"count": 90000000, "type": "VEC3", "componentType": 5126}]}',
    "a.png": make_png_header(16_385),
    "b.png": make_png_header(100_000),
}


@contextlib.contextmanager
def expect_error_within_memory_limit(message):
    tracemalloc.start()
    try:
        with pytest.raises(ScanError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_header_is_rejected_before_allocation(save, name):
    with expect_error_within_memory_limit("limit"):
        (read_image if name.endswith(".png") else read_mesh)(save(name, OVERSIZED_FILES[name]))


def test_oversized_body_is_rejected_before_allocation(save, monkeypatch):
    with save("huge.obj", "").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with expect_error_within_memory_limit("limit of 2 GB"):
        read_mesh(file.name)
    header = gzip.compress(b"4 rows\n4 columns\npixels (flag X Y Z):\n")
    compressed_path = save("oversized.abs.gz", header + gzip.compress(b"0 " * 2**20) * 1500)
    with expect_error_within_memory_limit("exceeds the maximum size for"):
        read_mesh(compressed_path)
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 1000)
    oversized_path = save("long.obj", b"f 1 2 3\n" * 4_000_000)
    with expect_error_within_memory_limit("limit of 1,000 triangles"):
        read_mesh(oversized_path)


PLY_VERTICES = "element vertex 4\n" + "".join(f"property float {name}\n" for name in "xyz")
VRML_SHAPE = (
    "#VRML V2.0 utf8\nShape { appearance Appearance { texture PixelTexture { image 1 2 3 0xFF 7 } }"
    " geometry IndexedFaceSet { coord Coordinate { point [ 0 0 0 1 0 0 1 1 0 0 1 0 ] } "
    "coordIndex [ 0 1 2 -1 0 2 3 ] color Color { color [ 1 0 0 0 0 1 ] } "
)
DIALECTS = {
    "artec.ply": f"ply\nformat ascii 1.0\n{PLY_VERTICES}element face 2\n"
    "property list uchar int vertex_indices\nproperty uchar rgb\nelement multi_texture_vertex 2\n"
    "property uchar tx\nproperty float u\nproperty float v\nelement multi_texture_face 2\n"
    "property uchar tx\nproperty uint tn\nproperty list uchar int texture_vertex_indices\n"
    "end_header\n0 0 0 1 0 0 1 1 0 0 1 0 3 0 1 2 7 3 0 2 3 9 0 0 0 0 1 1 0 1 3 0 0 1 0 0 3 1 1 0\n",
    "strips.ply": f"ply\nformat ascii 1.0\n{PLY_VERTICES}property float s\nproperty float t\n"
    "comment TextureFile a.1001.png\nelement tristrips 1\nproperty list int int vertex_indices\n"
    "end_header\n0 0 0 0 0 1 0 0 1 0 1 1 0 1 1 0 1 0 0 1 8 0 1 2 3 -1 3 1 0\n",
    "faces.wrl": VRML_SHAPE + "colorPerVertex FALSE colorIndex [ 1 0 ] } }\n",
    "corners.wrl": VRML_SHAPE + "colorIndex [ 0 0 1 -1 0 1 1 ] } }\n",
    "udim.obj": "mtllib a.mtl\nv 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 0 1 0 0 0 1\nvt 0 0\nvt 1 1\n"
    "usemtl a\nf 1/1 2/2 3/1\nusemtl b\nf 3 2 1\n",
}
TOKENS = ["", "0", "1", "-1", "2", "3", "255", "0.5", "nan", "1e30", "1e300", "9" * 12, "]", "x"]


@pytest.mark.parametrize("name", DIALECTS)
@limit_examples(100)
@given(edits=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(TOKENS)), max_size=2))
def test_replaced_token_gives_mesh_or_scan_error(save, name, edits):
    save("artec_0.png", (9, 9, 9)), save("a.1001.png", (9, 9, 9))
    save("a.mtl", "newmtl a\nmap_Kd a.<UDIM>.png\n")
    parts = re.split(r"([\s/])", DIALECTS[name])
    for position, token in edits:
        parts[position * 2 % (len(parts) + 1)] = token
    with contextlib.suppress(*[ScanError] * bool(edits)):
        mesh = read_mesh(save(name, "".join(parts)))
        assert mesh.textures or edits
