"""A dataset's entry for one scan: its labels and its loader."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

import attrs

from fexframe.data.face import Landmarks
from fexframe.data.mesh import Mesh

NEUTRAL = "neutral"
BASIC_EXPRESSIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise")


class Scan(Protocol):
    """Loads one scan on demand, in its own frame and units. It is sent to worker processes."""

    def mesh(self) -> Mesh:
        """Load the mesh, with its texture or vertex colours."""

    def landmarks(self) -> Landmarks:
        """Return the (3,) points that the user or the database supplies, by name; may be empty."""

    def paths(self) -> tuple[Path, ...]:
        """Return the paths of the files from which the mesh is read."""

    def digest(self) -> str:
        """Return a hash of the mesh and its texture that is independent of their paths."""


@runtime_checkable
class KnownTruth(Protocol):
    """A scan with ground-truth dense correspondence."""

    def truth(self) -> Mesh:
        """Return the ground-truth mesh in the scan's frame, in the dataset's common topology."""


@attrs.frozen(eq=False)
class Record:
    """One scan and its metadata.

    Attributes:
        id: An identifier that is unique in the dataset. Output files are named after it.
        scan: The loader of the mesh and the supplied landmarks.
        subject: The subject's identifier.
        expression: The expression label.
        intensity: The expression's intensity on the dataset's scale, or None if unlabelled.
        tags: Further columns by name. Every report states the tag `data = "synthetic"`.
        photo: A photograph taken with the scan.
        in_correspondence: Whether the dataset's meshes share one topology, so matching is skipped.
        landmark_file: The file of supplied points that a manifest names for this scan.
    """

    id: str
    scan: Scan
    subject: str
    expression: str = NEUTRAL
    intensity: float | None = None
    tags: Mapping[str, str] = attrs.Factory(dict)
    photo: Path | None = None
    in_correspondence: bool = False
    landmark_file: Path | None = None

    @property
    def is_neutral(self) -> bool:
        """Whether `expression` is "neutral"."""
        return self.expression == NEUTRAL

    @property
    def is_pose_or_occlusion(self) -> bool:
        """Whether a database's label for this scan names a head pose or an occlusion."""
        return "database" in self.tags and self.tags.get("kind") in ("pose", "occlusion")

    @property
    def failed_earlier(self) -> bool:
        """Whether a previous match wrote no mesh. Studies count such a record as a failure."""
        return self.in_correspondence and self.tags.get("status", "").casefold() == "failed"
