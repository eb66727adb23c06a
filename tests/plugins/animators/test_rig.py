import itertools

import numpy as np
import pytest
from scipy.spatial import KDTree

from fexframe.components.factory import create
from fexframe.data import Registered
from fexframe.errors import ConfigError
from fexframe.geometry.surface import area_vectors, lengths
from fexframe.io.fap import VISEMES, FapFrame
from fexframe.io.templates import load_template
from fexframe_plugins.animators.head.assembly import build_head
from fexframe_plugins.animators.rig.faps import DIRECTIONS, FAPS

SKIN_FAPS = [fap for fap in FAPS.values() if fap.point in load_template().feature_points]
FAPS_BY_NUMBER = {fap.number: fap for fap in FAPS.values()}
MIRROR_X = np.array([-1, 1, 1])


def compute_displacement(mpeg4, neutral, values):
    return mpeg4.pose(neutral, values).vertices - mpeg4.pose(neutral, {}).vertices


def find_nearest_vertex(mpeg4, neutral, point):
    return lengths(mpeg4.pose(neutral, {}).vertices - point).argmin()


def find_expressions_with_flips(mpeg4, neutral):
    triangles = neutral.template.triangles
    rest_normals = area_vectors(neutral.vertices, triangles)

    def has_flipped_triangle(mesh):
        return ((area_vectors(mesh.vertices, triangles) * rest_normals).sum(1) <= 0).any()

    return [
        name
        for name in mpeg4.expressions()
        if has_flipped_triangle(mpeg4.animate(neutral, name, 1))
    ]


def test_fap_numbers_match_mpeg4_standard():
    expected = {"open_jaw": 3, "close_t_l_eyelid": 19, "head_pitch": 48, "pull_r_ear": 68}
    assert {name: FAPS[name].number for name in expected} == expected
    assert len(SKIN_FAPS) == 46


def test_units_match_subject_feature_distances(mpeg4, enrolled_subject):
    indices = enrolled_subject.template.feature_points
    points = {name: enrolled_subject.vertices[index] for name, index in indices.items()}
    distances = {name: 1024 * size for name, size in mpeg4.units(enrolled_subject).items()}
    left_eye, right_eye = (points["3.1"] + points["3.3"]) / 2, (points["3.2"] + points["3.4"]) / 2
    assert distances["MW"] == pytest.approx((points["8.3"] - points["8.4"])[0])
    assert distances["MNS"] == pytest.approx((points["9.15"] - points["2.2"])[1])
    assert distances["IRISD"] == pytest.approx((points["3.1"] - points["3.3"])[1], rel=0.03)
    assert distances["ES"] == pytest.approx((left_eye - right_eye)[0], rel=0.03)
    assert distances["ENS"] == pytest.approx((left_eye - points["9.15"])[1], rel=0.03)


@pytest.mark.parametrize("fap", SKIN_FAPS, ids=lambda fap: fap.name)
def test_pose_moves_feature_point_by_value_times_unit(mpeg4, enrolled_subject, fap):
    axis, sign = DIRECTIONS[fap.direction]
    index = enrolled_subject.template.feature_points[fap.point]
    for value in (200,) if fap.name.endswith("_jaw") else (200, -120):
        displacement = compute_displacement(mpeg4, enrolled_subject, {fap.number: value})
        expected = sign * value * mpeg4.units(enrolled_subject)[fap.unit]
        tolerance = 0.03 if "lid" in fap.name else 1e-6
        assert displacement[index, axis] == pytest.approx(expected, rel=tolerance)


def test_pose_interpolates_simultaneous_values(mpeg4, template_head):
    values = {3: 500, 4: -90, 5: -480, 10: -400, 12: 150, 52: -430, 31: 80, 33: -40}
    displacement = compute_displacement(mpeg4, template_head, values)
    units = mpeg4.units(template_head)
    for number, value in values.items():
        fap = FAPS_BY_NUMBER[number]
        axis, sign = DIRECTIONS[fap.direction]
        actual = sign * displacement[template_head.template.feature_points[fap.point], axis]
        assert actual == pytest.approx(value * units[fap.unit], abs=0.05), fap.name


@pytest.mark.parametrize("left_name", [name for name in FAPS if "_l_" in name or "_lm" in name])
def test_pose_is_bilaterally_symmetric(mpeg4, template_head, left_name):
    right_name = left_name.replace("_l_", "_r_").replace("_lm", "_rm")
    value = 20000 if FAPS[left_name].unit == "AU" else 150
    left_mesh = mpeg4.pose(template_head, {left_name: value})
    right_mesh = mpeg4.pose(template_head, {right_name: -value if "yaw" in left_name else value})
    assert KDTree(right_mesh.vertices).query(left_mesh.vertices * MIRROR_X)[0].max() < 1e-4


def test_pose_with_zero_values_is_identity(mpeg4, enrolled_subject):
    meshes = [mpeg4.animate(enrolled_subject, name, 0) for name in mpeg4.expressions()]
    for mesh in [*meshes, mpeg4.pose(enrolled_subject, dict.fromkeys(FAPS, 0))]:
        skin = mesh.vertices[: len(enrolled_subject.vertices)]
        np.testing.assert_allclose(skin, enrolled_subject.vertices, atol=1e-9)


def test_built_in_expressions_are_distinct(mpeg4, template_head):
    poses = [mpeg4.animate(template_head, name, 1).vertices for name in mpeg4.expressions()]
    assert len(poses) == 12
    for first_pose, second_pose in itertools.combinations(poses, 2):
        assert lengths(first_pose - second_pose).max() > 3


def test_built_in_expressions_flip_no_triangle(mpeg4, enrolled_subject, template_head):
    fine_head = Registered.of_template(load_template(None, 1))
    for neutral in (template_head, enrolled_subject, fine_head):
        assert find_expressions_with_flips(mpeg4, neutral) == []


def test_animate_supports_custom_template(mpeg4, shared):
    neutral = Registered.of_template(load_template(shared / "data/template/face.obj"))
    indices = neutral.template.feature_points
    vertices = mpeg4.animate(neutral, "surprise", 1).vertices
    assert vertices[indices["2.2"], 1] - vertices[indices["2.3"], 1] > 12
    assert find_expressions_with_flips(mpeg4, neutral) == []


@pytest.mark.parametrize(
    ("number", "static_region"), [(4, "lower_lip"), (8, "lower_lip"), (5, "upper_lip")]
)
def test_lip_fap_does_not_move_opposite_lip(mpeg4, template_head, number, static_region):
    distances = lengths(compute_displacement(mpeg4, template_head, {number: -300}))
    assert distances.max() > 5
    assert distances[template_head.template.regions[static_region]].max() < 0.01


def test_open_jaw_alone_keeps_lips_closed(mpeg4, template_head):
    displacement = compute_displacement(mpeg4, template_head, {3: 600})
    assert lengths(displacement[template_head.template.regions["lips"]]).max() < 1.5


def test_open_jaw_rotates_chin_rigidly(mpeg4, template_head):
    indices = template_head.template.feature_points
    displacement = compute_displacement(mpeg4, template_head, {3: 600, 5: -640})
    chin_indices = [indices["2.1"], indices["2.11"], indices["2.12"]]
    rest_chin = template_head.vertices[chin_indices]
    posed_chin = rest_chin + displacement[chin_indices]
    np.testing.assert_allclose(
        lengths(posed_chin - posed_chin[0]), lengths(rest_chin - rest_chin[0]), atol=0.3
    )
    assert displacement[indices["2.1"], 2] < -5
    assert -displacement[indices["2.13"], 1] < -0.6 * displacement[indices["2.1"], 1]
    assert lengths(displacement[template_head.template.regions["cranium"]]).max() < 0.3


def test_eyeball_faps_rotate_translate_and_dilate(mpeg4, template_head):
    eye, units = build_head(template_head).eyes[0], mpeg4.units(template_head)
    centre_index, boundary_index = (
        find_nearest_vertex(mpeg4, template_head, point) for point in eye.eyeball[:2]
    )
    for values, index, axis, expected in [
        ({23: 20000}, centre_index, 0, eye.radius * np.sin(0.2)),
        ({25: 20000}, centre_index, 1, -eye.radius * np.sin(0.2)),
        ({27: 20}, centre_index, 2, 20 * units["ES"]),
        ({29: 200}, boundary_index, 0, 100 * units["IRISD"]),
    ]:
        displacement = compute_displacement(mpeg4, template_head, values)
        assert displacement[index, axis] == pytest.approx(expected), values


@pytest.mark.parametrize(("number", "tongue_index"), [(43, -4), (44, -4), (45, -4), (46, 24)])
def test_pose_moves_tongue_by_value_times_unit(mpeg4, template_head, number, tongue_index):
    fap = FAPS_BY_NUMBER[number]
    axis, sign = DIRECTIONS[fap.direction]
    point = build_head(template_head).mouth.tongue[tongue_index]
    index = find_nearest_vertex(mpeg4, template_head, point)
    actual = sign * compute_displacement(mpeg4, template_head, {number: 150})[index, axis]
    assert actual == pytest.approx(150 * mpeg4.units(template_head)[fap.unit])


def test_tongue_roll_raises_tongue_sides(mpeg4, template_head):
    right_index, tip_index, left_index = (
        find_nearest_vertex(mpeg4, template_head, point)
        for point in build_head(template_head).mouth.tongue[-7::3]
    )
    dy = compute_displacement(mpeg4, template_head, {"tongue_roll": 60000})[:, 1]
    assert min(dy[left_index], dy[right_index]) > 3 > abs(dy[tip_index])


@pytest.mark.parametrize(
    ("name", "point", "axis", "sign"),
    [("head_pitch", "9.3", 1, -1), ("head_yaw", "9.3", 0, 1), ("head_roll", "11.1", 0, -1)],
)
def test_head_faps_rotate_rigidly(mpeg4, template_head, name, point, axis, sign):
    source, target = (mpeg4.pose(template_head, {name: value}).vertices for value in (0, 30000))
    assert sign * (target - source)[template_head.template.feature_points[point], axis] > 20
    rotation = np.linalg.lstsq(source - source[0], target - target[0])[0]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-9)
    assert np.arccos((np.trace(rotation) - 1) / 2) == pytest.approx(0.3)


def test_play_adds_high_level_and_low_level_faps(mpeg4, template_head):
    actual = mpeg4.play(template_head, FapFrame(0, {31: 40, 12: 0}, expressions={"happiness": 0.5}))
    expected = mpeg4.pose(template_head, mpeg4.get_fap_values("happiness", 0.5) | {31: 40})
    np.testing.assert_allclose(actual.vertices, expected.vertices, atol=1e-9)


def test_visemes_are_distinct_and_only_p_closes_lips(mpeg4, template_head):
    indices = template_head.template.feature_points
    poses = {
        name: mpeg4.play(template_head, FapFrame(0, {}, {name: 1})).vertices for name in VISEMES
    }
    apertures = {
        name: vertices[indices["2.2"], 1] - vertices[indices["2.3"], 1]
        for name, vertices in poses.items()
    }
    assert [name for name in VISEMES if apertures[name] < apertures["p"] + 0.5] == ["p"]
    assert max(apertures, key=apertures.get) == "a"
    assert len({vertices.tobytes() for vertices in poses.values()}) == 14


def test_presets_replace_built_in_expressions(tmp_path, mpeg4, template_head):
    (tmp_path / "presets.toml").write_text('[wink]\n19 = 1024\n"lift_?_cheek" = 40', "utf-8-sig")
    animator = create("animator", "mpeg4", presets=tmp_path / "presets.toml")
    assert animator.expressions() == ["wink"]
    actual = animator.animate(template_head, "wink", 0.5)
    expected = mpeg4.pose(template_head, {"close_t_l_eyelid": 512, 41: 20, 42: 20})
    np.testing.assert_allclose(actual.vertices, expected.vertices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nopen_jow = 1", "did you mean 'open_jaw'"),
        ("[a]\n69 = 1", "3 to 68"),
        ("[a]\nopen_jaw = 'wide'", "must be a number"),
        ("[a]\nopen_jaw = nan", "finite"),
        ("open_jaw = 1", "must be a table"),
        ("[a", "cannot read"),
        ("", "contains no tables"),
    ],
)
def test_mpeg4_rejects_invalid_presets(tmp_path, text, message):
    (tmp_path / "presets.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        create("animator", "mpeg4", presets=tmp_path / "presets.toml")


def test_animate_suggests_name_for_unknown_expression(mpeg4, template_head):
    with pytest.raises(ConfigError, match="did you mean 'surprise'"):
        mpeg4.animate(template_head, "suprise", 1)
