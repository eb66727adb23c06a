"""Defines a scan of a synthetic subject, which is generated on demand."""

import functools
import inspect
from pathlib import Path

import attrs
import numpy as np

from fexframe.data import BASIC_EXPRESSIONS, NEUTRAL, Landmarks, Mesh
from fexframe.digests import digest
from fexframe.geometry import Similarity, transfer_landmarks
from fexframe.io import load_template
from fexframe_plugins.datasets.people.identity_shape import add_cheek_swelling
from fexframe_plugins.datasets.people.scanner import sample_head_pose, simulate_scan
from fexframe_plugins.datasets.people.subject import generate_subject, get_animator


@attrs.frozen
class SyntheticScan:
    """A `Scan` with `KnownTruth`, in millimetres."""

    seed: int
    subject_index: int
    expression: str
    intensity: int
    supplies_landmarks: bool
    repeat_index: int = 0
    swelling_mm: float = 0.0

    def mesh(self) -> Mesh:
        """Return the simulated scan."""
        head, transform, rng = self._generate_posed_head()
        return transform.transform_mesh(simulate_scan(head, rng))

    def truth(self) -> Mesh:
        """Return the posed skin, in the built-in template's topology and the scan's frame."""
        head, transform, _ = self._generate_posed_head()
        template = load_template()
        return Mesh(transform(head.vertices[: len(template.vertices)]), template.triangles)

    def landmarks(self) -> Landmarks:
        """Return the ground-truth landmarks if `supplies_landmarks` is set."""
        if not self.supplies_landmarks:
            return {}
        return transfer_landmarks(load_template(), self.truth().vertices)

    def paths(self) -> tuple[Path, ...]:
        """Return no paths, because the scan has no files."""
        return ()

    def digest(self) -> str:
        """Return a digest of the generator and its arguments."""
        arguments = self.seed, self.subject_index, self.expression, self.intensity
        return digest(_compute_generator_digest(), *arguments, self.repeat_index, self.swelling_mm)

    def _generate_posed_head(self) -> tuple[Mesh, Similarity, np.random.Generator]:
        """Return the posed head, its transform to the scan's frame, and the scanner's RNG."""
        expression_index = (NEUTRAL, *BASIC_EXPRESSIONS).index(self.expression)
        entropy = [
            self.seed,
            self.subject_index,
            expression_index,
            self.intensity,
            1 + self.repeat_index,
        ]
        rng = np.random.default_rng(entropy)
        subject = generate_subject(self.seed, self.subject_index)
        head = subject.pose_head(self.expression, self.intensity, rng)
        if self.swelling_mm:
            head = head.moved(add_cheek_swelling(head.vertices, load_template(), self.swelling_mm))
        return head, sample_head_pose(rng), rng


@functools.cache
def _compute_generator_digest() -> str:
    """Return a digest of the source code and the data that determine the subjects."""
    animator_directory = Path(inspect.getfile(type(get_animator()))).parent
    return digest(Path(__file__).parent, animator_directory, load_template().digest)
