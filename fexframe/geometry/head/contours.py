"""The contours of a template's eye and mouth apertures, traced between its feature points."""

import functools

import attrs

from fexframe.data import Array, Template
from fexframe.errors import FexframeError
from fexframe.geometry.geodesics import Geodesics

# Right corner, upper midpoint, lower midpoint, left corner; left and right are the subject's.
_APERTURE_FEATURE_POINTS = {
    "left_eye": ("3.11", "3.1", "3.3", "3.7"),
    "right_eye": ("3.12", "3.2", "3.4", "3.8"),
    "mouth": ("2.5", "2.2", "2.3", "2.4"),
}
_RIG_FEATURE_POINTS = ("2.1", "8.1", "8.2", "8.3", "8.4", "9.15")
_DISCONNECTED_MM = 1e9


@attrs.frozen(eq=False)
class ApertureContour:
    """Two chains of vertices from the right corner to the left, and the middle vertex of each."""

    upper: Array
    lower: Array
    top: int
    bottom: int

    @property
    def loop(self) -> list[int]:
        """The closed contour, anticlockwise in a frontal view."""
        return [*self.lower[:-1], *self.upper[:0:-1]]


@attrs.frozen(eq=False)
class FaceContours:
    """The aperture contours of a template. `eyes` holds the left contour, then the right."""

    eyes: tuple[ApertureContour, ApertureContour]
    mouth: ApertureContour
    geodesics: Geodesics


@functools.lru_cache(maxsize=4)
def trace_apertures(template: Template) -> dict[str, ApertureContour]:
    """The contours `left_eye`, `right_eye` and `mouth`, except those outside `template`."""
    contours, geodesics = {}, _build_geodesics(template)
    for name, point_ids in _APERTURE_FEATURE_POINTS.items():
        if template.feature_points.keys() >= set(point_ids):
            start, top, bottom, end = (template.feature_points[key] for key in point_ids)
            if geodesics.compute_distances([start])[[top, bottom, end]].max() < _DISCONNECTED_MM:
                upper, lower = (
                    geodesics.find_path([start, middle, end]) for middle in (top, bottom)
                )
                contours[name] = ApertureContour(upper, lower, top, bottom)
    return contours


@functools.lru_cache(maxsize=4)
def trace_face_contours(template: Template) -> FaceContours:
    """All three contours of `template`. Raises `FexframeError` if it lacks part of the face."""
    requirement = "to be animated, a template must cover the eyes, nose, mouth and chin"
    for point_ids in (*_APERTURE_FEATURE_POINTS.values(), _RIG_FEATURE_POINTS):
        if missing_ids := [key for key in point_ids if key not in template.feature_points]:
            raise FexframeError(
                f"{requirement}; this one has no MPEG-4 feature point {missing_ids[0]}"
            )
    contours = trace_apertures(template)
    if missing_names := sorted(_APERTURE_FEATURE_POINTS.keys() - contours.keys()):
        raise FexframeError(f"{requirement}; no edges join the contour of its {missing_names[0]}")
    eyes = contours["left_eye"], contours["right_eye"]
    return FaceContours(eyes, contours["mouth"], _build_geodesics(template))


@functools.lru_cache(maxsize=4)
def _build_geodesics(template: Template) -> Geodesics:
    return Geodesics(template.face.mesh)
