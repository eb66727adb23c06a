"""The quality metrics of a match, their thresholds, and the warning for each."""

from collections.abc import Mapping

import attrs


class QualityMetrics(dict[str, float]):
    """Metric values by name. `regions` holds the name of the worst region for some metrics."""

    def __init__(self) -> None:
        super().__init__()
        self.regions: dict[str, str] = {}

    def set_maximum(self, name: str, values_by_region: Mapping[str, float]) -> None:
        """Store the largest of `values_by_region`, if any, and its region as the metric `name`."""
        if values_by_region:
            self.regions[name] = max(values_by_region, key=values_by_region.__getitem__)
            self[name] = float(values_by_region[self.regions[name]])


@attrs.frozen
class QualityThreshold:
    """A match is suspect beyond `limit`. `warning` is formatted with `value` and `region`.

    Attributes:
        relative_to: The name of a metric by which the value is divided before the comparison.
    """

    description: str
    ideal: float
    limit: float
    warning: str
    relative_to: str | None = None


# In the column order of matches.csv.
QUALITY_THRESHOLDS = {
    "surface_mm": QualityThreshold(
        "the median distance from the mesh to the scan",
        0,
        0.6,
        "the mesh is {value:.1f} mm from the scan surface",
    ),
    "coverage": QualityThreshold(
        "the fraction of the front of the face that lies on the scan",
        1,
        0.8,
        "only {value:.0%} of the face is on the scan; part is missing or covered at the {region}",
    ),
    "landmark_mm": QualityThreshold(
        "the largest distance from a landmark to the mesh's",
        0,
        8,
        "the mesh is {value:.0f} mm from the landmark {region}",
    ),
    "stretch": QualityThreshold(
        "the 95th percentile of the factor by which edge lengths changed",
        1,
        2.0,
        "the skin is stretched or compressed {value:.1f} times, most at the {region}",
    ),
    "folded": QualityThreshold(
        "the fraction of the skin with flipped triangles",
        0,
        0.02,
        "{value:.0%} of the skin is folded over, most at the {region}",
    ),
    "slide_mm": QualityThreshold(
        "the translation between the match and the best alignment of surface detail",
        0,
        2,
        "the whole mesh is displaced {value:.0f} mm along the surface; "
        "the texture may be misaligned",
    ),
    "texture_mm": QualityThreshold(
        "the misalignment of the texture relative to the neutral's, if any",
        0,
        5,
        "the texture is misaligned with the shape by {value:.0f} mm",
    ),
    "skin": QualityThreshold(
        "the fraction of the skin whose detail agrees with the neutral's",
        1,
        0.35,
        "only {value:.0%} of the skin detail agrees with the neutral's; "
        "the texture is mirrored or wrong, or the neutral is of a different subject",
    ),
    "mouth_skin": QualityThreshold(
        "the same around the mouth",
        1,
        0.5,
        "only {value:.0%} of the skin detail around the mouth agrees with the neutral's; "
        "the mouth is displaced or covered",
        relative_to="skin",
    ),
    "crossed_mm": QualityThreshold(
        "the largest penetration of one lip or lid through the other",
        0,
        2,
        "the {region} cross by {value:.0f} mm",
    ),
    "contour_mm": QualityThreshold(
        "the largest vertical distance from a lip or lid edge to its detected contour",
        0,
        3.5,
        "the {region} is {value:.0f} mm from its contour on the scan",
    ),
    "upper_lip_mm": QualityThreshold(
        "the elongation of the upper lip, from the nose to the mouth",
        0,
        10,
        "the upper lip is {value:.0f} mm too long; the mouth is probably matched to the chin",
    ),
    "rigid_mm": QualityThreshold(
        "the distance from the forehead and nose to the neutral's, after alignment",
        0,
        0.6,
        "the forehead and nose differ from the neutral's by {value:.1f} mm; "
        "the neutral is probably of a different subject",
    ),
    "mirrored": QualityThreshold(
        "how many times better they fit the neutral's mirror image",
        0,
        1.25,
        "the forehead and nose fit the neutral's mirror image {value:.1f} times better; "
        "one of the two scans is mirrored",
    ),
    "noise_mm": QualityThreshold(
        "the typical distance from the scan to its smoothed surface",
        0,
        0.7,
        "the scan has {value:.1f} mm of surface noise",
    ),
    "unverified_mm": QualityThreshold(
        "the displacement of the lips, where no skin detail confirms it",
        0,
        15,
        "the lips are displaced by {value:.0f} mm, and no skin detail shared with a neutral "
        "confirms the match",
    ),
}

# A cause precedes its symptoms. Other metrics follow in column order.
_WARNING_PRIORITY = (
    "noise_mm",
    "coverage",
    "surface_mm",
    "mirrored",
    "rigid_mm",
    "texture_mm",
    "upper_lip_mm",
    "crossed_mm",
    "contour_mm",
)


def compute_severity(metrics: Mapping[str, float]) -> float:
    """Return the largest severity of `metrics`. A match is suspect above 1."""
    names = metrics.keys() & QUALITY_THRESHOLDS.keys()
    return max(_compute_metric_severity(metrics, name) for name in names)


def format_quality_warning(metrics: QualityMetrics) -> str:
    """Return the warning of the most specific threshold that `metrics` exceed, or ""."""
    for name in (*_WARNING_PRIORITY, *QUALITY_THRESHOLDS):
        if name in metrics and _compute_metric_severity(metrics, name) > 1:
            warning = QUALITY_THRESHOLDS[name].warning
            return warning.format(value=metrics[name], region=metrics.regions.get(name))
    return ""


def _compute_metric_severity(metrics: Mapping[str, float], name: str) -> float:
    """Return 0 if the metric `name` is ideal, and 1 if it is at its limit."""
    threshold, value = QUALITY_THRESHOLDS[name], metrics[name]
    if threshold.relative_to:
        value /= max(metrics.get(threshold.relative_to, 1), 1e-6)
    return (value - threshold.ideal) / (threshold.limit - threshold.ideal)
