"""The distance from each mouth corner to the outer corner of the eye."""

from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.morphometrics import SIDES, MeasuredFace, Quantity, VertexMap


@attrs.frozen
class Example:
    """The distance from each mouth corner to the eye, and a map of vertical movement.

    Attributes:
        eye_point: The point of the eye, without its side.
    """

    eye_point: str = "eye_outer"

    title = "Eye to mouth"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity | VertexMap]:
        """Yield the values of `face`. An unscanned point is NaN, which gives a blank value."""
        for side in SIDES:
            offset = face.points[f"{side}_{self.eye_point}"] - face.points[f"{side}_mouth_corner"]
            yield Quantity(f"{side}_eye_to_mouth", float(np.linalg.norm(offset)), "mm")
        yield VertexMap("vertical_movement", face.displacements[:, 1], limit_mm=10, signed=True)
