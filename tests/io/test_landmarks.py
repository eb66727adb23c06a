import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fexframe.data import LANDMARKS, stack_landmarks
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.landmarks import (
    read_landmark_table,
    read_landmarks,
    read_scan_landmarks,
    write_landmarks,
)
from fexframe.io.meshes import read_mesh, write_mesh
from fexframe.io.schemes import load_scheme

DETERMINISTIC_SETTINGS = {"derandomize": True, "database": None, "deadline": None}


def format_points(pattern, points):
    return "".join(pattern.format(*point, name=name) for name, point in points.items())


def format_slicer_fcsv(points, system="LPS"):
    columns = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
    rows = format_points("node,{},{},{},0,0,0,1,1,1,0,{name},,\n", points)
    return f"# CoordinateSystem = {system}\n# columns = {columns}\n{rows}"


def format_slicer_csv(points, system="LPS"):
    header = f"label,{','.join(system.lower())},defined,selected,visible,locked,description\n"
    return header + format_points("{name},{},{},{},1,1,1,0,\n", points)


def format_slicer_json(points, system="LPS"):
    control_points = [{"label": name, "position": list(point)} for name, point in points.items()]
    control_points.append({"label": "later", "position": "", "positionStatus": "undefined"})
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": control_points}]})


def format_menpo(points):
    group = {"labels": [], "landmarks": {"points": [list(point) for point in points.values()]}}
    return json.dumps({"version": 3, "groups": {"face": group}})


LAYOUTS = {
    "long.csv": lambda p: "id,name,x,y,z\n" + format_points("a,{name},{},{},{}\n", p),
    "german.csv": lambda p: (
        "Label;X;Y;Z\n" + format_points("{name};{};{};{}\n", p).replace(".", ",")
    ),
    "wide.csv": lambda p: (
        f"id{format_points(',{name}_x,{name}_y,{name}_z', p)}\na{format_points(',{},{},{}', p)}"
    ),
    "bare.csv": lambda p: format_points("{},{},{}\n", p),
    "named.txt": lambda p: format_points("{name} {} {} {}\r\n", p),
    "rows.pp": lambda p: format_points("{} {} {}\n", p),
    "meshlab.pp": lambda p: (
        '<!DOCTYPE PickedPoints>\n<PickedPoints><point x="0" y="0" z="0" name="no" active="0"/>'
        + format_points('<point name="{name}" z="{2}" y="{1}" x="{0}"/>', p)
        + "</PickedPoints>"
    ),
    "slicer.fcsv": format_slicer_fcsv,
    "slicer5.fcsv": lambda p: format_slicer_fcsv(p).replace(",,\n", ",,,2,0\n"),
    "slicer.csv": format_slicer_csv,
    "reordered.csv": lambda p: "S;P;L;Label\n" + format_points("{2};{1};{0};{name}\n", p),
    "r.csv": lambda p: '"","x","y","z"\n' + format_points('"{name}",{},{},{}\n', p),
    "idav.pts": lambda p: (
        "Version 1.0\n17\n" + format_points("S{name:04}  {} {} {}\n", dict(enumerate(p.values())))
    ),
    "ibug.pts": lambda p: "version: 1\nn_points:  17\n{\n" + format_points("{} {} {}\n", p) + "}",
    "slicer.mrk.json": format_slicer_json,
    "menpo.ljson": format_menpo,
    "scaled.tps": lambda p: (
        "LM3=17\n"
        + format_points("{} {} {}\n", {n: 2 * v for n, v in p.items()})
        + "ID=a\nSCALE=0.5\n"
    ),
}


def assert_points_equal(actual, points):
    assert actual.keys() == points.keys()
    np.testing.assert_allclose(stack_landmarks(actual, points), stack_landmarks(points, points))


def generate_points(seed):
    rng = np.random.default_rng(seed)
    return dict(zip(LANDMARKS, rng.normal(size=(17, 3)) * 10.0 ** rng.integers(-6, 4), strict=True))


@pytest.mark.parametrize("name", LAYOUTS)
def test_read_landmarks_parses_every_layout(save, name):
    @settings(max_examples=10, **DETERMINISTIC_SETTINGS)
    @given(arrays(float, (17, 3), elements=st.floats(-9000, 9000, allow_subnormal=False)))
    def check_round_trip(coordinates):
        points = dict(zip(LANDMARKS, coordinates, strict=True))
        assert_points_equal(read_landmarks(save(name, "\ufeff" + LAYOUTS[name](points))), points)

    check_round_trip()


@pytest.mark.parametrize("name", LAYOUTS)
def test_read_landmarks_returns_finite_points_or_raises_on_mutated_file(save, name):
    content = LAYOUTS[name](generate_points(0)).encode()
    errors = []

    @settings(max_examples=50, **DETERMINISTIC_SETTINGS)
    @given(
        st.integers(0, len(content)),
        st.binary(max_size=2) | st.sampled_from([b"NA", b"e300", b"\n", b'"', b"-1", b"[" * 9999]),
        st.sampled_from([0, 1, 30, len(content)]),
    )
    def check_mutation(offset, inserted_bytes, deleted_count):
        path = save(name, content[:offset] + inserted_bytes + content[offset + deleted_count :])
        try:
            assert np.isfinite(list(read_landmarks(path).values())).all()
        except FexframeError as error:
            assert name in str(error)
            errors.append(error)

    check_mutation()
    assert errors


@pytest.mark.parametrize(
    ("name", "missing_row"),
    [
        ("slicer5.fcsv", "1,0,0,0,0,0,0,1,1,1,0,nose_bridge,,,3,0"),
        ("slicer5.fcsv", "1,,,,0,0,0,1,1,1,0,nose_bridge,,,0,0"),
        ("slicer.csv", "nose_bridge,0,0,0,0,1,1,0,"),
        ("idav.pts", "S0008 9999 9999 9999"),
        ("idav.pts", "S0008 NA NA NA"),
        ("long.csv", "a,nose_bridge,1,NA,3"),
        ("long.csv", "a,nose_bridge,NA"),
        ("r.csv", '"nose_bridge",NA,NA,NA'),
        ("bare.csv", "NA,NA,NA"),
        ("bare.csv", "NA"),
        ("named.txt", "nose_bridge NA"),
        ("named.txt", "nose_bridge NaN NaN NaN"),
        ("scaled.tps", "NA NA NA"),
    ],
)
def test_read_landmarks_omits_missing_point(save, name, missing_row):
    points = generate_points(0)
    lines = LAYOUTS[name](points).splitlines()
    lines[-11 if name.endswith(".tps") else -9] = missing_row
    del points["nose_bridge"]
    assert_points_equal(read_landmarks(save(name, "\n".join(lines))), points)


@pytest.mark.parametrize("suffix", [".csv", ".tps"])
def test_write_landmarks_round_trips(tmp_path, suffix):
    partial_points = {name: generate_points(1)[name] for name in LANDMARKS[::-3]}
    faces = {"007": generate_points(0), "Zoë 2": partial_points}
    write_landmarks(tmp_path / f"a{suffix}", faces)
    actual = read_landmark_table(tmp_path / f"a{suffix}")
    assert list(actual) == list(faces)
    for key, points in faces.items():
        assert_points_equal(actual[key], points)


def test_read_landmarks_maps_anatomical_names_and_preserves_others(save):
    labels = ["exR", "L_ch", "Pronasale", "Nose Base", "Endocanthion (left)", "gonion"]
    text = "name,x,y,z\n" + "".join(f"{label},1,2,3\n" for label in labels) + "li,NA,NA,NA"
    expected = "right_eye_outer left_mouth_corner nose_tip nose_base left_eye_inner gonion"
    assert list(read_landmarks(save("a.csv", text))) == expected.split()


def test_bosphorus_scheme_swaps_left_and_right(save):
    text = "# 3D Landmark File\n\n2 landmarks:\nLeft mouth corner\n-25 0 0\nChin middle\n0 0 0\n"
    assert_points_equal(read_landmarks(save("a.lm3", text)), {"right_mouth_corner": [-25, 0, 0]})
    with pytest.raises(ScanError, match="truncated"):
        read_landmarks(save("a.lm3", text.replace("2 land", "22 land")))


def test_bosphorus_pixel_landmarks_project_to_surface(samples, save):
    scan, (grid, _) = samples.write(".bnt", 1)
    text = "# 2D\n\n2 landmarks\n\nLabels:\nNose tip\nLeft nose peak\n\n2D Image coordinates:\n"
    points = read_scan_landmarks(save("a.lm2", f"{text}3.5 1.5\n900 900\n"), scan)
    assert list(points) == ["nose_tip"]
    np.testing.assert_allclose(points["nose_tip"][:2], grid[1, 3, :2])


def test_bu3dfe_scheme_names_points_by_index(save):
    rows = [f"{900 + n}\t\t{n} 0 0\n" for n in range(1, 84)]
    points = read_landmarks(save("a.bnd", "".join(rows) + "\n"))
    positions = {"right_eye_inner": 1, "left_eye_outer": 13, "nose_base": 42.5, "upper_lip_top": 52}
    assert {name: points[name][0] for name in positions} == positions and "nose_tip" not in points
    assert read_landmarks(save("a.pse", "".join(rows[:8]) + "n 0 0 1\n"))["nose_tip"][0] == 7
    with pytest.raises(ScanError, match="7 points"):
        read_landmarks(save("a.pse", "".join(rows[:7])))


@pytest.mark.parametrize("name", ["ibug", "ibug-regrouped", "ibug51"])
def test_name_points_selects_best_fitting_ibug_scheme(save, head, name):
    points = np.random.default_rng(0).normal(0, 40, (load_scheme(name).points, 3))
    for landmark, positions in load_scheme(name).sources.items():
        points[np.array(positions) - 1] = head.landmarks[landmark]
    actual = read_landmarks(save("a.ljson", format_menpo(dict(enumerate(points)))))
    assert_points_equal(
        actual, {n: point for n, point in head.landmarks.items() if "wing" not in n}
    )


def test_ibug51_scheme_equals_ibug_without_jaw():
    points = [("", point) for point in np.random.default_rng(0).normal(size=(68, 3))]
    assert_points_equal(load_scheme("ibug51").apply(points[17:]), load_scheme("ibug").apply(points))


def test_load_scheme_reads_custom_file(save):
    scheme = save("mine.toml", '[landmarks]\nnose_tip = 2\nnose_base = ["Under Nose", 1]\n')
    points = save("a.csv", "name,x,y,z\np,0,0,0\nq,1,1,1\nunder_nose,4,4,4\n")
    expected = {"nose_tip": [1, 1, 1], "nose_base": [2, 2, 2]}
    assert_points_equal(read_landmarks(points, load_scheme(scheme)), expected)
    with pytest.raises(FexframeError, match="did you mean 'nose_tip'"):
        load_scheme(save("mine.toml", "[landmarks]\nnosetip = 2\n"))


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("a.fcsv", format_slicer_fcsv),
        ("a.csv", format_slicer_csv),
        ("a.mrk.json", format_slicer_json),
    ],
)
@pytest.mark.parametrize("flip", [(1, 1, 1), (-1, -1, 1)])
def test_slicer_ras_points_fit_an_lps_or_ras_mesh(save, tmp_path, head, name, layout, flip):
    write_mesh(tmp_path / "a.ply", head.mesh)
    file = save(name, layout({key: point * flip for key, point in head.landmarks.items()}, "RAS"))
    assert_points_equal(read_scan_landmarks(file, tmp_path / "a.ply"), head.landmarks)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name,x,y\nnose_tip,1,2\n", "no column 'z'"),
        ("a.csv", "name,x,y,z\nnose_tip,1,2,\n", "line 2: a point lacks"),
        ("a.csv", "name,x,y,z\nnose_tip,1,2,3\nnose_tip,1,2,4\n", "given twice"),
        ("a.csv", "name,x,y,z\nnose_tip,1,2,3\nNose Tip,1,2,4\n", "given twice"),
        ("a.csv", "id,name,x,y,z\na,nose_tip,1,2,3\nTotal,,1,2,3\n", "line 3: .* name is blank"),
        ("a.csv", "name,x,y,z\n", "contains no landmarks"),
        ("a.pts", "Version 1.0\n2\nS0000 1 2 3\n", "declares 2 points, and has 1"),
        ("a.pts", "version: 1\nn_points: 1\n{\n1 2\n}", "three numbers"),
        ("a.tps", "LM=1\n1 2\nID=a\n", "2D points"),
        ("a.tps", "LM3=2\n1 2 3\nID=a\n", "truncated"),
        ("a.tps", "LM3=1\n1 2 3\nID=a\n" * 2, "unique ID="),
        ("a.ljson", format_menpo({0: [1, 2]}), "three numbers"),
    ],
)
def test_read_landmarks_error_names_cause(save, name, text, message):
    with pytest.raises(FexframeError, match=message):
        read_landmarks(save(name, text))


@pytest.fixture(params=[1.0, 0.001, 0.0371])
def posed_head(head, request):
    """Return the built-in head after a similarity transform, and its units per millimetre."""
    units_per_mm = request.param
    return Similarity(
        build_rotation_matrix(140, -30, 80), units_per_mm * np.array([9, 40, -900]), units_per_mm
    ).transform_face(head), units_per_mm


def test_landmark_validation_accepts_imprecise_and_partial_points(posed_head):
    (face, units_per_mm), rng = posed_head, np.random.default_rng(0)
    for count in [*range(18)] * 3:
        names = rng.choice(LANDMARKS, count, replace=False)
        validate_supplied_landmarks(
            face.mesh, {n: face.landmarks[n] + rng.normal(0, units_per_mm, 3) for n in names}
        )


def test_landmark_validation_rejects_wrong_frame_unit_or_order(posed_head):
    face, units_per_mm = posed_head
    landmarks, points = face.landmarks, stack_landmarks(face.landmarks)
    sides = {"left": "right", "right": "left"}
    mirrored_names = {
        n: "_".join(sides.get(word, word) for word in n.split("_")) for n in LANDMARKS
    }
    corners = [name for name in LANDMARKS if "inner" in name or "corner" in name]
    invalid_cases = [
        ("units", {name: point / 1000 for name, point in landmarks.items()}),
        ("frame", {name: point * [-1, -1, 1] for name, point in landmarks.items()}),
        ("frame", {name: point + 25 * units_per_mm for name, point in landmarks.items()}),
        ("order", dict(zip(LANDMARKS, np.roll(points, 1, 0), strict=True))),
        ("left and right", {mirrored_names[name]: landmarks[name] for name in LANDMARKS}),
        ("left and right", {mirrored_names[name]: landmarks[name] for name in corners}),
        (
            "order",
            landmarks | {"nose_tip": landmarks["nose_base"], "nose_base": landmarks["nose_tip"]},
        ),
        ("nose_tip", landmarks | {"nose_tip": 3 * landmarks["nose_tip"] - 2 * points.mean(0)}),
    ]
    for message, invalid_points in invalid_cases:
        with pytest.raises(ScanError, match=message):
            validate_supplied_landmarks(face.mesh, invalid_points)


def test_read_landmarks_names_real_points(shared):
    for directory in (shared / "data/real").iterdir():
        expected = read_landmarks(directory / "expected_landmarks.csv")
        validate_supplied_landmarks(read_mesh(next(directory.glob("*.obj"))), expected)
        for file in directory.glob("*.ljson"):
            actual = stack_landmarks(read_landmarks(file), expected)
            np.testing.assert_allclose(actual, stack_landmarks(expected, expected), atol=0.01)
