"""Runs measurement plugins on scans that are already loaded and aligned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import attrs

from fexframe.data.read_only import make_read_only
from fexframe.geometry.transforms import Similarity
from fexframe.io.visits import get_visit
from fexframe.kinds import Measurement
from fexframe.morphometrics.alignment import fit_head_frame
from fexframe.morphometrics.loading import AlignedMatches
from fexframe.morphometrics.measuring.validation import compute_validated_measurement
from fexframe.morphometrics.quantities import MeasuredFace, Quantity


def iterate_quantities(
    matches: AlignedMatches, indices: Iterable[int], measurements: Sequence[Measurement]
) -> Iterator[list[Quantity]]:
    """Yield the quantities of `measurements` for each of the rows `indices` of `matches`."""
    visits, has_millimetres = defaultdict(set), matches.has_millimetres
    for record in matches.records:
        visits[record.subject].add(get_visit(record))

    def build_face(index: int, frame: Similarity) -> MeasuredFace:
        vertices, valid = frame(matches.vertices[index]), matches.valid[index]
        return MeasuredFace.from_vertices(
            matches.template, make_read_only(vertices), make_read_only(valid)
        )

    for index in indices:
        record, neutral_index = matches.records[index], matches.neutral_indices[index]
        frame = Similarity()
        if len(visits[record.subject]) > 1:  # as in `measure`, each visit has its own frame
            row = index if neutral_index < 0 else neutral_index
            frame = fit_head_frame(matches.vertices[row], matches.valid[row], matches.template)
        has_neutral = neutral_index not in (-1, index)
        reason = "it is the neutral scan" if record.is_neutral else "it has no neutral scan"
        face = attrs.evolve(
            build_face(index, frame),
            is_neutral=record.is_neutral,
            neutral=build_face(neutral_index, frame) if has_neutral else None,
            neutral_reason="" if has_neutral else reason,
        )
        unit_reason = "" if has_millimetres[index] else "the unit of the scan is unknown"
        yield [
            quantity
            for measurement in measurements
            for quantity in compute_validated_measurement(measurement, face, unit_reason)[0]
        ]
