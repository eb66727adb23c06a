"""Metrics of the landmark study: means over all points of its columns of the same names."""

from fexframe_plugins.metrics.mean import ColumnMean


class WithinTenPercent(ColumnMean):
    """The fraction of points within 10% of the pupil distance of their reference, where every
    point of a failed scan is a miss."""

    column, weight_column = "within_10", "point_count"


class WithinFivePercent(ColumnMean):
    """The same as within_10, within 5% of the pupil distance."""

    column, weight_column = "within_5", "point_count"


class MeanLandmarkError(ColumnMean):
    """The mean error on the scans that did not fail."""

    column, weight_column = "mean_mm", "point_count"
