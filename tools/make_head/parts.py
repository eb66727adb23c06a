"""Labels the generated head with landmarks, regions and MPEG-4 feature points."""

import numpy as np

from fexframe.data import LANDMARKS, Array, Face, Template
from fexframe.geometry.surface import lengths
from tools.make_head.measurements import MIDLINE_POINTS, NOSE_WING
from tools.make_head.topology import ARC_VERTEX_COUNT, HeadTopology, generate_topology

_ARC_MIDPOINT = ARC_VERTEX_COUNT // 2
_INNER_LIP_LOOP, _LIP_CONTACT_LOOP, _VERMILION_LOOP = 0, 1, 3
_LID_MARGIN_LOOP, _LID_CREASE_LOOP = 0, 2

_LEFT_LANDMARK_POINTS = {
    "eye_outer": "3.7",
    "eye_top": "3.1",
    "eye_inner": "3.11",
    "eye_bottom": "3.3",
    "nose_wing": "9.1",
    "mouth_corner": "2.4",
}
_CENTRAL_POINTS = {
    "2.1": (0, -112, 13),
    "2.10": (0, -99, 23),
    "9.3": MIDLINE_POINTS["nose_tip"],
    "9.12": (0, -12, 30),
    "9.15": MIDLINE_POINTS["nose_base"],
    "11.1": (0, 66, 8),
}
_PAIRED_POINTS = {
    ("2.11", "2.12"): (19, -107, 12),
    ("2.13", "2.14"): (56, -88, -38),
    ("4.1", "4.2"): (14, 19, 20),
    ("4.3", "4.4"): (34, 23, 16),
    ("4.5", "4.6"): (52, 17, 3),
    ("5.1", "5.2"): (49, -54, 2),
    ("5.3", "5.4"): (46, -24, 6),
    ("9.1", "9.2"): NOSE_WING,
    ("9.5", "9.4"): (12, -43, 23),
    ("9.7", "9.6"): (6, 3, 15),
    ("9.13", "9.14"): (10, -16, 19),
    ("11.3", "11.2"): (45, 59, -7),
}


def generate_head() -> Template:
    """Return the template with the built-in topology and the initial shape."""
    topology = generate_topology()
    points = _find_feature_points(topology)
    indices = {name: _find_vertex(topology, point) for name, point in MIDLINE_POINTS.items()}
    indices |= {"upper_lip_top": points["8.1"], "lower_lip_bottom": points["8.2"]}
    for name, point in _LEFT_LANDMARK_POINTS.items():
        indices[f"left_{name}"] = points[point]
        indices[f"right_{name}"] = topology.mirror_indices[points[point]]
    landmarks = {name: topology.mesh.vertices[indices[name]] for name in LANDMARKS}
    return Template(Face(topology.mesh, landmarks), _build_regions(topology), points)


def _find_vertex(topology: HeadTopology, point: tuple[float, float, float]) -> int:
    """Return the nearest vertex to `point`; it is on the midline only if `point` is."""
    vertices = topology.mesh.vertices
    penalties = 100 * ((vertices[:, 0] == 0) != (point[0] == 0))
    return int((lengths(vertices - point) + penalties).argmin())


def _find_feature_points(topology: HeadTopology) -> dict[str, int]:
    margin, crease = topology.eye_loops[[_LID_MARGIN_LOOP, _LID_CREASE_LOOP]]
    contact, vermilion = topology.mouth_loops[[_LIP_CONTACT_LOOP, _VERMILION_LOOP]]
    indices = {name: _find_vertex(topology, point) for name, point in _CENTRAL_POINTS.items()}
    indices |= {"2.2": contact[0, 0], "2.3": contact[1, 0]}
    indices |= {"8.1": vermilion[0, 0], "8.2": vermilion[1, 0]}
    left_indices = {pair: _find_vertex(topology, point) for pair, point in _PAIRED_POINTS.items()}
    left_indices |= {
        ("2.4", "2.5"): contact[0, -1],
        ("2.6", "2.7"): contact[0, _ARC_MIDPOINT],
        ("2.8", "2.9"): contact[1, _ARC_MIDPOINT],
        ("3.1", "3.2"): margin[0, _ARC_MIDPOINT],
        ("3.3", "3.4"): margin[1, _ARC_MIDPOINT],
        ("3.7", "3.12"): margin[0, -1],
        ("3.11", "3.8"): margin[0, 0],
        ("3.9", "3.10"): crease[1, _ARC_MIDPOINT],
        ("3.13", "3.14"): crease[0, _ARC_MIDPOINT],
        ("8.3", "8.4"): vermilion[0, -1],
        ("8.5", "8.6"): vermilion[0, _ARC_MIDPOINT],
        ("8.7", "8.8"): vermilion[1, _ARC_MIDPOINT],
        ("8.10", "8.9"): vermilion[0, 2],
    }
    for (left_name, right_name), index in left_indices.items():
        indices |= {left_name: index, right_name: topology.mirror_indices[index]}
    return {name: int(indices[name]) for name in sorted(indices)}


def _build_regions(topology: HeadTopology) -> dict[str, Array]:
    vertices, mirror_indices = topology.mesh.vertices, topology.mirror_indices

    def add_reflection(left_indices: Array) -> Array:
        return np.union1d(left_indices, mirror_indices[left_indices])

    def select_sphere(centre: tuple[float, float, float], radius_mm: float) -> Array:
        return np.flatnonzero(lengths(vertices - centre) < radius_mm)

    lips = topology.mouth_loops[: _VERMILION_LOOP + 1]
    lids = topology.eye_loops[: _LID_CREASE_LOOP + 1]
    left_temple = np.setdiff1d(select_sphere((60, 0, -11), 12), lids)
    cranium = {
        "cranium_nasion": select_sphere((0, 6, 18), 10),
        "cranium_left": left_temple,
        "cranium_right": mirror_indices[left_temple],
        "cranium_subnasal": select_sphere(MIDLINE_POINTS["nose_base"], 6),
    }
    regions = cranium | {
        "cranium": np.concatenate(list(cranium.values())),
        "upper_lip": add_reflection(lips[:, 0, :-1]),
        "lower_lip": add_reflection(lips[:, 1, :-1]),
        "inner_lips": add_reflection(lips[_INNER_LIP_LOOP]),
        "lips": add_reflection(lips),
        "left_upper_lid": lids[:, 0, 1:-1],
        "left_lower_lid": lids[:, 1, 1:-1],
        "right_upper_lid": mirror_indices[lids[:, 0, 1:-1]],
        "right_lower_lid": mirror_indices[lids[:, 1, 1:-1]],
        "lids": add_reflection(lids),
    }
    return {name: np.unique(indices) for name, indices in regions.items()}
