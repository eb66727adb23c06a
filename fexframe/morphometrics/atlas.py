"""The facial regions, vertex areas and left-right correspondence of a template."""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.anchors import Anchors, nearest_anchors
from fexframe.geometry.frames import normalise_template
from fexframe.geometry.head.support import get_visible_vertex_mask
from fexframe.geometry.surface import compute_vertex_areas, lengths
from fexframe.io.templates import load_template
from fexframe.morphometrics.correspondence import (
    find_built_in_equivalent,
    find_mirror_anchors,
    warp_built_in_template,
)

REGION_NAMES = ("forehead", "eye", "nose", "cheek", "mouth", "chin")
MAX_TRANSFER_DISTANCE_MM = 12.0

_MIDLINE_HALF_WIDTH_MM = 0.1
_MIN_COVERAGE = 0.75


@attrs.frozen(eq=False)
class Atlas:
    """Anatomical annotations of the n vertices of a template.

    Attributes:
        areas: (n,) vertex areas on the template, in square millimetres.
        regions: (n,) masks by name: `forehead`, `eye`, `nose`, `cheek`, `mouth` and `chin`, and
            `face`, which is their union. Each also has a `left_` and a `right_` half, without the
            midline.
        skull_weights: (n,) prior weights of the skin that usually moves with the skull.
        mirror_anchors: The contralateral point of each vertex.
    """

    areas: Array
    regions: Mapping[str, Array]
    skull_weights: Array
    mirror_anchors: Anchors

    @property
    def mirror_indices(self) -> Array:
        """The (n,) index of the vertex nearest to each vertex's contralateral point."""
        anchors = self.mirror_anchors
        return np.take_along_axis(anchors.corners, anchors.weights.argmax(1)[:, None], 1)[:, 0]

    def swap_sides(self, values: Array) -> Array:
        """Return (n,) or (n, k) per-vertex `values` at each vertex's contralateral point."""
        return self.mirror_anchors.on(values.reshape(len(values), -1)).reshape(values.shape)

    def average_region(self, values: Array, region: str) -> float:
        """Return the area-weighted mean of the finite (n,) `values` in `region`.

        It is NaN if they cover less than three quarters of the region.
        """
        mask = self.regions[region]
        valid_mask = mask & np.isfinite(values)
        area = self.areas @ valid_mask
        if area <= _MIN_COVERAGE * (self.areas @ mask):
            return np.nan
        return float(self.areas[valid_mask] @ values[valid_mask] / area)


@functools.lru_cache(maxsize=4)
def build_atlas(template: Template) -> Atlas:
    """Return the atlas of `template`, which may be subdivided or a user's own."""
    x, y, z = _compute_built_in_coordinates(template).T
    regions = _label_regions(np.abs(x), y, z)
    regions = {name: mask & get_visible_vertex_mask(template) for name, mask in regions.items()}
    for name, mask in list(regions.items()):
        regions[f"left_{name}"] = mask & (x > _MIDLINE_HALF_WIDTH_MM)
        regions[f"right_{name}"] = mask & (x < -_MIDLINE_HALF_WIDTH_MM)
    areas = compute_vertex_areas(template.vertices, template.triangles)
    # The jaw moves as a second rigid body, so the lower face has a smaller total weight.
    priors = np.select([y > -60, np.isfinite(y)], [1.0, 0.3], 0.001)
    return Atlas(areas, regions, areas * priors, find_mirror_anchors(template))


def _compute_built_in_coordinates(template: Template) -> Array:
    """Return the (n, 3) point of the built-in head for each vertex; NaN beyond that head."""
    if built_in := find_built_in_equivalent(template):
        return built_in.vertices
    vertices, warped_head = normalise_template(template).vertices, warp_built_in_template(template)
    anchors = nearest_anchors(vertices, warped_head)
    is_near = lengths(anchors.on(warped_head.vertices) - vertices) < MAX_TRANSFER_DISTANCE_MM / 2
    return np.where(is_near[:, None], anchors.on(load_template().vertices), np.nan)


def _label_regions(x: Array, y: Array, z: Array) -> dict[str, Array]:
    """Return disjoint masks from built-in coordinates in mm. `x` is the unsigned offset."""
    face = (y < 50) & (y > -115 + 32 * (x / 55) ** 2) & (z > -18)
    # The first true condition selects the region.
    conditions = {
        "eye": np.hypot((x - 33) / 21, y / 13) < 1,
        "forehead": y > 8,
        "nose": (y > -44) & (x < np.interp(y, [-32, -8], [22, 12])),
        "mouth": np.hypot(x / 38, (y + 67) / 24) < 1,
        "chin": (y < -80) & (x < 36),
        "cheek": face,
    }
    labels = np.select(list(conditions.values()), list(conditions), "")
    return {**{name: face & (labels == name) for name in REGION_NAMES}, "face": face}
