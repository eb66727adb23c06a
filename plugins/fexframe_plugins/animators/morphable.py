"""Transfers measured expression displacements (paper A) to an animatable head (paper B)."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from fexframe.components import create
from fexframe.data import Array, Mesh, Record, Registered, Template
from fexframe.errors import ConfigError, format_suggestion
from fexframe.geometry import (
    find_edges,
    fit_similarity,
    get_declared_unit,
    measure_face_size,
    resolve_unit,
    split_triangles,
    transfer_landmarks,
)
from fexframe.io import TEMPLATE_FILE, is_match_output, load_model, load_template
from fexframe_plugins.animators.head.assembly import build_head


@attrs.frozen(eq=False)
class _ExpressionSource:
    """A neutral mesh, and the (n, 3) displacement of each expression in the same frame."""

    neutral: Mesh
    displacements: Mapping[str, Array]


@attrs.define
class Morphable:
    """Poses a head with displacements measured on scans. Requires `model` or `measured`.

    Attributes:
        model: A FEx-MM file. Each expression is the model's mean displacement for that label.
        measured: An output directory of `fexframe match`. Each expression is the displacement of
            one subject, at the highest available intensity.
        subject: The subject to use, if `measured` contains several.
    """

    model: Path | None = None
    measured: Path | None = None
    subject: str | int | None = None
    _source: _ExpressionSource = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.model and not self.measured and self.subject is None:
            model = load_model(self.model)
            neutral = Mesh(model.neutral, model.template.triangles)
            self._source = _ExpressionSource(neutral, model.movements)
        elif self.measured and not self.model:
            self._source = _load_measured_source(Path(self.measured), self.subject)
        else:
            raise ConfigError(
                "the morphable animator requires either 'model', a FEx-MM file, or 'measured', an "
                "output directory of `fexframe match`, with its 'subject'; as in "
                "--set animator.model=model.npz"
            )
        if not self._source.displacements:
            raise ConfigError(f"{self.model or self.measured} contains no non-neutral expression")

    def expressions(self) -> Sequence[str]:
        """Return the names of the available expressions."""
        return list(self._source.displacements)

    def animate(self, neutral: Registered, expression: str, intensity: float) -> Mesh:
        """Add `intensity` times the displacement of `expression`, aligned to `neutral`."""
        if expression not in self._source.displacements:
            suggestion = format_suggestion(expression, self._source.displacements)
            raise ConfigError(f"unknown expression '{expression}'; {suggestion}")
        head, source_mesh = build_head(neutral), self._source.neutral
        values = np.hstack([source_mesh.vertices, self._source.displacements[expression]])
        values = _resample_to_template(values, source_mesh, neutral.template)
        source_vertices, displacement = np.hsplit(values, 2)
        transform = fit_similarity(source_vertices, head.skin, scale=None)
        displacement = intensity * transform.scale * displacement @ transform.rotation.T
        return head.build_posed_mesh(head.assemble_vertices(head.skin + displacement))


def _resample_to_template(values: Array, source_mesh: Mesh, template: Template) -> Array:
    """Transfer per-vertex `values` from `source_mesh` to `template`, at any subdivision level."""
    target_mesh = template.face.mesh
    while len(source_mesh.triangles) < len(target_mesh.triangles):
        values = np.vstack([values, values[find_edges(source_mesh.triangles)[0]].mean(1)])
        source_mesh = split_triangles(source_mesh)
    while len(target_mesh.triangles) < len(source_mesh.triangles):
        target_mesh = split_triangles(target_mesh)
    if not np.array_equal(target_mesh.triangles, source_mesh.triangles):
        raise ConfigError(
            "the morphable animator's expressions were measured with another template; "
            "set 'template' to that template"
        )
    return values[: len(template.vertices)]


def _load_measured_source(directory: Path, subject: str | int | None) -> _ExpressionSource:
    if not is_match_output(directory):
        raise ConfigError(
            f"'measured' must be an output directory of `fexframe match`, not {directory}"
        )
    template = load_template(directory / TEMPLATE_FILE)
    records = create("dataset", "scans", path=directory).records()
    records = _select_subject([record for record in records if not record.failed_earlier], subject)
    peak_records = {
        record.expression: record
        for record in sorted(records, key=lambda record: record.intensity or 0)
    }
    neutral_record = next((record for record in records if record.is_neutral), None)
    if neutral_record is None:
        raise ConfigError(f"{directory} contains no neutral scan of '{records[0].subject}'")
    neutral, cranium = neutral_record.scan.mesh(), template.regions["cranium"]
    neutral_unit_mm = _get_unit_length_mm(neutral_record, neutral.vertices, template)
    displacements = {}
    for name in sorted(peak_records.keys() - {neutral_record.expression}):
        vertices = peak_records[name].scan.mesh().vertices
        unit_mm = _get_unit_length_mm(peak_records[name], vertices, template)
        # Scans with an unknown unit may differ in scale, so the scale is then fitted.
        scale = unit_mm / neutral_unit_mm if unit_mm and neutral_unit_mm else None
        transform = fit_similarity(vertices[cranium], neutral.vertices[cranium], scale=scale)
        displacements[name] = transform(vertices) - neutral.vertices
    return _ExpressionSource(neutral, displacements)


def _get_unit_length_mm(record: Record, vertices: Array, template: Template) -> float | None:
    face_size = measure_face_size(transfer_landmarks(template, vertices), template.face.landmarks)
    return resolve_unit(face_size, get_declared_unit(record)).millimetres


def _select_subject(records: Sequence[Record], subject: str | int | None) -> Sequence[Record]:
    subjects = {record.subject for record in records}
    if subject is None and len(subjects) == 1:
        return records
    if str(subject) not in subjects:
        suggestion = format_suggestion(str(subject or ""), subjects)
        raise ConfigError(f"'subject' must be a matched subject, not {subject!r}; {suggestion}")
    return [record for record in records if record.subject == str(subject)]
