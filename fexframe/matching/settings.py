"""The matching settings of a command or study."""

from pathlib import Path
from typing import Literal

import attrs

from fexframe.components.factory import slot
from fexframe.components.options import extract_base_settings
from fexframe.geometry.units import Unit
from fexframe.kinds import Landmarker, Matcher, Preprocessor


@attrs.frozen(kw_only=True)
class MatchSettings:
    """The components and options of the matching stage.

    Attributes:
        preprocessors: Applied to each scan, in order.
        landmarker: Detects the landmarks that initialise the registration.
        landmarks: "supplied" replaces detected landmarks with the dataset's; "automatic" ignores
            the dataset's.
        matcher: Registers the template to each scan.
        strategy: "two-step" matches a subject's neutral to the template and their other scans to
            that neutral; "one-step" matches every scan to the template.
        template: A stored template, or a mesh with a landmark file of the same stem. By default,
            the built-in head.
        subdivisions: The number of 1-to-4 subdivisions of the template's triangles.
        unit: The unit of every scan that has none in a manifest's `unit` column. "auto" infers
            it from the size of the face.
    """

    preprocessors: tuple[Preprocessor, ...] = ()
    landmarker: Landmarker = slot("landmarker", "cascade")
    landmarks: Literal["supplied", "automatic"] = "supplied"
    matcher: Matcher = slot("matcher", "flow")
    strategy: Literal["two-step", "one-step"] = "two-step"
    template: Path | None = None
    subdivisions: int = attrs.field(
        default=0, validator=[attrs.validators.ge(0), attrs.validators.le(4)]
    )
    unit: Unit = "auto"


def extract_match_settings(settings: MatchSettings) -> MatchSettings:
    """Return the `MatchSettings` fields of `settings`, without those of a subclass."""
    return extract_base_settings(MatchSettings, settings)
