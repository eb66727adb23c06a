"""Runs the analyses of each variant, and assembles the report."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import attrs
import numpy as np

from fexframe.data import Record, Trials
from fexframe.errors import ConfigError, FexframeError, format_suggestion
from fexframe.io import encode_table
from fexframe.matching import MatchPlan
from fexframe.morphometrics import load_aligned_matches
from fexframe.report import Block, Section, Table, build_data_notes
from fexframe.stats import average_by_index
from fexframe.studies import StudyResult, VariantErrors
from fexframe.workers import Runtime
from fexframe_plugins.studies.morphometrics.asymmetry import add_asymmetry
from fexframe_plugins.studies.morphometrics.components import add_components
from fexframe_plugins.studies.morphometrics.design import Design, build_design
from fexframe_plugins.studies.morphometrics.effects import add_effects
from fexframe_plugins.studies.morphometrics.measurements import (
    add_measurement_tests,
    measure_sample,
)
from fexframe_plugins.studies.morphometrics.output import Output
from fexframe_plugins.studies.morphometrics.repeatability import add_repeatability
from fexframe_plugins.studies.morphometrics.sample import format_exclusions, select_sample
from fexframe_plugins.studies.morphometrics.settings import MorphometricsSettings
from fexframe_plugins.studies.morphometrics.variables import Model, read_model


@attrs.frozen(eq=False)
class _Analysis:
    """The result and trials of a variant, without its coordinate arrays."""

    result: StudyResult
    trials: Trials


@attrs.frozen(kw_only=True)
class MorphometricsStudy(MorphometricsSettings):
    """Tests manifest columns against facial shape, and reports asymmetry and repeatability."""

    title = "Morphometrics"
    default_metrics = ("failed", {"use": "mean", "column": "repeat_error_mm"})
    starter = Path(__file__).with_name("starter.toml")

    def load_records(self) -> list[Record]:
        """Return the scans of `expressions`, and the neutral scans that match them."""
        records = super().load_records()
        available_expressions = {record.expression for record in records}
        for name in (name for name in self.expressions if name not in available_expressions):
            hint = format_suggestion(name, available_expressions)
            raise ConfigError(f"expressions has '{name}', which no scan has; {hint}")
        model = self._read_model(records)
        if len(set(self.expressions)) > 1 and "expression" not in model.variables:
            raise ConfigError(
                f"with expressions = {list(self.expressions)}, terms or covariates must include "
                '"expression"'
            )
        complete_records = [
            r for r in self._select_records(records) if not model.find_missing_columns(r)
        ]
        if not complete_records:
            raise FexframeError(f"no scan has a value for all of {list(model.variables)}")
        build_design(model, complete_records, self.min_group_size)
        return [r for r in records if r.is_neutral or r.expression in self.expressions]

    @classmethod
    def run_variants(cls, variants: Mapping[str, Self], runtime: Runtime) -> StudyResult:
        errors, used_names = VariantErrors(), set[str]()
        records = errors.prepare_each(variants, lambda label: variants[label].load_records())
        analyses = errors.run_each(
            records,
            lambda label: variants[label]._analyse_variant(
                records[label], label, label * (len(variants) > 1), used_names, runtime
            ),
        )
        errors.raise_if_all_failed(variants)
        trials = {
            label: analyses[label].trials if label in analyses else None for label in variants
        }
        scoreboard = cls.build_scoreboard(variants.values(), trials)
        results = [analysis.result for analysis in analyses.values()]
        rows = [*(row for result in results for row in result.results), *scoreboard.list_results()]
        sections = [section for result in results for section in result.sections]
        if len(variants) > 1 or scoreboard.configured_names:
            tables = scoreboard.build_comparison_tables(scoreboard.compare_variants())
            sections.append(Section("Variants", [scoreboard.build_summary_table({}), *tables]))
        failures = [line for result in results for line in result.failures]
        if failures := [*failures, *errors.format_lines(), *scoreboard.failures]:
            sections.append(Section("Failures", [Table(["failure"], [[f] for f in failures])]))
        files = {name: content for result in results for name, content in result.files.items()}
        return StudyResult(
            title=cls.title,
            results=rows,
            sections=sections,
            notes=[
                *build_data_notes(itertools.chain(*records.values())),
                *(note for result in results for note in result.notes),
            ],
            files={**files, "scores.csv": scoreboard.encode_trials()},
            failures=failures,
            suspect_ids=set[str]().union(*(result.suspect_ids or () for result in results)),
        )

    def _select_records(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if record.expression in self.expressions]

    def _read_model(self, records: Sequence[Record]) -> Model:
        return read_model(self._select_records(records), self)

    def _analyse_variant(
        self,
        records: Sequence[Record],
        label: str,
        prefix: str,
        used_names: set[str],
        runtime: Runtime,
    ) -> _Analysis:
        model = self._read_model(records)
        matches = load_aligned_matches(MatchPlan(records, self), runtime)
        sample = select_sample(matches, model, self)
        try:
            design = build_design(model, sample.records, self.min_group_size, sample.sizes)
        except FexframeError as error:
            omission_reasons = {
                **dict.fromkeys(matches.failures, "its match failed"),
                **sample.exclusions,
            }
            suffix = f" ({format_exclusions(omission_reasons)})" if omission_reasons else ""
            raise FexframeError(f"{error}{suffix}") from error
        output, series = Output(label, prefix, sample, used_names), measure_sample(sample)
        output.columns |= {name: item.values for name, item in series.items()}
        suspect_ids = _add_sample(output, model, design)
        if model.all_terms:
            add_effects(output, design, [":".join(term) for term in model.terms])
        if model.terms:
            add_measurement_tests(output, model, series)
        else:
            output.notes.append('No term was tested. Set terms, for example to ["group"].')
        add_components(output, design, [term[0] for term in model.terms if len(term) == 1])
        add_asymmetry(output)
        add_repeatability(output, series)
        if self.export_coordinates:
            _add_coordinates(output, design)
        rows = [
            (record, {"failed": 0.0} | {name: v[index] for name, v in output.columns.items()})
            for index, record in enumerate(sample.records)
        ]
        rows += [(record, {"failed": 1.0}) for record in records if record.id in matches.failures]
        message_prefix = f"{prefix}: " if prefix else ""
        result = StudyResult(
            title=label,
            results=output.results,
            sections=output.sections,
            notes=[message_prefix + note for note in output.notes],
            files=output.files,
            failures=[
                f"{message_prefix}{key}: {reason}" for key, reason in matches.failures.items()
            ],
            suspect_ids=suspect_ids,
        )
        return _Analysis(result, Trials.from_rows(rows))


def _add_sample(output: Output, model: Model, design: Design) -> set[str]:
    """Add the counts of scans, subjects and vertices, and return the ids of suspect scans."""
    sample, matches = output.sample, output.sample.matches
    is_suspect = matches.columns["status"] == "suspect"
    warnings = dict(
        zip(
            matches.ids[is_suspect].tolist(),
            matches.columns["reason"][is_suspect].tolist(),
            strict=True,
        )
    )
    counts = {
        "subjects": len(set(design.subjects)),
        "scans": len(sample.indices),
        "failed_scans": len(matches.failures),
        "suspect_scans": len(warnings),
        "excluded_scans": len(sample.exclusions),
        "vertices": int(sample.mask.sum()),
    }
    for name, count in counts.items():
        output.add_result(name, count)
    interpolated_fraction = np.mean(~matches.valid[np.ix_(sample.indices, sample.mask)])
    blocks: list[Block] = [
        "{scans} scans of {subjects} subjects were analysed, at {vertices} vertices. "
        "{failed_scans} scans failed, {suspect_scans} are suspect and {excluded_scans} were "
        "excluded.".format_map(counts)
        + f" {interpolated_fraction:.2%} of the analysed positions were interpolated, not scanned."
    ]
    rows = []
    for name, values in design.values.items():
        if values.dtype.kind == "f":
            description = f"{values.min():.4g} to {values.max():.4g}"
            rows.append([name, "number", description, counts["subjects"]])
        else:
            rows += [
                [name, "factor", level, len(set(design.subjects[values == level]))]
                for level in model.variables[name].levels
                if level in values
            ]
    if rows:
        caption = "How each column was read. A factor's first level is its reference."
        blocks.append(
            output.build_table(
                "model columns", ["column", "type", "values", "subjects"], rows, caption
            )
        )
    statuses = {"failed": matches.failures, "excluded": sample.exclusions, "suspect": warnings}
    if flagged_rows := [
        [key, name, text] for name, items in statuses.items() for key, text in items.items()
    ]:
        caption = "A suspect scan is analysed unless exclude_suspect is set."
        blocks.append(
            output.build_table("flagged scans", ["id", "status", "reason"], flagged_rows, caption)
        )
        output.notes.append(
            "{failed_scans} scans failed, {suspect_scans} are suspect and {excluded_scans} were "
            "excluded; the section Sample lists them.".format_map(counts)
        )
    if not sample.has_millimetres:
        output.notes.append(
            "Some scans have an unknown unit, so lengths are percentages of the face's root mean "
            "square radius. Set unit for millimetres."
        )
    output.add_section("Sample", blocks)
    return set(warnings)


def _add_coordinates(output: Output, design: Design) -> None:
    sample = output.sample
    rows = average_by_index(sample.coordinates, design.observation_indices)
    names = [f"{axis}{index}" for index in np.flatnonzero(sample.mask) for axis in "xyz"]
    labels = zip(
        design.subjects.tolist(), *(v.tolist() for v in design.values.values()), strict=True
    )
    output.files[f"{output.allocate_name('coordinates')}.csv"] = encode_table(
        ["subject", *design.values, *names],
        ([*cells, *row.ravel().tolist()] for cells, row in zip(labels, rows, strict=True)),
    )
    output.notes.append(
        "The coordinates file holds each subject's face. Share it only as you would their scans."
    )
