import attrs
import numpy as np

import fexframe
from fexframe.io.meshes import ScanFile
from fexframe.matching import MatchPlan, ScanFailure, build_match_sections
from fexframe.matching.thumbnail import render_match_image
from fexframe.report import ImageGrid


def find_upper_edge_rows(match):
    red, green, _ = render_match_image(match)[:, :320].astype(int).transpose(2, 0, 1)
    return np.nonzero(green > red + 100)[0]


def test_match_image_shows_lip_edge_at_two_pixels_per_mm(true_matches):
    neutral = true_matches[0, "neutral"]
    vertices = neutral.vertices.copy()
    vertices[neutral.template.regions["upper_lip"], 1] -= 6
    rows, moved_rows = map(
        find_upper_edge_rows, (neutral, attrs.evolve(neutral, vertices=vertices))
    )
    assert np.median(moved_rows[moved_rows > 200]) - np.median(rows[rows > 200]) >= 12


def test_match_sections_show_readable_failed_scans(tmp_path):
    fexframe.write_mesh(tmp_path / "flat.ply", fexframe.Mesh(100 * np.eye(3), [[0, 1, 2]]))
    (tmp_path / "invalid.ply").write_text("not a mesh")
    records = [
        fexframe.Record(name, ScanFile(tmp_path / f"{name}.ply"), name)
        for name in ("flat", "invalid", "missing")
    ]
    failures = [ScanFailure("no face", record) for record in records]

    def list_captions(show_participants):
        (section,) = build_match_sections(
            MatchPlan(records), failures, fexframe.Runtime(1), show_participants=show_participants
        )
        grids = [block for block in section.blocks if isinstance(block, ImageGrid)]
        return [image.caption for grid in grids for image in grid.images]

    assert list_captions(True) == ["flat: failed: no face"]
    assert list_captions(False) == []
