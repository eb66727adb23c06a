"""A study's outputs contain no participant's face unless `show_participants` is set."""

import pytest

import fexframe
from fexframe.report.page import PARTICIPANT_NOTE, ImageGrid, ReportImage

DATASET = {"use": "people", "subjects": 2, "expressions": ["anger", "fear"], "landmarks": True}
COMMON_SETTINGS = {"dataset": DATASET, "matcher": {"use": "tps", "passes": 0}}
STUDY_SETTINGS = {
    "expression": {"figures": {"lengths": []}},
    "recognition": {"simulation": {"expressions": ["happiness"]}},
    "landmarks": {"scans": "neutral"},
    "matching": {},
}


def run_study(name, output_directory, **settings):
    study = {"study": name, **COMMON_SETTINGS, **STUDY_SETTINGS[name], **settings}
    return fexframe.run(study, output_directory, runtime=fexframe.Runtime(1))


def list_images(result):
    blocks = [block for section in result.sections for block in section.blocks]
    tiles = [tile for block in blocks if isinstance(block, ImageGrid) for tile in block.images]
    return tiles + [block for block in blocks if isinstance(block, ReportImage)]


@pytest.mark.parametrize("name", STUDY_SETTINGS)
def test_study_includes_faces_only_on_request(name, tmp_path):
    run_study(name, tmp_path, show_participants=True)
    page = (tmp_path / "report.html").read_text()
    assert page.index("contains images of the scanned") < page.index("data:image/jpeg")
    assert (tmp_path / "model.npz").exists() == (name == "expression")

    # The same directory and cache: nothing from the first run may remain.
    result = run_study(name, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert not result.failures
    assert (result.suspect_ids is None) == (name == "landmarks")
    assert "data:image/jpeg" not in page and "data:image/png" not in page
    assert "contains images of the scanned" not in page
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".png", ".jpg")]
    assert not any(image.shows_participant for image in list_images(result))
    assert not (tmp_path / "model.npz").exists()
    if name == "expression":
        modes = (tmp_path / "figures/modes.svg").read_text()
        assert "expression 1" in modes and "identity 1" not in modes


def test_pipeline_with_pixel_basis_is_saved_only_on_request(tmp_path):
    descriptors = {"eigenfaces": {"use": "eigenfaces", "drop": 0}, "lbp": "lbp"}
    sweep = {"descriptor": {name: {"descriptor": value} for name, value in descriptors.items()}}
    for show_participants, expected in (False, {"lbp"}), (True, {"lbp", "eigenfaces"}):
        settings = {"sweep": sweep, "classifier": "nearest", "show_participants": show_participants}
        run_study("expression", tmp_path, **settings)
        assert {path.stem for path in (tmp_path / "pipelines").iterdir()} == expected


def test_match_and_inspect_reports_include_participant_note(tmp_path):
    dataset = fexframe.create(
        "dataset", "people", subjects=1, expressions=["anger"], landmarks=True
    )
    runtime = fexframe.Runtime(1)
    fexframe.match(dataset, tmp_path / "match", matcher=COMMON_SETTINGS["matcher"], runtime=runtime)
    fexframe.inspect_scans(dataset, tmp_path / "inspect", runtime=runtime)
    for name in ("match", "inspect"):
        page = (tmp_path / name / "report.html").read_text()
        assert page.index(PARTICIPANT_NOTE[:35]) < page.index("<h2") < page.index("<img")
