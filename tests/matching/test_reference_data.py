"""Accuracy on real scans, and on semi-synthetic ones with ground truth."""

import json
import subprocess
import sys

import numpy as np

import fexframe
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.surface import lengths


def run_tool(shared, name, *arguments):
    command = [sys.executable, "-B", shared / "tools" / name, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_match_registers_real_scans_automatically(shared, tmp_path):
    results = fexframe.match(shared / "data/real", tmp_path)
    assert [result.status for result in results] == ["ok"] * 3
    for result in results:
        scan, points = result.record.scan.mesh(), fexframe.read_mesh(result.path).vertices
        mm_per_unit = 1000 if np.ptp(points) < 1 else 1
        distances = lengths(nearest_anchors(points, scan).on(scan.vertices) - points)
        assert np.median(distances) * mm_per_unit <= 0.3


def test_match_meets_error_limits_on_expressions(shared, tmp_path):
    scans, output_directory = tmp_path / "scans", tmp_path / "matched"
    run_tool(shared, "make_scans.py", scans, "--skip", 50, "--subjects", 2)
    results = fexframe.match(scans, output_directory, template=shared / "data/template/face.obj")
    assert {result.status for result in results} == {"ok"}
    metrics = json.loads(run_tool(shared, "score_matches.py", scans, output_directory))
    limits = {"mean_mm": 0.15, "moving_mm": 0.2, "lips_mm": 0.75, "worst_scan_mm": 0.4}
    assert all(metrics[f"expression_{name}"] <= limit for name, limit in limits.items()), metrics
    assert min(metrics["coverage"], metrics["lips_coverage"]) >= 0.9
    assert metrics["folded"] <= 0.002
    assert metrics["surface_mm"] <= 0.2
