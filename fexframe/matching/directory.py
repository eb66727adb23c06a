"""The rows, masks and provenance of every batch in one output directory of `match`."""

import contextlib
import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fexframe.data import Array, Record, Template
from fexframe.digests import digest
from fexframe.errors import FexframeError
from fexframe.io.archive import Format
from fexframe.io.match_files import (
    SUPPORT_FILE,
    TABLE_FILE,
    TEMPLATE_FILE,
    encode_support,
    get_mesh_name,
    read_support_masks,
)
from fexframe.io.names import normalise_name
from fexframe.io.outputs import OutputConflictError, OutputDirectory, format_names
from fexframe.io.tables import encode_table, read_table
from fexframe.io.templates import TEMPLATE_FORMAT, load_template, serialise_template
from fexframe.matching.results import Match
from fexframe.matching.rows import MatchOutput, build_match_row
from fexframe.matching.thresholds import QUALITY_THRESHOLDS
from fexframe.report.page import ImageGrid, ReportImage, Section, Table

PROVENANCE_FILE = "provenance.npz"
_PROVENANCE_FORMAT = Format("match provenance", 1)
_UNFINISHED_REASON = "the run did not finish; run it again"
_MAX_IMAGE_COUNT = 48


def get_row_key(scan_id: str) -> str:
    """Return a key that is equal for ids whose meshes would be one file on any file system."""
    return normalise_name(get_mesh_name(scan_id))


class MatchDirectory:
    """Merges the batch `records` into the existing contents of the locked `output`."""

    def __init__(self, output: OutputDirectory, records: Sequence[Record], template: Template):
        self._output, self._template = output, template
        self._records = {get_row_key(record.id): record for record in records}
        self._rows: dict[str, dict[str, Any]] = {}
        self._masks: dict[str, Array] = {}
        self._provenance: dict[str, dict[str, Any]] = {}
        self._is_marked_unfinished = False
        self._load_files()
        self._texture_names = self._index_textures()
        self._has_same_template = self._compare_template()
        self._source_hashes = {
            key: self._hash_source(record) for key, record in self._records.items()
        }
        self._earlier_rows = dict(self._rows)

    def check_batch(self) -> None:
        """Reject a batch that would invalidate earlier matches, or replace another scan's."""
        if self._output.force:
            return
        directory = self._output.directory
        ids_by_key = {k: row["id"] for k, row in self._rows.items() if row["status"] != "failed"}
        other_ids = [scan_id for key, scan_id in ids_by_key.items() if key not in self._records]
        if other_ids and not self._has_same_template:
            raise OutputConflictError(
                f"{directory} contains matches to a different template: {format_names(other_ids)}",
                "delete those matches",
            )
        reused_names = [
            get_mesh_name(name) for key, name in ids_by_key.items() if self._is_other_scan(key)
        ]
        if reused_names:
            raise OutputConflictError(
                f"{directory} contains matches of different scans with the same ids: "
                f"{format_names(reused_names)}",
                "replace them",
            )

    def list_textures(self, scan_id: str) -> list[str]:
        """Return the names of the recorded texture files of `scan_id`."""
        return self._texture_names.get(get_row_key(scan_id), [])

    def start_batch(self) -> None:
        """Mark new scans as failed until `finish_batch`, in case the process is killed."""
        if not self._has_same_template:
            for key in self._rows.keys() - self._records.keys():
                self._remove_match(key)
                del self._rows[key]
            self._earlier_rows, self._masks, self._provenance = {}, {}, {}
        self._mark_unfinished(self._records.keys() - self._earlier_rows.keys())
        self._output.write_files(
            {TEMPLATE_FILE: TEMPLATE_FORMAT.encode(serialise_template(self._template))}
        )

    def add_match(self, match: Match, files: dict[str, bytes], method: str) -> MatchOutput:
        """Write the mesh `files` of `match`, and record the component names in `method`."""
        key, name = get_row_key(match.record.id), get_mesh_name(match.record.id)
        path = self._output.directory / name
        is_changed = key in self._earlier_rows and not self._output.has_content(name, files[name])
        if is_changed and not self._is_marked_unfinished:
            self._mark_unfinished(self._records)  # the earlier rows no longer describe the meshes
            self._is_marked_unfinished = True
        self._output.write_files(files)
        self._output.remove_files({*self.list_textures(match.record.id)} - files.keys())
        self._masks[name] = match.supported
        image = match.thumbnail if match.reason else None
        self._provenance[key] = {**self._source_hashes[key], "method": method, "image": image}
        return MatchOutput.from_match(match, path)

    def add_failure(self, record: Record, reason: str) -> MatchOutput:
        """Keep the earlier match of `record`, unless its scan has changed since."""
        key = get_row_key(record.id)
        row = self._earlier_rows.get(key)
        hashes = {self._source_hashes[key]["scan"], self._provenance.get(key, {}).get("scan")} - {
            None
        }
        if row and row["status"] != "failed" and len(hashes) < 2:
            reason += "; its earlier match is kept"
        else:
            self._earlier_rows.pop(key, None)
            self._remove_match(key)
        return MatchOutput(record, "failed", reason, None, {})

    def finish_batch(self, results: Sequence[MatchOutput]) -> None:
        """Write the masks, the provenance and the table of all batches."""
        for result in results:
            key = get_row_key(result.record.id)
            previous_row = None if result.path else self._earlier_rows.get(key)
            self._rows[key] = previous_row or build_match_row(result)
        self._output.write_files(
            {
                SUPPORT_FILE: encode_support(self._masks),
                PROVENANCE_FILE: _PROVENANCE_FORMAT.encode(dict(sorted(self._provenance.items()))),
                TABLE_FILE: self._encode_table(),
            }
        )

    def build_notes(self) -> list[str]:
        """Return a note if the matches were made by different components."""
        methods = sorted({entry["method"] for entry in self._provenance.values()})
        note = f"These batches were matched with different components: {'; '.join(methods)}."
        return [note] if len(methods) > 1 else []

    def build_sections(self) -> list[Section]:
        """Return the report's section on the scans of earlier batches, if there are any."""
        rows = {key: row for key, row in sorted(self._rows.items()) if key not in self._records}
        if not rows:
            return []
        counts = Counter(row["status"] for row in self._rows.values())
        summary = (
            f"With these {len(rows)}, the directory lists {len(self._rows)} scans: "
            f"{counts['ok']} ok, {counts['suspect']} suspect and {counts['failed']} failed."
        )
        images = [
            ReportImage(image, ".jpg", f"{row['id']}: {row.get('reason')}")
            for key, row in rows.items()
            if (image := self._provenance.get(key, {}).get("image"))
        ]
        columns = ["id", "status", "reason", *QUALITY_THRESHOLDS]
        sorted_rows = sorted(rows.values(), key=lambda row: row["status"] == "ok")
        table = Table(columns, [list(map(row.get, columns)) for row in sorted_rows])
        return [
            Section(
                "Earlier batches",
                [summary, ImageGrid(images[:_MAX_IMAGE_COUNT], is_wide=True), table],
            )
        ]

    def _load_files(self) -> None:
        """Load the existing files. The caller has rejected edited ones, unless `force` is set."""
        directory = self._output.directory
        with contextlib.suppress(FexframeError):
            rows = read_table(directory / TABLE_FILE, ("id", "status"))
            # `read_table` normalises column names; a header that fexframe wrote is preserved.
            text = (directory / TABLE_FILE).read_text("utf-8", "replace")
            header = [name.removeprefix("'") for name in next(csv.reader(io.StringIO(text)))]
            for row in rows:
                is_generated_header = len(header) == len(row) and header[:2] == ["id", "status"]
                cells = zip(header if is_generated_header else row, row.values(), strict=True)
                self._rows[get_row_key(row["id"])] = dict(cells)
        with contextlib.suppress(FexframeError):
            self._masks = dict(read_support_masks(directory / SUPPORT_FILE))
        with contextlib.suppress(FexframeError):
            self._provenance = _PROVENANCE_FORMAT.read(directory / PROVENANCE_FILE)

    def _index_textures(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._output.list_recorded_files():
            if name.endswith(".png") and "/" not in name:
                names.setdefault(get_row_key(name.rpartition("_texture")[0]), []).append(name)
        return names

    def _compare_template(self) -> bool:
        try:
            earlier_template = load_template(self._output.directory / TEMPLATE_FILE)
        except FexframeError:
            return all(len(mask) == len(self._template.vertices) for mask in self._masks.values())
        return digest(serialise_template(earlier_template)) == digest(
            serialise_template(self._template)
        )

    def _hash_source(self, record: Record) -> dict[str, str | None]:
        """Return hashes of the content and relative path of `record`; paths can contain names."""
        source: dict[str, str | None] = {"scan": None, "path": None}
        with contextlib.suppress(FexframeError, OSError, ValueError):
            source["scan"] = record.scan.digest()
            for path in record.scan.paths()[:1]:
                relative_path = os.path.relpath(path.resolve(), self._output.directory.resolve())
                source["path"] = digest(relative_path)
        return source

    def _is_other_scan(self, key: str) -> bool:
        """Return whether both the content and the path or subject of the scan `key` changed."""
        if key not in self._records or not (source := self._source_hashes[key])["scan"]:
            return False
        if self._rows[key]["id"] != self._records[key].id and key not in self._provenance:
            return True
        provenance = self._provenance.get(key)
        if not provenance or provenance["scan"] == source["scan"]:
            return False
        is_same_subject = self._rows[key].get("subject") == self._records[key].subject
        return not (is_same_subject and provenance["path"] == source["path"])

    def _remove_match(self, key: str) -> None:
        name = get_mesh_name(self._rows[key]["id"])
        self._output.remove_files([name, *self._texture_names.get(key, [])])
        self._masks.pop(name, None)
        self._provenance.pop(key, None)

    def _mark_unfinished(self, keys: Iterable[str]) -> None:
        for key in keys:
            result = MatchOutput(self._records[key], "failed", _UNFINISHED_REASON, None, {})
            self._rows[key] = build_match_row(result)
        self._output.write_files({TABLE_FILE: self._encode_table()})

    def _encode_table(self) -> bytes:
        rows = sorted(self._rows.values(), key=lambda row: str(row["id"]))
        header = list(dict.fromkeys(column for row in rows for column in row))
        return encode_table(header, (map(row.get, header) for row in rows))
