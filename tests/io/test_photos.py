import pytest

from fexframe.errors import FexframeError
from fexframe.io.photos import AmbiguousSubjectsError, is_photo_table, read_photos


def create_files(directory, names):
    for name in names.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_read_photos_normalises_table_labels(tmp_path):
    table = tmp_path / "list.csv"
    table.write_text(
        "Image;Participant;Emotion;Level\na.jpg;ann;Happy;2,0\nb.jpg;ann;NE;\nc.jpg;bob;NA;NA\n"
    )
    assert [photo.columns for photo in read_photos(table)] == [
        {"expression": "happiness", "intensity": "2"},
        {"expression": "neutral"},
        {},
    ]
    table.write_text("path,subject,expresion\na.jpg,ann,sad\n")
    with pytest.raises(FexframeError, match="did you mean 'expression'"):
        read_photos(table)


def test_is_photo_table_is_false_for_manifest_with_photos(tmp_path):
    table = tmp_path / "list.csv"
    table.write_text("mesh,subject,photo\na.obj,ann,a.jpg\n")
    assert not is_photo_table(table)
    table.write_text("subject,photo\nann,a.jpg\n")
    assert is_photo_table(table)


def test_read_photos_follows_symlink_once(tmp_path):
    create_files(tmp_path, "photos/ann/1.jpg elsewhere/1.jpg photos/.old/1.jpg")
    (tmp_path / "photos/bob").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/ann/up").symlink_to(tmp_path / "photos")
    assert [photo.id for photo in read_photos(tmp_path / "photos")] == ["ann/1.jpg", "bob/1.jpg"]


@pytest.mark.parametrize(
    "names",
    [
        "IMG_0001.jpg IMG_0002.jpg ann_1.jpg",
        "IMG_20260101_1.jpg IMG_20260101_2.jpg IMG_20260102_1.jpg",
        "volunteer_1.jpg volunteer_2.jpg",
        "john_smith.jpg john_doe.jpg mary_smith.jpg",
        "twins/ann.jpg twins/beth.jpg others/bob.jpg",
        "twins/001_neutral.jpg twins/002_surprise.jpg",
        "twins/ann/1.jpg twins/beth/1.jpg others/bob/1.jpg",
        "happy/ann.jpg happy/bob.jpg sad/ann.jpg sad/bob.jpg",
        "day1/ann.jpg day1/bob.jpg day2/ann.jpg day2/bob.jpg",
    ],
)
def test_read_photos_rejects_ambiguous_file_names(tmp_path, names):
    create_files(tmp_path, names)
    with pytest.raises(AmbiguousSubjectsError, match=r"one person, '.+', or two; .*photos\.csv"):
        read_photos(tmp_path)
    assert {photo.subject for photo in read_photos(tmp_path, default_subject="cy")} == {"cy"}


@pytest.mark.parametrize(
    "names",
    [
        "ann_1.jpg ann_2.jpg bob_1.jpg",
        "ann_neutral.jpg ann_happy.jpg bob_neutral.jpg",
        "ann_left.jpg ann_right.jpg bob_left.jpg bob_right.jpg",
        "ann/IMG_1.jpg ann/DSC_2.jpg bob/1.jpg",
        "ann/ann_1.jpg ann/ann_2.jpg bob/neutral.jpg bob/smiling.jpg",
        "ann/pre/1.jpg ann/post/1.jpg bob/pre/1.jpg bob/post/1.jpg",
    ],
)
def test_read_photos_infers_unambiguous_subjects(tmp_path, names):
    create_files(tmp_path, names)
    assert [photo.subject for photo in read_photos(tmp_path)] == [
        name[:3] for name in names.split()
    ]
