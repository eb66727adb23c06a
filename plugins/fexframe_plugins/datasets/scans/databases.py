"""Parses the file names of published databases."""

import re
from pathlib import Path

from fexframe.data import NEUTRAL
from fexframe.io import find_colour_image, find_file, get_stem, get_suffix, normalise_expression
from fexframe_plugins.datasets.scans.entry import Entry

_BU3DFE = re.compile(r"([FM]\d{4})_(NE|AN|DI|FE|HA|SA|SU)(0[0-4])([A-Z]{2})_(F3D|RAW)")
_BU4DFE = re.compile(r"([FM]\d{3})/(Angry|Disgust|Fear|Happy|Sad|Surprise)/(\d{3})")
_BOSPHORUS = re.compile(r"(BS\d{3})_([A-Z]+)_(\w+)_(\d+)")
_FRGC = re.compile(r"(\d{5})d(\d+)", re.IGNORECASE)
_COMA = re.compile(r"((?:FaceTalk|FaMoS)_\d{6}_\d{5}_TA)/(\w+)/\2\.(\d{6})")
_BOSPHORUS_KINDS = {
    "N": "neutral",
    "E": "emotion",
    "LFAU": "action unit",
    "UFAU": "action unit",
    "CAU": "action unit",
    "YR": "pose",
    "PR": "pose",
    "CR": "pose",
    "O": "occlusion",
}


def parse_database_path(path: Path) -> Entry:
    """Return the entry for `path`, with labels and a `database` tag if its name is a database's."""
    for parse_path in (_parse_bu3dfe, _parse_bu4dfe, _parse_bosphorus, _parse_frgc, _parse_coma):
        if entry := parse_path(path):
            entry.is_from_database = True
            return entry
    return Entry(path)


def select_captures(entries: list[Entry], bu3dfe: str) -> list[Entry]:
    """Return one of `entries` for each capture, preferring the mesh kind `bu3dfe`.

    Bosphorus scans of an unknown class are excluded.
    """

    def get_capture_name(entry: Entry) -> str:
        return get_stem(entry.path).upper().rpartition("_")[0]

    preferred_captures = {
        get_capture_name(entry) for entry in entries if entry.tags.get("mesh") == bu3dfe
    }
    compressed_duplicates = {f"{entry.path}.gz" for entry in entries}
    return [
        entry
        for entry in entries
        if entry.tags.get("kind") != "unknown"
        and str(entry.path) not in compressed_duplicates
        and (
            entry.tags.get("mesh", bu3dfe) == bu3dfe
            or get_capture_name(entry) not in preferred_captures
        )
    ]


def _find_sibling(path: Path, name_suffix: str) -> Path | None:
    return find_file(path.parent, get_stem(path) + name_suffix)


def _get_path_tail(path: Path) -> str:
    return f"{path.parent.parent.name}/{path.parent.name}/{get_stem(path)}"


def _parse_bu3dfe(path: Path) -> Entry | None:
    if not (name := _BU3DFE.fullmatch(get_stem(path).upper())):
        return None
    subject, code, level, ethnicity, mesh = name.groups()
    return Entry(
        path,
        subject=subject,
        expression=normalise_expression(code),
        intensity=float(level),
        tags={"database": "BU-3DFE", "mesh": mesh.lower(), "ethnicity": ethnicity},
        photo=find_file(path.parent, get_stem(path)[:-3] + "F2D.bmp"),
        database_landmarks=_find_sibling(path, ".bnd" if mesh == "F3D" else ".pse"),
    )


def _parse_bu4dfe(path: Path) -> Entry | None:
    if not (name := _BU4DFE.fullmatch(_get_path_tail(path))):
        return None
    subject, sequence, frame = name.groups()
    return _build_frame_entry(path, "BU-4DFE", subject, sequence, frame, first_frame=0)


def _parse_coma(path: Path) -> Entry | None:
    if not (name := _COMA.fullmatch(_get_path_tail(path))):
        return None
    subject, sequence, frame = name.groups()
    database = "CoMA" if subject.startswith("FaceTalk") else "FaMoS"
    entry = _build_frame_entry(path, database, subject, sequence, frame, first_frame=1)
    entry.in_correspondence = get_suffix(path) == ".ply"  # their raw scans are OBJ
    return entry


def _build_frame_entry(
    path: Path, database: str, subject: str, sequence: str, frame: str, first_frame: int
) -> Entry:
    """Build the entry for one frame. The first frame of a sequence counts as neutral."""
    return Entry(
        path,
        id=f"{subject}_{sequence}_{frame}",
        subject=subject,
        expression=NEUTRAL if int(frame) <= first_frame else normalise_expression(sequence),
        tags={"database": database, "sequence": sequence, "frame": str(int(frame))},
        database_landmarks=_find_sibling(path, ".bnd"),
    )


def _parse_bosphorus(path: Path) -> Entry | None:
    if not (name := _BOSPHORUS.fullmatch(get_stem(path).upper())):
        return None
    subject, group, code, take = name.groups()
    labels = {"N": NEUTRAL, "E": normalise_expression(code)}
    return Entry(
        path,
        subject=subject.lower(),
        expression=labels.get(group, f"{group}_{code}".lower()),
        tags={
            "database": "Bosphorus",
            "kind": _BOSPHORUS_KINDS.get(group, "unknown"),
            "take": take,
        },
        photo=_find_sibling(path, ".png"),
        database_landmarks=_find_sibling(path, ".lm3") or _find_sibling(path, ".lm2"),
    )


def _parse_frgc(path: Path) -> Entry | None:
    if not (name := _FRGC.fullmatch(get_stem(path))):
        return None
    tags = {"database": "FRGC"}
    if season := re.fullmatch(r"((?:Spring|Fall)\d{4})range", path.parent.name, re.IGNORECASE):
        tags["season"] = season[1].capitalize()
    return Entry(path, subject=name[1], tags=tags, photo=find_colour_image(path))
