import csv

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.geometry import Similarity, build_rotation_matrix
from fexframe.io.match_files import SUPPORT_FILE, encode_support
from fexframe.io.tables import write_table


@attrs.define
class MatchWriter:
    """Writes deformations of `template` as a match directory, each in its own pose."""

    directory: object
    template: object = attrs.Factory(fexframe.load_template)
    rows: list = attrs.Factory(list)
    masks: dict = attrs.Factory(dict)

    def deform(self, landmark, offset, vertices=None):
        """Displace `landmark` by `offset`, with a biweight falloff of radius 30 mm."""
        offsets = self.template.vertices - self.template.face.landmarks[landmark]
        weights = np.clip(1 - (offsets**2).sum(1) / 30**2, 0, 1) ** 2
        vertices = self.template.vertices if vertices is None else vertices
        return vertices + np.outer(weights, offset)

    def build_smile(self, left_mm=8, right_mm=2):
        vertices = self.deform("left_mouth_corner", (0, left_mm, 0))
        return self.deform("right_mouth_corner", (0, right_mm, 0), vertices)

    def add_scan(self, scan_id, vertices=None, valid=None, scale=1.0, **columns):
        """Add the scan SUBJECT_EXPRESSION[_SUFFIX], and return its pose."""
        rng = np.random.default_rng(len(self.rows))
        rotation = build_rotation_matrix(*rng.uniform(-180, 180, 3))
        pose = Similarity(rotation, scale * rng.normal(0, 200, 3), scale)
        vertices = self.template.vertices if vertices is None else vertices
        mesh = fexframe.Mesh(pose(vertices), self.template.triangles)
        fexframe.write_mesh(self.directory / f"{scan_id}.ply", mesh)
        subject, expression, *_ = scan_id.split("_")
        labels = {"id": scan_id, "status": "ok", "subject": subject, "expression": expression}
        self.rows.append(labels | {"data": "synthetic"} | columns)
        self.masks[f"{scan_id}.ply"] = np.ones(len(vertices), bool) if valid is None else valid
        return pose

    def finish(self):
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        rows = [list(map(row.get, header)) for row in self.rows]
        write_table(self.directory / "matches.csv", header, rows)
        fexframe.save_template(self.template, self.directory / "template.npz")
        (self.directory / SUPPORT_FILE).write_bytes(encode_support(self.masks))
        return self.directory


@pytest.fixture
def writer(tmp_path):
    return MatchWriter(tmp_path / "matches")


@pytest.fixture
def run_measure(writer, tmp_path):
    """Return a function that measures the scans of `writer` into `tmp_path / "out"`."""

    def measure_matches(**options):
        runtime = fexframe.Runtime(1, fexframe.Cache(None))
        return fexframe.measure(writer.finish(), tmp_path / "out", runtime=runtime, **options)

    return measure_matches


@pytest.fixture(scope="session")
def read_rows():
    def read_file(path):
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read_file
