"""Builds the input of the measurement plugins for each scan of one subject."""

from collections.abc import Sequence

import attrs

from fexframe.data import Template
from fexframe.data.read_only import make_read_only
from fexframe.geometry.transforms import Similarity
from fexframe.io.visits import get_visit, sort_visits
from fexframe.morphometrics.alignment import fit_head_frame
from fexframe.morphometrics.point_sets import PointSet
from fexframe.morphometrics.quantities import MeasuredFace
from fexframe.morphometrics.subject_alignment import AlignedScan

FIRST_VISIT_REASON = "it is the subject's first visit"


@attrs.define
class FaceBuilder:
    """Links each of a subject's `scans` to its neutral and its baseline.

    Attributes:
        baseline_visit: The stated first visit, or None to infer it.
        has_visits: Some subject of the batch has two visits.
    """

    scans: Sequence[AlignedScan]
    template: Template
    point_set: PointSet
    baseline_visit: str | None
    has_visits: bool
    _frames: dict[int, Similarity] = attrs.field(init=False, factory=dict)

    def build_face(self, index: int) -> tuple[MeasuredFace, int | None]:
        """Return the face of the scan `index`, and the index of its baseline scan or None."""
        neutral_index = self.scans[index].neutral_index
        # The frame comes from this visit alone, so that other visits do not change its values.
        frame_index = index if neutral_index is None else neutral_index
        if frame_index not in self._frames:
            scan = self.scans[frame_index]
            self._frames[frame_index] = fit_head_frame(
                scan.vertices, scan.match.valid, self.template
            )
        frame = self._frames[frame_index]
        baseline_index, reason = self._select_baseline(index)
        baseline = None if baseline_index is None else self._link_neutral(baseline_index, frame)
        face = self._link_neutral(index, frame)
        return attrs.evolve(face, baseline=baseline, baseline_reason=reason), baseline_index

    def _link_neutral(self, index: int, frame: Similarity) -> MeasuredFace:
        scan, neutral = self.scans[index], None
        if scan.neutral_index is None:
            visit = get_visit(scan.match.record)
            records = (other.match.record for other in self.scans)
            if any(record.is_neutral and get_visit(record) == visit for record in records):
                reason = "the unit of the neutral scan is unknown"
            else:
                reason = "there is no matched neutral scan of the subject"
                reason += f" at the visit '{visit}'" if visit else ""
        elif scan.neutral_index == index:
            reason = "it is the neutral scan"
        else:
            neutral, reason = self._transform_scan(scan.neutral_index, frame), ""
        return attrs.evolve(
            self._transform_scan(index, frame),
            is_neutral=scan.match.record.is_neutral,
            neutral=neutral,
            neutral_reason=reason,
        )

    def _transform_scan(self, index: int, frame: Similarity) -> MeasuredFace:
        scan = self.scans[index]
        vertices, valid = make_read_only(frame(scan.vertices)), make_read_only(scan.match.valid)
        return MeasuredFace.from_vertices(self.template, vertices, valid, self.point_set)

    def _select_baseline(self, index: int) -> tuple[int | None, str]:
        if not self.has_visits:
            return None, ""
        records = [scan.match.record for scan in self.scans]
        visits, record = list(map(get_visit, records)), records[index]
        if not visits[index]:
            return None, "the scan has no visit"
        first_visits = {
            self.baseline_visit or sort_visits(filter(None, visits), day_first=day_first)[0]
            for day_first in (True, False)
        }
        if len(first_visits) > 1:
            return None, "the order of the visit dates is ambiguous; write them as YYYY-MM-DD"
        if (first_visit := first_visits.pop()) == visits[index]:
            return None, FIRST_VISIT_REASON
        candidates = [
            (bool(self.scans[other_index].match.warning), other_index)
            for other_index, other in enumerate(records)
            if visits[other_index] == first_visit
            and (other.expression, other.intensity or 0)
            == (record.expression, record.intensity or 0)
            and other.tags.get("frame") == record.tags.get("frame")
        ]
        if not candidates:
            return None, f"there is no matched scan of this expression at the visit '{first_visit}'"
        baseline_index = min(candidates)[1]
        if not self.scans[baseline_index].match.unit.millimetres:
            return None, "the unit of the baseline scan is unknown"
        return baseline_index, ""
