"""Metrics of the matching study: means over scans of its columns of the same names."""

from fexframe_plugins.metrics.mean import ColumnMean


class VertexError(ColumnMean):
    """The distance from each vertex to that of the truth, if it has the template's topology."""

    column = "vertex_mm"


class ExpressionError(ColumnMean):
    """The distance from each vertex to the skin point that it marks on the subject's neutral."""

    column = "expression_mm"


class MovingSkinError(ColumnMean):
    """The same as expression_mm, on skin that moved more than 3 mm."""

    column = "moving_mm"


class SurfaceError(ColumnMean):
    """The distance from each vertex to the true surface."""

    column = "surface_mm"


class Coverage(ColumnMean):
    """The fraction of the true surface within 1.5 mm of the match."""

    column = "coverage"


class FoldedFraction(ColumnMean):
    """The fraction of the match whose normal opposes that of the true surface."""

    column = "folded"


class TransferredLandmarkError(ColumnMean):
    """The distance from the template's landmarks on the match to the reference points."""

    column = "landmark_mm"


class SuspectFraction(ColumnMean):
    """The fraction of scans whose match is suspect."""

    column = "suspect"
