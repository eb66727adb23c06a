"""Contact constraints for lips and eyelids, shared by the matchers.

Each aperture has a contact line y(x) in the upright frame. Its upper side stays above that line
and its lower side below. A vertex that penetrates is hidden in the scan, so it is moved onto the
line and inwards by its penetration depth, which preserves the lip's arc length.
"""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Registered, Template
from fexframe.geometry.head.contours import trace_apertures
from fexframe.imaging.lip_line import detect_lip_line
from fexframe.imaging.radial_depth import AzimuthalGrid, RadialDepthMap

_SIDE_REGIONS = {
    "mouth": ("upper_lip", "lower_lip"),
    "left_eye": ("left_upper_lid", "left_lower_lid"),
    "right_eye": ("right_upper_lid", "right_lower_lid"),
}
_SAMPLE_FRACTIONS = np.linspace(0, 1, 33)
_CLOSED_GAP_MM = 1.5
_LIP_LINE_TOLERANCE_MM = 0.6
_LIP_SHIFT_SIGMA_MM = 5.0
_HIDDEN_PENETRATION_MM = 0.3
_DEPTH_GRID = AzimuthalGrid(576)


@attrs.frozen(eq=False)
class Aperture:
    """The mouth or an eye of a template.

    Attributes:
        chains: The vertex indices along the upper and the lower edge.
        indices: (k,) the vertices of both lips or lids.
        signs: (k,) 1 on the upper side, -1 on the lower.
        tolerances: (k,) the penetration of each vertex in the template itself, in mm.
    """

    chains: tuple[Array, Array]
    indices: Array
    signs: Array
    tolerances: Array

    def sample_edges(self, vertices: Array) -> Array:
        """(2, s, 3) the upper and lower edge on `vertices`, at the same x from corner to corner."""
        corner_x = np.sort(vertices[self.chains[0][[0, -1]], 0])
        x = corner_x[0] + _SAMPLE_FRACTIONS * (corner_x[1] - corner_x[0])
        return np.array([interpolate_curve(vertices[chain], x) for chain in self.chains])

    def compute_penetration(self, vertices: Array, line: Array) -> Array:
        """Return (k,) penetration depths of `vertices` past the (s, 3) contact `line`, in mm."""
        x, y, _ = vertices[self.indices].T
        depths = self.signs * (np.interp(x, line[:, 0], line[:, 1]) - y) - self.tolerances
        return np.asarray(depths.clip(0) * ((x > line[0, 0]) & (x < line[-1, 0])))


@functools.lru_cache(maxsize=4)
def get_apertures(template: Template) -> dict[str, Aperture]:
    """The apertures `mouth`, `left_eye` and `right_eye`, except those outside `template`."""
    apertures = {}
    for name, contour in trace_apertures(template).items():
        if template.regions.keys() >= set(_SIDE_REGIONS[name]):
            upper, lower = (template.regions[region] for region in _SIDE_REGIONS[name])
            signs = np.repeat([1.0, -1.0], [len(upper), len(lower)])
            chains = contour.upper, contour.lower
            aperture = Aperture(chains, np.concatenate([upper, lower]), signs, 0 * signs)
            line = aperture.sample_edges(template.vertices).mean(0)
            tolerances = aperture.compute_penetration(template.vertices, line)
            apertures[name] = attrs.evolve(aperture, tolerances=tolerances)
    return apertures


def interpolate_curve(points: Array, x: Array) -> Array:
    """(len(x), 3) the polyline through the (n, 3) `points`, evaluated at each `x`."""
    points = points[np.argsort(points[:, 0])]
    return np.column_stack([x, *(np.interp(x, points[:, 0], points[:, axis]) for axis in (1, 2))])


def compute_mean_gap(edges: Array) -> float:
    """The mean gap in mm over the middle half of the (2, s, 3) `edges`; negative if crossed."""
    quarter = edges.shape[1] // 4
    return float((edges[0, quarter:-quarter, 1] - edges[1, quarter:-quarter, 1]).mean())


def resolve_contacts(match: Registered, depth_map: RadialDepthMap | None = None) -> Registered:
    """`match` with closed lips meeting on the scan's lip line, and no lips or lids crossed.

    Vertices displaced inwards become unsupported. `depth_map` is that of the match's scan.
    """
    vertices, supported = match.vertices.copy(), match.supported.copy()
    for name, aperture in get_apertures(match.template).items():
        edges = aperture.sample_edges(vertices)
        line = edges.mean(0)
        if name == "mouth" and compute_mean_gap(edges) < _CLOSED_GAP_MM:
            depth_map = depth_map or RadialDepthMap.from_mesh(
                vertices, match.face.mesh, _DEPTH_GRID
            )
            line[2:-2] = interpolate_curve(detect_lip_line(depth_map, line[2:-2]), line[2:-2, 0])
            _shift_lips_to_line(vertices, supported, edges, line, depth_map)
            edges = aperture.sample_edges(vertices)
            line = interpolate_curve(line, edges[0, :, 0])
            line[:, 1] = line[:, 1].clip(*np.sort(edges[..., 1], 0))
        depths = aperture.compute_penetration(vertices, line)
        x = vertices[aperture.indices, 0]
        # An edge that overlaps the opposite lip has a larger z than the contact line.
        upper, lower = (np.interp(x, line[:, 0], (edge - line)[:, 2].clip(0)) for edge in edges)
        protrusions = np.where(aperture.signs > 0, upper, lower)
        vertices[aperture.indices, 1] += aperture.signs * depths
        vertices[aperture.indices, 2] -= depths + np.minimum(protrusions, 2 * depths)
        supported[aperture.indices[depths > _HIDDEN_PENETRATION_MM]] = False
    return attrs.evolve(match, vertices=vertices, supported=supported)


def _shift_lips_to_line(
    vertices: Array, supported: Array, edges: Array, line: Array, depth_map: RadialDepthMap
) -> None:
    """Move the mouth vertically, in place, where the lip line is not between the two edges."""
    min_y, max_y = np.sort(edges[..., 1], 0)
    errors = line[:, 1] - line[:, 1].clip(
        min_y - _LIP_LINE_TOLERANCE_MM, max_y + _LIP_LINE_TOLERANCE_MM
    )
    x, y, z = vertices.T
    _, middle_y, middle_z = interpolate_curve(edges.mean(0), x).T
    squared_distances = (y - middle_y) ** 2 + (z - middle_z) ** 2 / 4
    shifts = np.interp(x, line[:, 0], errors) * np.exp(
        -squared_distances / 2 / _LIP_SHIFT_SIGMA_MM**2
    )
    vertices[:, 1] += shifts
    indices = np.flatnonzero(supported & (np.abs(shifts) > 0.05))
    surface_points = depth_map.intersect_radial_rays(vertices[indices])
    is_near = np.abs(surface_points - vertices[indices]).max(1) < 2 * np.abs(shifts[indices])
    vertices[indices[is_near]] = surface_points[is_near]
