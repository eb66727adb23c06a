"""The error of each match against the ground truth of a generated set, in millimetres."""

from collections.abc import Mapping
from pathlib import Path

import attrs
import numpy as np
from matching_damage import MIRRORED, WRONG_NEUTRAL

from fexframe.data import Array, Mesh, Template
from fexframe.geometry import compute_vertex_areas, lengths, nearest_anchors, transfer_landmarks
from fexframe.matching import Match

MAX_MEAN_ERROR_MM, MAX_REGION_ERROR_MM = 2.0, 3.0
_MAX_CLOSED_LID_DISTANCE_MM = 3.0
_SIDES = ("left", "right")
_LID_REGIONS = tuple(f"{side}_{edge}_lid" for side in _SIDES for edge in ("upper", "lower"))


@attrs.frozen
class MatchError:
    """The mean error of the face, of the lips and of the worst lid; 0 where it is unknown."""

    mean_mm: float = 0.0
    lips_mm: float = 0.0
    lids_mm: float = 0.0

    @property
    def is_excessive(self) -> bool:
        region_error = max(self.lips_mm, self.lids_mm)
        return self.mean_mm > MAX_MEAN_ERROR_MM or region_error > MAX_REGION_ERROR_MM


@attrs.frozen
class GroundTruth:
    """The true surfaces of the set in `directory`. `rig` holds the first rig's triangles."""

    directory: Path
    rig: Mapping[str, Array]
    template: Template

    def load_arrays(self, scan_id: str) -> dict[str, Array]:
        with np.load(self.directory / "truth" / f"{scan_id}.npz") as arrays:
            return dict(arrays)

    def measure_error(self, match: Match, neutral: Match) -> MatchError:
        """Return the errors of `match`, against the true positions of the points of `neutral`."""
        tags = match.record.tags
        if tags.get("damage") in (MIRRORED, WRONG_NEUTRAL):
            return MatchError(mean_mm=np.inf)
        truth = self.load_arrays(tags.get("original", match.record.id))
        if "spots" in truth:
            neutral_mesh = Mesh(neutral.scan_vertices, self.template.triangles)
            marker_points = nearest_anchors(truth["spots_on_neutral"], neutral_mesh).on(
                match.scan_vertices
            )
            return MatchError(float(lengths(marker_points - truth["spots"]).mean()))
        neutral_truth = self.load_arrays(neutral.record.id)
        skin_mask = self.rig["part"] < 2
        triangles = truth.get("triangles", self.rig["triangles"][skin_mask])
        anchors = nearest_anchors(neutral.scan_vertices, Mesh(neutral_truth["vertices"], triangles))
        if "inner" in truth:
            inner_mask = truth["inner"][anchors.corners].all(1)
        else:
            inner_mask = (self.rig["part"][skin_mask] == 0)[anchors.triangle]
        visible_mask = (truth["seen"] & neutral_truth["seen"])[anchors.corners].all(1)
        areas = compute_vertex_areas(neutral.scan_vertices, self.template.triangles)
        weights = areas * (inner_mask & visible_mask & neutral.supported)
        errors = lengths(match.scan_vertices - anchors.on(truth["vertices"]))

        def compute_mean(indices: Array | slice) -> float:
            return float(errors[indices] @ weights[indices] / max(weights[indices].sum(), 1e-9))

        regions = self.template.regions
        return MatchError(
            compute_mean(slice(None)),
            compute_mean(regions["lips"]),
            max(compute_mean(regions[name]) for name in _LID_REGIONS),
        )

    def compare_eye_states(self, scan_id: str, vertices: Array) -> list[bool]:
        """Return, for each eye, whether its state in the scan-frame `vertices` is the true one."""
        truth, actual_states = (
            self.load_arrays(scan_id),
            _detect_closed_eyes(transfer_landmarks(self.template, vertices)),
        )
        if "landmarks" in truth:
            expected_states = _detect_closed_eyes(
                dict(zip(truth["landmark_names"], truth["landmarks"], strict=True))
            )
        else:
            expected_states = np.full(2, scan_id.endswith("eyes_shut"))
        return list(actual_states == expected_states)


def _detect_closed_eyes(points: Mapping[str, Array]) -> Array:
    lid_offsets = [points[f"{side}_eye_top"] - points[f"{side}_eye_bottom"] for side in _SIDES]
    return np.asarray(lengths(np.array(lid_offsets)) < _MAX_CLOSED_LID_DISTANCE_MM)
