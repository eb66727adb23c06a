"""`fexframe match`, `landmarks` and `template build`."""

from collections import Counter
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    LandmarkerName,
    LandmarkFile,
    MatcherName,
    OutputDirectoryOption,
    OutputFileOption,
    Overrides,
    PlacedOn,
    Scans,
    TemplateFile,
    UnitName,
    build_matching_options,
    open_runtime,
    print_summary_and_exit,
)
from fexframe.errors import ConfigError


def register_commands(app: typer.Typer) -> None:
    app.command("match")(match_scans)
    app.command("landmarks")(detect_landmarks)
    group = typer.Typer(help="Build a population-specific template.", no_args_is_help=True)
    group.command("build")(build_average_template)
    app.add_typer(group, name="template")


def match_scans(
    scans: Scans,
    out: OutputDirectoryOption,
    matcher: MatcherName = None,
    landmarker: LandmarkerName = None,
    template: TemplateFile = None,
    landmarks: LandmarkFile = None,
    textures: Annotated[
        bool, typer.Option("--textures", help="Write each mesh with its scan's texture.")
    ] = False,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
    jobs: Jobs = None,
) -> None:
    """Put scans in dense correspondence: a mesh for each, matches.csv and report.html."""
    from fexframe.matching import batch

    options = build_matching_options(
        overrides,
        matcher=matcher,
        landmarker=landmarker,
        template=template,
        landmarks=landmarks,
        unit=unit,
    )
    with open_runtime(jobs) as runtime:
        results = batch.match(
            scans, out, textures=textures, force=force, runtime=runtime, **options
        )
    counts = Counter(result.status for result in results)
    summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "suspect", "failed"))
    failures = [f"{result.record.id}: {result.reason}" for result in results if not result.path]
    print_summary_and_exit(f"{summary}. See {out / 'report.html'}", failures)


def detect_landmarks(
    scans: Scans,
    out: OutputFileOption,
    points: Annotated[
        str | None,
        typer.Option(metavar="ibug68|farkas|FILE", help="Points to transfer through the match."),
    ] = None,
    placed_on: PlacedOn = None,
    landmarker: LandmarkerName = None,
    template: TemplateFile = None,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
    jobs: Jobs = None,
) -> None:
    """Detect the 17 landmarks on each scan, or transfer any points through the dense match."""
    from fexframe.landmarks.detection import find_landmarks
    from fexframe.morphometrics.point_transfer import transfer_points

    if placed_on and not points:
        raise ConfigError(f"--placed-on {placed_on} requires --points FILE")
    options = build_matching_options(overrides, landmarker=landmarker, template=template, unit=unit)
    with open_runtime(jobs) as runtime:
        options |= {"force": force, "runtime": runtime}
        if points:
            transfer = transfer_points(scans, out, points=points, placed_on=placed_on, **options)
            landmarks, failures, out = transfer.landmarks, transfer.failures, transfer.path or out
            for scan_id, warning in transfer.warnings.items():
                print(f"note: the match of {scan_id} is suspect: {warning}")
        else:
            result = find_landmarks(scans, out, **options)
            landmarks, failures = result.landmarks, result.failures
    summary = f"Wrote the landmarks of {len(landmarks)} scans to {out}"
    print_summary_and_exit(
        summary if landmarks else "Nothing was written",
        [f"{scan_id}: {reason}" for scan_id, reason in failures.items()],
    )


def build_average_template(
    scans: Scans,
    out: OutputFileOption,
    template: TemplateFile = None,
    landmarks: LandmarkFile = None,
    symmetric: Annotated[bool, typer.Option(help="Average left and right too.")] = True,
    width: Annotated[
        float | None, typer.Option(min=50, metavar="MM", help="Scale it to this width.")
    ] = None,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
    jobs: Jobs = None,
) -> None:
    """Average matched neutral scans into a .npz template, for use with --template."""
    from fexframe.matching.template_building import build_template

    options = build_matching_options(overrides, template=template, landmarks=landmarks, unit=unit)
    with open_runtime(jobs) as runtime:
        result = build_template(
            scans, out, symmetric=symmetric, width=width, force=force, runtime=runtime, **options
        )
    print_summary_and_exit(
        f"Wrote the average of {result.people} subjects to {out}", result.left_out
    )
