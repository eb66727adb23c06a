"""The protocol of each kind of component.

A component is an attrs class whose fields are its options; it needs no base class. Fitted state
belongs in `init=False` fields. Each cross-validation fold fits a new instance.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import attrs

if TYPE_CHECKING:
    from fexframe.data import (
        Array,
        Basis,
        Face,
        Image,
        Landmarks,
        Mesh,
        Record,
        Registered,
        Sample,
        Scan,
        Template,
        View,
    )
    from fexframe.data.trials import Trials
    from fexframe.morphometrics.quantities import MeasuredFace, Quantity, VertexMap
    from fexframe.stats.resampling import Estimate
    from fexframe.studies.results import StudyResult
    from fexframe.workers import Runtime

__all__ = [
    "Aligner",
    "Animator",
    "Classifier",
    "ContourLandmarker",
    "Dataset",
    "Decomposer",
    "Descriptor",
    "EyeFinder",
    "Landmarker",
    "Matcher",
    "Measurement",
    "Metric",
    "Needs",
    "Preprocessor",
    "Renderer",
    "SelfEstimating",
    "Study",
    "Summarising",
    "Trainable",
    "TrainableEyeFinder",
]


class Dataset(Protocol):
    """A source of scans."""

    def records(self) -> Sequence[Record]:
        """Return one record for each scan, with a unique id, without loading any mesh."""


class Preprocessor(Protocol):
    """A mesh repair or filtering step."""

    def clean(self, mesh: Mesh) -> Mesh:
        """Return the processed `mesh`, in its original coordinate frame and unit."""


class Landmarker(Protocol):
    """A 3D facial landmark detector."""

    def locate(self, mesh: Mesh) -> Landmarks:
        """Return the 17 `LANDMARKS` as (3,) points in the coordinate frame and unit of `mesh`.

        Raise `ScanError` if no face is detected.
        """


@runtime_checkable
class ContourLandmarker(Protocol):
    """The optional method of a landmarker that also detects lid, lip, brow and chin contours."""

    def locate_with_contours(self, mesh: Mesh) -> Landmarks:
        """Return the 17 `LANDMARKS` of `mesh`, and any of the points `ibug_1` to `ibug_68`."""


@runtime_checkable
class Trainable(Protocol):
    """The optional interface of a landmarker that can be trained on scans."""

    def train(
        self, scans: Sequence[Scan], views: int, seed: int, advance: Callable[[], object]
    ) -> bytes:
        """Return the content of a file for the landmarker's `model` option.

        Each of `scans` has all 17 landmarks. `views` is the total number of augmented samples,
        and `seed` seeds the augmentation. Call `advance` after each scan.
        """


@runtime_checkable
class EyeFinder(Protocol):
    """The optional interface of a landmarker that detects eyes in photographs."""

    def eyes(self, photo: Array) -> Array:
        """Return the (2, 2) column and row of the subject's right eye, then of the left eye.

        `photo` is upright (height, width, 3) uint8 RGB. Raise `ScanError` unless it has one face.
        """


@runtime_checkable
class TrainableEyeFinder(Protocol):
    """The optional interface of a landmarker that can be trained on photographs."""

    def train_eyes(self, photos: Iterable[tuple[Array, Array]], views: int, seed: int) -> bytes:
        """Return the content of a file for the landmarker's `eye_model` option.

        `photos` are pairs of an image and its (2, 2) eyes. `views` is the total number of
        augmented samples, and `seed` seeds the augmentation.
        """


class Matcher(Protocol):
    """A non-rigid registration method."""

    def match(self, source: Registered, target: Face) -> Registered:
        """Return the vertices of `source` registered to `target`.

        Both faces are in mm, upright, wound outwards and coarsely aligned by their 17 landmarks.
        `source` is the template or a registered scan of the same subject.
        """


class Renderer(Protocol):
    """A surface feature renderer. It is a key of `Sample.pictures`, so it must be hashable."""

    def render(self, mesh: Mesh, view: View) -> Image:
        """Return the (height, width, channels) float32 image of a feature of `mesh` in `view`."""


class Aligner(Protocol):
    """A shape superimposition method."""

    def fit(self, shapes: Array, template: Template) -> None:
        """Fit a common frame to (subjects, n, 3) neutral `shapes` in the topology of `template`."""

    def transform(self, shapes: Array) -> Array:
        """Return one subject's (scans, n, 3) `shapes` in that frame. The first sets the scale."""


class Decomposer(Protocol):
    """A linear decomposition method."""

    def decompose(self, rows: Array, labels: Sequence[str]) -> Basis:
        """Return a basis for (samples, d) `rows`, whose classes are `labels`."""


@attrs.frozen
class Needs:
    """The fields of `Sample` that a descriptor reads. A study computes no others.

    Attributes:
        shape: Whether it reads the registered shape and its landmarks.
        neutral: Whether it reads the neutral shape of the subject.
        pictures: The renderers whose images it reads.
    """

    shape: bool = False
    neutral: bool = False
    pictures: tuple[Renderer, ...] = ()

    @classmethod
    def union(cls, needs: Iterable[Needs]) -> Needs:
        """Return the combined requirements of all `needs`."""
        items = list(needs)
        renderers = tuple(dict.fromkeys(renderer for item in items for renderer in item.pictures))
        return cls(
            any(item.shape for item in items), any(item.neutral for item in items), renderers
        )


class Descriptor(Protocol):
    """A feature extractor."""

    @property
    def needs(self) -> Needs:
        """The fields of `Sample` that this descriptor reads."""

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        """Fit to the training `samples` and their `labels`."""

    def transform(self, samples: Sequence[Sample]) -> Array:
        """Return the (samples, features) matrix of `samples`."""


class Classifier(Protocol):
    """A classifier of feature vectors."""

    def fit(self, features: Array, labels: Sequence[str]) -> None:
        """Fit to the (samples, features) matrix `features` and its `labels`."""

    def scores(self, features: Array) -> Array:
        """Return (samples, classes) scores of `features`; a higher score is more probable.

        The columns follow `sorted(set(labels))`.
        """


class Animator(Protocol):
    """A method that applies expressions to a neutral scan."""

    def expressions(self) -> Sequence[str]:
        """Return the expression names that `animate` accepts."""

    def animate(self, neutral: Registered, expression: str, intensity: float) -> Mesh:
        """Return the textured head of `neutral`, in mm, with `expression` at `intensity`.

        All poses have the same topology. Intensity 0 is the rest pose.
        """


class Measurement(Protocol):
    """A set of facial measurements. The optional attribute `title` heads them in a report."""

    def measure(self, face: MeasuredFace) -> Iterable[Quantity | VertexMap]:
        """Return the values and maps of `face`. A value that cannot be measured is NaN."""


@runtime_checkable
class Summarising(Protocol):
    """The optional interface of a measurement that also has values for a whole visit."""

    def summarise(self, rows: Sequence[Mapping[str, Quantity]]) -> Iterable[Quantity]:
        """Return the values of one subject's visit. `rows` has each scan's quantities by name."""


class Metric(Protocol):
    """A statistic of trials. Optional attributes: `name`, and `is_fraction` for percentages."""

    def compute(self, trials: Trials) -> float:
        """Return the value on `trials`, or NaN where it is undefined."""


@runtime_checkable
class SelfEstimating(Protocol):
    """The optional interface of a metric that replaces the default bootstrap over subjects."""

    def estimate(self, trials: Trials) -> Estimate:
        """Return the value on `trials` with its 95% interval."""

    def compare(self, first: Trials, second: Trials) -> tuple[Estimate, float] | None:
        """Return `first` minus `second`, whose rows are paired, and the p-value; or None."""


class Study(Protocol):
    """A subclass of `fexframe.BaseStudy`, which supplies this method."""

    def run_variants(self, variants: Mapping[str, Self], runtime: Runtime) -> StudyResult:
        """Return the comparison of `variants`, by label, each evaluated with `runtime`."""


KINDS: dict[str, type] = {
    "dataset": Dataset,
    "preprocessor": Preprocessor,
    "landmarker": Landmarker,
    "matcher": Matcher,
    "renderer": Renderer,
    "aligner": Aligner,
    "decomposer": Decomposer,
    "descriptor": Descriptor,
    "classifier": Classifier,
    "animator": Animator,
    "measurement": Measurement,
    "metric": Metric,
    "study": Study,
}
PLURALS = {kind: f"{kind}s" for kind in KINDS} | {"study": "studies"}
