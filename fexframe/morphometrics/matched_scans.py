"""Streams the matches of raw or already matched scans, one subject at a time."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from fexframe.data import Array, Record, Template
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.frames import measure_face_size
from fexframe.geometry.units import ScanUnit, get_declared_unit, resolve_unit
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import ScanFailure
from fexframe.matching.scan_loading import load_corresponding_face
from fexframe.matching.template_selection import load_stored_support
from fexframe.workers import Runtime


@attrs.frozen(eq=False)
class MatchedScan:
    """The match of `record`.

    Attributes:
        vertices: (n, 3) in the scan's own frame and `unit`.
        valid: (n,) False where a vertex was interpolated.
        warning: The reason of a suspect match; otherwise empty.
    """

    record: Record
    vertices: Array
    valid: Array
    unit: ScanUnit
    warning: str

    @property
    def status(self) -> str:
        return "suspect" if self.warning else "ok"


type SubjectMatches = tuple[list[MatchedScan], list[ScanFailure]]


def iterate_subjects(plan: MatchPlan, runtime: Runtime) -> Iterator[SubjectMatches]:
    """Yield the matches and failures of each subject of `plan`, sorted by subject and id.

    All matching ends before the first result, so the caller can use the workers. Meanwhile the
    matches are held in an anonymous file, so that memory does not grow with their count.
    """
    records_by_subject = defaultdict(list)
    for record in sorted(plan.records, key=lambda record: (record.subject, record.id)):
        records_by_subject[record.subject].append(record)
    raw_records = [record for record in plan.records if not record.in_correspondence]
    with tempfile.TemporaryFile() as spool:
        entries: dict[str, tuple[int, ScanUnit, str] | ScanFailure] = {}
        raw_plan = (
            plan if len(raw_records) == len(plan.records) else _select_records(plan, raw_records)
        )
        for result in raw_plan.run(runtime) if raw_records else ():
            if isinstance(result, ScanFailure):
                entries[result.record.id] = result
            else:
                entries[result.record.id] = spool.tell(), result.unit, result.reason
                np.save(spool, np.column_stack([result.scan_vertices, result.supported]))

        def load_scan(record: Record) -> MatchedScan | ScanFailure:
            if record.id not in entries:
                return _read_matched_scan(record, plan)
            if isinstance(entry := entries[record.id], ScanFailure):
                return entry
            spool.seek(entry[0])
            columns = np.load(spool)
            return MatchedScan(record, columns[:, :3].copy(), columns[:, 3] > 0, *entry[1:])

        for records in records_by_subject.values():
            yield _partition_results(records, load_scan)


def _select_records(plan: MatchPlan, raw_records: Sequence[Record]) -> MatchPlan:
    raw_plan = MatchPlan(raw_records, plan.settings)
    if raw_records and raw_plan.template != plan.template:
        raise FexframeError(
            "scans mixes raw scans with matches to another template; set template to the "
            "template.npz of the matches"
        )
    return raw_plan


def _partition_results(
    records: Sequence[Record], load_scan: Callable[[Record], MatchedScan | ScanFailure]
) -> SubjectMatches:
    results = list(map(load_scan, records))
    return (
        [result for result in results if isinstance(result, MatchedScan)],
        [result for result in results if isinstance(result, ScanFailure)],
    )


def _read_matched_scan(record: Record, plan: MatchPlan) -> MatchedScan | ScanFailure:
    """Read a mesh directly: `MatchPlan.run` would repeat the quality checks, which are slower."""
    template: Template = plan.template
    try:
        if record.failed_earlier:
            raise ScanError(record.tags.get("reason") or "its match failed")
        face, valid = load_corresponding_face(record, template), load_stored_support(record)
        face_size = measure_face_size(face.landmarks, template.face.landmarks)
        unit = resolve_unit(face_size, get_declared_unit(record, plan.settings.unit))
    except (FexframeError, OSError) as error:
        return ScanFailure.from_error(error, record=record)
    is_suspect = record.tags.get("status") == "suspect"
    warning = (record.tags.get("reason") or "its match was suspect") if is_suspect else ""
    valid = np.ones(len(template.vertices), bool) if valid is None else valid
    return MatchedScan(record, face.mesh.vertices, valid, unit, warning)
