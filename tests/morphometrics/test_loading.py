import numpy as np
import pytest

import fexframe
from fexframe.geometry import Similarity, build_rotation_matrix, lengths
from fexframe.morphometrics import fit_skull_transform


def test_load_matches_removes_pose_and_unit_but_not_size(writer):
    smile = writer.build_smile()
    writer.add_scan("ann_neutral", group="palsy")
    writer.add_scan("ann_smile", smile, scale=0.001, group="palsy")
    writer.add_scan("child_neutral", 0.6 * writer.template.vertices, scale=0.1, unit="cm")
    writer.add_scan("dan_smile", smile)
    writer.add_scan("eve_neutral", status="failed", reason="no face")
    matches = fexframe.load_matches(writer.finish())
    assert matches.ids.tolist() == ["ann_neutral", "ann_smile", "child_neutral", "dan_smile"]
    assert matches.tags["group"].tolist() == ["palsy", "palsy", "", ""]
    assert matches.neutral_indices.tolist() == [0, 0, 2, -1]
    assert matches.failures == {"eve_neutral": "no face"}
    np.testing.assert_allclose(matches.vertices[:2], [writer.template.vertices, smile], atol=0.01)
    assert np.ptp(matches.vertices[2, :, 0]) == pytest.approx(0.6 * 151)
    assert np.isnan(matches.compute_displacements()[3]).all()
    mirrored_vertices = matches.vertices[0, matches.mirror_indices] * (-1, 1, 1)
    np.testing.assert_allclose(mirrored_vertices, matches.vertices[0], atol=1e-3)


def test_load_matches_agrees_for_raw_scans_and_match_directory(tmp_path):
    dataset = fexframe.create("dataset", "people", subjects=1, expressions=["fear"], landmarks=True)
    options = {"runtime": fexframe.Runtime(1), "matcher": {"use": "tps", "max_controls": 100}}
    fexframe.match(dataset, tmp_path, **options)
    raw_matches, stored_matches = (
        fexframe.load_matches(dataset, **options),
        fexframe.load_matches(tmp_path),
    )
    np.testing.assert_allclose(raw_matches.vertices, stored_matches.vertices, atol=1e-6)
    np.testing.assert_array_equal(raw_matches.valid, stored_matches.valid)


@pytest.mark.parametrize("moving_part", ["jaw", "forehead"])
def test_fit_skull_transform_ignores_large_moving_region(moving_part):
    template = fexframe.load_template()
    vertices, heights = template.vertices.copy(), template.vertices[:, 1]
    if moving_part == "jaw":
        vertices[heights < -50] = Similarity(build_rotation_matrix(pitch=12))(
            vertices[heights < -50]
        )
    else:
        vertices[:, 1] += 6 * np.clip(heights / 15, 0, 1)
    posed_vertices = Similarity(build_rotation_matrix(70, 20, 130), np.full(3, 90))(vertices)
    transform = fit_skull_transform(
        posed_vertices, template.vertices, np.isfinite(heights), template
    )
    assert lengths(transform(posed_vertices) - vertices).max() < 0.02


def test_aligned_export_equals_load_matches(writer, tmp_path, run_cli, read_rows):
    writer.add_scan("ann_neutral", scale=0.001)
    writer.add_scan("ann_smile", writer.build_smile(), scale=0.001)
    out = tmp_path / "aligned.csv"
    assert run_cli("export", writer.finish(), "-o", out, "--shapes", "--aligned")[0] == 0
    row = read_rows(out)[1]
    assert (row["id"], row["unit"], row["scan_unit"]) == ("ann_smile", "mm", "m")
    expected = fexframe.load_matches(writer.directory).vertices[1].ravel()
    np.testing.assert_allclose(
        np.array([*row.values()][-expected.size :], float), expected, atol=1e-8
    )
