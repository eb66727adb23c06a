"""The `scans` dataset. Listing reads no mesh, so most files here are empty."""

import pytest

from fexframe.classification import Evaluation, plan_cross_validation
from fexframe.errors import FexframeError, ScanError

HEADER = "id,path,subject,expression,intensity\n"
NOSE_TIP_TABLE = "name,x,y,z\nnose_tip,1,2,3\n"


def format_labels(records):
    return {key: f"{r.subject} {r.expression} {r.intensity or 0:g}" for key, r in records.items()}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            "s4/s4_anger_4.obj s4/s4_neutral.obj s4/._s4_neutral.obj s4/s4_neutral.jpg",
            {"s4_anger_4": "s4 anger 4", "s4_neutral": "s4 neutral 0"},
        ),
        (
            "ann/Happy.OBJ bob/happy.obj bob/neutral.ply",
            {"ann_Happy": "ann happiness 0", "bob_happy": "bob happiness 0"}
            | {"neutral": "bob neutral 0"},
        ),
        (
            "sad/ann.obj neutral/ann.obj",
            {"neutral_ann": "ann neutral 0", "sad_ann": "ann sadness 0"},
        ),
        (
            "AnnAngry.stl Ann_pout.stl ann_neutral.stl joyce.stl",
            {"AnnAngry": "Ann anger 0", "Ann_pout": "Ann pout 0"}
            | {"ann_neutral": "Ann neutral 0", "joyce": "joyce neutral 0"},
        ),
        (
            "monday/ann_sad.obj monday/bob_sad.obj",
            {"ann_sad": "ann sadness 0", "bob_sad": "bob sadness 0"},
        ),
        ("P01/1.obj P01/2.obj", {"1": "P01 neutral 0", "2": "P01 neutral 0"}),
        ("scans/a.obj scans/a.ply", {"a_obj": "a_obj neutral 0", "a_ply": "a_ply neutral 0"}),
        (
            "joy/joy_neutral.obj joy/joy_sad.obj",
            {"joy_neutral": "joy neutral 0", "joy_sad": "joy sadness 0"},
        ),
        (
            "7/models_reg/1_neutral.obj 7/models_reg/5_jaw_left.obj",
            {"1_neutral": "7 neutral 0", "5_jaw_left": "7 jaw_left 0"},
        ),
        ("a.obj out/a.ply out/matches.csv out/template.npz", {"a": "a neutral 0"}),
    ],
)
def test_records_infers_labels_from_paths(list_records, files, expected):
    assert format_labels(list_records(files)) == expected


def test_records_accepts_single_file_and_real_scans(list_records, shared):
    assert format_labels(list_records("a/face.obj", "a/face.obj")) == {"face": "face neutral 0"}
    records = list_records("", shared / "data/real").values()
    assert len({record.subject for record in records}) == len(records) == 3
    assert not any(record.scan.landmarks() for record in records)


def test_bu3dfe_counts_each_capture_once(list_records):
    stem = "original/F0001/F0001_"
    suffixes = "HA03WH_F3D.wrl HA03WH_RAW.wrl HA03WH_F3D.bnd HA03WH_RAW.pse NE00WH_RAW.wrl"
    files = {
        stem + suffix: "1 0 0 0\n" * (83 if "bnd" in suffix else 8) for suffix in suffixes.split()
    }
    records = list_records(files)
    expected = {"F0001_HA03WH_F3D": "F0001 happiness 3", "F0001_NE00WH_RAW": "F0001 neutral 0"}
    assert format_labels(records) == expected
    assert len(records["F0001_HA03WH_F3D"].scan.landmarks()) == 15
    raw_records = list_records(files, bu3dfe="raw")
    assert len(raw_records) == 2 and len(raw_records["F0001_HA03WH_RAW"].scan.landmarks()) == 8


def test_bosphorus_layout_gives_labels_and_landmarks(list_records):
    codes = ["N_N_1", "E_HAPPY_0", "CAU_A26A12lw_0", "YR_R90_0", "IGN_INV_0"]
    files = {f"bs007/bs007_{code}.bnt": "" for code in codes}
    files["bs007/bs007_N_N_1.lm3"] = "1 landmarks:\nLeft nose peak\n-18 0 0\n"
    records = list_records(files)
    expressions = [record.expression for record in records.values()]
    assert expressions == ["cau_a26a12lw", "happiness", "neutral", "yr_r90"]
    assert {record.subject for record in records.values()} == {"bs007"}
    assert list(records["bs007_N_N_1"].scan.landmarks()) == ["right_nose_wing"]
    assert not list_records(files, database_landmarks=False)["bs007_N_N_1"].scan.landmarks()


def test_bosphorus_default_classes_are_emotions(list_records):
    codes = ["N_N_0", "E_HAPPY_0", "E_FEAR_0", "LFAU_9_0", "UFAU_2_0", "YR_R45_0", "O_EYE_0"]
    files = " ".join(f"bs00{number}_{code}.bnt" for number in (1, 2) for code in codes)
    records = list(list_records(files).values())
    plan = plan_cross_validation(records, Evaluation(), needs_neutral=True)
    assert plan.classes == ["fear", "happiness"]
    assert "action units were excluded: 8." in plan.notes[0]
    evaluation = Evaluation(expressions=("lfau_9", "yr_r45"))
    plan = plan_cross_validation(records, evaluation, needs_neutral=True)
    assert plan.classes == ["lfau_9", "yr_r45"]
    records = [record for record in records if record.tags["kind"] != "emotion"]
    plan = plan_cross_validation(records, Evaluation(), needs_neutral=True)
    assert plan.classes == ["lfau_9", "ufau_2"]


def test_frgc_layout_needs_no_protocol_file(list_records):
    names = "04623d09.abs.gz 04623d09.abs 04623d10.ppm 04623d99.abs.gz 04623d100.ppm 04385d2.abs"
    files = {f"FRGC-2.0-dist/nd1/Fall2003range/{name}": "" for name in names.split()}
    files["BEE_DIST/broken.xml"] = "<"
    files["labels.csv"] = "File;Expression;Size\n04623d09.abs.gz;neutral;\n04623D99;Happy;large\n"
    records = list_records(files, labels="labels.csv")
    assert format_labels(records) == {
        "04385d2": "04385 unlabelled 0",
        "04623d09": "04623 neutral 0",
        "04623d99": "04623 happiness 0",
    }
    photos = [record.photo and record.photo.name for record in records.values()]
    assert photos == [None, "04623d10.ppm", "04623d100.ppm"]
    assert records["04623d99"].tags == {"database": "FRGC", "season": "Fall2003", "size": "large"}


def test_coma_is_in_correspondence(list_records):
    directory = "FaceTalk_170725_00137_TA/lips_up/lips_up"
    records = list_records(f"{directory}.000001.ply {directory}.000030.ply").values()
    assert [record.expression for record in records] == ["neutral", "lips_up"]
    assert all(r.in_correspondence and r.subject == "FaceTalk_170725_00137_TA" for r in records)


def test_match_directory_is_in_correspondence(list_records):
    table = "id,status,reason,subject,expression,intensity,distance_mm\n"
    table += "a,ok,,007,anger,4.0,0.1\nb,failed,no face,007,neutral,,\nc,suspect,far,8,neutral,,2\n"
    records = list_records({"matches.csv": table, "template.npz": "", "a.ply": "", "stale.ply": ""})
    assert format_labels(records) == {"a": "007 anger 4", "b": "007 neutral 0", "c": "8 neutral 0"}
    assert [record.failed_earlier for record in records.values()] == [False, True, False]
    assert records["a"].in_correspondence and records["a"].scan.paths()[0].name == "a.ply"


def test_manifest_accepts_spreadsheet_export(list_records, tmp_path):
    text = (
        "\ufeffPilot scans\r\n\r\nFile ; Subject ID;Emotion;Intensity;Site\r\n"
        r"D:\study\Scans\B.OBJ;007;Happy;2,5;Köln"
        "\r\n;;;;\r\n"
        r" scans\a.obj ;007;NEUTRAL.;;"
        "\r\nabsent.obj\r\n"
    )
    records = list_records(
        {"Manifest.csv": text, "scans/a.obj": "", "scans/b.obj": "", "c.obj": ""}
    )
    expected = {"a": "007 neutral 0", "absent": "absent neutral 0", "b": "007 happiness 2.5"}
    assert format_labels(records) == expected and list(records) == sorted(expected)
    assert records["b"].scan.paths() == (tmp_path / "scans/b.obj",)
    assert records["b"].tags == {"site": "Köln"}
    with pytest.raises(ScanError, match=r"absent\.obj does not exist"):
        records["absent"].scan.mesh()


def test_manifest_normalises_subject_whitespace(list_records):
    text = "path,subject\na.obj,Ann Lee\nb.obj,Ann\N{NO-BREAK SPACE}Lee\nc.obj,ann  lee\n"
    assert {record.subject for record in list_records({"manifest.csv": text}).values()} == {
        "Ann Lee"
    }


def test_manifest_accepts_r_missing_values(list_records):
    text = "path,subject,expression,intensity,landmarks,photo\na.obj,NA,NA,NA,NA,NA\n"
    records = list_records({"manifest.csv": text})
    assert format_labels(records) == {"a": "NA neutral 0"}
    assert records["a"].photo is None and not records["a"].scan.landmarks()


def test_manifest_applies_column_alias_precedence(list_records):
    (record,) = list_records({"manifest.csv": "scan,file\nfirst,a.obj\n"}).values()
    assert (record.id, record.tags) == ("a", {"scan": "first"})


def test_label_and_landmark_tables_resolve_names_identically(list_records):
    files = dict.fromkeys(["ann/1.obj", "bob/1.obj", "cy.obj", "R&D.obj"], "")
    expressions_by_name = {
        r"D:\study\Ann\1.obj": "sad",
        "bob/1.obj": "fear",
        "cy.2": "anger",
        "R&D": "disgust",
    }
    files["labels.csv"] = "file,expression\n" + "".join(
        f"{k},{v}\n" for k, v in expressions_by_name.items()
    )
    rows = (f"{name},nose_tip,{x},0,0\n" for x, name in enumerate(expressions_by_name))
    files["points.csv"] = "file,name,x,y,z\n" + "".join(rows)
    records = list_records(files, labels="labels.csv", landmarks="points.csv")
    actual = {
        key: (record.expression, [point[0] for point in record.scan.landmarks().values()])
        for key, record in records.items()
    }
    assert actual == {
        "ann_1": ("sadness", [0]),
        "bob_1": ("fear", [1]),
        "cy": ("unlabelled", []),
        "R_D": ("disgust", [3]),
    }
    with pytest.raises(FexframeError, match=r"line 2: '1\.obj' could be any of ann_1, bob_1"):
        list_records({"labels.csv": "id,expression\n1.obj,sad\n"}, labels="labels.csv")


def test_records_sanitises_ids_independently_of_row_order(list_records):
    rows = ["../../x,a.obj,,,\n", ",p/b.obj,,,\n", ",q/B.obj,,,\n", "=1+1,c.obj,,,\n"]
    for order in (rows, rows[::-1]):
        records = list_records({"manifest.csv": HEADER + "".join(order)})
        assert list(records) == ["_.._x", "_1+1", "p_b", "q_B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "x,a.obj,s,,\nX,b.obj,s,,\n", "two scans have the id .*line 2 and .*line 3"),
        (HEADER + "x,a.obj,ann,,\ny,sub/../a.obj,bob,,\n", "under two subjects, 'ann' and 'bob'"),
        (HEADER + "x,,ann,,\n", "line 2: the path is blank"),
        (HEADER + "x,a.obj,ann,sad,vivid\n", "line 2: intensity"),
        ("path,subjet\na.obj,ann\n", "did you mean 'subject'"),
        (HEADER, "contains no scans"),
    ],
)
def test_manifest_error_names_cause(list_records, text, message):
    with pytest.raises(FexframeError, match=message):
        list_records({"manifest.csv": text})


def test_records_loads_only_configured_landmarks(list_records):
    files = {
        "manifest.csv": "path,landmarks\na.obj,\nb.obj,\nc.obj,c.txt\nd.obj,absent.pp\n",
        "landmarks.csv": "id,name,x,y,z\nA.obj,prn,1,2,3\nelsewhere,prn,0,0,0\n",
        "points/b.csv": NOSE_TIP_TABLE,
        "c.txt": NOSE_TIP_TABLE,
    }

    def list_ids_with_landmarks(**options):
        records = list_records(files, **options)
        return [key for key in "abc" if "nose_tip" in records[key].scan.landmarks()]

    assert list_ids_with_landmarks() == ["c"]
    assert list_ids_with_landmarks(landmarks="landmarks.csv") == ["a", "c"]
    assert (
        list_ids_with_landmarks(landmarks="points")
        == list_ids_with_landmarks(landmarks="points/b.csv")
        == ["b", "c"]
    )
    with pytest.raises(ScanError, match=r"absent\.pp does not exist"):
        list_records(files)["d"].scan.landmarks()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name,x,y,z\nz,nose_tip,1,2,3\n", "none of the scans"),
        ("id,name,x,y,z\na,nose_tpi,1,2,3\n", "did you mean 'nose_tip'"),
        ("id,name,x,y,z\na,1,1,2,3\na,2,1,2,3\n", "give a landmark scheme"),
        (NOSE_TIP_TABLE, "add an id column"),
    ],
)
def test_records_rejects_unusable_landmark_table(list_records, text, message):
    with pytest.raises(FexframeError, match=message):
        list_records({"a.obj": "", "b.obj": "", "points.csv": text}, landmarks="points.csv")
