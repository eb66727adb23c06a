from .contacts import compute_mean_gap, get_apertures, interpolate_curve, resolve_contacts
from .crops import crop_aligned_to_eyes
from .lip_line import detect_lip_line
from .local_contrast import compute_local_correlation, normalise_local_contrast, warp_image_by_mesh
from .occlusion import find_hair_vertices, find_occluded_vertices
from .portraits import EYE_CORNERS, PORTRAIT_SIZE, compute_eye_centres
from .radial_depth import AzimuthalGrid, RadialDepthMap

__all__ = [
    "EYE_CORNERS",
    "PORTRAIT_SIZE",
    "AzimuthalGrid",
    "RadialDepthMap",
    "compute_eye_centres",
    "compute_local_correlation",
    "compute_mean_gap",
    "crop_aligned_to_eyes",
    "detect_lip_line",
    "find_hair_vertices",
    "find_occluded_vertices",
    "get_apertures",
    "interpolate_curve",
    "normalise_local_contrast",
    "resolve_contacts",
    "warp_image_by_mesh",
]
