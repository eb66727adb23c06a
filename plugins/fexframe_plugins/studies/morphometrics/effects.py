"""The Procrustes ANOVA of the model, and the map of each effect."""

from collections.abc import Iterator, Sequence

import numpy as np

from fexframe.data import Array
from fexframe.geometry import lengths
from fexframe.morphometrics import REGION_NAMES, SIDES
from fexframe.report import Block, ImageGrid
from fexframe.stats import AnovaRow, Stratum, average_by_index, run_procrustes_anova
from fexframe_plugins.studies.morphometrics.design import Design
from fexframe_plugins.studies.morphometrics.output import Output, format_number
from fexframe_plugins.studies.morphometrics.sample import Sample

_MAX_MAPPED_CONTRAST_COUNT = 8


def run_anova(
    sample: Sample,
    design: Design,
    responses: Array,
    strata: Sequence[Stratum] = ("between", "within"),
) -> list[AnovaRow]:
    """Return the table of the (scans, n, d) `responses`, after averaging repeat scans."""
    return run_procrustes_anova(
        average_by_index(responses, design.observation_indices),
        design.blocks,
        design.subjects,
        permutation_count=sample.settings.permutations,
        seed=sample.settings.seed,
        strata=strata,
    )


def add_effects(output: Output, design: Design, tested_terms: Sequence[str]) -> None:
    """Add the ANOVA table of `design`, and the maps of its `tested_terms`."""
    sample = output.sample
    rows = run_anova(sample, design, sample.coordinates)
    _add_anova_table(output, rows, len(design.subjects))
    effects_by_term = {
        row.term: (row, sample.unit_length) for row in rows if row.is_primary and row.test
    }
    has_within_term = any(row.stratum == "within" for row, _ in effects_by_term.values())
    if has_within_term and sample.settings.response != "movement":
        # Least squares would spread a local change over the whole face, and rescale it.
        vectors = sample.read_vectors(sample.indices, sample.mask)
        unit_length = 1.0 if sample.has_millimetres else sample.unit_length / sample.sizes.mean()
        for row in run_anova(sample, design, vectors, ["within"]):
            if row.is_primary and row.test:
                effects_by_term[row.term] = row, unit_length
    images, region_rows = [], []
    for term in filter(effects_by_term.__contains__, tested_terms):
        row, unit_length = effects_by_term[term]
        assert row.test
        p = sample.expand_values(output.correct_p_values(row.test))
        areas = sample.atlas.areas * sample.mask
        output.add_result(
            f"significant_area_{term}", areas @ (p <= sample.settings.alpha) / areas.sum()
        )
        if row.coefficients is None:
            output.notes.append(f"'{term}' has no map: some of its levels are confounded.")
            continue
        for index, contrast in enumerate(design.contrasts[term]):
            vectors = sample.expand_values(row.coefficients[index] * unit_length)
            region_rows += [[term, contrast, *cells] for cells in list_regions(output, vectors, p)]
            if index < _MAX_MAPPED_CONTRAST_COUNT:
                name = f"effect {term} {contrast}"
                images += output.draw_effect(name, f"{term}, {contrast}", vectors, p)
    if images:
        header = ["term", "contrast", *build_region_header(output)]
        caption = "Area-weighted means of each effect. Sides are the subject's."
        blocks: list[Block] = [
            f"Each effect is adjusted for the terms above it. {describe_correction(output)} "
            "Hatched parts were not analysed. Within-subject effects hold the skull still and are "
            "not scaled.",
            ImageGrid(images),
            output.build_table("effects by region", header, region_rows, caption),
        ]
        output.add_section("Effect maps", blocks)


def describe_correction(output: Output) -> str:
    settings = output.sample.settings
    rate = "family-wise error rate" if settings.correction == "max" else "false discovery rate"
    return f"Significance is at a {rate} of {settings.alpha:g} over the vertices of one term."


def build_region_header(output: Output) -> list[str]:
    unit = output.sample.length_unit
    header = ["region", f"outward, {unit}", f"length, {unit}", "significant area, %"]
    return [*header, "least corrected p", "blank because"]


def list_regions(
    output: Output, vectors: Array, p: Array, sides: Sequence[str] = SIDES
) -> Iterator[list[object]]:
    """Yield a table row for each region of the (n, 3) effect `vectors` with (n,) corrected `p`."""
    atlas, settings = output.sample.atlas, output.sample.settings
    percentages = np.where(np.isnan(p), np.nan, 100.0 * (p <= settings.alpha))
    maps = output.project_on_normals(vectors), lengths(vectors), percentages
    for name in REGION_NAMES:
        for region in (f"{side}_{name}" for side in sides if {name, "face"} & {*settings.regions}):
            outward, length, percentage = (atlas.average_region(v, region) for v in maps)
            if np.isnan(length):
                yield [region, None, None, None, None, "a quarter or more of it was not scanned"]
            else:
                cells = format_number(outward, ".2f"), format_number(length, ".2f")
                min_p = format_number(np.nanmin(p[atlas.regions[region]]))
                yield [region, *cells, format_number(percentage, ".0f"), min_p, ""]


def _add_anova_table(output: Output, rows: Sequence[AnovaRow], observation_count: int) -> None:
    cells = []
    for row in rows:
        statistics = {"ss": row.ss, "r2": row.r2, "f": row.f, "p": row.p}
        numbers = [format_number(value, ".4g") for value in statistics.values()]
        cells.append(
            [row.term or "residual", f"{row.stratum} subjects", row.df, *numbers, row.reason]
        )
        if row.term and row.is_primary:
            for name, value in statistics.items():
                output.add_result(f"{name}_{row.term}", value)
            if row.reason:
                output.notes.append(f"'{row.term}' was not tested: {row.reason}.")
    settings = output.sample.settings
    unit = "squared Procrustes distances" if settings.response == "shape" else "square millimetres"
    caption = (
        f"Sequential sums of squares of {settings.response}, in {unit}, over {observation_count} "
        f"observations; repeat scans are averaged first. Each p is from {settings.permutations} "
        "permutations of the earlier terms' residuals: of whole subjects between subjects, and of "
        "each subject's own observations within subjects."
    )
    header = ["term", "stratum", "df", "SS", "R2", "F", "p", "blank because"]
    table = output.build_table("procrustes anova", header, cells, caption)
    output.add_section("Procrustes ANOVA", [table])
