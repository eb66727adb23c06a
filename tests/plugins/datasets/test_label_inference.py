"""Subjects and expressions are inferred only where paths and manifests are unambiguous."""

import logging
import os
import re
import zipfile

import pytest

from fexframe.cli import main
from fexframe.errors import FexframeError, ScanError

POSES = [(number, expression) for number in (1, 2) for expression in ("neutral", "surprise")]


def expand_layout(layout):
    """Return the paths of two subjects' neutral and surprised scans, in the order of `POSES`."""
    return [
        layout.format(
            n=number,
            e=expression,
            name=("ann", "bob")[number - 1],
            sex=("female", "male")[number - 1],
            visit=("pre", "post")[index % 2],
            room=("blue", "green")[index % 2],
            take=index % 2 + 1,
            serial=("kx71", "qa52", "zz13", "mb94")[index],
        )
        + ".obj"
        for index, (number, expression) in enumerate(POSES)
    ]


def get_labels(records, paths, root):
    by_path = {record.scan.path: record for record in records.values()}
    return [(by_path[root / path].subject, by_path[root / path].expression) for path in paths]


def assert_two_subjects(labels):
    subjects, expressions = zip(*labels, strict=True)
    assert subjects[0] == subjects[1] != subjects[2] == subjects[3]
    assert list(expressions) == [expression for _, expression in POSES]


@pytest.mark.parametrize(
    ("layout", "first_subject"),
    [
        ("female/00{n}_{e}", "001"),
        ("P00{n}/{visit}/{e}", "P001"),
        ("{visit}/P0{n}/{e}", "P01"),
        ("P0{n}_{visit}_{e}", "P01"),
        ("P0{n}_{visit}/{e}", "P01"),
        ("P0{n}/{visit}_{e}", "P01"),
        ("P0{n}/2024-05-0{take}/{e}", "P01"),
        ("P0{n}/{room}/P0{n}_{e}", "P01"),
        ("lab/{name}/{e}", "ann"),
        ("lab/{name}_{e}", "ann"),
        ("{sex}/{name}/{e}", "ann"),
        ("{sex}/01/{e}", "female_01"),
        ("controls/{e}/00{n}", "001"),
        ("{name}_{e}/model", "ann"),
        ("{name}/{e}/textured_output", "ann"),
        ("{name}/{take}_{e}", "ann"),
        ("{name}/{e}_{take}", "ann"),
        ("{name}/scan{take}_{e}", "ann"),
        ("{name}_lee/{e}", "ann_lee"),
        ("{e}_{name}", "ann"),
        ("P0{n}{visit}/{e}", "P01"),
        ("{name}/seq/{e}", "ann"),
        ("subject_0{n}_{e}", "subject_01"),
        ("FRL_00{n}_{e}_hd", "FRL_001"),
        ("scan{n}_{e}", "scan1"),
        ("sub-0{n}/ses-{take}/sub-0{n}_ses-{take}_{e}", "sub-01"),
    ],
)
def test_path_inference_accepts_unambiguous_layout(list_records, tmp_path, layout, first_subject):
    paths = expand_layout(layout)
    labels = get_labels(list_records(" ".join(paths)), paths, tmp_path)
    assert_two_subjects(labels)
    assert labels[0][0] == first_subject


@pytest.mark.parametrize(
    ("layout", "source"),
    [
        ("P0{n}/{room}/{e}", "directory1"),
        ("{room}/P0{n}/{e}", "directory2"),
        ("{name}/{serial}/{e}", "directory1"),
        ("{room}/{name}_{e}", "name"),
        ("{serial}/{name}_{e}", "name"),
        ("{name}/{room}_{e}", "directory1"),
        ("P0{n}_{room}/{e}", "directory1.word1"),
        ("P0{n}_{room}_{e}", "word1"),
        ("{room}_{name}_{e}", "word2"),
        ("{name}_{e}_{serial}", "word1"),
        ("P0{n}{room}_{e}", "word1"),
        ("lyon/{e}_{n}", "all"),
        ("lyon/{e}/{n}", "all"),
    ],
)
def test_path_inference_lists_valid_option_for_ambiguous_layout(
    list_records, tmp_path, layout, source
):
    paths = expand_layout(layout)
    with pytest.raises(FexframeError, match=re.escape(f'subject_from = "{source}" gives 2')):
        list_records(" ".join(paths))
    assert_two_subjects(get_labels(list_records("", subject_from=source), paths, tmp_path))


@pytest.mark.parametrize(
    "files",
    [
        "lyon/001_neutral.obj lyon/002_surprise.obj",
        "lyon/001.obj lyon/002.obj oslo/003.obj",
        "lyon/ann.obj lyon/bob.obj",
        "lyon/neutral_001.obj lyon/neutral_002.obj oslo/neutral_003.obj",
        "P01/blue/neutral.obj P01/green/neutral.obj",
        "train/01/neutral.obj train/02/neutral.obj test/01/neutral.obj",
        "lyon/1.obj lyon/2.obj",
        "lyon/scan1.obj lyon/scan2.obj oslo/scan3.obj",
        "cleft/001.obj cleft/002.obj typical/001.obj typical/002.obj",
        "2023/1.obj 2023/2.obj 2024/1.obj",
        "ann1_neutral.obj ann2_neutral.obj bob1_neutral.obj",
        "ann1.obj ann2.obj bob1.obj bob2.obj",
        "ann_1.obj ann_2.obj bob_1.obj",
        "T1/neutral.obj T1/sad.obj T2/neutral.obj",
    ],
)
def test_path_inference_reports_subject_count_of_each_option(list_records, files):
    with pytest.raises(FexframeError, match=r"--set dataset\.subject_from") as error:
        list_records(files)
    options = re.findall(r'subject_from = "(.+)" gives (\d+)', str(error.value))
    assert len(options) > 1
    for source, count in options:
        records = list_records("", subject_from=source).values()
        assert len({record.subject for record in records}) == int(count)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("female/001_neutral.obj female/002_surprise.obj", "001 neutral, 002 surprise"),
        ("P01/pre/scan.obj P01/post/scan.obj", "P01 neutral, P01 neutral"),
        ("neutral.obj happy.obj pout.obj", "root neutral, root happiness, root pout"),
        ("neutral/ann.obj pout/ann.obj", "ann neutral, ann pout"),
        ("neutral_ann.obj pout_ann.obj", "ann neutral, ann pout"),
        ("neutral/ann.obj neutral/bob.obj sad/bob.obj", "ann neutral, bob neutral, bob sadness"),
        ("s4/s4_neutral.obj s4/s4_closed_smile.obj", "s4 neutral, s4 closed_smile"),
        ("ann/neutral.obj ann/wink_left.obj", "ann neutral, ann wink_left"),
        ("ann/happy.obj ann/pout.obj", "ann happiness, ann pout"),
        ("SA_NE.obj SA_SU.obj", "SA neutral, SA surprise"),
        ("joy/neutral.obj joy/happy.obj", "joy neutral, joy happiness"),
        ("smile_study/ann/1.obj smile_study/bob/1.obj", "ann neutral, bob neutral"),
        ("ann/000.obj ann/001.obj bob/000.obj", "ann neutral, ann neutral, bob neutral"),
        ("ann/out.obj bob/out.obj cy/poly.obj", "ann neutral, bob neutral, cy neutral"),
        ("a/1.obj a/2.obj b/1.obj c/1.obj", "a neutral, a neutral, b neutral, c neutral"),
        ("s1/1.obj s1/2.obj s2/1.obj", "s1 neutral, s1 neutral, s2 neutral"),
        ("kid1_sad.obj kid2_sad.obj", "kid1 sadness, kid2 sadness"),
        ("men/1.obj men/2.obj women/1.obj", "men_1 neutral, men_2 neutral, women_1 neutral"),
        ("controls/1.obj controls/2.obj", "1 neutral, 2 neutral"),
        ("scan_1.obj scan_2.obj", "scan_1 neutral, scan_2 neutral"),
        ("a_draco.glb a_avif.glb b.obj", "a_draco neutral, a_avif neutral, b neutral"),
        ("IMG_20240101.glb IMG_20240102.glb", "IMG_20240101 neutral, IMG_20240102 neutral"),
    ],
)
def test_path_inference_labels_irregular_directories(list_records, tmp_path, files, expected):
    records = list_records(" ".join(f"root/{name}" for name in files.split()), "root")
    labels = get_labels(records, files.split(), tmp_path / "root")
    assert ", ".join(map(" ".join, labels)) == expected


def test_path_inference_tags_group_and_visit_directories(list_records):
    records = list_records("female/P01/pre/neutral.obj female/P01/post/sad.obj")
    assert records["sad"].tags == {"group": "female", "visit": "post"}


def test_expression_from_selects_path_component(list_records):
    records = list_records("ann/pout.obj ann/wink.obj bob/pout.obj", expression_from="name")
    labels = sorted((record.subject, record.expression) for record in records.values())
    assert labels == [("ann", "pout"), ("ann", "wink"), ("bob", "pout")]
    with pytest.raises(FexframeError, match=r"ann/pout\.obj has no directory2"):
        list_records("", subject_from="directory2")
    with pytest.raises(FexframeError, match=r"subject_from must be .* got 'folder'"):
        list_records("", subject_from="folder")


def test_label_table_resolves_ambiguous_directory(list_records):
    files = {"lyon/a.obj": "", "lyon/b.obj": "", "labels.csv": "file,who\na.obj,ann\nb.obj,bob\n"}
    records = list_records(files, labels="labels.csv", subject_from="who")
    assert [record.subject for record in records.values()] == ["ann", "bob"]


def build_manifest(header, rows):
    lines = [header, *(f"{name}.obj,{row}" for name, row in zip("abcd", rows.split(), strict=True))]
    return {"manifest.csv": "\n".join(lines)}


def get_manifest_labels(records):
    return [(record.subject, record.expression) for record in records.values()]


HEADER = "path,subject,expression"
COMPLETE_ROWS = "1a,neutral 1a,surprise 2a,neutral 2a,surprise"


@pytest.mark.parametrize(
    "header",
    [
        "File,Patient,Condition",
        "Scan file,Subject.ID,Task",
        "ScanFile,Participant No,Pose name",
        "Datei,Proband,Mimik",
    ],
)
def test_manifest_accepts_unambiguous_header(list_records, header):
    assert_two_subjects(get_manifest_labels(list_records(build_manifest(header, COMPLETE_ROWS))))


@pytest.mark.parametrize(
    ("header", "rows", "option", "value"),
    [
        ("File,Sitter,Condition", COMPLETE_ROWS, "subject_from", "sitter"),
        ("File,Name,Condition", COMPLETE_ROWS, "subject_from", "name"),
        ("File,ID,Expression", COMPLETE_ROWS, "subject_from", "id"),
        ("path,subject,pose", COMPLETE_ROWS, "expression_from", "pose"),
        ("path,subject,Pose1", "1,NE 1,SU 2,NE 2,SU", "expression_from", "pose1"),
        (HEADER, "1,neutral ,surprise 2,neutral ,surprise", "blank_cells", "above"),
        (HEADER, "1,neutral NA,surprise 2,neutral NA,surprise", "blank_cells", "above"),
        (HEADER, '1,neutral """",surprise 2,neutral -,surprise', "blank_cells", "above"),
    ],
)  # fmt: skip
def test_manifest_lists_valid_option_for_ambiguous_columns(
    list_records, header, rows, option, value
):
    files = build_manifest(header, rows)
    with pytest.raises(FexframeError, match=f'{option} = "{value}" gives 2'):
        list_records(files)
    assert_two_subjects(get_manifest_labels(list_records(files, **{option: value})))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("path,landmarks,unit,group,status", ",mm,x,ok ,mm,x,ok ,mm,y,redo ,mm,y,ok"),
        ("path,Sex (M/F),Age (years)", "f,20 f,20 m,30 m,20"),
        ("path,body_weight,smoker,overjet", "60,no,2.5 60,yes,2.5 70,no,3 80,no,"),
        ("path,project", "x x x x"),
    ],
)
def test_manifest_of_covariates_gives_one_subject_per_file(list_records, header, rows):
    labels = get_manifest_labels(list_records(build_manifest(header, rows)))
    assert labels == [(name, "neutral") for name in "abcd"]


def test_manifest_error_lists_path_interpretation(list_records, tmp_path):
    paths = expand_layout("{name}_{e}")
    lines = ["path,room", *(f"{path},{room}" for path, room in zip(paths, "xyyx", strict=True))]
    with pytest.raises(FexframeError, match='subject_from = "all" gives 2: ann'):
        list_records({"manifest.csv": "\n".join(lines)})
    assert_two_subjects(get_labels(list_records("", subject_from="all"), paths, tmp_path))


def test_manifest_without_subjects_does_not_split_visits(list_records):
    records = list_records({"manifest.csv": "path\nP1/pre/scan.obj\nP1/post/scan.obj"})
    assert [record.subject for record in records.values()] == ["P1", "P1"]
    with pytest.raises(FexframeError, match='subject_from = "directory1" gives 2'):
        list_records({"manifest.csv": "path,visit\nP1/a.obj,1\nP1/b.obj,2\nP2/a.obj,1"})


def test_blank_cells_option_selects_forward_fill(list_records):
    files = build_manifest("path,subject,group,note", "1,case,x ,, 2,control, ,,")
    records = list_records(files, blank_cells="above").values()
    assert [record.tags["group"] for record in records] == ["case", "case", "control", "control"]
    records = list_records(files, blank_cells="empty").values()
    assert [record.subject for record in records] == ["1", "b", "2", "d"]


def test_manifest_rejects_sparse_expression_column(list_records):
    files = build_manifest(HEADER, "1,neutral 2, 1,sad 2,")
    with pytest.raises(FexframeError, match="blank cells in the column 'expression'"):
        list_records(files)
    assert list_records(files, blank_cells="above")["d"].expression == "sadness"


def test_subject_from_joins_columns(list_records):
    files = build_manifest("path,Participant,site", "1,lyon 1,lyon 1,oslo 1,oslo")
    records = list_records(files, subject_from="site+Participant").values()
    assert [record.subject for record in records] == ["lyon_1", "lyon_1", "oslo_1", "oslo_1"]
    with pytest.raises(FexframeError, match="no column 'sit'; did you mean 'site'"):
        list_records(files, subject_from="sit")


def test_manifest_without_labels_uses_paths(list_records, tmp_path):
    records = list_records(
        build_manifest("path,group,patient", "x,yes x,no y,yes y,no"), subject_from="file"
    )
    assert [record.subject for record in records.values()] == list("abcd")
    paths = expand_layout("s{n}/s{n}_{e}")
    records = list_records({"manifest.csv": "\n".join(["path", *paths])})
    assert_two_subjects(get_labels(records, paths, tmp_path))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("NA low Medium HIGH", [None, 1, 2, 3]), ('0 50% 100% "12,5%"', [0, 0.5, 1, 0.125])],
)
def test_manifest_parses_intensity_words_and_percentages(list_records, cells, expected):
    records = list_records(build_manifest("path,intensity", cells)).values()
    assert [record.intensity for record in records] == expected


def test_manifest_rejects_mixed_intensity_scales(list_records):
    with pytest.raises(FexframeError, match="use one scale"):
        list_records(build_manifest("path,intensity", "0 50% 75 100%"))


def test_match_directory_preserves_tags(list_records):
    table = "id,status,reason,subject,expression,intensity,coverage,data,unit,visit,level,file\n"
    table += "a,ok,,007,anger,4,0.9,,mm,2,high,x\n"
    record = list_records({"matches.csv": table, "template.npz": ""})["a"]
    assert record.tags == {"status": "ok", "unit": "mm", "visit": "2", "level": "high", "file": "x"}


def test_match_directory_reports_unlisted_meshes(list_records, caplog):
    files = dict.fromkeys(["template.npz", "a.ply", "b.obj", "raw/c.glb"], "")
    assert list(list_records(files | {"matches.csv": "id,status\na,ok\n"})) == ["a"]
    assert "are skipped: b.obj (2 in all)" in caplog.text


def test_records_reports_unsupported_mesh_format(list_records, tmp_path, caplog):
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with caplog.at_level(logging.WARNING):
        records = list_records(dict.fromkeys(["a.obj", "a.blend", "b.dae", "c.off.gz"], "x"))
    assert list(records) == ["a", "b", "c"]
    assert "a.blend has no reader; a.obj is used" in caplog.text
    with pytest.raises(ScanError, match=r"b\.dae"):
        records["b"].scan.mesh()


def test_records_skips_extracted_archive(list_records, caplog):
    assert list(list_records("ann.zip ann/model.obj bob.zip")) == ["bob", "model"]
    assert "ann.zip is skipped" in caplog.text


def test_records_accepts_unusual_file_names(list_records):
    names = ["a&b.obj", "a+b.obj", "a=b.obj", "A=B.obj", "_.obj", "-.obj", "x" * 200 + "1.obj"]
    names += [
        "x" * 200 + "2.obj",
        os.fsdecode(b"M\xfcller_sad.obj"),
        os.fsdecode(b"M\xf6ller_sad.obj"),
    ]
    records = list_records(dict.fromkeys(names, "")).values()
    assert len({record.subject.encode() for record in records}) == len(names)


def test_inspect_command_prints_labels_and_options(list_records, tmp_path, capsys):
    list_records(
        " ".join(f"scans/{path}" for path in expand_layout("P0{n}/{room}/{e}")), "scans/P01/blue"
    )
    arguments = ["inspect", str(tmp_path / "scans"), "-o", str(tmp_path / "out"), "-j", "1"]
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert '\n  subject_from = "directory1" gives 2: P01 (' in capsys.readouterr().err
    with pytest.raises(SystemExit, match="1"):  # the meshes are empty
        main([*arguments, "--set", "dataset.subject_from=directory1"])
    expected = "2 subjects: P01 (2), P02 (2)\n  2 expressions: neutral (2), surprise (2)\n"
    assert capsys.readouterr().err.count(expected) == 1
