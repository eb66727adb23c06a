"""Collects one variant's statistics, report sections, maps and files."""

import itertools
import math
import re
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
import scipy

from fexframe.data import Array
from fexframe.geometry import lengths, vertex_normals
from fexframe.morphometrics import ColourScale, DisplaySurface, encode_map_ply, render_vertex_map
from fexframe.report import Block, Number, ReportImage, Section, Table
from fexframe.stats import PermutationTest
from fexframe.studies import ResultRow
from fexframe_plugins.studies.morphometrics.sample import Sample

_MAX_NAME_LENGTH = 80


def format_number(value: float | None, number_format: str = ".3g") -> Number | None:
    """Return a table cell, which is blank for NaN."""
    return None if value is None or math.isnan(value) else Number(float(value), number_format)


@attrs.define(slots=False)
class Output:
    """The output of the variant `label`.

    Attributes:
        prefix: The label if there are several variants, and otherwise empty.
        used_names: The file stems of all variants so far.
        columns: The (scans,) values that go to `scores.csv`.
    """

    label: str
    prefix: str
    sample: Sample
    used_names: set[str]
    results: list[ResultRow] = attrs.Factory(list)
    sections: list[Section] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)
    files: dict[str, bytes | str] = attrs.Factory(dict)
    columns: dict[str, Array] = attrs.Factory(dict)

    def add_result(
        self, metric: str, value: float, low: float | None = None, high: float | None = None
    ) -> None:
        number = None if math.isnan(value) else float(value)
        self.results.append(ResultRow(self.label, metric, number, low, high))

    def add_section(self, title: str, blocks: Sequence[Block]) -> None:
        self.sections.append(Section(f"{title}: {self.prefix}" if self.prefix else title, blocks))

    def allocate_name(self, name: str) -> str:
        """Return a file stem for `name` that no other table, figure or map has."""
        stem = re.sub(r"[\W_]+", "_", f"{self.prefix} {name}".lower()).strip("_")[:_MAX_NAME_LENGTH]
        stems = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
        self.used_names.add(stem := next(item for item in stems if item not in self.used_names))
        return stem

    def build_table(
        self, name: str, header: Sequence[str], rows: Sequence[Sequence[object]], caption: str
    ) -> Table:
        return Table(header, rows, caption, self.allocate_name(name))

    def correct_p_values(self, test: PermutationTest) -> Array:
        if self.sample.settings.correction == "max":
            return test.point_p_corrected
        return np.asarray(scipy.stats.false_discovery_control(test.point_p))

    def project_on_normals(self, vectors: Array) -> Array:
        """Return the outward component of the (n, 3) `vectors`."""
        return np.asarray(np.vecdot(vectors, self._normals))

    def draw_map(
        self, name: str, caption: str, values: Array, label: str, *, signed: bool = False
    ) -> ReportImage:
        """Return the image of the (n,) lengths `values`, and add their PLY file."""
        template, name = self._surface.template, self.allocate_name(name)
        limit = _round_up(float(np.nanmax(np.abs(values))))
        scale = ColourScale(limit, signed, f"{label} ({self.sample.length_unit})")
        values = self._surface.transfer_values(values)
        self.files[f"maps/{name}.ply"] = encode_map_ply(
            template.vertices, template.triangles, values, scale
        )
        return ReportImage.from_array(
            render_vertex_map(template.vertices, template, values, scale),
            caption,
            name,
            shows_participant=self._surface.template is not self._anonymous_surface.template,
        )

    def draw_effect(self, name: str, title: str, vectors: Array, p: Array) -> list[ReportImage]:
        """Return maps of the (n, 3) effect `vectors`, and of its part with a significant `p`."""
        significant_lengths = lengths(vectors) * (p <= self.sample.settings.alpha)
        suffix = "where significant" if np.nanmax(significant_lengths) else "significant nowhere"
        normal_components = self.project_on_normals(vectors)
        return [
            self.draw_map(name, title, normal_components, "Outward", signed=True),
            self.draw_map(
                f"{name} significant", f"{title}: {suffix}", significant_lengths, "Length"
            ),
        ]

    @cached_property
    def _normals(self) -> Array:
        template = self.sample.matches.template
        normals = vertex_normals(template.vertices, template.triangles)
        atlas = self.sample.atlas
        return np.asarray(normals * np.sign((atlas.areas * atlas.regions["face"]) @ normals[:, 2]))

    @cached_property
    def _anonymous_surface(self) -> DisplaySurface:
        return DisplaySurface.create_anonymous(self.sample.matches.template)

    @cached_property
    def _surface(self) -> DisplaySurface:
        template, anonymous_surface = self.sample.matches.template, self._anonymous_surface
        if self.sample.settings.show_participants and not (
            anonymous_surface.anchors is None
            and np.allclose(template.vertices, anonymous_surface.template.vertices)
        ):
            return DisplaySurface(template)
        return anonymous_surface


def _round_up(value: float) -> float:
    """Round `value` up to a colour bar limit with one significant digit."""
    if value <= 0:
        return 1.0
    magnitude = 10.0 ** math.floor(math.log10(value))
    return next(
        step * magnitude for step in (1, 2, 3, 4, 5, 8, 10, 20) if step * magnitude >= value
    )
