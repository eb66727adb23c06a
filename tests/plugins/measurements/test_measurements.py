import attrs
import numpy as np
import pytest

import fexframe
from fexframe.morphometrics import MeasuredFace, Quantity
from fexframe.morphometrics.measuring.validation import compute_validated_measurement

TEMPLATE = fexframe.load_template()


def build_face(landmark="nose_tip", offset=(0, 0, 0), radius_mm=15):
    """Return the template, with the skin within `radius_mm` of `landmark` moved by `offset`."""
    distances = np.linalg.norm(TEMPLATE.vertices - TEMPLATE.face.landmarks[landmark], axis=1)
    vertices = TEMPLATE.vertices + np.outer(distances < radius_mm, offset)
    return MeasuredFace.from_vertices(TEMPLATE, vertices, np.isfinite(distances))


def measure_face(name, face, **face_fields):
    plugin = fexframe.create("measurement", name)
    quantities, _ = compute_validated_measurement(plugin, attrs.evolve(face, **face_fields))
    return {quantity.name: quantity.value for quantity in quantities}


def test_anthropometry_of_template_is_in_adult_range():
    values = measure_face("anthropometry", build_face())
    assert values["outer_canthal_width"] == pytest.approx(94.2, abs=0.1)
    for name, (low, high) in {
        "face_height": (105, 130),
        "face_width": (125, 155),
        "philtrum_width": (9, 14),
        "left_ala_length": (28, 38),
        "nasofrontal_angle": (125, 155),
        "nasolabial_angle": (90, 125),
        "facial_convexity_angle": (160, 178),
    }.items():
        assert low < values[name] < high, name


def test_palsy_differences_are_left_minus_right():
    symmetric_values = measure_face("palsy", build_face())
    differences = [value for name, value in symmetric_values.items() if "difference" in name]
    np.testing.assert_allclose(differences, 0, atol=1e-3)
    assert symmetric_values["left_dental_show"] < 0.5
    values = measure_face("palsy", build_face("left_mouth_corner", (0, -3, 0)))
    assert values["mouth_corner_height_difference"] == pytest.approx(-3, abs=0.1)
    assert values["left_smile_angle"] < values["right_smile_angle"] - 5


def test_asymmetry_is_localised_to_deformed_region():
    values = measure_face("asymmetry", build_face("left_mouth_corner", (1, -2, 2)))
    assert [values[f"mouth_corner_asymmetry_{axis}"] for axis in "xyz"] == pytest.approx([1, -2, 2])
    assert values["mouth_asymmetry"] > values["asymmetry"] > 0
    assert values["forehead_asymmetry"] == pytest.approx(0, abs=1e-3)


def test_movement_asymmetry_excludes_neutral_asymmetry():
    face = build_face("left_mouth_corner", (0, -3, 0))
    values = measure_face("asymmetry", face, is_neutral=False, neutral=face)
    assert (values["asymmetry"] > 0.05, values["movement_asymmetry"]) == (True, 0)


@pytest.mark.parametrize(
    ("landmark", "offset", "expected"),
    [
        ("left_mouth_corner", (0, 5, 0), "right"),
        ("right_eye_top", (0, -6, 0), "left"),
        ("nose_tip", (0, 5, 0), "neither"),
        ("left_mouth_corner", (0, 0.5, 0), np.nan),
    ],
)
def test_movement_identifies_weak_side(landmark, offset, expected):
    face = build_face(landmark, offset, 8)
    values = measure_face("movement", face, is_neutral=False, neutral=build_face())
    np.testing.assert_equal(values["weak_side"], expected)


def test_summarise_ignores_symmetric_movements_for_weak_side():
    rows = [{"movement_ratio": Quantity("a", ratio, "ratio")} for ratio in (0.6, 1, 1, 1, np.nan)]
    assert next(fexframe.create("measurement", "movement").summarise(rows)).value == "left"


@pytest.mark.parametrize(("radius_mm", "is_blank"), [(7, False), (20, True)])
def test_eye_opening_is_nan_only_for_large_occlusion(radius_mm, is_blank):
    offsets = TEMPLATE.vertices - TEMPLATE.face.landmarks["left_eye_top"]
    valid_mask = np.linalg.norm(offsets, axis=1) > radius_mm
    values = measure_face(
        "palsy", MeasuredFace.from_vertices(TEMPLATE, TEMPLATE.vertices, valid_mask)
    )
    assert np.isnan(values["left_eye_opening"]) == is_blank
