"""The settings that the recognition study and galleries share."""

from collections.abc import Mapping
from typing import cast

import attrs
from attrs.validators import and_, deep_iterable, ge, gt, min_len

from fexframe.components.factory import slot
from fexframe.errors import format_suggestion
from fexframe.kinds import Animator, Classifier, Descriptor, EyeFinder, Landmarker
from fexframe.registry.discovery import get_registry

RowFilter = Mapping[str, tuple[str | int | float, ...]]
"""Selects the rows that have one of the listed values in each column."""

_MAX_POSE_DEGREES = 60


@attrs.frozen(kw_only=True)
class Simulation:
    """The simulated images that are added to a subject's gallery.

    Attributes:
        expressions: By default, all of the animator's. `[]` simulates none.
        intensities: Each expression is rendered at each of these.
        poses: Pairs of yaw and pitch, in degrees.
        lights: Light directions in view coordinates: x right, y up, z towards the viewer.
        shading: The strength of the brightness change where an expression rotates the skin
            relative to an overhead light. With 0, the texture is only warped and has no folds.
        combine: Render every expression in every pose and light, not only the neutral face.
    """

    animator: Animator = slot("animator", "mpeg4")
    expressions: tuple[str, ...] | None = None
    intensities: tuple[float, ...] = attrs.field(
        default=(1.0,), validator=and_(min_len(1), deep_iterable(gt(0)))
    )
    poses: tuple[tuple[float, float], ...] = ()
    lights: tuple[tuple[float, float, float], ...] = ()
    shading: float = attrs.field(default=1.0, validator=ge(0))
    combine: bool = False

    def __attrs_post_init__(self) -> None:
        valid_names = self.animator.expressions()
        for name in self.expressions or ():
            if name not in valid_names:
                hint = format_suggestion(name, valid_names)
                raise ValueError(f"the animator has no expression '{name}'; {hint}")
        for pose in self.poses:
            if max(map(abs, pose)) > _MAX_POSE_DEGREES:
                raise ValueError(
                    f"poses must be within {_MAX_POSE_DEGREES} degrees, not {list(pose)}"
                )
        if not all(map(any, self.lights)):
            raise ValueError("lights must be non-zero directions, not [0, 0, 0]")

    @property
    def expression_intensities(self) -> list[tuple[str, float]]:
        """Each combination of an expression and an intensity."""
        names = self.animator.expressions() if self.expressions is None else self.expressions
        return [(name, intensity) for name in names for intensity in self.intensities]

    @property
    def is_empty(self) -> bool:
        """Whether there is no image to simulate."""
        return not (self.expression_intensities or self.poses or self.lights)


# Settings inherit from several of these classes, which slots would prevent.
@attrs.frozen(kw_only=True, slots=False)
class EyeDetectionSettings:
    """The settings for aligning photographs.

    Attributes:
        eye_finder: The landmarker that locates the eyes in a photograph. It is independent of
            the landmarker for scans.
    """

    eye_finder: Landmarker = slot("landmarker", "cascade")

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.eye_finder, EyeFinder):
            name = get_registry().get_registered_name(type(self.eye_finder))
            raise ValueError(
                f"eye_finder must be a landmarker that reads photographs, not '{name}'"
            )

    def get_eye_finder(self) -> EyeFinder:
        """Return `eye_finder`, typed as the protocol that it was validated against."""
        return cast(EyeFinder, self.eye_finder)


@attrs.frozen(kw_only=True, slots=False)
class ScoringMethod:
    """A descriptor and a classifier that score images.

    Attributes:
        relative: Subtract from each score half of its two images' scores against the average
            face. Otherwise an image near the average is similar to every subject.
        weight: The method's weight in a fusion.
    """

    descriptor: Descriptor = slot("descriptor", "lbp")
    classifier: Classifier = slot("classifier", "nearest", distance="chi-square")
    relative: bool = False
    weight: float = attrs.field(default=1.0, validator=gt(0))


@attrs.frozen(kw_only=True)
class Enrolment:
    """Selects the neutral scans or photographs of the gallery.

    Attributes:
        where: Selects the rows that have one of the listed values in each named column.
        count: The number for each subject, in order of id.
    """

    where: RowFilter = attrs.Factory(dict)
    count: int = attrs.field(default=1, validator=ge(1))
