from .anchors import Anchors, nearest_anchors, transfer_landmarks
from .camera import Camera, render_mesh
from .closest_points import ClosestPointIndex
from .curvature import compute_principal_curvatures
from .deformation import (
    DeformationSolver,
    build_bending_matrix,
    factorise,
    get_template_areas,
    interpolate_missing_vertices,
)
from .frames import measure_face_size, millimetres_per_unit, normalise_pose
from .frontal import FRONTAL_POSE_HINT, RangeImage
from .grids import build_grid_cells, number_valid_samples, triangulate_grid
from .head.azimuthal import HEAD_CENTRE, HEAD_RADIUS_MM, project_azimuthal
from .head.contours import ApertureContour, FaceContours, trace_apertures, trace_face_contours
from .head.coverage import find_covered_landmarks
from .head.landmark_validation import compute_procrustes_residual, validate_supplied_landmarks
from .head.support import OFF_SURFACE_REASON, get_visible_vertex_mask, require_support
from .jit import compile_kernel
from .mesh_repair import compute_smooth_normals, evaluate_on_welded_mesh, weld_and_orient_mesh
from .nose import locate_nose_tip
from .open3d import import_open3d
from .raster import UNTEXTURED_COLOUR, has_colour_variation, interpolate, rasterise, render_colour
from .subdivision import split_triangles, subdivide_template
from .surface import (
    area_vectors,
    build_adjacency_matrix,
    compute_vertex_areas,
    find_boundary_edges,
    find_edges,
    lengths,
    normalise_vectors,
    sum_at_corners,
    vertex_normals,
)
from .transforms import Similarity, build_rotation_matrix, fit_similarity, solve_kabsch, spline_warp
from .units import MILLIMETRES_PER_UNIT, Unit, get_declared_unit, resolve_unit

__all__ = [
    "FRONTAL_POSE_HINT",
    "HEAD_CENTRE",
    "HEAD_RADIUS_MM",
    "MILLIMETRES_PER_UNIT",
    "OFF_SURFACE_REASON",
    "UNTEXTURED_COLOUR",
    "Anchors",
    "ApertureContour",
    "Camera",
    "ClosestPointIndex",
    "DeformationSolver",
    "FaceContours",
    "RangeImage",
    "Similarity",
    "Unit",
    "area_vectors",
    "build_adjacency_matrix",
    "build_bending_matrix",
    "build_grid_cells",
    "build_rotation_matrix",
    "compile_kernel",
    "compute_principal_curvatures",
    "compute_procrustes_residual",
    "compute_smooth_normals",
    "compute_vertex_areas",
    "evaluate_on_welded_mesh",
    "factorise",
    "find_boundary_edges",
    "find_covered_landmarks",
    "find_edges",
    "fit_similarity",
    "get_declared_unit",
    "get_template_areas",
    "get_visible_vertex_mask",
    "has_colour_variation",
    "import_open3d",
    "interpolate",
    "interpolate_missing_vertices",
    "lengths",
    "locate_nose_tip",
    "measure_face_size",
    "millimetres_per_unit",
    "nearest_anchors",
    "normalise_pose",
    "normalise_vectors",
    "number_valid_samples",
    "project_azimuthal",
    "rasterise",
    "render_colour",
    "render_mesh",
    "require_support",
    "resolve_unit",
    "solve_kabsch",
    "spline_warp",
    "split_triangles",
    "subdivide_template",
    "sum_at_corners",
    "trace_apertures",
    "trace_face_contours",
    "transfer_landmarks",
    "triangulate_grid",
    "validate_supplied_landmarks",
    "vertex_normals",
    "weld_and_orient_mesh",
]
