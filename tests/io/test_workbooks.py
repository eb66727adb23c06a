"""Manifests and landmark tables in .xlsx workbooks."""

import io
import zipfile
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fexframe.components.factory import create
from fexframe.errors import FexframeError
from fexframe.io.landmarks import read_landmarks
from fexframe.io.tables import read_table

NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
MANIFEST = [
    ["Pilot, May"],
    [],
    ["Scan file", "Subject", "Expression", "Intensity"],
    ["a.obj", 7, "Neutral"],
    ["b.obj", None, "Happy", 0.5],
    ["c.obj", "007", "Sad", "50%"],
]


def encode_sheet(rows, extra_xml=""):
    def encode_cell(reference, value):
        if isinstance(value, str):
            return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{reference}"><v>{value}</v></c>'

    body = "".join(
        f'<row r="{line}">'
        + "".join(encode_cell(f"{chr(65 + n)}{line}", value) for n, value in enumerate(row))
        + "</row>"
        for line, row in enumerate(rows, 1)
    )
    return f"<worksheet><sheetData>{body}</sheetData>{extra_xml}</worksheet>"


def encode_workbook(*sheets):
    numbers = range(1, len(sheets) + 1)
    entries = "".join(f'<sheet name="Sheet{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    relationship = f'<Relationship Id="{{}}" Type="{NAMESPACE}/{{}}" Target="{{}}"/>'
    links = "".join(
        relationship.format(f"r{n}", "worksheet", f"worksheets/sheet{n}.xml") for n in numbers
    )
    root_link = relationship.format("r0", "officeDocument", "xl/workbook.xml")
    members = {
        "_rels/.rels": f"<Relationships>{root_link}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{NAMESPACE}"><sheets>{entries}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        **{f"xl/worksheets/sheet{n}.xml": sheets[n - 1] for n in numbers},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def test_workbook_manifest_accepts_title_cover_sheet_and_merged_cells(save, tmp_path):
    merged_cells = '<mergeCells count="1"><mergeCell ref="B4:B5"/></mergeCells>'
    sheets = encode_sheet([["About this study"]]), encode_sheet(MANIFEST, merged_cells)
    save("manifest.xlsx", encode_workbook(*sheets))
    records = create("dataset", "scans", path=tmp_path).records()
    assert [(r.id, r.subject, r.expression, r.intensity) for r in records] == [
        ("a", "7", "neutral", None),
        ("b", "7", "happiness", 0.5),
        ("c", "007", "sadness", 0.5),
    ]


def test_workbook_supplies_landmark_table(save):
    sheet = encode_sheet([["Landmark", "X (mm)", "Y (mm)", "Z (mm)"], ["prn", 1.234, -2, 3e-5]])
    points = read_landmarks(save("a.xlsx", encode_workbook(sheet)))
    assert points["nose_tip"].tolist() == [1.234, -2, 3e-5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_workbook(*[encode_sheet([["path"], ["a"]])] * 2), r"sheets .*\(Sheet1, Sheet2\)"),
        (encode_workbook(encode_sheet([])), "is empty"),
        (encode_workbook(encode_sheet([["path", 1]]).replace("B1", "XFD999999")), "the limit"),
        (b"path\na.obj\n", "not a valid .xlsx"),
    ],
    ids=["two tables", "empty", "too large", "text"],
)
def test_workbook_error_names_cause(save, content, message):
    with pytest.raises(FexframeError, match=message):
        read_table(save("a.xlsx", content), ["path"])


def test_read_table_returns_or_raises_project_error_on_mutated_workbook(save):
    sheet = encode_sheet(MANIFEST, '<mergeCells><mergeCell ref="B4:B5"/></mergeCells>')

    @settings(max_examples=60, derandomize=True, database=None, deadline=None)
    @given(st.integers(0, len(sheet)), st.text('09AZ<>"/', max_size=3), st.integers(0, 30))
    def check_mutation(offset, inserted_text, deleted_count):
        content = encode_workbook(sheet[:offset] + inserted_text + sheet[offset + deleted_count :])
        for data in (content, content[: offset + 1]):
            try:
                rows = read_table(save("a.xlsx", data), ["subject"])
                assert all("subject" in row for row in rows)
            except FexframeError as error:
                assert "a.xlsx" in str(error)

    check_mutation()
