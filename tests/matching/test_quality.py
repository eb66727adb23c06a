import attrs
import cv2
import numpy as np
import pytest
import scipy

from fexframe import Face, Mesh, Registered
from fexframe.geometry import lengths, nearest_anchors, transfer_landmarks
from fexframe.matching.quality import measure_match_quality
from fexframe.matching.thresholds import format_quality_warning


def get_warning(source, result):
    return format_quality_warning(measure_match_quality(source, result))


def replace_scan(match, mesh):
    return attrs.evolve(match, face=Face(mesh, match.face.landmarks))


def remove_colour(match):
    return replace_scan(match, Mesh(match.face.mesh.vertices, match.face.mesh.triangles))


def move_region(match, region, offset):
    vertices = match.vertices.copy()
    vertices[match.template.regions[region]] += offset
    return attrs.evolve(match, vertices=vertices)


@pytest.fixture(params=["colour", "no colour"])
def matches(request, true_matches):
    if request.param == "colour":
        return true_matches
    return {key: remove_colour(match) for key, match in true_matches.items()}


def test_quality_accepts_true_matches(matches):
    neutral = matches[0, "neutral"]
    assert get_warning(Registered.of_template(neutral.template), neutral) == ""
    assert get_warning(neutral, matches[0, "happiness"]) == ""


@pytest.mark.parametrize(
    ("region", "offset_mm", "expected"),
    [("upper_lip", -5, "the lips cross"), ("left_upper_lid", -14, "the left eyelids cross")],
)
def test_quality_names_crossed_aperture(matches, region, offset_mm, expected):
    neutral = matches[0, "neutral"]
    assert expected in get_warning(neutral, move_region(neutral, region, (0, offset_mm, 0)))


def test_quality_flags_open_eye_matched_as_closed(matches):
    neutral = matches[0, "neutral"]
    result = move_region(neutral, "right_upper_lid", (0, -6, 0))
    assert "the right upper eyelid is" in get_warning(neutral, result)


def test_quality_flags_lip_away_from_detected_contour(matches):
    neutral = matches[0, "neutral"]
    seam_point = neutral.vertices[neutral.template.feature_points["2.3"]]
    landmarks = {**neutral.face.landmarks, "ibug_67": seam_point - (0, 7, 0)}
    result = attrs.evolve(neutral, face=Face(neutral.face.mesh, landmarks))
    assert "the lower lip is 7 mm from its contour" in get_warning(neutral, result)


def test_quality_flags_mouth_on_chin_even_if_landmarks_agree(matches):
    neutral = matches[0, "neutral"]
    scan, landmarks = neutral.face.mesh, neutral.face.landmarks
    heights = landmarks["upper_lip_top"][1], landmarks["nose_base"][1]
    offsets = np.interp(neutral.vertices[:, 1], heights, (16, 0)) * (
        np.abs(neutral.vertices[:, 0]) < 35
    )
    vertices = nearest_anchors(neutral.vertices - np.outer(offsets, (0, 1, 0)), scan).on(
        scan.vertices
    )
    face = Face(scan, transfer_landmarks(neutral.template, vertices))
    assert "matched to the chin" in get_warning(
        neutral, attrs.evolve(neutral, face=face, vertices=vertices)
    )


def test_quality_flags_large_lip_motion_without_colour(true_matches):
    neutral = remove_colour(true_matches[0, "neutral"])

    def protrude_mouth(points):
        distances = lengths(points - neutral.face.landmarks["lower_lip_bottom"])
        return points + np.outer(18 * np.exp(-((distances / 41) ** 10)), (0, 0, 1))

    scan, vertices = neutral.face.mesh, protrude_mouth(neutral.vertices)
    landmarks = transfer_landmarks(neutral.template, vertices)
    face = Face(scan.moved(protrude_mouth(scan.vertices)), landmarks)
    metrics = measure_match_quality(neutral, attrs.evolve(neutral, face=face, vertices=vertices))
    assert metrics["unverified_mm"] == pytest.approx(18, abs=2)
    assert "the lips are displaced by" in format_quality_warning(metrics)


def test_quality_attributes_noise_to_scan(matches):
    neutral = matches[0, "neutral"]
    scan = neutral.face.mesh
    noise = np.random.default_rng(0).normal(0, 2, scan.vertices.shape)
    noisy_scan = scan.moved(scan.vertices + noise)
    assert "surface noise" in get_warning(neutral, replace_scan(neutral, noisy_scan))


def test_quality_flags_neutral_of_different_subject(matches):
    assert "different subject" in get_warning(matches[0, "neutral"], matches[1, "neutral"])


def test_quality_flags_mirrored_scan(matches):
    neutral = matches[0, "neutral"]

    def add_asymmetry(points):
        return points + np.outer(0.03 * points[:, 0] + 2 * np.sin(points[:, 0] / 20), (0, 0, 1))

    scan = neutral.face.mesh.moved(add_asymmetry(neutral.face.mesh.vertices))
    source = attrs.evolve(replace_scan(neutral, scan), vertices=add_asymmetry(neutral.vertices))
    signs, template = (-1, 1, 1), neutral.template
    mirror_indices = scipy.spatial.KDTree(template.vertices).query(template.vertices * signs)[1]
    vertices = source.vertices[mirror_indices] * signs
    face = Face(
        scan.moved(scan.vertices * signs).reversed(), transfer_landmarks(template, vertices)
    )
    assert "is mirrored" in get_warning(source, attrs.evolve(source, face=face, vertices=vertices))


@pytest.mark.parametrize("gain", [0.03, 6])
def test_quality_ignores_badly_exposed_texture(true_matches, gain):
    neutral = true_matches[0, "neutral"]
    scan = neutral.face.mesh
    textures = tuple(cv2.convertScaleAbs(texture, alpha=gain) for texture in scan.textures)
    assert get_warning(neutral, replace_scan(neutral, attrs.evolve(scan, textures=textures))) == ""


def test_quality_attributes_unrelated_texture_to_texture(true_matches):
    neutral = true_matches[0, "neutral"]
    scan = attrs.evolve(neutral.face.mesh, textures=true_matches[1, "neutral"].face.mesh.textures)
    warning = get_warning(neutral, replace_scan(neutral, scan))
    assert "the texture is mirrored or wrong" in warning


def test_quality_names_missing_region(matches):
    neutral = matches[0, "neutral"]
    scan = neutral.face.mesh
    cheek_point = neutral.face.landmarks["left_nose_wing"] + (28, -12, -15)
    kept_mask = (lengths(scan.vertices - cheek_point) > 42)[scan.triangles].all(1)
    assert "at the left cheek" in get_warning(
        neutral, replace_scan(neutral, scan.keeping(kept_mask))
    )
