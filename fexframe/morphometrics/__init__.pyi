from .aligned_quantities import iterate_quantities
from .alignment import fit_head_frame, fit_skull_transform
from .atlas import REGION_NAMES, Atlas, build_atlas
from .display_surface import DisplaySurface
from .loading import AlignedMatches, load_aligned_matches
from .quantities import SIDES, MeasuredFace, Quantity, VertexMap
from .vertex_maps import ColourScale, encode_map_ply, render_vertex_map

__all__ = [
    "REGION_NAMES",
    "SIDES",
    "AlignedMatches",
    "Atlas",
    "ColourScale",
    "DisplaySurface",
    "MeasuredFace",
    "Quantity",
    "VertexMap",
    "build_atlas",
    "encode_map_ply",
    "fit_head_frame",
    "fit_skull_transform",
    "iterate_quantities",
    "load_aligned_matches",
    "render_vertex_map",
]
