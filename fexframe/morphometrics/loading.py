"""`load_matches`: aligned arrays for analysis in Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from fexframe.data import Array, Record, Template
from fexframe.errors import FexframeError
from fexframe.geometry.units import UNIT_TAGS, ScanUnit
from fexframe.io.specimens import select_tag_columns
from fexframe.matching.inputs import Scans, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.settings import MatchSettings
from fexframe.morphometrics.atlas import build_atlas
from fexframe.morphometrics.matched_scans import iterate_subjects
from fexframe.morphometrics.subject_alignment import align_subject
from fexframe.workers import Runtime


@attrs.frozen(eq=False, repr=False)
class AlignedMatches:
    """Matched scans in one frame, sorted by subject and id. No scan of known unit is scaled.

    Attributes:
        records: The record of each scan.
        vertices: (scans, n, 3) in millimetres. A scan of unknown unit has the size of its
            subject's neutral scan or of the template.
        valid: (scans, n) False where the scan has no data and the vertex was interpolated.
        neutral_indices: (scans,) the row of the neutral scan of the same subject and visit, or -1.
        columns: (scans,) arrays by name, for `pandas.DataFrame`: `id`, `subject`, `expression`,
            `intensity`, `status`, `reason`, `unit`, `unit_assumed`, and the tags.
        template: The template whose topology the scans have.
        failures: By id, the reason for each scan that has no row.
    """

    records: Sequence[Record]
    vertices: Array
    valid: Array
    neutral_indices: Array
    columns: Mapping[str, Array]
    template: Template
    failures: Mapping[str, str]

    @property
    def ids(self) -> Array:
        """The (scans,) scan ids."""
        return self.columns["id"]

    @property
    def subjects(self) -> Array:
        """The (scans,) subject labels, which are the groups for cross-validation."""
        return self.columns["subject"]

    @property
    def expressions(self) -> Array:
        """The (scans,) expression labels."""
        return self.columns["expression"]

    @property
    def tags(self) -> dict[str, Array]:
        """The (scans,) text of each further manifest column; "" where a scan has none."""
        names = dict.fromkeys(name for record in self.records for name in record.tags)
        return {name: np.array([r.tags.get(name, "") for r in self.records]) for name in names}

    @property
    def has_millimetres(self) -> Array:
        """(scans,) False where the unit is unknown, so that lengths are arbitrary."""
        return np.asarray(self.columns["unit"] != ScanUnit().name)

    @property
    def triangles(self) -> Array:
        """The (m, 3) vertex indices."""
        return self.template.triangles

    @property
    def mirror_indices(self) -> Array:
        """The (n,) index of each vertex's contralateral vertex."""
        return build_atlas(self.template).mirror_indices

    def compute_displacements(self) -> Array:
        """Return (scans, n, 3) movements from each scan's neutral; NaN where there is none."""
        displacements = self.vertices - self.vertices[self.neutral_indices]
        displacements[self.neutral_indices < 0] = np.nan
        return np.asarray(displacements)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return f"<AlignedMatches: {len(self)} scans of {len(self.template.vertices)} vertices>"


def load_matches(scans: Scans, *, runtime: Runtime | None = None, **options: Any) -> AlignedMatches:
    """Return the matches of `scans` as aligned millimetre arrays, with their labels.

    Each subject's neutral scan is upright, with its plane of symmetry at x = 0. The skulls of
    their other scans are superimposed on it.

    Args:
        scans: A directory that `match` wrote, or any input of `match`, which is then matched.
        runtime: The workers, cache and progress callback.
        options: Those of `match`.
    """
    records, settings = resolve_inputs(scans, options, MatchSettings)
    return load_aligned_matches(MatchPlan(records, settings), runtime or Runtime())


def load_aligned_matches(plan: MatchPlan, runtime: Runtime) -> AlignedMatches:
    """Return the aligned matches of the records of `plan`. `runtime` matches raw scans."""
    template = plan.template
    vertices = np.empty((len(plan.records), *template.vertices.shape))
    valid = np.empty(vertices.shape[:2], bool)
    records: list[Record] = []
    rows, neutral_indices, failures = [], [], dict[str, str]()
    for matches, subject_failures in iterate_subjects(plan, runtime):
        failures |= {failure.record.id: failure.reason for failure in subject_failures}
        offset = len(records)
        for index, scan in enumerate(align_subject(matches, template), offset):
            match = scan.match
            vertices[index], valid[index] = scan.vertices, match.valid
            records.append(match.record)
            rows.append(build_label_row(match.record, match.status, match.warning, match.unit))
            neutral_indices.append(
                -1 if scan.neutral_index is None else offset + scan.neutral_index
            )
    if not records:
        details = "".join(f"; {key}: {reason}" for key, reason in list(failures.items())[:1])
        raise FexframeError(f"none of the {len(plan.records)} scans has a match{details}")
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.array([row.get(name, "") for row in rows]) for name in names}
    columns["intensity"] = columns["intensity"].astype(float)
    scan_count = len(records)
    return AlignedMatches(
        records,
        vertices[:scan_count],
        valid[:scan_count],
        np.array(neutral_indices),
        columns,
        template,
        failures,
    )


def build_label_row(
    record: Record, status: str, reason: str, unit: ScanUnit | None, reserved: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the leading cells of a scan's row. A tag in `reserved` gets the prefix `source_`."""
    row = {
        **{name: getattr(record, name) for name in ("id", "subject", "expression", "intensity")},
        "status": status,
        "reason": reason,
        **(unit.to_columns() if unit else dict.fromkeys(UNIT_TAGS)),
    }
    copied_tags = [*UNIT_TAGS, *(("status", "reason") if record.in_correspondence else ())]
    tags = {name: value for name, value in record.tags.items() if name not in copied_tags}
    return row | select_tag_columns(tags, {*row, *reserved})
