"""Descriptors, which convert samples to feature vectors."""

from fexframe import Component, hookimpl

_DESCRIPTORS = (
    ("projection", "FEx-D: least-squares coefficients of the residual", "projection:Projection"),
    ("elastic-net", "FEx-D': sparse coefficients on a group-wise basis", "elastic_net:ElasticNet"),
    ("joint-fit", "Expression coefficients with no neutral scan", "joint_fit:JointFit"),
    ("concat", "Several descriptors, scaled and concatenated", "concat:Concat"),
    ("eigenfaces", "An image's principal components", "eigenfaces:Eigenfaces"),
    ("fisherfaces", "An image's linear discriminants", "eigenfaces:Fisherfaces"),
    ("lbp", "Histograms of local binary patterns in an image", "lbp:Lbp"),
    ("lbp-3d", "Local binary patterns of depth and of its differences", "lbp_3d:Lbp3d"),
    ("mesh-lbp", "Local binary patterns on the mesh surface", "mesh_lbp:MeshLbp"),
)


@hookimpl
def fexframe_descriptors() -> list[Component]:
    return [
        Component(name, summary, f"{__name__}.{target}") for name, summary, target in _DESCRIPTORS
    ]
