"""A data term that moves the edges of closed lips and eyelids onto their contact line."""

import numpy as np

from fexframe.data import Array, Face, Registered
from fexframe.imaging import (
    RadialDepthMap,
    compute_mean_gap,
    detect_lip_line,
    get_apertures,
    interpolate_curve,
)
from fexframe_plugins.matchers.flow.registration import DataTerm

# The largest gaps that count as closed: between the mesh's lips, and between the lid landmarks.
_MAX_LIP_GAP_MM, _MAX_LID_GAP_MM = 2.5, 2.5
_MIN_LID_WEIGHT = 30.0
# The neutral's lid edge is not exactly on the margin, so tracked lids may have this gap.
_MAX_TRACKED_LID_GAP_MM = 1.2
# Lid folds resemble the contact line, so its search radius is small and its smoothness high.
_LID_SEARCH_RADIUS_MM, _LID_LINE_SMOOTHNESS = 2.5, 0.6
# On a first match, the offset of each lip's edge from the line, as a margin for its error.
_EDGE_OFFSET_MM = 0.3
# The fraction of its overlap that an inverted lip, thinner than on the neutral scan, keeps.
_RETAINED_OVERLAP = 0.8


def is_eye_shut(face: Face, eye: str) -> bool:
    """Return whether `eye`, "left_eye" or "right_eye", is closed in the landmarks of `face`."""
    top, bottom = face.landmarks[f"{eye}_top"], face.landmarks[f"{eye}_bottom"]
    return bool(top[1] - bottom[1] < _MAX_LID_GAP_MM)


class ContactLines:
    """The contact lines of closed lips and eyelids on the `target` scan."""

    def __init__(self, source: Registered, target: Face, depth_map: RadialDepthMap) -> None:
        self._is_first_match, self._depth_map = source.is_template, depth_map
        self._apertures = {
            name: aperture
            for name, aperture in get_apertures(source.template).items()
            if name == "mouth" or is_eye_shut(target, name)
        }
        self._lid_lines: dict[str, Array] = {}

    def build_term(self, vertices: Array, weight: float) -> DataTerm:
        """Return vertical targets with `weight` per edge vertex; closed lids have a minimum."""
        targets, weights = vertices.copy(), np.zeros((len(vertices), 3, 3))
        for name, aperture in self._apertures.items():
            is_mouth = name == "mouth"
            if is_mouth and not weight:
                continue
            edges = aperture.sample_edges(vertices)[:, 1:-1]
            if not is_mouth:
                line = self._get_lid_line(name, edges, weight > 0)
            elif compute_mean_gap(edges) < _MAX_LIP_GAP_MM:
                line = detect_lip_line(self._depth_map, edges.mean(0))
            else:
                continue
            for chain, sign in zip(aperture.chains, (1, -1), strict=True):
                indices = chain[
                    (vertices[chain, 0] > line[0, 0]) & (vertices[chain, 0] < line[-1, 0])
                ]
                x = vertices[indices, 0]
                aperture_heights = np.interp(x, edges[0, :, 0], edges[0, :, 1] - edges[1, :, 1])
                overlaps = _RETAINED_OVERLAP * np.minimum(aperture_heights, 0) / 2
                offsets = is_mouth * np.where(self._is_first_match, _EDGE_OFFSET_MM, overlaps)
                if not (is_mouth or weight) and sign > 0:
                    offsets = aperture_heights.clip(0, _MAX_TRACKED_LID_GAP_MM)
                targets[indices, 1] = interpolate_curve(line, x)[:, 1] + sign * offsets
                weights[indices, 1, 1] = weight if is_mouth else max(weight, _MIN_LID_WEIGHT)
        return DataTerm.from_targets(targets, weights)

    def _get_lid_line(self, name: str, edges: Array, can_detect: bool) -> Array:
        if not (self._is_first_match and can_detect):
            return np.asarray(edges[1])  # the lower lid moves least, so its error is lowest
        # Detected once, so that it cannot drift away from the landmarks.
        if name not in self._lid_lines:
            self._lid_lines[name] = detect_lip_line(
                self._depth_map, edges.mean(0), _LID_SEARCH_RADIUS_MM, _LID_LINE_SMOOTHNESS
            )
        return self._lid_lines[name]
