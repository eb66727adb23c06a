"""The built-in head at several widths."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from fexframe.data import Landmarks, Mesh, Record
from fexframe.digests import digest
from fexframe.io import load_template


@attrs.frozen
class WidenedHead:
    """Loads one scan on demand. For a file, use `fexframe.read_mesh(path)` and `digest(path)`."""

    width: float

    def mesh(self) -> Mesh:
        head = load_template().face.mesh
        return head.moved(head.vertices * (self.width, 1, 1))

    def landmarks(self) -> Landmarks:
        """Return the supplied landmarks. If there are none, the landmarker detects them."""
        points = load_template().face.landmarks
        return {name: point * (self.width, 1, 1) for name, point in points.items()}

    def paths(self) -> tuple[Path, ...]:
        return ()

    def digest(self) -> str:
        """Return the hash used in cache keys, which must change whenever the mesh does."""
        return digest(self.mesh().vertices, self.mesh().triangles)


@attrs.frozen
class Example:
    """Lists one neutral scan for each width.

    Attributes:
        widths: Each subject's width, as a multiple of the built-in head's.
    """

    widths: tuple[float, ...] = (0.95, 1.0, 1.05)

    def records(self) -> Sequence[Record]:
        return [
            Record(
                f"head{index}",
                WidenedHead(width),
                subject=f"subject{index}",
                tags={"data": "synthetic"},
            )
            for index, width in enumerate(self.widths)
        ]
