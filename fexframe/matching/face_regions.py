"""The parts of a template on which match quality is measured, and their names in warnings."""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.surface import find_edges, lengths, vertex_normals
from fexframe.imaging.radial_depth import AzimuthalGrid, RadialDepthMap

QUALITY_GRID = AzimuthalGrid(384)


@attrs.frozen(eq=False)
class FaceRegions:
    """Vertex sets of one template.

    Attributes:
        front_mask: (n,) the skin from brows to chin that a frontal scanner captures.
        front_triangles: The triangles within `front_mask`; `front_edges` holds their edges.
        rigid_mask: (n,) the forehead, temples and nose, which lie close to bone or cartilage.
        names: (n,) the name of each vertex's region, such as "left cheek".
    """

    front_mask: Array
    front_triangles: Array
    front_edges: Array
    rigid_mask: Array
    names: Array

    def find_dominant_region(self, vertex_indices: Array, weights: Array) -> str:
        """Return the name of the region with the largest sum of `weights` at `vertex_indices`."""
        names, labels = np.unique(self.names[vertex_indices], return_inverse=True)
        return str(names[np.bincount(labels, weights).argmax()]) if len(names) else "face"


@functools.lru_cache(maxsize=4)
def get_face_regions(template: Template) -> FaceRegions:
    vertices, landmarks = template.vertices, template.face.landmarks
    normals = vertex_normals(vertices, template.triangles)
    depth_map = RadialDepthMap.from_mesh(vertices, template.face.mesh, QUALITY_GRID)
    visible_mask = lengths(depth_map.project_along_normals(vertices, normals) - vertices) < 0.5
    nose_distances = lengths((vertices - landmarks["nose_tip"])[:, :2])
    front_mask = visible_mask & (nose_distances < 70) & (normals[:, 2] > 0.4)
    triangles = template.triangles[front_mask[template.triangles].all(1)]

    # Millimetres from the midpoint of the outer eye corners; +x is the subject's left.
    origin = (landmarks["left_eye_outer"] + landmarks["right_eye_outer"]) / 2
    x, y, z = (vertices - origin).T
    nose_y, lip_y = (landmarks[name][1] - origin[1] for name in ("nose_base", "lower_lip_bottom"))
    side = np.where(x > 0, "left ", "right ")
    names = np.select(
        [y > 15, y < lip_y - 6, (y < nose_y) & (abs(x) < 34), abs(x) < 16, y > -14],
        ["forehead", "chin", "mouth", "nose", side + "eye"],
        side + "cheek",
    )
    is_forehead = (y > 25) & (y < 60)
    is_nose = (abs(x) < 14) & (y > nose_y + 8) & (y < 12)
    is_temple = (abs(x) > 52) & (y > -15) & (y < 60)
    rigid_mask = visible_mask & (z > -35) & (is_forehead | is_nose | is_temple)
    return FaceRegions(front_mask, triangles, find_edges(triangles)[0], rigid_mask, names)
