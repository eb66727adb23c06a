"""Writes the point lists of 3D Slicer and SlicerMorph."""

import csv
import io
import json
from collections.abc import Collection

import numpy as np

from fexframe.data import Landmarks
from fexframe.io.files import encode_content

SLICER_SUFFIXES = (".mrk.json", ".fcsv")

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_FCSV_HEADER = (
    "# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)


def encode_markups(points: Landmarks, interpolated_names: Collection[str], suffix: str) -> bytes:
    """Return `points` in the format of `suffix`, as LPS, which is how Slicer reads a mesh file.

    Each of `interpolated_names` gets the description "interpolated". A NaN point is unplaced.
    """
    control_points = [
        {
            "id": str(number),
            "label": name,
            "description": "interpolated" * (name in interpolated_names),
            "position": np.nan_to_num(point).tolist(),
            "positionStatus": "defined" if np.isfinite(point).all() else "undefined",
        }
        for number, (name, point) in enumerate(points.items(), 1)
    ]
    if suffix == ".mrk.json":
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": control_points}
        return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1).encode()
    buffer = io.StringIO()
    for item in control_points:
        flags = 0, 0, 0, 1, 1, 1, 0  # orientation, visible, selected, locked
        status = 2 if item["positionStatus"] == "defined" else 0
        row = (
            item["id"],
            *item["position"],
            *flags,
            item["label"],
            item["description"],
            "",
            status,
            0,
        )
        csv.writer(buffer, lineterminator="\n").writerow(row)
    return encode_content(_FCSV_HEADER + buffer.getvalue())
