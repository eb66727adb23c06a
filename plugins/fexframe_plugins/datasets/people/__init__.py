"""Generates synthetic subjects for the demo, for tests and for plugin development."""

import itertools
from collections.abc import Sequence

import attrs
from attrs.validators import and_, deep_iterable, ge, in_, le

from fexframe.data import BASIC_EXPRESSIONS, NEUTRAL, Record
from fexframe_plugins.datasets.people.scan import SyntheticScan
from fexframe_plugins.datasets.people.subject import MAX_INTENSITY


@attrs.frozen
class People:
    """Seeded variations of the built-in head, each with a neutral scan and expression scans.

    A scan is generated on demand, and is independent of the other records in the dataset.

    Attributes:
        subjects: The number of subjects.
        skip: The index of the first subject, so that two datasets can be disjoint.
        expressions: The basic expressions to generate for each subject.
        intensities: The intensities, from 1 to 4, to generate for each expression.
        seed: The random seed of the subjects.
        landmarks: Supply ground-truth landmarks with each scan, so that no landmarker runs.
        repeats: The number of scans of each pose, each with its own head pose and noise.
        swelling_mm: If above 0, every second subject's left cheek is swollen by this height, and
            the tag `group` is "patient" or "control".
    """

    subjects: int = attrs.field(default=12, validator=ge(1))
    skip: int = attrs.field(default=0, validator=ge(0))
    expressions: tuple[str, ...] = attrs.field(
        default=BASIC_EXPRESSIONS, validator=deep_iterable(in_(BASIC_EXPRESSIONS))
    )
    intensities: tuple[int, ...] = attrs.field(
        default=(MAX_INTENSITY,), validator=deep_iterable(and_(ge(1), le(MAX_INTENSITY)))
    )
    seed: int = attrs.field(default=0, validator=ge(0))
    landmarks: bool = False
    repeats: int = attrs.field(default=1, validator=ge(1))
    swelling_mm: float = attrs.field(default=0.0, validator=and_(ge(0), le(15)))

    def records(self) -> Sequence[Record]:
        """Return the records of each subject, with the neutral scan first."""
        poses = [(NEUTRAL, 0), *itertools.product(self.expressions, self.intensities)]
        return [
            self._build_record(subject_index, expression, intensity, repeat_index)
            for subject_index in range(self.skip, self.skip + self.subjects)
            for expression, intensity in dict.fromkeys(poses)
            for repeat_index in range(self.repeats)
        ]

    def _build_record(
        self, subject_index: int, expression: str, intensity: int, repeat_index: int
    ) -> Record:
        subject, swelling_mm = f"person{subject_index + 1:03}", subject_index % 2 * self.swelling_mm
        suffix = f"_take{repeat_index + 1}" if repeat_index else ""
        tags = {"data": "synthetic"}
        if self.swelling_mm:
            tags["group"] = "patient" if swelling_mm else "control"
        pose = self.seed, subject_index, expression, intensity
        return Record(
            id=f"{subject}_{expression}{intensity or ''}{suffix}",
            scan=SyntheticScan(*pose, self.landmarks, repeat_index, swelling_mm),
            subject=subject,
            expression=expression,
            intensity=intensity or None,
            tags=tags,
        )
