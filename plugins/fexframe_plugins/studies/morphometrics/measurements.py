"""Tests the model on each scalar measurement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.morphometrics import iterate_quantities
from fexframe_plugins.studies.morphometrics.design import build_design
from fexframe_plugins.studies.morphometrics.effects import run_anova
from fexframe_plugins.studies.morphometrics.output import Output, format_number
from fexframe_plugins.studies.morphometrics.sample import Sample
from fexframe_plugins.studies.morphometrics.variables import SIZE_COLUMN, Model


@attrs.define
class Series:
    """The (scans,) `values` of a measurement in `unit`, and the `reason` for a NaN among them."""

    values: Array
    unit: str
    reason: str = ""


def measure_sample(sample: Sample) -> dict[str, Series]:
    """Return the centroid size, and the plugins' numbers that apply to the sample's expressions."""
    has_known_unit = sample.matches.has_millimetres[sample.indices]
    sizes = np.where(has_known_unit, sample.sizes, np.nan)
    series = {SIZE_COLUMN: Series(sizes, "mm", "the unit of the scan is unknown")}
    reported_names = {SIZE_COLUMN}
    rows = iterate_quantities(sample.matches, sample.indices, sample.settings.measurements)
    for index, quantities in enumerate(rows if sample.settings.measurements else ()):
        for quantity in (quantity for quantity in quantities if quantity.unit != "text"):
            if quantity.name not in series:
                series[quantity.name] = Series(np.full(len(sizes), np.nan), quantity.unit)
            item = series[quantity.name]
            item.values[index] = quantity.value
            if quantity.is_blank:
                item.reason = quantity.reason
            if quantity.in_report:
                reported_names.add(quantity.name)
    return {name: item for name, item in series.items() if name in reported_names}


def add_measurement_tests(output: Output, model: Model, series: Mapping[str, Series]) -> None:
    """Add the effect of each tested term on each of `series`, the most significant first."""
    series = {k: v for k, v in series.items() if k != SIZE_COLUMN or not model.uses_size}
    families = defaultdict(list)
    for name, item in series.items():
        families[np.isfinite(item.values).tobytes()].append(name)
    rows = []
    for names in families.values():
        try:
            rows += _test_family(output.sample, model, {n: series[n] for n in names}, len(series))
        except FexframeError as error:
            rows += [[name, series[name].unit, *[None] * 6, str(error)] for name in names]
    rows.sort(key=lambda row: [getattr(cell, "value", 2) for cell in (row[7], row[6])])
    header = ["measurement", "unit", "term", "contrast", "subjects", "effect", "p", "corrected p"]
    caption = (
        "The same model on each measurement. The corrected p controls the family-wise error rate "
        "over the measurements of one term."
    )
    table = output.build_table("measurement tests", [*header, "blank because"], rows, caption)
    output.add_section("Measurements", [table])


def _test_family(
    sample: Sample, model: Model, series: Mapping[str, Series], total_count: int
) -> list[list[object]]:
    """Test `series`, which the same scans have, by their maximum F with a Bonferroni weight."""
    first_series = next(iter(series.values()))
    if not len(indices := np.flatnonzero(np.isfinite(first_series.values))):
        return [[name, item.unit, *[None] * 6, item.reason] for name, item in series.items()]
    records = [sample.records[index] for index in indices]
    design = build_design(model, records, sample.settings.min_group_size, sample.sizes[indices])
    values = np.column_stack([item.values[indices] for item in series.values()])
    is_constant = values.std(0) <= 1e-9 * (1 + np.abs(values).max(0))
    deviations = np.where(is_constant, np.inf, values.std(0))
    anova_rows = run_anova(sample, design, (values / deviations)[..., None])
    tested_terms: Sequence[str] = [":".join(term) for term in model.terms]

    def iterate_rows() -> Iterator[list[object]]:
        for row in (row for row in anova_rows if row.is_primary and row.term in tested_terms):
            for index, (name, item) in enumerate(series.items()):
                if is_constant[index] or not row.test or row.coefficients is None:
                    reason = "all values are equal" if is_constant[index] else row.reason
                    yield [
                        name,
                        item.unit,
                        row.term,
                        *[None] * 5,
                        reason or "levels are confounded",
                    ]
                    continue
                corrected_p = min(1, row.test.point_p_corrected[index] * total_count / len(series))
                effects = row.coefficients[:, index, 0] * deviations[index]
                for contrast, effect in zip(design.contrasts[row.term], effects, strict=True):
                    numbers = map(format_number, (effect, row.test.point_p[index], corrected_p))
                    subject_count = len(set(design.subjects))
                    yield [name, item.unit, row.term, contrast, subject_count, *numbers, ""]

    return list(iterate_rows())
