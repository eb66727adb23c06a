import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import psutil
import pytest

import fexframe
from fexframe.cli import main
from fexframe.components.factory import create
from fexframe.data import Face, Registered
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.transforms import fit_similarity
from fexframe.imaging.portraits import compute_eye_centres
from fexframe.io.images import encode_image
from fexframe.io.photos import EYE_COLUMNS
from fexframe.io.tables import write_table
from fexframe.io.templates import load_template
from fexframe.registry.discovery import get_registry
from fexframe.shape_models.observations import Observation

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FEXFRAME_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    """Return the directory of reference data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    """Restore the registry after each test."""
    monkeypatch.setattr(get_registry(), "entries", list(get_registry().entries))
    monkeypatch.setattr(get_registry(), "failures", list(get_registry().failures))


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command, and returns its exit status, stdout and stderr."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture(scope="session")
def install_packages(tmp_path_factory):
    """Return a function that installs local packages into a new directory, and returns it."""

    def run_pip(*packages):
        site_directory = tmp_path_factory.mktemp("site")
        flags = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "install", "-q", *flags, "--target", site_directory]
        subprocess.run([*command, *packages], check=True)
        return site_directory

    return run_pip


@pytest.fixture
def discover_plugins(monkeypatch):
    """Return a function that adds a directory's plugins to this process and to its children."""

    def add_site_directory(site_directory):
        monkeypatch.syspath_prepend(site_directory)
        monkeypatch.setenv("PYTHONPATH", str(site_directory))
        registry = get_registry.__wrapped__()
        get_registry().entries, get_registry().failures = registry.entries, registry.failures

    return add_site_directory


@attrs.define
class Project:
    """A directory with a copy of `project_scans`, the stub matcher and a cache."""

    root: Path
    processes: list = attrs.Factory(list)

    @classmethod
    def from_scans(cls, root, scan_directory):
        shutil.copytree(scan_directory, root / "scans")
        shutil.copy(Path(__file__).with_name("stub_matcher.py"), root / "stub.py")
        return cls(root)

    @property
    def scans(self):
        return self.root / "scans"

    @property
    def matcher(self):
        return {"use": f"{self.root / 'stub.py'}:StubMatcher", "marker_directory": str(self.root)}

    def create_runtime(self, jobs=1, cache="cache", scheduler=None):
        return fexframe.Runtime(jobs, fexframe.Cache(self.root / cache), scheduler=scheduler)

    def match_scans(self, out="out", scans=None, runtime=None, **options):
        options = {"matcher": self.matcher, "runtime": runtime or self.create_runtime(), **options}
        results = fexframe.match(scans or self.scans, self.root / out, **options)
        return {result.record.id: result for result in results}

    def build_arguments(self, out="out", jobs=1):
        overrides = [f"--set=matcher.{key}={value}" for key, value in self.matcher.items()]
        return ["match", str(self.scans), "-o", str(self.root / out), f"--jobs={jobs}", *overrides]

    def build_study(self, **tables):
        dataset = {"path": str(self.scans)}
        return {"study": "matching", "dataset": dataset, "matcher": self.matcher, **tables}

    def start_python(self, *arguments):
        """Start Python with `arguments` in a new process group, as a terminal does."""
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"FEXFRAME_CACHE": str(self.root / "cache")},
            cwd=self.root,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # The children of a shell's background job inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.processes.append(process)
        return process

    def read_calls(self):
        """Return the scan index and process id of each call to the matcher."""
        log = self.root / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    def pop_matched_indices(self):
        """Return the sorted scan indices of the logged calls, and clear the log."""
        indices = sorted(index for index, _ in self.read_calls())
        (self.root / "calls").unlink(missing_ok=True)
        return indices

    def read_files(self, out="out"):
        directory = self.root / out
        paths = filter(Path.is_file, directory.rglob("*"))
        return {str(path.relative_to(directory)): path.read_bytes() for path in paths}

    @staticmethod
    def wait_until(condition, timeout_seconds=240):
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            assert time.monotonic() < deadline, f"condition is false after {timeout_seconds} s"
            time.sleep(0.05)


@pytest.fixture(scope="session")
def project_scans(tmp_path_factory):
    """Return a directory of four scans with landmarks. Scan n has n extra vertices."""
    directory, template = tmp_path_factory.mktemp("scans"), fexframe.load_template()
    uv = (template.vertices[:, :2] / 400 + 0.5)[template.triangles]
    rows = []
    for index, name in enumerate(["ann_neutral", "ann_anger", "bob_neutral", "bob_anger"]):
        vertices = np.vstack([template.vertices, template.vertices[:index]]) + 10 * index
        mesh = fexframe.Mesh(vertices, template.triangles, uv, (np.full((8, 8, 3), 180, np.uint8),))
        fexframe.write_mesh(directory / f"{name}.ply", mesh)
        points = [[key, *(point + 10 * index)] for key, point in template.face.landmarks.items()]
        write_table(directory / f"{name}.csv", ["name", "x", "y", "z"], points)
        rows.append([name, f"{name}.ply", *name.split("_"), f"{name}.csv"])
    header = ["id", "path", "subject", "expression", "landmarks"]
    write_table(directory / "manifest.csv", header, rows)
    return directory


@pytest.fixture
def project(tmp_path, project_scans, monkeypatch):
    """Yield a new `Project`, and then end the processes that it started."""
    monkeypatch.setenv("FEXFRAME_CACHE", str(tmp_path / "cache"))
    project = Project.from_scans(tmp_path, project_scans)
    yield project
    for marker in tmp_path.glob("block*"):
        marker.unlink()
    for process in project.processes:
        if process.poll() is None:
            process.kill()
        process.wait()
        process.stderr.close()


@pytest.fixture(scope="session")
def expected_match_files(tmp_path_factory, project_scans):
    """Return the output files of an uninterrupted match of a `Project`."""
    project = Project.from_scans(tmp_path_factory.mktemp("expected"), project_scans)
    assert {result.status for result in project.match_scans().values()} == {"ok"}
    return project.read_files()


@pytest.fixture
def no_workers(monkeypatch):
    """Run tasks in this process, so that mocks apply to them."""
    monkeypatch.setattr(
        "fexframe.Runtime.map", lambda _, function, tasks, *args, **kwargs: map(function, tasks)
    )


@pytest.fixture(scope="session")
def mpeg4():
    return create("animator", "mpeg4")


@pytest.fixture(scope="session")
def template_head():
    """Return the built-in template, registered to itself."""
    return Registered.of_template(load_template())


@pytest.fixture(scope="session")
def enrolled_subject():
    """Return a synthetic neutral scan in the canonical frame, with ground-truth correspondence."""
    template = load_template()
    scan = create("dataset", "people", subjects=1, landmarks=True).records()[0].scan
    true_vertices = scan.truth().vertices
    transform = fit_similarity(true_vertices, template.vertices)
    face = transform.transform_face(Face(scan.mesh(), scan.landmarks()))
    return Registered(template, face, transform(true_vertices), np.ones(len(true_vertices), bool))


@pytest.fixture(scope="session")
def find_gltf_errors():
    """Return a function that lists the errors that the Khronos validator reports for a file."""
    package_directory = os.environ.get("GLTF_VALIDATOR")
    if not package_directory:
        pytest.skip("GLTF_VALIDATOR must be the directory of the npm package gltf-validator")
    script = """require(process.argv[1])
        .validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[2])))
        .then(report => console.log(JSON.stringify(report.issues.messages)))"""

    def find_errors(path):
        command = ["node", "-e", script, Path(package_directory).resolve(), path]
        messages = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return [message for message in messages if message["severity"] == 0]

    return find_errors


@pytest.fixture(scope="session")
def read_glb():
    """Return a function that decodes the first primitive and first animation of a GLB file."""

    def read_file(path):
        content = path.read_bytes()
        (json_size,) = struct.unpack_from("<I", content, 12)
        document, binary = json.loads(content[20 : 20 + json_size]), content[28 + json_size :]

        def read_accessor(index, column_count):
            view = document["bufferViews"][document["accessors"][index]["bufferView"]]
            values = np.frombuffer(binary, "<f4", view["byteLength"] // 4, view["byteOffset"])
            return values.reshape(-1, column_count)

        mesh = document["meshes"][0]
        primitive, names = mesh["primitives"][0], mesh["extras"]["targetNames"]
        displacements = [read_accessor(target["POSITION"], 3) for target in primitive["targets"]]
        glb = SimpleNamespace(
            vertices=read_accessor(primitive["attributes"]["POSITION"], 3),
            targets=dict(zip(names, displacements, strict=True)),
        )
        for animation in document.get("animations", [])[:1]:
            glb.times = read_accessor(animation["samplers"][0]["input"], 1)[:, 0]
            glb.weights = read_accessor(animation["samplers"][0]["output"], len(names))
        return glb

    return read_file


@pytest.fixture(scope="session")
def normalised_faces():
    """Return the faces of four synthetic subjects in the canonical frame, by subject and label."""
    dataset = create("dataset", "people", subjects=4, expressions=["happiness"], landmarks=True)
    reference = load_template().face.landmarks
    return {
        (record.subject, record.expression): normalise_pose(
            Face(record.scan.mesh(), record.scan.landmarks()), reference
        )[0]
        for record in dataset.records()
    }


@pytest.fixture(scope="session")
def synthetic_photos(normalised_faces):
    """Return a rendering of each face with its (2, 2) eye positions, by subject and label."""
    photos = {}
    for key, face in normalised_faces.items():
        camera = Camera.facing(face.landmarks, (200, 220))
        eyes = camera.project(compute_eye_centres(face.landmarks))[:, :2]
        photos[key] = render_mesh(face.mesh, camera), eyes
    return photos


@pytest.fixture(scope="session")
def photo_table(tmp_path_factory, synthetic_photos):
    """Return the path of a table that lists `synthetic_photos` as files, with eye positions."""
    directory, rows = tmp_path_factory.mktemp("photos"), []
    for (subject, expression), (image, eyes) in synthetic_photos.items():
        name = f"{subject}_{expression}.png"
        (directory / name).write_bytes(encode_image(image, ".png"))
        rows.append((name, subject, expression, *eyes.ravel()))
    write_table(directory / "photos.csv", ["path", "subject", "expression", *EYE_COLUMNS], rows)
    return directory / "photos.csv"


@pytest.fixture(scope="session")
def true_meshes():
    """Return seven synthetic subjects' ground-truth meshes, by subject and expression."""
    expressions = ["disgust", "happiness", "surprise"]
    records = create("dataset", "people", subjects=7, expressions=expressions).records()
    return {(record.subject, record.expression): record.scan.truth() for record in records}


@pytest.fixture(scope="session")
def true_observations(true_meshes):
    """Return `true_meshes` as neutral observations, and as labelled expression observations."""
    supported = np.ones(len(load_template().vertices), bool)
    neutrals = {
        subject: Observation(subject, mesh.vertices, supported)
        for (subject, expression), mesh in true_meshes.items()
        if expression == "neutral"
    }
    labelled_observations = [
        (Observation(subject, mesh.vertices, supported, neutrals[subject]), expression)
        for (subject, expression), mesh in true_meshes.items()
        if expression != "neutral"
    ]
    return list(neutrals.values()), labelled_observations


@pytest.fixture(scope="session")
def write_true_matches(true_meshes):
    """Return a function that writes subjects of `true_meshes` in the format of `fexframe match`."""

    def write_matches(directory, subject_numbers):
        rows = []
        for (subject, expression), mesh in true_meshes.items():
            if int(subject[-3:]) in subject_numbers:
                fexframe.write_mesh(directory / f"{subject}_{expression}.ply", mesh)
                rows.append((f"{subject}_{expression}", subject, expression, "ok", "synthetic"))
        header = ["id", "subject", "expression", "status", "data"]
        write_table(directory / "matches.csv", header, rows)
        fexframe.save_template(load_template(), directory / "template.npz")
        return directory

    return write_matches


@pytest.fixture(scope="session")
def match_directory(write_true_matches, tmp_path_factory):
    """Return a directory with the ground-truth matches of six subjects."""
    return write_true_matches(tmp_path_factory.mktemp("matches"), range(1, 7))


@pytest.fixture(scope="session")
def session_runtime(tmp_path_factory):
    """Return a runtime with one job, whose cache lasts for the test session."""
    return fexframe.Runtime(1, fexframe.Cache(tmp_path_factory.mktemp("session-cache")))


@pytest.fixture(scope="session")
def expression_run(pytestconfig, match_directory, session_runtime, tmp_path_factory):
    """Run `examples/expression.toml` on `match_directory`; return its arguments and its result."""
    config = pytestconfig.rootpath / "examples/expression.toml"
    overrides = [f"dataset.path={match_directory}", "figures.lengths=[2, 5]"]
    directory = tmp_path_factory.mktemp("expression-study")
    result = fexframe.run(config, directory, overrides=overrides, runtime=session_runtime)
    return SimpleNamespace(config=config, overrides=overrides, directory=directory, result=result)


@pytest.fixture(scope="session")
def generate_clusters():
    """Return a function that samples rows from Gaussian classes, with unsorted labels."""

    def generate_rows(row_count, dimension, class_count=3, separation=1.0):
        rng, class_indices = np.random.default_rng(0), np.arange(row_count) % class_count
        rows = rng.normal(size=(row_count, dimension))
        rows += separation * rng.normal(size=(class_count, dimension))[class_indices]
        return rows, ["cabdef"[index] for index in class_indices]

    return generate_rows
