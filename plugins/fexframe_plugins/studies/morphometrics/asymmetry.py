"""The report on directional and fluctuating asymmetry."""

import numpy as np

from fexframe.errors import FexframeError
from fexframe.report import Block, ImageGrid
from fexframe.stats import run_asymmetry_anova
from fexframe_plugins.studies.morphometrics.effects import (
    build_region_header,
    describe_correction,
    list_regions,
)
from fexframe_plugins.studies.morphometrics.output import Output, format_number

_SOURCES = {
    "individual": "individual",
    "directional": "side (directional asymmetry)",
    "fluctuating": "individual by side (fluctuating asymmetry)",
    "error": "repeat scans (error)",
}


def add_asymmetry(output: Output) -> None:
    """Add the ANOVA of individual by side, on each subject's first visit."""
    sample, settings = output.sample, output.sample.settings
    indices = sample.indices[[i for g in sample.group_repeats(prefer_repeated=False) for i in g]]
    mask = sample.mask & (sample.atlas.swap_sides(1.0 * sample.mask) > 1 - 1e-6)
    try:
        if mask.sum() < sample.mask.sum() / 4 or not len(indices):
            raise FexframeError(
                "25% of the vertices must be scanned on both sides, in at least 1 scan; got "
                f"{mask.sum()} of {sample.mask.sum()} vertices and {len(indices)} scans"
            )
        vector_sets = (sample.read_vectors(indices, mask, mirrored=flag) for flag in (False, True))
        originals, mirrored = np.split(sample.superimpose(np.concatenate([*vector_sets]), mask), 2)
        anova = run_asymmetry_anova(
            originals,
            mirrored,
            sample.matches.subjects[indices],
            permutation_count=settings.permutations,
            seed=settings.seed,
        )
    except FexframeError as error:
        output.add_result("p_directional_asymmetry", np.nan)
        output.add_section("Asymmetry", [f"Asymmetry was not analysed: {error}."])
        return
    rows = []
    for name, (df, ss, r2, f, p) in anova.rows.items():
        reason = "its test needs repeat scans of 3 subjects" * bool(name != "error" and np.isnan(p))
        numbers = (format_number(value, ".4g") for value in (ss, r2, f, p))
        rows.append([_SOURCES[name], df, *numbers, reason])
        if name in ("directional", "fluctuating"):
            for statistic, value in {"r2": r2, "f": f, "p": p}.items():
                output.add_result(f"{statistic}_{name}_asymmetry", value)
    unit_length = sample.compute_unit_length(mask)
    vectors = sample.expand_values(anova.directional * unit_length, mask)
    p_values = sample.expand_values(output.correct_p_values(anova.directional_test), mask)
    deviations = sample.expand_values(anova.fluctuating * unit_length, mask)
    images = [
        *output.draw_effect("directional asymmetry", "Directional asymmetry", vectors, p_values),
        output.draw_map("fluctuating asymmetry", "Fluctuating asymmetry", deviations, "SD"),
    ]
    caption = (
        f"The {settings.response} of {len(indices)} {settings.expressions[0]} scans and of their "
        "mirror images, with all groups pooled. Individual and side are tested against their "
        "interaction, and that against repeat scans."
    )
    header = ["source", "df", "SS", "R2", "F", "p", "blank because"]
    blocks: list[Block] = [
        output.build_table("asymmetry anova", header, rows, caption),
        "The maps show the mean and the standard deviation of each face minus its mirror image. "
        + describe_correction(output),
        ImageGrid(images),
        output.build_table(
            "directional asymmetry by region",
            build_region_header(output),
            list(list_regions(output, vectors, p_values, ["left"])),
            "The subject's left side minus the mirror image of their right.",
        ),
    ]
    output.add_section("Asymmetry", blocks)
