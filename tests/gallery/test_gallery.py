import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import numpy as np
import pytest

from fexframe.cache import Cache
from fexframe.components.factory import create
from fexframe.errors import FexframeError
from fexframe.gallery import Gallery, calibrate, enroll, identify, verify, write_reference
from fexframe.gallery.search import GalleryIndex
from fexframe.gallery.store import SubjectEntry
from fexframe.gallery.subjects import read_enrolment_samples
from fexframe.io.archive import Format
from fexframe.io.meshes import write_mesh
from fexframe.landmarks.training import train_eyes
from fexframe.workers import Runtime

BLANK_IMAGES = np.zeros((1, 80, 64, 3), np.uint16)


def get_smile_path(photo_table, number):
    return photo_table.with_name(f"person00{number}_happiness.png")


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.fixture
def gallery(tmp_path, photo_table):
    assert len(enroll(photo_table, tmp_path / "gallery").subjects) == 4
    return tmp_path / "gallery"


def test_identify_matches_subjects_enrolled_from_scans(tmp_path, photo_table, run_cli):
    dataset = create("dataset", "people", subjects=2, landmarks=True)
    runtime = Runtime(1, Cache(tmp_path / "cache"))
    assert enroll(dataset, tmp_path / "gallery", runtime=runtime).subjects == [
        "person001",
        "person002",
    ]
    assert not (tmp_path / "cache").exists()
    assert "person002  1           13" in run_cli("gallery", "list", "-g", tmp_path / "gallery")[1]
    status, stdout, stderr = run_cli(
        "identify",
        get_smile_path(photo_table, 2),
        tmp_path / "missing.jpg",
        "-g",
        tmp_path / "gallery",
        "--json",
    )
    identified_result, missing_result = json.loads(stdout)
    assert (
        identified_result.keys() == {"photo", "match", "candidates"}
        and identified_result["match"] == "person002"
    )
    assert [item["subject"] for item in identified_result["candidates"]] == [
        "person002",
        "person001",
    ]
    assert (status, missing_result["match"], missing_result["candidates"]) == (
        1,
        None,
        [],
    ) and "missing.jpg" in stderr


def test_identify_rejects_non_enrolled_subjects(shared, tmp_path):
    directories = sorted((shared / "data/heads/people").iterdir())[50:60]
    for directory in directories[:7]:
        enroll(directory / "neutral.jpg", tmp_path, subject=directory.name)
    results = identify([directory / "smiling.jpg" for directory in directories], tmp_path)
    expected = [directory.name for directory in directories[:7]] + [None] * 3
    assert [result.match for result in results] == expected


def test_identify_bounds_false_positives_of_other_camera(shared, tmp_path):
    directories = [shared / f"data/orl/s{number}" for number in range(1, 41)]
    for directory in directories[::4]:
        enroll(directory / "1.pgm", tmp_path, subject=directory.name)
    results = identify([directory / "2.pgm" for directory in directories], tmp_path)
    mated_results = results[::4]
    non_mated_results = [result for index, result in enumerate(results) if index % 4]
    assert sum(result.match is not None for result in non_mated_results) <= 1
    assert sum(result.match == Path(result.photo).parent.name for result in mated_results) >= 5


def test_default_method_has_built_in_reference(gallery):
    assert [len(scores) for scores in GalleryIndex.open(gallery).reference_scores.values()] == [
        4900
    ] * 2


def test_index_has_one_template_for_each_source(gallery):
    Gallery(gallery).add(SubjectEntry("person001", {"scan": np.repeat(BLANK_IMAGES, 3, axis=0)}))
    templates = GalleryIndex.open(gallery).templates
    assert [(item.subject_index, item.source, len(item.images)) for item in templates[:3]] == [
        (0, "photographs", 1),
        (0, "renderings", 3),
        (1, "photographs", 1),
    ]


def test_identify_ranks_but_rejects_single_photo_subject(tmp_path, photo_table):
    enroll(photo_table, tmp_path, enrolment={"where": {"subject": ["person001"]}})
    [result] = identify(get_smile_path(photo_table, 1), tmp_path)
    assert (result.match, result.candidates[0].subject) == (None, "person001")
    assert "only subject enrolled from a photograph" in result.error


@pytest.mark.parametrize("name", ["scan.ply", "neutral.ply", "IMG_0001.png"])
def test_enroll_rejects_placeholder_name(tmp_path, photo_table, normalised_faces, name):
    path = tmp_path / name
    if path.suffix == ".ply":
        write_mesh(path, normalised_faces["person001", "neutral"].mesh)
    else:
        shutil.copy(get_smile_path(photo_table, 1), path)
    with pytest.raises(FexframeError, match="--subject"):
        enroll(path, tmp_path / "gallery")
    assert not (tmp_path / "gallery").exists()


def test_enroll_rejects_inferred_name_of_enrolled_subject(tmp_path, normalised_faces):
    Gallery(tmp_path / "gallery").create()
    Gallery(tmp_path / "gallery").add(SubjectEntry("vectra", {"another scan": BLANK_IMAGES}))
    write_mesh(tmp_path / "vectra.ply", normalised_faces["person002", "neutral"].mesh)
    (tmp_path / "list.csv").write_text("path\nvectra.ply\n")
    for path in ("vectra.ply", "list.csv"):
        with pytest.raises(FexframeError, match="already enrolled from another file"):
            enroll(tmp_path / path, tmp_path / "gallery")
    (tmp_path / "list.csv").write_text("path,subject\nvectra.ply,vectra\n")
    assert read_enrolment_samples(tmp_path / "list.csv", {}, None)[1] == set()


def test_enroll_adds_to_subject_only_by_explicit_name(tmp_path, photo_table):
    first_path, second_path = (
        shutil.copy(get_smile_path(photo_table, number), tmp_path / f"ann_{number}.png")
        for number in (1, 2)
    )
    for _ in range(2):
        assert attrs.astuple(enroll(first_path, tmp_path / "gallery")) == (["ann"], [], [])
    original_files = read_files(tmp_path / "gallery")
    with pytest.raises(FexframeError, match=r"already enrolled from another file.*--subject"):
        enroll(second_path, tmp_path / "gallery")
    with pytest.raises(FexframeError, match="already enrolled from another file"):
        Gallery(tmp_path / "gallery").add(
            SubjectEntry("Ann", {"scan": BLANK_IMAGES}), exclusive=True
        )
    assert read_files(tmp_path / "gallery") == original_files
    assert "added to 'ann'" in enroll(second_path, tmp_path / "gallery", subject="Ann").warnings[0]
    assert [len(entry.enrolled) for entry in Gallery(tmp_path / "gallery").people()] == [2]


def test_verify_requires_enough_impostor_pairs(gallery, photo_table):
    with pytest.raises(
        FexframeError, match="requires 3,000 impostor pairs, but the gallery has 12"
    ):
        verify(get_smile_path(photo_table, 1), "person001", gallery)
    calibrate(photo_table, gallery)
    genuine, impostor = (
        verify(photo_table.with_name("person001_neutral.png"), name, gallery, far=0.125)
        for name in ("PERSON001", "person003")
    )
    assert genuine.accepted and genuine.pairs == 24 and impostor.score < genuine.score
    assert not impostor.accepted
    with pytest.raises(FexframeError, match="did you mean 'person001'"):
        verify(get_smile_path(photo_table, 1), "person01", gallery)


def test_write_reference_stores_impostor_scores_and_protects_inputs(gallery, tmp_path):
    write_reference(gallery, tmp_path / "reference.npz")
    reference = Format("gallery reference", 1).read(tmp_path / "reference.npz")
    assert len(reference["photographs"]["scores"]) == 12 and "eye_finder" not in reference["method"]
    with pytest.raises(FexframeError, match="would replace the input"):
        write_reference(gallery, gallery / "gallery.npz")


def test_remove_equals_never_enrolling(tmp_path, photo_table):
    method = {"descriptor": {"use": "eigenfaces", "drop": 0}}
    enroll(photo_table, tmp_path / "all", **method)
    enrolment = {"where": {"subject": ["person001", "person002", "person003"]}}
    enroll(photo_table, tmp_path / "three", enrolment=enrolment, **method)
    [previous_result] = identify(get_smile_path(photo_table, 1), tmp_path / "all")
    with pytest.raises(FexframeError, match="not in the gallery"):
        Gallery(tmp_path / "all").remove("person001", "unknown")
    Gallery(tmp_path / "all").remove("Person004")
    assert read_files(tmp_path / "all") == read_files(tmp_path / "three")
    [result] = identify(get_smile_path(photo_table, 1), tmp_path / "all")
    assert result.candidates[0].score != previous_result.candidates[0].score
    assert result.match is None and "calibrate" in result.error


def test_enroll_is_idempotent(gallery, photo_table):
    original_files = read_files(gallery)
    enroll(photo_table, gallery)
    with pytest.raises(FexframeError, match="another descriptor"):
        enroll(photo_table, gallery, descriptor="eigenfaces")
    assert read_files(gallery) == original_files


def test_gallery_keeps_copy_of_eye_model(tmp_path, photo_table):
    model, photo = tmp_path / "eyes.npz", get_smile_path(photo_table, 1)
    train_eyes(photo_table, model, views=100)
    enroll(photo_table, tmp_path / "default")
    enroll(photo_table, tmp_path / "custom", eye_finder={"eye_model": model})
    [result] = identify(photo, tmp_path / "custom")
    assert result.candidates[0].subject == "person001"
    assert [result] != identify(photo, tmp_path / "default")

    model_copy = shutil.copy(model, tmp_path / "copy.npz")
    enroll(photo_table, tmp_path / "custom", eye_finder={"eye_model": model_copy})
    train_eyes(photo_table, model, views=100, seed=1)
    for eye_finder in ({"eye_model": model}, "cascade"):
        with pytest.raises(FexframeError, match="another eye_finder"):
            enroll(photo_table, tmp_path / "custom", eye_finder=eye_finder)
    assert identify(photo, (tmp_path / "custom").rename(tmp_path / "moved")) == [result]


def test_gallery_keeps_copy_of_model_directory(shared, tmp_path, photo_table):
    models = tmp_path / "models"
    models.mkdir()
    for file in (shared / "data/mediapipe").glob("*.tflite"):
        shutil.copyfile(file, models / file.name)
    eye_finder = {"use": "mediapipe", "models": models}
    with pytest.raises(FexframeError, match="must be outside"):
        enroll(photo_table, models / "gallery", eye_finder=eye_finder)
    for _ in range(2):
        enroll(photo_table, tmp_path / "gallery", eye_finder=eye_finder)
    shutil.rmtree(models)
    [result] = identify(get_smile_path(photo_table, 2), tmp_path / "gallery")
    assert result.candidates[0].subject == "person002"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eye_finder": "profile"}, "reads photographs, not 'profile'"),
        ({"descriptr": "lbp"}, "did you mean 'descriptor'"),
        ({"dataset": {"landmarks": "points.csv"}}, "options are for scans"),
    ],
)
def test_enroll_creates_no_gallery_for_invalid_option(tmp_path, photo_table, options, message):
    with pytest.raises(FexframeError, match=message):
        enroll(photo_table, tmp_path / "gallery", **options)
    assert not (tmp_path / "gallery").exists()


def test_remove_needs_no_method_plugin(gallery):
    Format("gallery", 1).write(gallery / "gallery.npz", {"method": {"descriptor": "uninstalled"}})
    Gallery(gallery).remove("person001")
    assert len(Gallery(gallery).people()) == 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_gallery_is_readable_only_by_owner(gallery):
    assert not any(path.stat().st_mode & 0o077 for path in [gallery, *gallery.iterdir()])


def test_enroll_rejects_non_empty_directory(tmp_path, photo_table):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(FexframeError, match="contains other files"):
        enroll(photo_table, tmp_path)
    assert list(read_files(tmp_path)) == ["thesis.tex"]


def test_concurrent_writers_keep_all_entries(tmp_path):
    def add_entry(number):
        Gallery(tmp_path).create()
        Gallery(tmp_path).add(SubjectEntry("../ann", {str(number): BLANK_IMAGES}))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_entry, range(12)))
    assert [len(entry.enrolled) for entry in Gallery(tmp_path).people()] == [12]


def test_killed_writer_keeps_entries_and_partial_file_is_removed(gallery):
    original_files = read_files(gallery)
    script = (
        "import os, pathlib, sys\n"
        "from fexframe.gallery.store import Gallery, SubjectEntry\n"
        "pathlib.Path.replace = lambda *_: os._exit(9)\n"
        "Gallery(sys.argv[1]).add(SubjectEntry('person001'))"
    )
    assert subprocess.run([sys.executable, "-c", script, gallery]).returncode == 9
    assert (
        original_files.items() < read_files(gallery).items() and len(Gallery(gallery).people()) == 4
    )
    Gallery(gallery).remove("person001")
    assert read_files(gallery).items() < original_files.items()


def test_identify_rejects_import_string_in_header(gallery, tmp_path, photo_table):
    plugin_path = tmp_path / "code.py"
    plugin_path.write_text(f"open({str(tmp_path / 'marker')!r}, 'w')\n")
    method = {"descriptor": {"use": "lbp", "image": f"{plugin_path}:Renderer"}}
    Format("gallery", 1).write(gallery / "gallery.npz", {"method": method})
    with pytest.raises(FexframeError, match="installed plugins only"):
        identify(get_smile_path(photo_table, 1), gallery)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("content", [b"", b"truncated", Format("gallery person", 1).encode({})])
def test_damaged_entry_affects_only_its_subject(gallery, photo_table, caplog, content):
    path = Gallery(gallery)._get_path("person002")
    path.write_bytes(content)
    [result] = identify(get_smile_path(photo_table, 1), gallery)
    assert result.candidates[0].subject == "person001" and len(result.candidates) == 3
    assert f"{path} is damaged" in caplog.text
    with pytest.raises(FexframeError, match="is damaged"):
        verify(get_smile_path(photo_table, 2), "person002", gallery)
    for add_subjects in (enroll, calibrate):
        enrolment_result = add_subjects(photo_table, gallery)
        assert len(enrolment_result.subjects) == 3 and "is damaged" in enrolment_result.failures[0]
    assert path.read_bytes() == content
    Gallery(gallery).remove("person002")
    assert len(enroll(photo_table, gallery).subjects) == 4


def test_newer_format_version_requests_upgrade(gallery):
    Format("gallery", 2).write(gallery / "gallery.npz", {})
    with pytest.raises(FexframeError, match="upgrade"):
        Gallery(gallery).people()
