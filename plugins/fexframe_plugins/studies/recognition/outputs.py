"""Encodes the recognition study's CSV files."""

from collections.abc import Sequence

import attrs

from fexframe.io import encode_table, sanitise_file_name
from fexframe.stats import Comparison
from fexframe_plugins.studies.recognition.comparisons import BreakdownRow
from fexframe_plugins.studies.recognition.results import RecognitionResult


def encode_metric_files(
    results: Sequence[RecognitionResult],
    metric_names: Sequence[str],
    comparisons: Sequence[Comparison],
    breakdown: Sequence[BreakdownRow],
) -> dict[str, bytes]:
    """Return by name the tables of `comparisons`, `breakdown` and the gains in `results`."""
    difference_rows = (
        (pair.first, pair.second, pair.metric, *attrs.astuple(pair.difference), pair.p)
        for pair in comparisons
    )
    breakdown_rows = (
        [row.variant, row.column, row.value, row.probe_count]
        + [estimate and estimate.value for estimate in row.estimates]
        for row in breakdown
    )
    gain_rows = (
        (
            *(result.label, gain.subject, gain.original_rate, gain.simulated_rate),
            *(gain.quality.lbp_chi_square, gain.quality.icp_mm),
        )
        for result in results
        for gain in result.gains
    )
    return {
        "differences.csv": encode_table(
            ["first", "second", "metric", "difference", "ci_low", "ci_high", "p_holm"],
            difference_rows,
        ),
        "breakdown.csv": encode_table(
            ["variant", "column", "value", "probes", *metric_names], breakdown_rows
        ),
        "gains.csv": encode_table(
            ["variant", "subject", "original", "simulated", "lbp_chi_square", "icp_mm"], gain_rows
        ),
    }


def encode_score_files(results: Sequence[RecognitionResult]) -> dict[str, bytes]:
    """Return by path the splits and score matrices of `results`, which determine every metric."""
    split_rows = (
        (result.label, role, sample.id, sample.subject)
        for result in results
        for role in ("gallery", "probes", "background")
        for sample in getattr(result.split, role)
    )
    files = {"splits.csv": encode_table(["variant", "role", "id", "subject"], split_rows)}
    galleries = [(result, gallery) for result in results for gallery in result.matrices]
    for number, (result, gallery) in enumerate(galleries, 1):
        label = result.format_label(gallery).replace(" / ", " ")
        stem = sanitise_file_name(f"{number:02} {label}").replace(" ", "_")
        rows = zip(result.split.probes, result.matrices[gallery].scores.tolist(), strict=True)
        files[f"scores/{stem}.csv"] = encode_table(
            ["probe", "subject", *result.split.subjects],
            ([probe.id, probe.subject, *scores] for probe, scores in rows),
        )
    return files
