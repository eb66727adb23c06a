"""Writes the anchors of iBUG's and Farkas's points on the built-in template.

    python tools/locate_template_points.py MATCHES=LANDMARKS.csv ...

iBUG's points are fitted to matches whose landmark table has `ibug_1` to `ibug_68`. Include open
mouths and closed eyes, which separate the lips and the lids. Farkas's points are geometric.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

import fexframe
from fexframe.geometry import lengths, nearest_anchors
from fexframe.io import encode_table
from fexframe.io.landmark_formats import parse_landmark_file
from fexframe.morphometrics import build_atlas
from fexframe.morphometrics.correspondence import MIRROR_SIGNS
from fexframe.morphometrics.point_sets import ANCHOR_TABLE_PATH

# Each number on the subject's right or on the midline, and the number of its reflection.
IBUG_MIRROR_NUMBERS = {
    **{number: 18 - number for number in range(1, 10)},
    **{number: 45 - number for number in range(18, 23)},
    **{number: number for number in (28, 29, 30, 31, 34, 52, 58, 63, 67)},
    **{32: 36, 33: 35, 37: 46, 38: 45, 39: 44, 40: 43, 41: 48, 42: 47},
    **{49: 55, 50: 54, 51: 53, 59: 57, 60: 56, 61: 65, 62: 64, 68: 66},
}
GRID_STEP_COUNT = 10
SEARCH_RADIUS_MM = 12
TEMPLATE = fexframe.load_template()
MIRROR_INDICES = build_atlas(TEMPLATE).mirror_indices


def fit_ibug_anchors(shapes, expected_points):
    """Return the symmetric anchors with the least mean error over the (scans, n, 3) `shapes`."""
    steps = itertools.product(range(GRID_STEP_COUNT + 1), repeat=3)
    grid = np.array([step for step in steps if sum(step) == GRID_STEP_COUNT]) / GRID_STEP_COUNT
    anchors = {}
    for number, mirror_number in IBUG_MIRROR_NUMBERS.items():
        targets = expected_points[:, number - 1, None]
        triangles = TEMPLATE.triangles
        is_near = lengths(shapes - targets).mean(0) < SEARCH_RADIUS_MM
        triangles = triangles[is_near[triangles].any(1)]
        errors = sum(
            lengths(grid @ shapes[:, corners] - expected_points[:, index - 1, None, None]).mean(0)
            for corners, index in ((triangles, number), (MIRROR_INDICES[triangles], mirror_number))
        )
        if number == mirror_number:
            errors[np.abs(grid @ TEMPLATE.vertices[triangles])[..., 0] > 1e-6] = np.inf
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        anchors[mirror_number] = MIRROR_INDICES[triangles[row]], grid[column]
        anchors[number] = triangles[row], grid[column]
        print(f"ibug_{number}: {errors.min() / 2:.2f} mm")
    return {f"ibug_{number}": anchors[number] for number in sorted(anchors)}


def locate_farkas_points():
    """Return points on the midline and the left: Farkas's, and those for the dental show."""
    vertices, landmarks = TEMPLATE.vertices, TEMPLATE.face.landmarks
    features = {name: vertices[index] for name, index in TEMPLATE.feature_points.items()}
    midline = vertices[np.abs(vertices[:, 0]) < 1e-6]

    def select_extreme(low_y, high_y, direction):
        candidates = midline[(midline[:, 1] > low_y) & (midline[:, 1] < high_y)]
        return candidates[(candidates @ direction).argmax()]

    nasion_y, lip_y = landmarks["nose_bridge"][1], landmarks["lower_lip_bottom"][1]
    pogonion, menton = select_extreme(lip_y - 30, lip_y - 16, [0, 0, 1]), features["2.1"]
    # The cheek arch is level with the lower rim of the orbit. Hair often covers its rear part.
    arch = vertices[(np.abs(vertices[:, 1] + 14) < 5) & (vertices[:, 2] > -28)]
    return {
        "g": select_extreme(nasion_y + 5, nasion_y + 22, [0, 0, 1]),
        "c": 0.55 * landmarks["nose_base"] + 0.45 * landmarks["nose_tip"] + [0, -2, 2],
        "sts": features["2.2"],
        "sti": features["2.3"],
        "sl": select_extreme(pogonion[1], lip_y, [0, 0, -1]),
        "pg": pogonion,
        "gn": (pogonion + menton) / 2,
        "me": menton,
        "left_ac": landmarks["left_nose_wing"] + [1, -1, -6],
        "left_sbal": features["9.5"] + [0, -1.5, -1.5],
        "left_cph": features["8.10"],
        "left_upper_lip_edge": features["2.6"],
        "left_lower_lip_edge": features["2.8"],
        "left_zy": arch[arch[:, 0].argmax()],
        "left_go": features["2.13"],
    }


def main(arguments):
    shapes, expected_points = [], []
    for argument in arguments:
        directory, table = argument.split("=")
        faces = parse_landmark_file(Path(table))
        for record in fexframe.load_matches(directory).records:
            points = dict(faces[record.id])
            shapes.append(record.scan.mesh().vertices)
            expected_points.append([points[f"ibug_{number}"] for number in range(1, 69)])
    anchors = fit_ibug_anchors(np.array(shapes), np.array(expected_points))
    points = locate_farkas_points()
    for name, point in points.items():
        candidates = {name: point}
        if name.startswith("left_"):
            candidates[name.replace("left_", "right_")] = point * MIRROR_SIGNS
        point_anchors = nearest_anchors(np.array([*candidates.values()]), TEMPLATE.face.mesh)
        anchors |= zip(
            candidates, zip(point_anchors.corners, point_anchors.weights, strict=True), strict=True
        )
    header = ["name", *(f"{field}{index}" for field in ("vertex", "weight") for index in (1, 2, 3))]
    rows = (
        [name, *corners.tolist(), *(weights.round(6) + 0).tolist()]
        for name, (corners, weights) in anchors.items()
    )
    ANCHOR_TABLE_PATH.write_bytes(encode_table(header, rows).replace(b"\r", b""))


if __name__ == "__main__":
    main(sys.argv[1:])
