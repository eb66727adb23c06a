"""Files that earlier versions wrote load completely, and docs/formats.md lists every format."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import fexframe
from fexframe.classification.pipeline import Pipeline
from fexframe.gallery.search import GalleryIndex
from fexframe.io.match_files import read_support
from fexframe.shape_models.observations import Observation
from fexframe_plugins.studies.expression.outputs import SCORES_FORMAT

ROOT = Path(__file__).parents[2]
DOCUMENTATION = (ROOT / "docs/formats.md").read_text("utf-8")
VERTEX_COUNT, EXPRESSIONS = 1826, ("happiness", "surprise")


@pytest.fixture(
    params=sorted(Path(__file__).with_name("written_by").iterdir()), ids=lambda path: path.name
)
def version_directory(request):
    return request.param


def test_template_loads(version_directory):
    template = fexframe.load_template(version_directory / "template.npz")
    assert template.vertices.shape == (VERTEX_COUNT, 3) and template.triangles.shape == (3500, 3)
    assert set(template.face.landmarks) >= set(fexframe.LANDMARKS)
    chin = template.vertices[template.feature_points["2.1"]]
    assert chin[1] < template.vertices[template.regions["lips"], 1].min()


def test_vertex_support_loads(version_directory):
    mask = read_support(version_directory / "person003_surprise4.ply")
    assert mask.shape == (VERTEX_COUNT,) and mask.dtype == bool and 0.5 < mask.mean() < 1
    assert read_support(version_directory / "another.ply") is None


def test_model_loads(version_directory):
    model = fexframe.load_model(version_directory / "model.npz")
    assert model.template == fexframe.load_template(version_directory / "template.npz")
    assert model.expressions == model.groupwise.groups == EXPRESSIONS
    assert (len(model.identity), len(model.expression)) == (2, 2) and "synthetic" in model.notes[0]
    chin = model.template.feature_points["2.1"]
    assert model.movement("surprise")[chin, 1] < -3
    shape = model.instance(model.sample(np.random.default_rng(0), "surprise"))
    assert np.abs(model.instance(model.project(shape)) - shape).mean() < 0.2


def test_pipeline_loads_and_classifies(version_directory):
    pipeline, model = Pipeline.load(version_directory), fexframe.load_model(version_directory)
    assert pipeline.template == model.template and "synthetic" in " ".join(pipeline.notes)
    supported = np.ones(VERTEX_COUNT, bool)
    neutral = Observation("subject", model.neutral, supported, None)
    for recogniser, neutral_reference in [
        (pipeline.main, neutral),
        (pipeline.without_neutral, None),
    ]:
        shapes = [model.neutral + model.movement(name) for name in EXPRESSIONS]
        observations = [
            Observation("subject", shape, supported, neutral_reference) for shape in shapes
        ]
        scores = recogniser.compute_scores(observations, pipeline.template)
        assert tuple(max(row, key=row.get) for row in scores) == EXPRESSIONS


def test_scores_load(version_directory):
    (variant,) = SCORES_FORMAT.read(version_directory / "scores.npz")["variants"]
    assert tuple(variant["classes"]) == EXPRESSIONS and len(variant["scans"]) == 6
    assert variant["scores"].shape == (1, 6, 2) and np.isfinite(variant["scores"]).all()


def test_gallery_loads(version_directory, tmp_path):
    gallery = fexframe.Gallery(shutil.copytree(version_directory / "gallery", tmp_path / "gallery"))
    assert gallery.read_method().descriptor.grid == (12, 10)
    (entry,) = GalleryIndex.open(gallery.directory).enrolled_entries
    (images,) = entry.enrolled.values()
    assert entry.subject == "person001" and images.shape == (2, 80, 64, 3)
    assert images.dtype == np.uint16 and images.max() > 2**15
    gallery.remove("Person001")
    assert not gallery.people()


def test_documentation_lists_every_format_version():
    source_paths = [*ROOT.glob("fexframe/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    code = "".join(path.read_text("utf-8") for path in source_paths)
    defined_formats = set(re.findall(r'\bFormat\("(.+?)", (\d+)', code))
    assert defined_formats and defined_formats == set(
        re.findall(r"^\| `(.+?)` \| (\d+) \|", DOCUMENTATION, re.MULTILINE)
    )


def test_documented_reader_reads_every_archive(version_directory, monkeypatch):
    monkeypatch.chdir(version_directory)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", DOCUMENTATION, re.DOTALL)), namespace)
    model = fexframe.load_model("model.npz")
    distance = np.linalg.norm(namespace["vertices"] - model.neutral)
    assert distance == pytest.approx(2 * np.sqrt(model.identity.variances[0]), rel=1e-4)
    for path in [*version_directory.glob("*.npz"), *version_directory.glob("gallery/*")]:
        archive = namespace["read_archive"](path)
        (row,) = re.findall(rf"^\| `{archive['format']}` \|.*", DOCUMENTATION, re.MULTILINE)
        assert all(f"`{key}`" in row for key in archive["content"])
