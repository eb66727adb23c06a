"""`fexframe animate`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    LandmarkerName,
    LandmarkFile,
    MatcherName,
    OutputFileOption,
    Overrides,
    TemplateFile,
    UnitName,
    build_matching_options,
    print_summary_and_exit,
)


def register_commands(app: typer.Typer) -> None:
    app.command("animate")(animate_head)


def animate_head(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="One subject's neutral scan.")],
    out: OutputFileOption,
    fap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An MPEG-4 .fap file to play.")
    ] = None,
    animator: Annotated[str | None, typer.Option(metavar="NAME", help="[default: mpeg4]")] = None,
    intensity: Annotated[float, typer.Option(help="The intensity of each expression.")] = 1.0,
    yaw: Annotated[float, typer.Option(help="Rotation to the subject's left, in degrees.")] = 0,
    pitch: Annotated[float, typer.Option(help="Downward rotation, in degrees.")] = 0,
    roll: Annotated[float, typer.Option(help="Tilt to the subject's right, in degrees.")] = 0,
    light: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="RIGHT UP", help="The light direction, in degrees.  [default: as scanned]"
        ),
    ] = None,
    height: Annotated[
        int | None, typer.Option(help="The image height in pixels.  [default: 360]")
    ] = None,
    matcher: MatcherName = None,
    landmarker: LandmarkerName = None,
    landmarks: LandmarkFile = None,
    template: TemplateFile = None,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Make an animatable head from a scan: a .glb, a contact sheet and a GIF."""
    from fexframe.animation import animate_scan

    render_options = {"yaw": yaw, "pitch": pitch, "roll": roll, "light": light, "height": height}
    options = build_matching_options(
        overrides,
        fap=fap,
        animator=animator,
        intensity=intensity,
        picture={key: value for key, value in render_options.items() if value is not None},
        matcher=matcher,
        landmarker=landmarker,
        template=template,
        landmarks=landmarks,
        unit=unit,
    )
    result = animate_scan(scan, out, force=force, **options)
    chi_square = result.quality.lbp_chi_square
    print(f"ICP error: {result.quality.icp_mm:.2f} mm")
    print(
        f"LBP chi-square: {'none, without colour' if chi_square is None else f'{chi_square:.2f}'}"
    )
    for note in result.notes:
        print(f"note: {note}")
    print_summary_and_exit(f"Wrote {result.glb}, {result.sheet.name} and {result.gif.name}")
