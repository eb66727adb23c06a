"""The contract of measurements."""

from typing import Any

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry.transforms import Similarity
from fexframe.io.templates import load_template
from fexframe.morphometrics.measuring.validation import (
    compute_validated_measurement,
    compute_validated_summary,
)
from fexframe.morphometrics.quantities import MeasuredFace, Quantity
from fexframe.testing.contract import Contract, expect

_SCALE = 1.25
_NO_NEUTRAL_REASON = "there is no neutral scan"


def _build_face(transform: Similarity | None = None, is_scanned: bool = True) -> MeasuredFace:
    """Return an asymmetric smile on the built-in template, with a neutral and a baseline."""
    template, transform = load_template(), transform or Similarity()
    valid = np.full(len(template.vertices), is_scanned)

    def raise_mouth_corners(left_mm: float, right_mm: float) -> MeasuredFace:
        vertices: Array = template.vertices.copy()
        for side, height_mm in (("left", left_mm), ("right", right_mm)):
            offsets = template.vertices - template.face.landmarks[f"{side}_mouth_corner"]
            vertices[:, 1] += height_mm * np.exp(-(offsets**2).sum(1) / 25**2)
        vertices = transform(vertices)
        vertices.flags.writeable = False
        return MeasuredFace.from_vertices(template, vertices, valid)

    neutral = raise_mouth_corners(0, -1)
    baseline = attrs.evolve(raise_mouth_corners(8, 1), is_neutral=False, neutral=neutral)
    face = raise_mouth_corners(8, 4)
    return attrs.evolve(face, is_neutral=False, neutral=neutral, baseline=baseline)


class MeasurementContract(Contract):
    def build_inputs(self) -> tuple[Any, ...]:
        return ()

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return compute_validated_measurement(component, _build_face())

    def get_comparable_result(self, result: Any) -> object:
        return [repr(result[0]), [item.values for item in result[1]]]

    def check_returns(self) -> None:
        """It returns quantities and maps with distinct names, and at least one value."""
        quantities, maps = self.result
        compute_validated_summary(self.component, [{item.name: item for item in quantities}])
        has_value = maps or not all(item.is_blank for item in quantities)
        expect(has_value, "measure() must give a value or a map for a complete face")

    def check_units(self) -> None:
        """Millimetres scale with the face, and angles and ratios do not."""
        face = _build_face(Similarity(scale=_SCALE))
        scaled_values = {item.name: item.value for item in self._measure_face(face)}
        for item in self.result[0]:
            if item.unit != "text" and not item.is_blank:
                expected = item.value * (_SCALE if item.unit == "mm" else 1)
                actual = scaled_values.get(item.name, np.nan)
                # A threshold in millimetres may turn a blank into a value, but not change one.
                expect(
                    np.isclose(actual, expected, rtol=0.01, atol=1e-3),
                    f"on a face {_SCALE} times the size, '{item.name}' in {item.unit} must be "
                    f"{expected:.4g}, not {actual:.4g}",
                )

    def check_missing_neutral(self) -> None:
        """It accepts a face that has no neutral and no baseline."""
        face = attrs.evolve(_build_face(), neutral=None, baseline=None)
        self._measure_face(attrs.evolve(face, neutral_reason=_NO_NEUTRAL_REASON))

    def check_not_scanned(self) -> None:
        """It gives no number for a face whose vertices are all interpolated."""
        for item in self._measure_face(_build_face(is_scanned=False)):
            expect(
                item.is_blank or item.unit == "text",
                f"'{item.name}' must be NaN, not {item.value}; use face.points or "
                "face.scanned_vertices",
            )

    def _measure_face(self, face: MeasuredFace) -> list[Quantity]:
        return compute_validated_measurement(self.component, face)[0]
