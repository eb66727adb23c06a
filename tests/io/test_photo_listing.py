import pytest

from fexframe.errors import FexframeError
from fexframe.io.photos import read_photos


def test_read_photos_infers_subjects_from_paths(tmp_path):
    for name in ("ann/1.jpg", "bo_b_2.PNG", "cy.jpg", "ann/._1.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [photo.subject for photo in read_photos(tmp_path)] == ["ann", "bo_b", "cy"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,ann,\na.jpg,bob,", "'ann' and 'bob'"),
        ("a.jpg,,", "blank"),
        ("a.jpg,ann,3", "all set or all blank"),
    ],
)
def test_read_photos_rejects_invalid_table(tmp_path, rows, message):
    (tmp_path / "list.csv").write_text(f"File,Subject,left_eye_x\n{rows}\n")
    with pytest.raises(FexframeError, match=message):
        read_photos(tmp_path / "list.csv")
