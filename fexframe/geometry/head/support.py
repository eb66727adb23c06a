"""The visible vertices of a template, and the minimum support of a valid match."""

import numpy as np

from fexframe.data import Array, Template
from fexframe.errors import ScanError
from fexframe.geometry.deformation import get_template_areas
from fexframe.geometry.surface import lengths

OFF_SURFACE_REASON = "the scan's surface is not where its landmarks put the face"

_FACE_RADIUS_MM = 80.0
_MIN_SUPPORTED_FRACTION = 0.1


def get_visible_vertex_mask(template: Template) -> Array:
    """Return an (n,) mask of `template` that is False on the inner lips."""
    visible_mask = np.ones(len(template.vertices), bool)
    visible_mask[template.regions.get("inner_lips", [])] = False
    return visible_mask


def require_support(template: Template, supported: Array) -> None:
    """Raise `ScanError` if the (n,) mask `supported` covers at most 10% of the face of `template`.

    Only the area around the nose counts, because a face scan omits the scalp, ears and neck.
    """
    face_mask = lengths(template.vertices - template.face.landmarks["nose_tip"]) < _FACE_RADIUS_MM
    areas = get_template_areas(template)
    if areas @ (face_mask & supported) <= _MIN_SUPPORTED_FRACTION * (areas @ face_mask):
        raise ScanError(OFF_SURFACE_REASON)
