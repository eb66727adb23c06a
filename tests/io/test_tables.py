import contextlib
import csv
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fexframe.components.factory import create
from fexframe.errors import FexframeError
from fexframe.io.names import sanitise_file_name
from fexframe.io.tables import read_table, write_table

DETERMINISTIC_SETTINGS = {"derandomize": True, "database": None, "deadline": None}
VALID_TABLE = "path,subject,size\na.obj,007,1.5\nb c.obj,Zoë,-2\n"
VARIANTS = {
    "semicolons and decimal commas": VALID_TABLE.replace(",", ";").replace("1.5", "1,5"),
    "full-width digits": VALID_TABLE.replace("1.5", "\uff11\uff0e\uff15"),
    "tabs": VALID_TABLE.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + VALID_TABLE.replace("\n", "\r\n"),
    "CR": VALID_TABLE.replace("\n", "\r"),
    "letter case": VALID_TABLE.replace("path,subject", "PATH,Subject"),
    "spaces": VALID_TABLE.replace(",", " ,\N{NO-BREAK SPACE} "),
    "empty rows and columns": "\n,,\n" + VALID_TABLE.replace("\n", ",,\n,,,\n\n"),
    "title": 'Scans of May, 2020, "lab 3", by path, all\n\n' + VALID_TABLE,
    "separator hint": "sep=;\n" + VALID_TABLE.replace(",", ";"),
    "quotes": VALID_TABLE.replace("007", ' "007" '),
    "comment": VALID_TABLE + "# checked, twice\n",
    "repeated header": VALID_TABLE.replace("\nb c", "\npath,subject,size\nb c"),
    "decomposed accents": unicodedata.normalize("NFD", VALID_TABLE),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_table_accepts_spreadsheet_variants(save, variant):
    rows = read_table(save("a.csv", VARIANTS[variant]), ["path", "subject"])
    actual = [(row["path"], row["subject"], row.parse_number("size")) for row in rows]
    assert actual == [("a.obj", "007", 1.5), ("b c.obj", "Zoë", -2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_TABLE.encode("cp1252"), "line 3, is not UTF-8"),
        (VALID_TABLE.encode("utf-16"), "not UTF-8"),
        (VALID_TABLE.replace("path", "place"), "no column 'path'"),
        (VALID_TABLE.replace("size", "Path"), "two columns named 'path'"),
        (VALID_TABLE.replace("1.5", "1,5"), "line 2: there are more cells than columns"),
        (VALID_TABLE.replace("007", '"007'), "line 2: a quote is not closed"),
        (VALID_TABLE.replace("1.5", "high"), "line 2: size must be a plain number, not 'high'"),
        (VALID_TABLE.replace("1.5", '"1,234"'), "line 2: size .*'1,234'"),
        ("\n\n", "is empty"),
    ],
)
def test_read_table_error_names_cause(save, content, message):
    with pytest.raises(FexframeError, match=message):
        [row.parse_number("size") for row in read_table(save("a.csv", content), ["path"])]


def test_write_table_preserves_text_and_numbers(tmp_path):
    values = ["=1+1", "@SUM(A1)", "-cmd", "\t+x", -1.5, np.float32(0.25), np.int64(3), None, np.nan]
    write_table(tmp_path / "a.csv", list("abcdefghi"), [values])
    written_cells = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1]
    assert written_cells == ["'=1+1", "'@SUM(A1)", "'-cmd", "'\t+x", "-1.5", "0.25", "3", "", ""]


def test_write_table_round_trips_arbitrary_text(tmp_path):
    cells = st.text("ab7é=+-@'\",;\t\n|# ", max_size=6).map(lambda text: text.strip() or "x")

    @settings(max_examples=60, **DETERMINISTIC_SETTINGS)
    @given(st.lists(st.lists(cells, min_size=2, max_size=2), max_size=5))
    def check_round_trip(rows):
        write_table(tmp_path / "a.csv", ["id", "reason"], rows)
        assert [list(row.values()) for row in read_table(tmp_path / "a.csv", ["id"])] == rows

    check_round_trip()


def test_records_returns_or_raises_project_error_on_mutated_manifest(save):
    content = b"Scan file,Patient,Condition,Intensity\na/1.obj,7,rest,\nb.obj,7,sad,50%\n"

    @settings(max_examples=200, **DETERMINISTIC_SETTINGS)
    @given(
        st.integers(0, len(content)),
        st.binary(max_size=2) | st.text('\n\r,;"#/\\.%', max_size=3).map(str.encode),
        st.sampled_from([0, 1, 8, len(content)]),
    )
    def check_mutation(offset, inserted_bytes, deleted_count):
        path = save("a.csv", content[:offset] + inserted_bytes + content[offset + deleted_count :])
        with contextlib.suppress(FexframeError):
            assert all(record.subject for record in create("dataset", "scans", path=path).records())

    check_mutation()


@pytest.mark.parametrize("name", ["../../x", "/etc/x", r"C:\x", "..", "", "NUL", "=x", "é" * 300])
def test_sanitise_file_name_prevents_path_traversal(tmp_path, name):
    file_name = sanitise_file_name(name)
    (tmp_path / f"{file_name}.ply").touch()
    assert (tmp_path / file_name).resolve().parent == tmp_path.resolve()
    assert (
        file_name != name
        and sanitise_file_name(file_name) == file_name
        and file_name[0] not in "=+-@."
    )
