"""`fexframe measure`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    LandmarkerName,
    LandmarkFile,
    MatcherName,
    OutputDirectoryOption,
    Overrides,
    PlacedOn,
    Scans,
    TemplateFile,
    UnitName,
    build_matching_options,
    open_runtime,
    print_summary_and_exit,
)


def register_commands(app: typer.Typer) -> None:
    app.command("measure")(measure_scans)


def measure_scans(
    scans: Scans,
    out: OutputDirectoryOption,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file of settings, such as distances and angles."),
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The group for z-scores: scans, or their measurements."),
    ] = None,
    measurement: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further measurement plugin; may be repeated."),
    ] = None,
    points: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Further points for distances and angles.")
    ] = None,
    placed_on: PlacedOn = None,
    matcher: MatcherName = None,
    landmarker: LandmarkerName = None,
    template: TemplateFile = None,
    landmarks: LandmarkFile = None,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
    jobs: Jobs = None,
) -> None:
    """Measure distances, movement, asymmetry and change: tables, maps and a page per subject."""
    from fexframe.morphometrics.measuring.batch import measure

    options = build_matching_options(
        overrides,
        reference=reference,
        extra_measurements=measurement or None,
        points=points,
        placed_on=placed_on,
        matcher=matcher,
        landmarker=landmarker,
        template=template,
        landmarks=landmarks,
        unit=unit,
    )
    with open_runtime(jobs) as runtime:
        result = measure(scans, out, config=config, force=force, runtime=runtime, **options)
    statuses = [row["status"] for row in result.measurements]
    summary = ", ".join(f"{statuses.count(name)} {name}" for name in ("ok", "suspect", "failed"))
    failures = [f"{scan_id}: {reason}" for scan_id, reason in result.failures.items()]
    print_summary_and_exit(f"{summary}. See {out / 'report.html'}", failures)
